"""The other containers that this one knows, and what each of them is to it.

A pool is a manager, its *head*, and the members that it has invited. Each is known by its certificate. The
head has the list, and sends each member the part that it needs. A *partner* is a container of another pool:
a guest that our head has invited, or the head of a pool where this container is the guest.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from gridcontainer.home import EXECUTE, FLOCK, GATEWAY, MANAGER, ROLES, SUBMIT, Home, Membership
from gridcontainer.hosting._handles import make_handle, split_handle
from gridcontainer.hosting._ports import Port
from gridcontainer.hosting._waiting import Pulse
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller, Identity, Level, Origin
from gridcontainer.soap import NotAuthorized

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

_SCHEMA = [
    """
    CREATE TABLE workers (
        subject TEXT PRIMARY KEY,
        host TEXT NOT NULL,
        container_id TEXT,
        url TEXT
    ) WITHOUT ROWID
    """,
    """
    ALTER TABLE workers ADD COLUMN roles TEXT NOT NULL DEFAULT '["execute"]';
    ALTER TABLE workers ADD COLUMN users TEXT NOT NULL DEFAULT '[]';
    CREATE TABLE foreign_containers (id TEXT PRIMARY KEY, partner_id TEXT NOT NULL) WITHOUT ROWID
    """,
]


class Peer(NamedTuple):
    subject: str
    host: str
    container_id: str | None = None  # A member says where it is each time that it links.
    url: str | None = None  # None if it cannot be dialled.
    roles: tuple[str, ...] = (EXECUTE,)  # What it may do here. A partner that only lends has none.
    users: tuple[str, ...] = ()  # Patterns for the users whose jobs a partner may bring.

    @property
    def is_partner(self) -> bool:
        return set(self.roles).isdisjoint(ROLES)

    @property
    def name(self) -> str:
        return f"daemon@{self.host}"

    @property
    def levels(self) -> frozenset[Level]:
        return frozenset({Level.DAEMON, Level.NEGOTIATOR} if MANAGER in self.roles else {Level.DAEMON})

    @property
    def origin(self) -> Origin:
        return Origin(self.container_id or "", frozenset(self.roles))

    def url_at(self, port: int) -> str:
        return f"https://{f'[{self.host}]' if ':' in self.host else self.host}:{port}"


def _head_of(membership: Membership, roles: Iterable[str]) -> Peer:
    url = membership.head_url
    host = urlsplit(url).hostname or ""
    return Peer(membership.head_subject, host, membership.head_id, url, tuple(roles), membership.users)


class Peers:
    def __init__(self, container: "Container") -> None:
        self._container, self._store = container, container.store
        self._store.migrate("workers", _SCHEMA)
        self.membership: Membership | None = container.home.membership()
        self.head = _head_of(self.membership, ROLES) if self.membership else None
        self.members: dict[str, Peer] = {  # By subject. A head's guests are among them.
            subject: Peer(
                subject, host, container_id, url, tuple(json.loads(roles)), tuple(json.loads(users))
            )
            for subject, host, container_id, url, roles, users in self._store.read("SELECT * FROM workers")
        }
        self._by_id = {peer.container_id: peer for peer in self.members.values()}
        self._partner_of: dict[str, str] = dict(self._store.read("SELECT * FROM foreign_containers"))
        self.hosts: dict[str, tuple[Peer, Home]] = {}  # Whose guest we are, by id, with our papers there.
        self.linked: set[str] = set()  # The ids of those that a link is open to.
        self.changed = Pulse()
        self.version = 0  # Of the lists of members and of foreign containers.
        self.read_flocks()

    def read_flocks(self) -> None:
        self.hosts = {
            joined.head_id: (_head_of(joined, set(joined.roles) - {FLOCK}), papers)
            for papers, joined in self._container.home.flocks()
        }
        self._note_change()

    def _note_change(self) -> None:
        self.version += 1
        self.changed.fire()

    # Who is who

    def head_handle(self, path: str) -> str:
        """Of a service that a pool has one of: the head's, or our own if we have joined none."""
        return make_handle(self.membership.head_id if self.membership else self._container.id, path)

    def with_id(self, container_id: str) -> Peer | None:
        if self.head and container_id == self.head.container_id:
            return self.head
        host = self.hosts.get(container_id)
        return host[0] if host else self._by_id.get(container_id)

    def partner_for(self, container_id: str) -> Peer | None:
        """The way to a container of another pool."""
        peer = self.with_id(container_id) or self.with_id(self._partner_of.get(container_id, ""))
        return peer if peer and peer.is_partner else None

    def partners(self) -> list[Peer]:
        guests = (peer for peer in self.members.values() if peer.is_partner and peer.container_id)
        return [*(host for host, _ in self.hosts.values()), *guests]

    def is_foreign(self, handle: str) -> bool:
        return self.partner_for(split_handle(handle)[0]) is not None

    def holder_of(self, identity: Identity) -> Peer | None:
        if self.head and identity.subject == self.head.subject:
            return self.head
        return self.members.get(identity.subject)

    def member_calling(self, caller: Caller) -> Peer:
        if caller.identity.method != "SSL" or not (member := self.members.get(caller.identity.subject)):
            raise NotAuthorized(f"{caller.name} has not joined this pool")
        return member

    def refuse_worker(self, caller: Caller, path: str) -> None:
        caller.require_role(SUBMIT)

    def roster_for(self, member: Peer) -> list[Peer]:
        """Those that a member may deal with. Two that only execute have nothing to say to each other."""
        return [
            other
            for other in self.members.values()
            if other.container_id and other.subject != member.subject and not other.is_partner
            if SUBMIT in (*member.roles, *other.roles)
        ]

    def behind_us(self, partner: Peer) -> list[str]:
        """The members that a partner's containers may have to call, by way of this one."""
        if partner.container_id in self.hosts and GATEWAY not in partner.roles:
            return []
        own = () if self.head else self.members.values()
        return [peer.container_id for peer in own if peer.container_id and not peer.is_partner]

    # Changes

    def is_free(self, container_id: str, member: Peer) -> bool:
        holder = self.with_id(container_id) or member
        return container_id != self._container.id and holder.subject == member.subject

    def remember(self, peer: Peer) -> None:
        if peer != self.members.get(peer.subject):
            self._forget(peer.subject)
            self.members[peer.subject] = self._by_id[peer.container_id] = peer
            row = (*peer[:4], json.dumps(peer.roles), json.dumps(peer.users))
            self._store.write("INSERT INTO workers VALUES (?, ?, ?, ?, ?, ?)", row)
            self._note_change()

    def _forget(self, subject: str) -> None:
        if peer := self.members.pop(subject, None):
            if self._by_id.get(peer.container_id) is peer:
                del self._by_id[peer.container_id]
            self._store.write("DELETE FROM workers WHERE subject = ?", (subject,))

    def take_roster(self, roster: list[Peer]) -> None:
        """It is stored, so that members find each other even if they restart while the head is down."""
        for subject in self.members.keys() - {peer.subject for peer in roster}:
            self._forget(subject)
        for peer in roster:
            self.remember(peer)

    def take_foreign(self, partner_id: str, container_ids: Iterable[str]) -> None:
        """No partner can take over an id that another has told of first."""
        self._partner_of = {
            **dict.fromkeys(container_ids, partner_id),
            **{one: via for one, via in self._partner_of.items() if via != partner_id and self.with_id(via)},
        }
        self._store.write("DELETE FROM foreign_containers")
        self._store.write_many("INSERT INTO foreign_containers VALUES (?, ?)", self._partner_of.items())

    def note_link(self, container_id: str, *, is_open: bool) -> None:
        if is_open:
            self.linked.add(container_id)
            self._container.observers.tell(lambda observer: observer.linked(container_id))
        else:
            self.linked.discard(container_id)
            self._container.observers.tell(lambda observer: observer.unlinked(container_id))
        self.changed.fire()

    # Calls

    def port(self, container_id: str, path: str, caller: Caller | None = None) -> Port:
        """With a caller, a head's calls arrive as that caller's own."""
        if not (self.head or self.with_id(container_id) or self.partner_for(container_id)):
            raise NoReferencesAvailable(
                f"{make_handle(container_id, path)} is in a container that is not of this pool"
            )
        if caller:
            caller = replace(caller, base_url=f"{caller.base_url}/pool/{container_id}")
        return self._container.process.peer_port(container_id, path, caller)
