"""The other containers that this one knows, and what each of them is to it.

A pool is a manager, its *head*, and the members that it has invited. Each is known by its certificate. The
head has the list, and sends each member the part that it needs. A *partner* is a container of another pool:
a guest that our head has invited, or the head of a pool where this container is the guest.

A *visitor* is a member for a short while, which executes. It has a token and no certificate, so nobody dials
it, and it dials only the head. One that a user has started is trusted with that user's jobs alone.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from gridcontainer.home import EXECUTE, FLOCK, GATEWAY, MANAGER, ROLES, SUBMIT, Home, Membership
from gridcontainer.hosting._handles import make_handle, split_handle
from gridcontainer.hosting._observer import Observer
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
    CREATE TABLE foreign_containers (partner TEXT NOT NULL, id TEXT NOT NULL)
    """,
]
_VISITOR = "token:"  # Then its token's id. A certificate's subject begins with a slash.


def visitor_subject(token_id: str) -> str:
    return _VISITOR + token_id


def _subject_of(identity: Identity) -> str:
    return visitor_subject(identity.subject) if identity.method == "TOKEN" else identity.subject


class Peer(NamedTuple):
    subject: str
    host: str
    container_id: str | None = None  # A member says where it is each time that it links.
    url: str | None = None  # None if it cannot be dialled.
    roles: tuple[str, ...] = (EXECUTE,)  # What it may do here. A partner that only lends has none.
    users: tuple[str, ...] = ()  # Patterns for the users whose jobs a partner may bring, or a visitor run.
    is_host: bool = False  # This container is its guest.

    @property
    def key(self) -> str:
        """Two pools may each be the other's guest. One container is then two partners, with a link each."""
        return f"{'host-' if self.is_host else ''}{self.container_id}"

    @property
    def lends(self) -> bool:
        return self.is_host or GATEWAY in self.roles

    @property
    def borrows(self) -> bool:
        return FLOCK in self.roles or GATEWAY in self.roles

    @property
    def is_partner(self) -> bool:
        return set(self.roles).isdisjoint(ROLES)

    @property
    def is_visitor(self) -> bool:
        return self.subject.startswith(_VISITOR)

    @property
    def name(self) -> str:
        return f"daemon@{self.host}"

    @property
    def levels(self) -> frozenset[Level]:
        return frozenset({Level.DAEMON, Level.NEGOTIATOR} if MANAGER in self.roles else {Level.DAEMON})

    @property
    def origin(self) -> Origin:
        return Origin(
            self.key, frozenset(self.roles), next(iter(self.users), None) if self.is_visitor else None
        )

    def url_at(self, port: int) -> str:
        return f"https://{f'[{self.host}]' if ':' in self.host else self.host}:{port}"


def _head_of(membership: Membership, roles: Iterable[str], *, is_host: bool = False) -> Peer:
    url = membership.head_url
    host = urlsplit(url).hostname or ""
    return Peer(
        membership.head_subject, host, membership.head_id, url, tuple(roles), membership.users, is_host
    )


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
        self._index()
        self._behind: dict[str, set[str]] = defaultdict(set)  # The ids in each partner's pool, by its key.
        for key, container_id in self._store.read("SELECT * FROM foreign_containers"):
            self._behind[key].add(container_id)
        self.hosts: dict[str, tuple[Peer, Home]] = {}  # Whose guest we are, by key, with our papers there.
        self.linked: set[str] = set()  # The keys of those that a link is open to.
        self.changed = Pulse()
        self.version = 0  # Of the list of members.
        self.read_flocks()

    def read_flocks(self) -> None:
        self.hosts = {}
        for papers, joined in self._container.home.flocks():
            host = _head_of(joined, set(joined.roles) - {FLOCK}, is_host=True)
            self.hosts[host.key] = (host, papers)
        self._note_change()

    def _index(self) -> None:
        self._by_id = {peer.container_id: peer for peer in self.members.values() if peer.container_id}
        self._guests = [peer for peer in self._by_id.values() if peer.is_partner]

    def _note_change(self) -> None:
        self._index()
        self.version += 1
        self.changed.fire()

    # Who is who

    def head_handle(self, path: str) -> str:
        """Of a service that a pool has one of: the head's, or our own if we have joined none."""
        return make_handle(self.membership.head_id if self.membership else self._container.id, path)

    def with_id(self, container_id: str) -> Peer | None:
        """Of this pool."""
        peer = (
            self.head
            if self.head and container_id == self.head.container_id
            else self._by_id.get(container_id)
        )
        return None if peer is None or peer.is_partner else peer

    def partners(self) -> list[Peer]:
        return [*(host for host, _ in self.hosts.values()), *self._guests]

    def partner_calling(self, caller: Caller) -> Peer:
        for partner in self.partners():
            if caller.origin and caller.origin.container_id == partner.key:
                return partner
        raise NotAuthorized(f"{caller.name} is not of a pool that flocks with this one")

    def partners_for(self, container_id: str) -> list[Peer]:
        """Those that lead to a container of another pool. None can pass for one of ours."""
        if container_id == self._container.id or self.with_id(container_id):
            return []
        partners = self.partners()
        return [  # A container is believed about itself before another that claims to lead to it.
            *(partner for partner in partners if container_id == partner.container_id),
            *(partner for partner in partners if container_id in self._behind[partner.key]),
        ]

    def is_foreign(self, handle: str) -> bool:
        return bool(self.partners_for(split_handle(handle)[0]))

    def leads_to(self, partner: Peer, handle: str) -> bool:
        return any(one.key == partner.key for one in self.partners_for(split_handle(handle)[0]))

    def holder_of(self, identity: Identity) -> Peer | None:
        if self.head and identity.subject == self.head.subject:
            return self.head
        return self.members.get(_subject_of(identity))

    def member_calling(self, caller: Caller) -> Peer:
        identity = caller.identity
        if identity.method not in ("SSL", "TOKEN") or not (member := self.members.get(_subject_of(identity))):
            raise NotAuthorized(f"{caller.name} has not joined this pool")
        return member

    def roster_for(self, member: Peer) -> list[Peer]:
        """Those that a member may deal with. Two that only execute have nothing to say to each other."""
        if member.is_visitor:
            return []
        return [
            other
            for other in self.members.values()
            if other.container_id and other.subject != member.subject and not other.is_partner
            if SUBMIT in (*member.roles, *other.roles)
        ]

    def behind_us(self, partner: Peer) -> list[str]:
        """The members that a partner's containers may have to call, by way of this one."""
        if partner.is_host and not partner.borrows:
            return []
        own = () if self.head else self.members.values()
        return [peer.container_id for peer in own if peer.container_id and not peer.is_partner]

    # Changes

    def is_free(self, container_id: str, member: Peer) -> bool:
        if member.is_visitor and member.container_id not in (None, container_id):
            return False  # Its token is for one container.
        holder = self._by_id.get(container_id, member)
        return container_id != self._container.id and holder.subject == member.subject

    def remember(self, *peers: Peer) -> None:
        if news := [peer for peer in peers if peer != self.members.get(peer.subject)]:
            self.members.update({peer.subject: peer for peer in news})
            rows = ((*peer[:4], json.dumps(peer.roles), json.dumps(peer.users)) for peer in news)
            self._store.write_many("INSERT OR REPLACE INTO workers VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._note_change()

    def forget(self, *subjects: str) -> None:
        if known := [subject for subject in subjects if self.members.pop(subject, None)]:
            self._store.write_many("DELETE FROM workers WHERE subject = ?", ((one,) for one in known))
            self._note_change()

    def take_roster(self, roster: list[Peer]) -> None:
        """It is stored, so that members find each other even if they restart while the head is down."""
        self.forget(*self.members.keys() - {peer.subject for peer in roster})
        self.remember(*roster)

    def take_foreign(self, partner: Peer, container_ids: Iterable[str]) -> None:
        """One that only borrows is a single container, and speaks for no others."""
        for key in (self._behind.keys() - {one.key for one in self.partners()}) | {partner.key}:
            self._behind.pop(key, None)
            self._store.write("DELETE FROM foreign_containers WHERE partner = ?", (key,))
        ids = self._behind[partner.key] = set(container_ids if partner.lends else ())
        self._store.write_many(
            "INSERT INTO foreign_containers VALUES (?, ?)", ((partner.key, one) for one in ids)
        )

    def note_link(self, peer: Peer, *, is_open: bool) -> None:
        if is_open:
            self.linked.add(peer.key)
            self._container.observers.tell(Observer.linked, peer.key)
        else:
            self.linked.discard(peer.key)
            self._container.observers.tell(Observer.unlinked, peer.key)
        self.changed.fire()

    # Calls

    def port(self, container_id: str, path: str, caller: Caller | None = None) -> Port:
        """With a caller, a head's calls arrive as that caller's own."""
        if not (self.head or self.with_id(container_id) or self.partners_for(container_id)):
            raise NoReferencesAvailable(
                f"{make_handle(container_id, path)} is in a container that is not of this pool"
            )
        if caller:
            caller = replace(caller, base_url=f"{caller.base_url}/pool/{container_id}")
        return self._container.process.peer_port(container_id, path, caller)

    def partner_port(self, partner: Peer, path: str) -> Port:
        return self._container.process.peer_port(partner.container_id or "", path, through=partner)
