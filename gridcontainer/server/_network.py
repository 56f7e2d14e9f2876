"""Which way a call takes to another container.

from a member to its head       dialled, while their link is open
from a head to a member         dialled if it can be, and else down their link
between members                 dialled if they can be, and else relayed by the head
to another pool                 through the partner that leads there, whose border checks each call
"""

import contextlib
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from aiohttp import hdrs

from gridcontainer.hosting import Border, Container, Peer, Port
from gridcontainer.limits import MESSAGE_BYTES
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller
from gridcontainer.server._link import Link
from gridcontainer.server._vouching import RELAYED_FOR, vouch_for
from gridcontainer.server._ways import Answer, Call, Line, Way, open_session, whole
from gridcontainer.settings import BadSetting
from gridcontainer.soap import SOAP_11, Request, Unavailable, read_reply, write_request

T = TypeVar("T")

_GRACE_SECONDS = 1  # For a way to open, before a call is refused.
_SOAP_HEADERS = {"Content-Type": f"{SOAP_11.media_type}; charset=utf-8", "SOAPAction": '""'}


@dataclass(frozen=True)
class NetworkSettings:
    silence: float = 15  # Seconds after which a container that says nothing counts as unreachable.

    def __post_init__(self) -> None:
        if not 1 <= self.silence <= 3600:
            raise BadSetting("silence", "must be from 1 to 3600 seconds")


class Network:
    def __init__(self, container: Container, token: str, own_tls: ssl.SSLContext | None) -> None:
        self.container, self._peers, self._token = container, container.peers, token
        self.session = open_session(self.silence())
        self.links: dict[str, Link] = {}  # A head's, by the peer's key.
        self._lines: dict[str, Line] = {}
        self._own = Line(container, self.session, container.process.url, lambda: own_tls, self.silence)

    def silence(self) -> float:
        settings = self.container.settings
        with settings.noting_tables():  # It is no table of whichever service is calling.
            return settings.table("network", NetworkSettings).silence

    def tls_for(self, key: str) -> ssl.SSLContext:
        """The same object until a certificate or a CRL is renewed."""
        from gridcontainer.security.dialling import verifying

        if host := self._peers.hosts.get(key):
            return verifying((host[1].trusted,), (host[1].host_credential,) * 2, system_too=False)
        home, files = self.container.home, self.container.process.certificates.host_files()
        return verifying((home.trusted, home.revocations), files, system_too=False)

    def credential_for(self, peer: Peer) -> dict[str, str]:
        """A visitor's token goes to its head, and to nobody else."""
        joined = self._peers.membership
        if joined and joined.token and peer == self._peers.head:
            return {hdrs.AUTHORIZATION: f"Bearer {joined.token}"}
        return {}

    @property
    def message_limit(self) -> int:
        return MESSAGE_BYTES.value

    def port(
        self, container_id: str, path: str, caller: Caller | None = None, through: Peer | None = None
    ) -> Port:
        """It finds the way at each call, since a container may come back at another address."""
        headers = vouch_for(caller) if caller else {}
        return _SoapPort(
            partial(self.send, container_id, through=through),
            f"/services/{path}",
            self.message_limit,
            headers,
        )

    async def dial(self, url: str, request: Request[T]) -> T:
        line = Line(self.container, self.session, url, partial(self.tls_for, ""), self.silence)
        return await _SoapPort(line.send, "/services/Master", self.message_limit, {}).call(request)

    @contextlib.asynccontextmanager
    async def send(self, container_id: str, call: Call, through: Peer | None = None) -> AsyncIterator[Answer]:
        way: Way
        if container_id == self.container.id:
            credential = {"Authorization": f"Bearer {self._token}"}
            way, call = self._own, call._replace(headers={**call.headers, **credential})
        else:
            relay = through or await self._partner_for(container_id, call) or self._peers.head
            find = partial(self._open_way, container_id, relay, is_vouched=RELAYED_FOR in call.headers)
            if not (found := find()):
                await self._peers.changed.until(find, _GRACE_SECONDS)
            if not (found := found or find()):
                peer = relay or self._peers.with_id(container_id)
                raise Unavailable(f"there is no link with {peer.host if peer else container_id}")
            way, is_there = found
            call = call if is_there else call._replace(target=f"/pool/{container_id}{call.target}")
        async with way.send(call) as answer:
            yield answer

    async def _partner_for(self, container_id: str, call: Call) -> Peer | None:
        partners = self._peers.partners_for(container_id)
        if len(partners) > 1:
            kind = call.target.removeprefix("/services/").partition("/")[0]
            to_a_borrower = kind in (await Border.of(self.container)).of_borrowers
            partners.sort(key=lambda partner: not (partner.borrows if to_a_borrower else partner.lends))
        return next(iter(partners), None)

    def _open_way(self, container_id: str, relay: Peer | None, is_vouched: bool) -> tuple[Way, bool] | None:
        """And whether it ends at that container's own services, and not at a relay."""
        peer = self._peers.with_id(container_id)
        if not (linked := relay or peer):
            raise NoReferencesAvailable(f"the container {container_id} is not of this pool")
        detour = self._linked_way(linked)
        # A worker of an earlier release makes no link, and would take a vouched call for its head's own.
        if peer and peer is not relay and peer.url and (detour or not is_vouched):
            if (line := self._line(peer)).is_open:
                return line, True
            line.try_to_open(urgently=detour is None)
        return (detour, linked is peer) if detour else None

    def _linked_way(self, peer: Peer) -> Way | None:
        if peer.key not in self._peers.linked:
            return None
        if peer.is_host or peer is self._peers.head:
            return self._line(peer)
        return self.links[peer.key]

    def _line(self, peer: Peer) -> Line:
        assert peer.url
        line = self._lines.get(peer.key)
        if line is None or line.url != peer.url:
            tls, credential = partial(self.tls_for, peer.key), self.credential_for(peer)
            line = Line(self.container, self.session, peer.url, tls, self.silence, credential)
            self._lines[peer.key] = line
        return line

    def onward_from(self, sender: Caller, *, vouches: bool) -> Way:
        """Where a member passes the calls that come down a link: to its own listener, like any others."""
        return _Onward(self, sender, vouches)


@dataclass(frozen=True)
class _Onward:
    network: Network
    sender: Caller
    vouches: bool  # Our own head is believed about whose call it is. Another pool's is not.

    def send(self, call: Call) -> contextlib.AbstractAsyncContextManager[Answer]:
        if not call.target.startswith("/"):
            raise ValueError("the target must be a path")
        headers = {
            name: value for name, value in call.headers.items() if self.vouches or name in _SOAP_HEADERS
        }
        if RELAYED_FOR not in headers:  # Or it would arrive as the holder of the home's token.
            headers |= vouch_for(self.sender)
        return self.network.send(self.network.container.id, call._replace(headers=headers))


@dataclass(frozen=True)
class _SoapPort:
    send: Callable[[Call], contextlib.AbstractAsyncContextManager[Answer]]
    target: str
    limit: int
    headers: dict[str, str]

    async def call(self, request: Request[T]) -> T:
        call = Call(hdrs.METH_POST, self.target, _SOAP_HEADERS | self.headers, write_request(request))
        async with self.send(call) as answer:
            body = await whole(answer.body, self.limit)
        if answer.status != 202 and not answer.headers.get("Content-Type", "").startswith("text/xml"):
            raise Unavailable(f"{self.target} answered {answer.status}, and no SOAP")
        return read_reply(body, type(request))
