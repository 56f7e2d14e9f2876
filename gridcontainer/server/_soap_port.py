from typing import TypeVar

import aiohttp

from gridcontainer.soap import SOAP_11, Request, Unavailable, read_reply, write_request

T = TypeVar("T")


class SoapPort:
    """Calls a service over HTTP."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url

    async def call(self, request: Request[T]) -> T:
        headers = {"Content-Type": f"{SOAP_11.media_type}; charset=utf-8", "SOAPAction": '""'}
        try:
            async with self._session.post(self._url, data=write_request(request), headers=headers) as reply:
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"{self._url} did not answer: {error}") from None
        return read_reply(body, type(request))


def open_session(token: str) -> aiohttp.ClientSession:
    # No cap on connections: long polls would fill any, and starve the calls that end them.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), headers={"Authorization": f"Bearer {token}"}
    )
