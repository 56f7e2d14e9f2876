import copy
import re
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from gridcontainer.client._connections import Connections, Unreachable
from gridcontainer.client._http import Response
from gridcontainer.client._tls import by_convention, may_carry_secrets, pinned_to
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

_BLOCK_BYTES = 2**20
_SOAP_HEADERS = {"Content-Type": f"{SOAP_11.media_type}; charset=utf-8", "SOAPAction": '""'}
_REFUSALS: dict[int, type[Fault]] = {
    401: NotAuthorized,
    404: NotFound,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


class BadFile(ValueError):
    """A user's file cannot be used. The message is `FILE:LINE: cause`."""


class NoContainer(Unreachable):
    pass


class Client:
    """Calls the services of one container: a home's, wherever it listens today, or the one at a URL.

    A `service` is a name such as `Scheduler` or `Shadow/12`, or a handle. Threads may share a client.
    """

    def __init__(
        self,
        *,
        home: Home | None = None,
        url: str | None = None,
        token: str | None = None,
        on_behalf_of: str | None = None,
        tls: Callable[[], ssl.SSLContext] | None = None,
    ) -> None:
        """With a URL and no token, it presents the user's proxy or certificate."""
        self.home = home
        self._url, self._token = container_of(url or ""), token or ""
        if token and not may_carry_secrets(self._url):
            raise ValueError(f"{url}: a token would cross the network in the clear; use https")
        if on_behalf_of is not None and not re.fullmatch(r"[^\s@]+@[^\s@]+", on_behalf_of):
            raise ValueError(f"{on_behalf_of!r} is not of the form user@domain")
        # Headers are written as Latin-1, and the container reads UTF-8.
        headers = {"On-Behalf-Of": on_behalf_of.encode().decode("latin-1")} if on_behalf_of else {}
        tls = tls or (pinned_to(home) if home else partial(by_convention, with_credential=not token))
        self._connections = Connections(self.endpoint, tls, headers)
        self.aliases: dict[str, str] = {}  # Services to call in place of those that are named.
        self._resolved: dict[str, tuple[str, float]] = {}
        self.prefix = ""  # Where a manager relays to the member that names are taken to be in.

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

    @property
    def answered(self) -> bool:
        """Whether the container has ever been reached."""
        return self._connections.answered

    def close(self) -> None:
        self._connections.close()

    def call(self, service: str, request: Request[T]) -> T:
        return read_reply(self.post(service, write_request(request)), type(request))

    def post(self, service: str, envelope: bytes) -> bytes:
        """The envelope of the reply or fault. A one-way operation has none."""
        with self._connections.exchange("POST", self.path(service), envelope, _SOAP_HEADERS) as response:
            is_soap = response.media_type in (SOAP_11.media_type, SOAP_12.media_type)
            if not is_soap and response.status != 202:
                raise self._refusal(response)
            return response.read()

    def service_data(self, service: str, *names: QName) -> tuple[AnyElement, ...]:
        query = ogsi.Extensibility(AnyElement.of(ogsi.QueryByServiceDataNames(names)))
        return (
            self.call(service, ogsi.FindServiceData(query)).result.value.decode(ogsi.ServiceDataValues).values
        )

    def upload(self, service: str, name: str, size: int, blocks: Callable[[], Iterable[bytes]]) -> None:
        """`blocks` is called for each try."""
        path, headers = self._file_path(service, name), {"Content-Length": str(size)}
        with self._connections.exchange("PUT", path, blocks, headers) as response:
            if response.status != 201:
                raise self._refusal(response)
            response.read()

    def download(self, service: str, name: str) -> Iterator[bytes]:
        return self.get(self._file_path(service, name))

    def ask(self, path: str) -> bytes:
        """POST nothing to a route that is no service's."""
        with self._connections.exchange("POST", path, b"", {}) as response:
            if response.status != 200:
                raise self._refusal(response)
            return response.read()

    def get(self, path: str) -> Iterator[bytes]:
        with self._connections.exchange("GET", path, None, {}) as response:
            if response.status != 200:
                raise self._refusal(response)
            while block := response.read_some(_BLOCK_BYTES):
                yield block

    def clock(self) -> float:
        """The time at the container, to the second below."""
        from email.utils import parsedate_to_datetime

        with self._connections.exchange("GET", "/healthz", None, {}) as response:
            response.read_some(1000)
            try:
                return parsedate_to_datetime(response.headers.get("date", "")).timestamp()
            except ValueError:
                raise Unavailable(f"{self.endpoint()[0]} does not say what time it is") from None

    def path(self, service: str) -> str:
        """Where the service is, after the container's URL."""
        if not is_handle(service := self.aliases.get(service, service)):
            return f"{self.prefix}/services/{quote(service, errors='replace')}"
        path, good_until = self._resolved.get(service, ("", 0.0))
        if time.time() >= good_until:
            question = ogsi.FindByHandle(ogsi.Locator((service,)))
            reference = self._with_prefix("").call("HandleResolver", question).locator.references[0]
            address = reference.address or ""
            prefix = "" if relay_in(self._url) else relay_in(address)
            path = f"{prefix}/services/{name_in(address)}"
            self._resolved[service] = (path, reference.good_until or 0.0)
        return path

    def beside(self, service: str) -> "Client":
        """One that shares these connections, and looks for names in the container that has the service."""
        return self._with_prefix(self.path(service).rpartition("/services/")[0])

    def _with_prefix(self, prefix: str) -> "Client":
        if prefix == self.prefix:
            return self
        other = copy.copy(self)
        other.prefix = prefix
        return other

    def _file_path(self, service: str, name: str) -> str:
        return f"{self.path(service)}/files/{quote(name, safe='', errors='replace')}"

    def _refusal(self, response: Response) -> Fault:
        text = response.read_some(1000).decode(errors="replace").strip()
        if response.media_type != "text/plain":
            text = f"{self.endpoint()[0]} is not a container: it answered {response.status} {response.reason}"
        return _REFUSALS.get(response.status, Fault)(text)


def is_handle(service: str) -> bool:
    return service.lower().startswith("gsh:")


def container_of(url: str) -> str:
    """The container's own URL, from that or from any service's."""
    head, services, _ = url.rpartition("/services/")
    return (head if services else url).rstrip("/")


def relay_in(url: str) -> str:
    """`/pool/CONTAINER`, if the URL leads through a manager to a member."""
    found = re.search(r"/pool/[0-9a-f]{32}$", container_of(url))
    return found[0] if found else ""


def name_in(url: str) -> str:
    """A service's name, from its URL or that of its WSDL."""
    _, services, name = url.partition("?")[0].rpartition("/services/")
    return name.rstrip("/") if services else ""
