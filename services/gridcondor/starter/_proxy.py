"""A job's X.509 proxy: made from the credential that the job names, for a key that stays on this machine."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.messages.delegation import SignProxy
from gridcondor.starter._sandbox import CREDENTIAL_ATTRIBUTE
from gridcondor.transfer import open_regular
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault, Unavailable

if TYPE_CHECKING:
    from gridcontainer.security import pki

_MAX_CREDENTIAL_BYTES = 65_536
_KEY_SECONDS = 600  # For so long, a key is given to further jobs.
_LONGEST_PAUSE_SECONDS = 60
_SHORTEST_PAUSE_SECONDS = 0.25


class NoProxy(Exception):
    """The job is to be held, for this reason."""


def read_credential(path: str) -> bytes | str:
    """Its content, or else why not."""
    try:
        with open_regular(path) as file:
            content = file.read(_MAX_CREDENTIAL_BYTES + 1)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return content if len(content) <= _MAX_CREDENTIAL_BYTES else "it is too long to be a credential"


class _Key(NamedTuple):
    private: "pki.PrivateKey"
    request: str


def _new_key() -> _Key:
    from gridcontainer.security import pki

    return _Key(key := pki.new_key(), pki.certificate_request(key))


class _Keys:
    """A user's jobs with one credential share a key, since making it costs more than ten short jobs do."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._recent: dict[tuple[str, str], asyncio.Task[_Key]] = {}

    async def for_job(self, user: str, credential: str) -> _Key:
        if (whose := (user, credential)) not in self._recent:
            self._recent[whose] = self._container.spawn(asyncio.to_thread(_new_key), shared=True)
            self._container.deadlines.set(
                (_Keys, whose), time.time() + _KEY_SECONDS, lambda: self._recent.pop(whose), shared=True
            )
        return await asyncio.shield(self._recent[whose])


class JobProxy:
    def __init__(
        self, container: Container, job: ClassAd, write: Callable[[bytes], Awaitable[object]]
    ) -> None:
        self._container, self._write = container, write
        self._handle, self._user = job.get_str(CREDENTIAL_ATTRIBUTE), job.get_str("User")
        self._key: _Key | None = None
        self._expires = 0.0

    async def _obtain(self) -> "pki.Credential":
        from gridcontainer.security import pki

        self._key = key = self._key or await self._container.shared(_Keys).for_job(self._user, self._handle)
        try:
            signed = await self._container.port(self._handle).call(SignProxy(key.request, self._user))
            return pki.Credential.with_key(signed.chain.encode(), key.private)
        except Unavailable:
            raise
        except (Fault, pki.BadCredential) as error:
            raise NoProxy(f"the delegated credential {self._handle} cannot be used: {error}") from None

    async def renew(self) -> None:
        """Raises NoProxy, or Unavailable if the credential cannot be asked just now."""
        from gridcontainer.security import pki

        proxy = await self._obtain()
        if (expires := pki.expiry(proxy.chain)) != self._expires:
            try:
                await self._write(proxy.pem())
            except (OSError, Fault) as error:
                raise NoProxy(f"the job's proxy cannot be written: {error}") from None
            self._expires = expires

    async def keep_fresh(self) -> str:
        """Returns only when the job must stop, with the reason."""
        while True:
            left = self._expires - time.time()
            pause = min(max(left / 2, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            await self._container.deadlines.sleep_until(time.time() + pause)
            try:
                await self.renew()
            except NoProxy as problem:
                return str(problem)
            except Unavailable as absence:
                if 0 < self._expires <= time.time():
                    return f"the job's proxy has expired, and its credential cannot be reached: {absence}"
