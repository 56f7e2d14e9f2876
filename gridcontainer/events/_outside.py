"""The one way to an address that a user has given: a consumer's, or that of a container to send jobs to."""

import asyncio
import errno
import ipaddress
import resource
import socket
import ssl
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

from gridcontainer.events._settings import NotificationSettings, settings_of
from gridcontainer.hosting import Container
from gridcontainer.soap import SOAP_11, InvalidRequest, Request, Unavailable, read_reply, write_request

T = TypeVar("T")

_MAX_REPLY_BYTES = 64 * 2**20
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=15, sock_read=90)  # Past the longest poll.
_HEADERS = {
    "Content-Type": f"{SOAP_11.media_type}; charset=utf-8",
    "SOAPAction": '""',
    "Accept-Encoding": "identity",
}


class Unusable(Exception):
    """What is at an address may not be called, or is no container."""


class Outside:
    """Get it with `container.shared(Outside)`."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._session: aiohttp.ClientSession | None = None
        self._policy: NotificationSettings | None = None

    def check(self, host: str) -> None:
        """Refuse at once what could never be dialled. A name is judged later, by where it leads."""
        if _is_numeric(host) and not settings_of(self._container).permits(host):
            raise InvalidRequest(_refusal(host))

    async def check_by_lookup(self, host: str) -> None:
        """For a library that opens its own sockets. All the addresses that the name has now must pass."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, ValueError) as error:
            raise Unavailable(f"{host} cannot be looked up: {error}") from None
        for *_, (address, *_) in found:
            self.check(str(address))

    def tls(self, credential: Path | None = None) -> ssl.SSLContext:
        """Never with the host's certificate: a user must not have us call anyone in our own name."""
        from gridcontainer.security.dialling import verifying

        folders = self._container.process.certificates.ca_folders()
        return verifying(folders, (credential, credential) if credential else None, system_too=True)

    async def session(self) -> aiohttp.ClientSession:
        """Give each request a timeout, and follow no redirect."""
        policy, stale = settings_of(self._container), self._session
        if stale and policy == self._policy:
            return stale
        # A low cap would keep others waiting behind slow consumers. With none, they could take every file.
        most_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        connector = aiohttp.TCPConnector(limit=max(most_files // 2, 0), socket_factory=self._open_socket)
        self._policy = policy
        session = self._session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )
        if stale:  # Its open connections were allowed by another policy.
            await stale.close()
        return session

    async def call(
        self, url: str, service: str, request: Request[T], token: str = "", tls: ssl.SSLContext | None = None
    ) -> T:
        """To the container at a URL. Raises Unavailable if it may answer later, and otherwise Unusable."""
        try:
            reply = await self._post(url, service, write_request(request), token, tls)
        except aiohttp.ClientConnectorCertificateError as error:
            raise Unusable(f"{url} is not trusted: {error.certificate_error}") from None
        except aiohttp.ClientConnectorError as error:
            if error.os_error.errno == errno.EACCES:
                raise Unusable(f"{url}: {error.os_error.strerror}") from None
            raise Unavailable(f"{url} did not answer: {error.os_error}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(f"{url} did not answer: {str(error) or 'it is silent'}") from None
        return read_reply(reply, type(request))

    async def _post(
        self, url: str, service: str, envelope: bytes, token: str, tls: ssl.SSLContext | None
    ) -> bytes:
        session = await self.session()
        async with session.post(
            f"{url}/services/{service}",
            data=envelope,
            headers=_HEADERS | ({"Authorization": f"Bearer {token}"} if token else {}),
            ssl=tls or (self.tls() if url.startswith("https:") else True),
            timeout=_TIMEOUT,
            allow_redirects=False,
        ) as answer:
            if answer.content_type != SOAP_11.media_type:
                problem = f"{url} answered {answer.status}, and not as a container does"
                raise Unavailable(problem) if answer.status >= 500 else Unusable(problem)
            body = bytearray()
            async for piece in answer.content.iter_any():
                body += piece
                if len(body) > _MAX_REPLY_BYTES:
                    raise Unusable(f"the answer of {url} is past the limit of {_MAX_REPLY_BYTES:,} bytes")
            return bytes(body)

    def _open_socket(self, address_info: Any) -> socket.socket:
        """The policy sees the address that is about to be dialled, whatever name led to it."""
        family, kind, protocol, _, (host, *_) = address_info
        if not settings_of(self._container).permits(host):
            raise OSError(errno.EACCES, _refusal(host))
        return socket.socket(family, kind, protocol)

    async def run(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            if self._session:
                await self._session.close()


def _refusal(host: str) -> str:
    return f"the settings notification.allow and notification.deny do not permit {host}"


def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
