"""Calls to another container for a job's owner, with a credential that is never in the job's ad."""

import asyncio
import contextlib
import os
import re
import ssl
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from yarl import URL

from gridcondor.common.grid import PROXY_ATTRIBUTE, ROUTED_TO
from gridcondor.jobmanagers import GridJob, Refused, Resource, Unreachable
from gridcondor.messages.common import HoldCode
from gridcondor.starter import JobProxy, NoProxy, read_credential
from gridcondor.transfer import OWN_ACCOUNT, as_user, submit_path
from gridcontainer.events import Outside, Unusable, without_credentials
from gridcontainer.home import is_loopback
from gridcontainer.soap import (
    InvalidRequest,
    NotAuthorized,
    Request,
)

T = TypeVar("T")

CREDENTIAL_FILES = ("ScitokensFile", PROXY_ATTRIBUTE)
_REREAD_SECONDS = 2


class Remote(Protocol):
    """One container, as one caller sees it."""

    async def call(self, service: str, request: Request[T]) -> T: ...


class Origin(NamedTuple):
    """Where a credential comes from. Jobs with the same one are the same caller at the other side."""

    kind: str  # owner, site or delegated.
    name: str


def container_url(text: str) -> tuple[str, str]:
    """A container's URL, and the service that the text names, if any. Raises Refused."""
    base, services, name = text.rstrip("/").rpartition("/services/")
    base, name = (base.removesuffix("/wsrf"), name) if services else (name, "")  # GT4's are under /wsrf.
    try:
        url = URL(base)
        if url.scheme not in ("http", "https") or not url.host or url.query_string or url.fragment:
            raise ValueError
    except ValueError:
        raise Refused(f"{without_credentials(text)} is not an address like https://HOST:PORT") from None
    if url.raw_user or url.raw_password:
        raise Refused("an address cannot hold a credential, since ads are public; use scitokens_file")
    if not re.fullmatch(r"(\w+(/\w+)?)?", name, re.ASCII):
        raise Refused(f"{name!r} is not the name of a service")
    return str(url).rstrip("/"), name


def site_credentials(options: Mapping[str, object]) -> dict[str, str]:
    """The option `credentials`: a file for each container's URL. Raises ValueError."""
    table = options.get("credentials", {})
    if not isinstance(table, dict):
        raise ValueError('credentials must be a table, as in { "https://HOST:PORT" = "/FILE" }')
    try:
        files = {container_url(url)[0]: os.path.expandvars(path) for url, path in table.items()}
    except Refused as refusal:
        raise ValueError(f"credentials: {refusal}") from None
    if relative := [path for path in files.values() if not os.path.isabs(path)]:
        raise ValueError(f"credentials: {relative[0]} is not an absolute path")
    return files


class Remotes:
    """The container at a URL, for the jobs of one resource."""

    def __init__(self, resource: Resource, url: str) -> None:
        self.url, self._resource = url, resource
        self._outside = resource.setup.container.shared(Outside)
        self._sites = site_credentials(resource.setup.options).get(url)
        self._known: dict[Origin, tuple[float, bytes, _Dialled]] = {}
        try:
            self._outside.check(URL(url).host or "")
        except InvalidRequest as refusal:
            raise Refused(refusal.description) from None

    def origin(self, job: GridJob) -> Origin:
        """A job that the site has sent here goes as the site, whatever files it names for its own use."""
        for attribute in () if self._sites and ROUTED_TO in job.ad else CREDENTIAL_FILES:
            if name := job.ad.get_str(attribute):
                return Origin("owner", submit_path(job.ad, name))
        if self._sites:
            return Origin("site", self._sites)
        return Origin("delegated", job.ad.get_str("DelegatedCredential"))

    async def for_job(self, job: GridJob) -> Remote:
        """A file is read again every few seconds, so a renewed token or proxy counts. Raises Refused."""
        origin = self.origin(job)
        if (known := self._known.get(origin)) and time.monotonic() < known[0]:
            return known[2]
        content = await self._read(origin, job)
        dialled = known[2] if known and known[1] == content else self._dial(origin, content)
        self._known[origin] = (time.monotonic() + _REREAD_SECONDS, content, dialled)
        return dialled

    async def _read(self, origin: Origin, job: GridJob) -> bytes:
        if origin.kind == "delegated":
            if job.proxy or origin.name:
                return job.proxy or await self._own_proxy(job)
            raise _unusable(
                f"the job has no credential for {self.url}: name a file with a token in scitokens_file,"
                " or with a proxy in x509userproxy, or give it a +DelegatedCredential"
            )
        if origin.kind == "owner":
            content = await self._resource.as_user(read_credential, origin.name)
        else:
            content = await as_user(OWN_ACCOUNT, read_credential, origin.name)
        if isinstance(content, str):
            raise _unusable(f"cannot read the credential {origin.name}: {content}")
        return content

    async def _own_proxy(self, job: GridJob) -> bytes:
        """An attempt that is only being cancelled after a restart has not been given one."""
        made: asyncio.Queue[bytes] = asyncio.Queue()
        try:
            await JobProxy(self._resource.setup.container, job.ad, made.put).renew()
        except NoProxy as problem:
            raise _unusable(str(problem)) from None
        return made.get_nowait()

    @contextlib.contextmanager
    def insisting(self, job: GridJob) -> Iterator[None]:
        """For `cancel`. The job may be running, so it must not be free to run again until its owner has
        mended the file. One whose delegated credential has ended is stopped by the other side."""
        try:
            yield
        except Refused as refusal:
            if self.origin(job).kind == "delegated":
                raise
            raise Unreachable(str(refusal)) from None

    def _dial(self, origin: Origin, content: bytes) -> "_Dialled":
        url = URL(self.url)
        if b"-----BEGIN " in content:
            if url.scheme != "https":
                raise _unusable(f"a proxy cannot be presented to {self.url}, which is not https")
            with tempfile.NamedTemporaryFile(dir=self._resource.setup.container.home.path) as file:
                file.write(content)  # `ssl` reads a key from nothing but a file.
                file.flush()
                try:
                    return _Dialled(self._outside, self.url, "", self._outside.tls(Path(file.name)))
                except NotAuthorized:
                    raise _unusable(f"{origin.name} is not a certificate and its key, in PEM") from None
        if not re.fullmatch(rb"[!-~]+", token := content.strip()):
            raise _unusable(f"{origin.name} holds neither one token nor a proxy")
        if url.scheme != "https" and not is_loopback(url.host or ""):
            raise _unusable(f"a token would cross the network to {self.url} in the clear; use https")
        return _Dialled(self._outside, self.url, token.decode(), None)


def _unusable(reason: str) -> Refused:
    return Refused(reason, HoldCode.CORRUPTED_CREDENTIAL)


@dataclass(frozen=True, eq=False)
class _Dialled:
    outside: Outside
    url: str
    token: str
    tls: ssl.SSLContext | None

    async def call(self, service: str, request: Request[T]) -> T:
        try:
            return await self.outside.call(self.url, service, request, self.token, self.tls)
        except NotAuthorized as refusal:
            raise _unusable(f"{self.url} refuses the job's credential: {refusal}") from None
        except Unusable as problem:
            raise Refused(str(problem)) from None
