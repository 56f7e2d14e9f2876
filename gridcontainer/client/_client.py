import http.client
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import SplitResult, quote, urlsplit

from gridcontainer.home import Home
from gridcontainer.messages import ogsi
from gridcontainer.soap import (
    SOAP_11,
    SOAP_12,
    AnyElement,
    Fault,
    NotAuthorized,
    NotFound,
    QName,
    Request,
    Unavailable,
    read_reply,
    write_request,
)

T = TypeVar("T")

_TIMEOUT_SECONDS = 180  # Well past the longest wait that a service grants.
_BLOCK_BYTES = 2**20


class Unreachable(Unavailable):
    """No answer came. The request may or may not have been carried out."""


class NoContainer(Unreachable):
    pass


class Client:
    """Calls the services of one container: a home's, wherever it listens today, or the one at a URL."""

    def __init__(self, *, home: Home | None = None, url: str | None = None, token: str | None = None) -> None:
        self.home = home
        self._url, self._token = (url or "").rstrip("/").partition("/services/")[0], token or ""
        self._connection: http.client.HTTPConnection | None = None
        self._resolved: dict[str, tuple[str, float]] = {}

    def endpoint(self) -> tuple[str, str]:
        """The container's URL and the token for it."""
        if self.home is None:
            return self._url, self._token
        # Asked anew for each connection: once the container is gone, its port may be anyone's.
        address = self.home.address()
        if address is None:
            raise NoContainer(
                f"no container is up in {self.home.path}; `gridcontainer up --detach` starts one"
            )
        return address.url, self.home.token()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def call(self, service: str, request: Request[T]) -> T:
        """`service` is a name such as `Scheduler`, or a handle."""
        headers = {"Content-Type": f"{SOAP_11.media_type}; charset=utf-8", "SOAPAction": '""'}
        response = self._send("POST", self._path(service), write_request(request), headers)
        if response.status != 202 and response.headers.get_content_type() not in (
            SOAP_11.media_type,
            SOAP_12.media_type,
        ):
            raise self._refusal(response)
        return read_reply(b"".join(self._blocks(response)), type(request))

    def service_data(self, service: str, *names: QName) -> tuple[AnyElement, ...]:
        query = ogsi.Extensibility(AnyElement.of(ogsi.QueryByServiceDataNames(names)))
        return (
            self.call(service, ogsi.FindServiceData(query)).result.value.decode(ogsi.ServiceDataValues).values
        )

    def upload(self, service: str, name: str, size: int, blocks: Iterable[bytes]) -> None:
        self.close()  # A stream cannot be sent twice, so it must not meet a stale connection.
        response = self._send("PUT", self._file_path(service, name), blocks, {"Content-Length": str(size)})
        if response.status != 201:
            raise self._refusal(response)
        response.read()

    def download(self, service: str, name: str) -> Iterator[bytes]:
        response = self._send("GET", self._file_path(service, name), None, {})
        if response.status != 200:
            raise self._refusal(response)
        return self._blocks(response)

    def _file_path(self, service: str, name: str) -> str:
        return f"{self._path(service)}/files/{quote(name, safe='', errors='replace')}"

    def _path(self, service: str) -> str:
        if not service.startswith("gsh:"):
            return f"/services/{quote(service, errors='replace')}"
        path, good_until = self._resolved.get(service, ("", 0.0))
        if time.time() >= good_until:
            found = self.call("HandleResolver", ogsi.FindByHandle(ogsi.Locator((service,)))).locator
            reference = found.references[0]
            path = "/services/" + (reference.address or "").rpartition("/services/")[2]
            self._resolved[service] = (path, reference.good_until or 0.0)
        return path

    def _send(self, method: str, path: str, body: Any, headers: dict[str, str]) -> http.client.HTTPResponse:
        reused = self._connection is not None
        try:
            if self._connection is None:
                self._url, self._token = self.endpoint()
                self._connection = _connect(urlsplit(self._url))
            headers["Authorization"] = f"Bearer {self._token}"
            self._connection.request(method, urlsplit(self._url).path + path, body, headers)
            response = self._connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if reused and not isinstance(error, TimeoutError):
                return self._send(method, path, body, headers)
            raise Unreachable(f"{self._url} did not answer: {error}") from None
        except BaseException:  # Interrupted in the middle of an exchange.
            self.close()
            raise
        if response.will_close:  # http.client would reconnect by itself, without asking the home.
            self._connection = None
        return response

    def _blocks(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        finished = False
        try:
            while block := response.read(_BLOCK_BYTES):
                yield block
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)
            finished = True
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"the answer from {self._url} was cut short: {error!r}") from None
        finally:
            if not finished:
                self.close()

    def _refusal(self, response: http.client.HTTPResponse) -> Fault:
        text = next(self._blocks(response), b"")[:1000].decode(errors="replace").strip()
        self.close()
        if response.headers.get_content_type() != "text/plain":
            text = f"{self._url} is not a container: it answered {response.status} {response.reason}"
        kinds: dict[int, type[Fault]] = {
            401: NotAuthorized,
            404: NotFound,
            502: Unavailable,
            503: Unavailable,
        }
        return kinds.get(response.status, Fault)(text)


def _connect(url: SplitResult) -> http.client.HTTPConnection:
    host = url.hostname or ""
    if url.scheme == "https":
        return http.client.HTTPSConnection(host, url.port, timeout=_TIMEOUT_SECONDS)
    return http.client.HTTPConnection(host, url.port, timeout=_TIMEOUT_SECONDS)
