import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import aiohttp

from gridcontainer.soap import SOAP_11, Request, Unavailable, read_reply, write_request

T = TypeVar("T")


@dataclass(frozen=True)
class SoapPort:
    """Calls a service over HTTP or HTTPS."""

    session: aiohttp.ClientSession
    url: str
    tls: Callable[[], ssl.SSLContext | None]  # Asked at each call, since certificates are renewed.
    token: str | None = None

    async def call(self, request: Request[T]) -> T:
        headers = {"Content-Type": f"{SOAP_11.media_type}; charset=utf-8", "SOAPAction": '""'}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        data, tls = write_request(request), self.tls() or True
        try:
            async with self.session.post(
                self.url, data=data, headers=headers, ssl=tls, allow_redirects=False
            ) as reply:
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"{self.url} did not answer: {error}") from None
        return read_reply(body, type(request))


def open_session() -> aiohttp.ClientSession:
    # No cap on connections: long polls would fill any, and starve the calls that end them.
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())
