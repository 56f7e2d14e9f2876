"""A pool's other containers: a head's workers, or a worker's head. Each is known by its certificate."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import urlsplit

from gridcontainer.home import Membership
from gridcontainer.hosting._handles import make_handle
from gridcontainer.hosting._ports import Port
from gridcontainer.messages.core import AnnounceWorker
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller, Identity, Level
from gridcontainer.soap import NotAuthorized, Request

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

T = TypeVar("T")

_SCHEMA = [
    """
    CREATE TABLE workers (
        subject TEXT PRIMARY KEY,
        host TEXT NOT NULL,
        container_id TEXT,
        url TEXT
    ) WITHOUT ROWID
    """
]


class Peer(NamedTuple):
    subject: str
    host: str
    container_id: str | None = None  # A worker says where it is each time that it starts.
    url: str | None = None


class Peers:
    def __init__(self, container: "Container") -> None:
        self._container = container
        container.store.migrate("workers", _SCHEMA)
        self.workers = {row[0]: Peer(*row) for row in container.store.read("SELECT * FROM workers")}
        self._by_id = {peer.container_id: peer for peer in self.workers.values()}
        self.membership: Membership | None = container.home.membership()
        self._announced = False

    def head_handle(self, path: str) -> str:
        """Of a service that a pool has one of: the head's, or our own if we have joined none."""
        return make_handle(self.membership.head_id if self.membership else self._container.id, path)

    def login(self, identity: Identity) -> tuple[Identity, str] | None:
        """A peer's certificate has the daemon level, and needs no line in a mapfile."""
        if self.membership and identity.subject == self.membership.head_subject:
            host = urlsplit(self.membership.head_url).hostname
        elif worker := self.workers.get(identity.subject):
            host = worker.host
        else:
            return None
        return replace(identity, grants=frozenset({Level.DAEMON})), f"daemon@{host}"

    def refuse_worker(self, caller: Caller, path: str) -> None:
        """The daemon level goes both ways, but only a head gives orders."""
        if caller.identity.method == "SSL" and caller.identity.subject in self.workers:
            raise NotAuthorized(f"{caller.name} is a worker, and may not call its head's {path}")

    def worker_with(self, container_id: str) -> Peer | None:
        return self._by_id.get(container_id)

    def remember(self, worker: Peer) -> None:
        if before := self.workers.get(worker.subject):
            self._by_id.pop(before.container_id, None)
        self.workers[worker.subject] = self._by_id[worker.container_id] = worker
        self._container.store.write("INSERT OR REPLACE INTO workers VALUES (?, ?, ?, ?)", worker)

    def port(self, container_id: str, path: str) -> Port:
        is_head = self.membership and container_id == self.membership.head_id
        if not is_head and container_id not in self._by_id:
            raise NoReferencesAvailable(
                f"{make_handle(container_id, path)} is in a container that is not of this pool"
            )
        return _PeerPort(self, container_id, path)

    async def locate(self, container_id: str, path: str) -> Port:
        process = self._container.process
        if self.membership and container_id == self.membership.head_id:
            url = self.membership.head_url
            if not self._announced:  # Whatever we tell the head leads it to call back.
                announcement = AnnounceWorker(self._container.id, urlsplit(process.url).port or 0)
                await process.peer_port(f"{url}/services/Master").call(announcement)
                self._announced = True
        elif (worker := self._by_id.get(container_id)) and worker.url:
            url = worker.url
        else:
            raise NoReferencesAvailable(f"another container has taken the place of {container_id}")
        return process.peer_port(f"{url}/services/{path}")


class _PeerPort:
    """Finds the address at each call, since a worker may come back at another."""

    def __init__(self, peers: Peers, container_id: str, path: str) -> None:
        self._peers, self._place = peers, (container_id, path)

    async def call(self, request: Request[T]) -> T:
        return await (await self._peers.locate(*self._place)).call(request)
