"""Moving files to and from URLs with the container's transfer plug-ins, in the owner's account."""

import asyncio
import contextlib
import os
import secrets
import time
import weakref
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

from gridcondor.classad import ClassAd
from gridcondor.common.shared_runner import SharedRunner
from gridcondor.gram import _files
from gridcondor.gram._terms import Terms
from gridcondor.policy import Policy
from gridcondor.runner import RunnerError
from gridcondor.starter import (
    CREDENTIAL_ATTRIBUTE,
    METHODS_ATTRIBUTE,
    JobProxy,
    NoProxy,
    TransferPlugins,
    end_errands,
    home_of,
)
from gridcondor.transfer import Move, TransferError, as_user
from gridcondor.transfer.plugin import CREDENTIAL_VARIABLE, TRUST_VARIABLE
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault, Unavailable

PER_USER = 8  # Plug-ins at work at once.

# What can go wrong with a user's files, credential or jobs.
PROBLEMS = (Fault, TransferError, OSError, ValueError, NoProxy, RunnerError)

_ERRANDS = "gram:errand-"
_PROXY_SECONDS = 60
_INHERITED = ("SSL_CERT_FILE", "SSL_CERT_DIR", "http_proxy", "https_proxy", "no_proxy")


def explained(problem: Exception, doing: str) -> str:
    return str(problem if isinstance(problem, TransferError) else TransferError.wrap(doing, problem))


class _Proxy:
    """Signed once for all the transfers of a minute."""

    def __init__(self, container: Container, user: str, handle: str) -> None:
        self._proxy = JobProxy(container, ClassAd({CREDENTIAL_ATTRIBUTE: handle, "User": user}), self._take)
        self._pem, self._turn, self.until = b"", asyncio.Lock(), 0.0

    async def _take(self, pem: bytes) -> None:
        self._pem = pem

    async def pem(self) -> bytes:
        async with self._turn:
            if time.monotonic() > self.until:
                await self._proxy.renew()
                self.until = time.monotonic() + _PROXY_SECONDS
            return self._pem


class Transfers:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._policy: Policy | None = None
        self._swept, self._turn = False, asyncio.Lock()
        self._room: weakref.WeakValueDictionary[str, asyncio.Semaphore] = weakref.WeakValueDictionary()
        self._proxies: dict[tuple[str, str], _Proxy] = {}

    async def _plugins(self) -> TransferPlugins:
        async with self._turn:
            if (policy := Policy.of(self._container)) is not self._policy:
                self._known = TransferPlugins(policy, lambda: None, _ERRANDS)
                await self._known.run()
                self._policy = policy
            return self._known

    async def methods(self) -> list[str]:
        return list(filter(None, (await self._plugins()).attributes().get_str(METHODS_ATTRIBUTE).split(",")))

    async def proxy(self, user: str, credential: str) -> bytes:
        """Raises NoProxy, or Unavailable."""
        if (user, credential) not in self._proxies:
            self._proxies = {key: one for key, one in self._proxies.items() if one.until > time.monotonic()}
            self._proxies[user, credential] = _Proxy(self._container, user, credential)
        return await self._proxies[user, credential].pem()

    @contextlib.asynccontextmanager
    async def workplace(self, terms: Terms) -> AsyncIterator[str]:
        """A new folder, so that a plug-in from before a restart cannot write over this one's files."""
        account, folder = terms.account(self._container), f"{terms.root}/work/{secrets.token_hex(8)}"
        await as_user(account, _files.make_folders, terms.root, [folder])
        try:
            yield folder
        finally:
            with contextlib.suppress(*PROBLEMS):
                await as_user(account, _files.remove, folder)

    async def move(
        self, terms: Terms, credential: str | None, moves: Sequence[Move], *, upload: bool
    ) -> None:
        """Raises one of PROBLEMS."""
        if not moves:
            return
        plugins, account = await self._plugins(), terms.account(self._container)
        runners = self._container.shared(SharedRunner)
        async with (
            self._room.setdefault(terms.owner, asyncio.Semaphore(PER_USER)),
            self.workplace(terms) as folder,
        ):
            environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            environment |= {"PATH": os.defpath, "HOME": home_of(account, folder)}
            environment |= await self._credentials(terms, credential, folder, moves)
            runner = await runners.take(folder)
            try:
                async with self._turn:
                    if not self._swept:
                        await end_errands(runner, _ERRANDS)
                        self._swept = True
                _, problem = await plugins.move(
                    runner, account, ClassAd(), folder, environment, moves, upload=upload
                )
            finally:
                await runners.leave(folder)
        if problem:
            raise problem

    async def _credentials(
        self, terms: Terms, credential: str | None, folder: str, moves: Sequence[Move]
    ) -> dict[str, str]:
        if all(move.url.lower().startswith("http:") for move in moves):
            return {}
        files = {
            TRUST_VARIABLE: await asyncio.to_thread(
                _bundle, self._container.process.certificates.ca_folders()
            )
        }
        while credential and CREDENTIAL_VARIABLE not in files:
            try:
                files[CREDENTIAL_VARIABLE] = await self.proxy(terms.user, credential)
            except Unavailable:
                await asyncio.sleep(1)
        variables = {name: f"{folder}/{name}.pem" for name, pem in files.items() if pem}
        for name, path in variables.items():
            await as_user(terms.account(self._container), _files.write_private, path, files[name])
        return variables | ({"X509_USER_PROXY": variables[CREDENTIAL_VARIABLE]} if credential else {})


def _bundle(folders: Iterable[Path]) -> bytes:
    """The owner's account may not be able to read the container's own folder of CAs."""
    pems = []
    for path in (path for folder in folders for path in folder.glob("*.[0-9]")):
        with contextlib.suppress(OSError):
            pems.append(path.read_bytes())
    return b"\n".join(pems)
