"""Delegating a job's credential on to another container. As at the first hop, no private key travels."""

import asyncio
import contextlib
import time
from collections import defaultdict

from gridcondor.common.grid import PROXY_ATTRIBUTE
from gridcondor.jobmanagers._api import GridJob
from gridcondor.jobmanagers._remote import Remote, Remotes
from gridcondor.messages.delegation import GetRequest, Refresh
from gridcondor.transfer import submit_path
from gridcontainer.hosting import split_handle
from gridcontainer.messages import ogsi

_KEPT_SECONDS = 86_400  # Past its proxy's end. One that a crash has orphaned then goes by itself.


class OnwardCredentials:
    """Jobs that share a credential here share one there, for as long as any of them is."""

    def __init__(self, remotes: Remotes) -> None:
        self._remotes, self._turn = remotes, asyncio.Lock()
        self._handles: dict[object, str] = {}
        self._users: dict[str, set[str]] = defaultdict(set)  # The attempts that have each handle.
        self._expiries: dict[str, float] = {}

    def _key(self, job: GridJob) -> object:
        file = submit_path(job.ad, job.ad.get_str(PROXY_ATTRIBUTE))
        return self._remotes.origin(job), job.ad.get_str("DelegatedCredential") or file

    def recall(self, job: GridJob) -> None:
        """For `reattach`."""
        if handle := job.notes.get("credential"):
            self._handles.setdefault(self._key(job), handle)
            self._users[handle].add(job.attempt)

    async def delegate(self, job: GridJob) -> str | None:
        """For `submit` and `refresh`. Returns the handle there, if the job has a credential."""
        if not job.proxy:
            return None
        async with self._turn:
            remote, key = await self._remotes.for_job(job), self._key(job)
            if not (handle := job.notes.get("credential") or self._handles.get(key)):
                ends = time.time() + _KEPT_SECONDS
                created = await remote.call(
                    "Delegation", ogsi.CreateService(ogsi.TerminationTime(ends, ends))
                )
                handle = created.locator.handles[0]
            try:
                await self._renew(remote, handle, job.proxy)
            except ogsi.NoReferencesAvailable:  # Its owner has destroyed it. The next attempt gets another.
                self._handles.pop(key, None)
                raise
            self._handles[key] = handle
            self._users[handle].add(job.attempt)
        if "credential" not in job.notes:
            await job.note(credential=handle)
        return str(handle)

    async def _renew(self, remote: Remote, handle: str, pem: bytes) -> None:
        from gridcontainer.security import pki

        own, path = pki.Credential.from_pem(pem), split_handle(handle)[1]
        if (expires := pki.expiry(own.chain)) != self._expiries.get(handle):
            key = pki.requested_key((await remote.call(path, GetRequest())).pem)
            proxy = pki.make_proxy(own, key, expires - time.time() + 1)
            await remote.call(path, Refresh(pki.chain_pem((proxy, *own.chain)).decode()))
            await remote.call(path, ogsi.RequestTerminationAfter(expires + _KEPT_SECONDS))
            self._expiries[handle] = expires

    async def release(self, job: GridJob) -> None:
        """For `forget`."""
        if not (handle := job.notes.get("credential")):
            return
        async with self._turn:
            known = job.attempt in self._users[handle]  # If not, others may have it who are yet to say so.
            self._users[handle].discard(job.attempt)
            if not self._users[handle]:
                del self._users[handle]
                if known:
                    self._handles = {key: one for key, one in self._handles.items() if one != handle}
                    self._expiries.pop(handle, None)
                    with contextlib.suppress(ogsi.NoReferencesAvailable):
                        remote = await self._remotes.for_job(job)
                        await remote.call(split_handle(handle)[1], ogsi.Destroy())
