"""Keeping links open, at both of their ends, and telling each peer over its link whom it should know."""

import asyncio
import contextlib
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from gridcontainer.home import is_loopback
from gridcontainer.hosting import Peer
from gridcontainer.security import Caller, Identity, with_implied
from gridcontainer.server._link import PROTOCOL, Link, Notice
from gridcontainer.server._network import Network
from gridcontainer.server._ways import Way
from gridcontainer.soap import Fault, InvalidRequest, NotAuthorized

LINK_PATH = "/link"

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2
_STEADY_SECONDS = 5  # Two containers with one certificate would otherwise oust each other without pause.
_MAX_FOREIGN_CONTAINERS = 20_000
_CONTAINER_ID = re.compile(r"[0-9a-f]{32}")
_PORT = re.compile(r"[0-9]{1,5}")

log = logging.getLogger(__name__)


class Links:
    def __init__(self, network: Network, listening_on: str) -> None:
        self.network, self._container, self._peers = network, network.container, network.container.peers
        self._listening_on = listening_on
        self._diallers: dict[Peer, asyncio.Task[None]] = {}
        self._holders: dict[str, asyncio.Task[None]] = {}  # Of the links that members have made, by subject.

    # A member's end, or a guest's

    def dial_all(self) -> None:
        """At the start, and again when this container may have joined or left a flock."""
        hosts = (host for host, _ in self._peers.hosts.values())
        heads = set(filter(None, (self._peers.head, *hosts)))
        for head in self._diallers.keys() - heads:
            self._diallers.pop(head).cancel()
        for head in heads - self._diallers.keys():
            self._diallers[head] = self._container.spawn(self._keep_linked(head), shared=True)

    async def _keep_linked(self, head: Peer) -> None:
        pause, complaint = _FIRST_PAUSE_SECONDS, ""
        while True:
            began, cause = time.monotonic(), "it has closed, or fallen silent"
            try:
                await self._dial(head)
            except (aiohttp.ClientError, OSError, Fault) as error:
                cause = _cause_of(error)
            if time.monotonic() - began > _STEADY_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            if cause != complaint:
                log.warning("there is no link with %s: %s", head.url, complaint := cause)
            # At random, so that a head that returns is not met by all its members at once.
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _dial(self, head: Peer) -> None:
        network = self.network
        async with asyncio.timeout(network.silence() * 2 / 3):
            socket = await network.session.ws_connect(
                f"{head.url}{LINK_PATH}",
                params={"container": self._container.id, "port": self._port_to_dial(head)},
                protocols=(PROTOCOL,),
                headers=network.credential_for(head),
                ssl=network.tls_for(head.key),
                heartbeat=network.silence() * 2 / 3,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        identity = Identity("SSL", head.subject)
        sender = Caller(head.name, with_implied(head.levels), "", identity=identity, origin=head.origin)
        onward = network.onward_from(sender, vouches=not head.is_partner)
        async with socket:
            await self._hold(Link(socket, head.host, partial(self._take_notice, head)), head, onward)

    def _port_to_dial(self, head: Peer) -> int:
        """0 is none: a guest is never dialled, nor a member that listens where its name does not lead."""
        joined, address = self._peers.membership, self._listening_on
        if head.is_partner or not joined or joined.token:
            return 0
        if is_loopback(address) and joined.name not in (address, "localhost"):
            return 0
        return urlsplit(self._container.process.url).port or 0

    # The head's end

    async def accept(
        self, request: web.Request, caller: Callable[[], Awaitable[Caller]]
    ) -> web.StreamResponse:
        """`caller` judges the request's credential, and is asked again for as long as the link lasts."""
        peers, member = self._peers, self._peers.member_calling(await caller())
        container_id, port = request.query.get("container", ""), request.query.get("port", "0")
        socket = web.WebSocketResponse(
            protocols=(PROTOCOL,), heartbeat=self.network.silence() * 2 / 3, compress=False, timeout=1
        )
        if peers.head:
            raise NotAuthorized("this container is not the head of its pool")
        if not _CONTAINER_ID.fullmatch(container_id) or not _PORT.fullmatch(port) or int(port) >= 2**16:
            raise InvalidRequest("a link needs the parameters container and port")
        if socket.can_prepare(request).protocol != PROTOCOL:
            raise InvalidRequest(f"a link is a WebSocket with the protocol {PROTOCOL}")
        if not peers.is_free(container_id, member):
            raise web.HTTPConflict(reason=f"{container_id} is another container's id; was its home copied?")
        await socket.prepare(request)
        while earlier := self._holders.get(member.subject):  # The member knows better that it is dead.
            earlier.cancel()
            await asyncio.wait([earlier])
        if peers.members.get(member.subject) != member or not peers.is_free(container_id, member):
            await socket.close()  # The pool changed during those waits. It will dial again.
            return socket
        url = member.url_at(int(port)) if int(port) and not (member.is_partner or member.is_visitor) else None
        peers.remember(member := member._replace(container_id=container_id, url=url))
        link = self.network.links[container_id] = Link(
            socket, member.host, partial(self._take_notice, member)
        )

        def let_go(_: object) -> None:
            del self.network.links[container_id], self._holders[member.subject]

        work = self._hold(link, member, None, self._recheck(member, caller))
        holder = self._holders[member.subject] = self._container.spawn(work, shared=True)
        holder.add_done_callback(let_go)
        await asyncio.wait([holder])
        if request.transport:
            request.transport.abort()  # A goodbye would wait for a peer that may be gone.
        return socket

    async def _recheck(self, member: Peer, caller: Callable[[], Awaitable[Caller]]) -> None:
        """A link must not outlast its certificate, or the roles that it was made with."""
        while self._peers.member_calling(await caller()) == member:
            await asyncio.sleep(self.network.silence() / 3)

    # Both ends

    async def _hold(
        self, link: Link, peer: Peer, onward: Way | None, *more: Coroutine[Any, Any, None]
    ) -> None:
        tasks = [asyncio.create_task(work) for work in (link.run(onward), self._inform(link, peer), *more)]
        self._peers.note_link(peer, is_open=True)
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                with contextlib.suppress(Fault):
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            self._peers.note_link(peer, is_open=False)

    async def _inform(self, link: Link, peer: Peer) -> None:
        peers, trust = self._peers, self._container.process.certificates.trust
        gets_the_crl = not (peers.head or peer.is_partner)
        told: Notice = {}
        seen: object = None

        def state() -> object:
            return peers.version, trust().current() if gets_the_crl else None

        def has_changed() -> bool:
            return state() != seen

        while True:
            # A file gives no sign of changing.
            if await peers.changed.until(has_changed, self.network.silence() / 3 if gets_the_crl else None):
                seen = state()
                if (notice := self._notice_for(peer)) != told:
                    await link.tell(told := notice)

    def _notice_for(self, peer: Peer) -> Notice:
        if peer.is_partner:
            return {"containers": self._peers.behind_us(peer)}
        if peer is self._peers.head:
            return {}
        return {
            "members": self._peers.roster_for(peer),
            "crl": self._container.process.certificates.own_crl(),
        }

    def _take_notice(self, peer: Peer, notice: Notice) -> None:
        if peer.is_partner:
            ids = notice["containers"]
            if len(ids) > _MAX_FOREIGN_CONTAINERS or not all(map(_CONTAINER_ID.fullmatch, ids)):
                raise ValueError("that is no list of containers")
            self._peers.take_foreign(peer, ids)
        elif peer is self._peers.head:
            self._container.process.certificates.take_crl(notice["crl"])
            self._peers.take_roster(
                [Peer(*row[:4])._replace(roles=tuple(row[4])) for row in notice["members"]]
            )


def _cause_of(error: Exception) -> str:
    if isinstance(error, aiohttp.WSServerHandshakeError):
        causes = {
            401: "it refuses this container's credential, and its audit.log says why",
            404: "it runs an earlier release; upgrade it",
            409: "another of its members has this container's id; was the home copied?",
        }
        return causes.get(error.status, f"it answered {error.status}")
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error)
    return str(error) or "it is silent"
