"""The head's side of joining a pool.

An invitation is a short-lived token that may only read, and a record of the names and roles that it is for.
Its holder trades it, once, for a certificate with those names. So whoever invites chooses both, and the
member's key stays where it was made.
"""

import asyncio
import os
import time
from typing import TYPE_CHECKING, NamedTuple

from gridcontainer.core._tokens import IssuedTokens
from gridcontainer.home import EXECUTE, GUEST_ROLES, SUBMIT
from gridcontainer.hosting import Border, Container, Peer
from gridcontainer.messages import core, ogsi
from gridcontainer.security import Caller, Level, is_user_pattern
from gridcontainer.soap import CORE, AnyElement, Fault, InvalidRequest, NotAuthorized

if TYPE_CHECKING:
    from gridcontainer.security import pki

DEFAULT_INVITATION_SECONDS = 900
LONGEST_INVITATION_SECONDS = 86_400
WORKER_CERTIFICATE_SECONDS = 397 * 86_400
_CALL_BACK_SECONDS = 10

_SCHEMA = [
    "CREATE TABLE invitations (token_id TEXT PRIMARY KEY, hosts TEXT NOT NULL) WITHOUT ROWID",
    """
    ALTER TABLE invitations ADD COLUMN roles TEXT NOT NULL DEFAULT 'execute';
    ALTER TABLE invitations ADD COLUMN users TEXT NOT NULL DEFAULT ''
    """,
]


class _Invited(NamedTuple):
    hosts: tuple[str, ...]
    roles: tuple[str, ...]
    users: tuple[str, ...]


class Joining:
    """Get it with `container.shared(Joining)`."""

    def __init__(self, container: Container) -> None:
        self._container, self._store = container, container.store
        self._tokens = container.shared(IssuedTokens)
        self._store.migrate("invitations", _SCHEMA)
        self._invited = {
            token_id: _Invited(*(tuple(words.split()) for words in lists))
            for token_id, *lists in self._store.read("SELECT * FROM invitations")
        }

    async def _authority(self) -> tuple["pki.Authority", "pki.Credential"]:
        from gridcontainer.security import pki

        process = self._container.process
        if head := self._container.peers.head:
            raise InvalidRequest(f"only the pool's manager can invite: {head.url}")
        if not (host := process.certificates.host()) or not process.url.startswith("https:"):
            raise InvalidRequest(
                "a head needs TLS: run `gridcontainer cert ca` and `cert host`, and restart it"
            )
        home = self._container.home
        if home.multi_user and not os.access(home.authority / "cakey.pem", os.R_OK):
            raise InvalidRequest(
                "this container has given up root, and has no CA's key to sign a worker's certificate with;"
                " `gridcontainer invite --share-ca`, as root on the head, lets it read that of `cert ca`"
            )
        try:
            authority = await asyncio.to_thread(pki.Authority, home.authority)
        except pki.BadCredential as error:
            raise InvalidRequest(str(error)) from None
        if host.certificate.issuer != authority.certificate.subject:
            raise InvalidRequest(
                "a head's host certificate must be from its own CA, which is all workers trust"
            )
        return authority, host

    async def invite(self, request: core.InviteMember) -> core.Invitation:
        from gridcontainer.security import pki

        seconds = DEFAULT_INVITATION_SECONDS if request.lifetime is None else request.lifetime
        if not 0 < seconds <= LONGEST_INVITATION_SECONDS:
            raise InvalidRequest(
                f"lifetime must be above 0 and at most {LONGEST_INVITATION_SECONDS:,} seconds"
            )
        _check_roles(request)
        authority, own = await self._authority()
        if set(request.roles) & set(GUEST_ROLES):
            await Border.of(self._container)
        try:
            hosts = tuple(pki.canonical_host(name) for name in request.hosts)
            authority.name_for("Hosts", hosts[0])
        except pki.BadCredential as error:
            raise InvalidRequest(str(error)) from None
        if taken := set(hosts) & set(pki.hosts_in(own.certificate)):
            raise InvalidRequest(f"{min(taken)} is a name of the head, which a worker must not pass for")
        for spent in self._invited.keys() - self._tokens.by_id.keys():
            self._forget(spent)
        issued, token = self._tokens.issue(
            f"invited@{hosts[0]}", [Level.READ], time.time() + seconds, capped=True
        )
        invited = self._invited[issued.id] = _Invited(hosts, tuple(sorted(set(request.roles))), request.users)
        self._store.write("INSERT INTO invitations VALUES (?, ?, ?, ?)", (issued.id, *map(" ".join, invited)))
        return core.Invitation(
            self._container.process.named_url, authority.fingerprint, token, issued.expires
        )

    def _forget(self, token_id: str) -> None:
        self._store.write("DELETE FROM invitations WHERE token_id = ?", (token_id,))
        del self._invited[token_id]

    async def join(self, request: core.JoinPool, caller: Caller) -> core.Admission:
        from gridcontainer.security import pki

        def invitation() -> str:
            token_id = caller.identity.subject
            if caller.identity.method != "TOKEN" or not (
                token_id in self._invited and token_id in self._tokens.by_id
            ):
                raise NotAuthorized("joining takes an unused secret from `gridcontainer invite`")
            return token_id

        invitation()
        authority, own = await self._authority()
        token_id = invitation()  # Again, and with no wait from here on: it may have been used meanwhile.
        hosts, roles, users = self._invited[token_id]
        try:
            name, key = authority.name_for("Hosts", hosts[0]), pki.requested_key(request.certificate_request)
            certificate = authority.issue(name, key, WORKER_CERTIFICATE_SECONDS, hosts)
        except pki.BadCredential as error:
            raise InvalidRequest(str(error)) from None
        self._forget(token_id)
        self._tokens.revoke([self._tokens.by_id[token_id]])
        subject, peers = pki.slash_form(name), self._container.peers
        known = peers.members.get(subject) or Peer(subject, hosts[0])
        peers.remember(known._replace(roles=roles, users=users))
        self._container.guard.audit.record(
            caller, "done", service="Master", operation="joinPool", worker=subject
        )
        head = pki.slash_form(own.certificate.subject)
        return core.Admission(pki.chain_pem([certificate]).decode(), self._container.id, head)

    async def announce(self, request: core.AnnounceWorker, caller: Caller) -> None:
        """For a worker of an earlier release, which makes no link. It must answer there, with that id."""
        container, peers = self._container, self._container.peers
        if (worker := peers.member_calling(caller)).is_visitor:
            raise NotAuthorized(f"{caller.name} is a visitor, which nobody dials")
        url = worker.url_at(request.port)
        query = ogsi.Extensibility(AnyElement.of(ogsi.QueryByServiceDataNames((CORE["containerId"],))))
        try:
            async with asyncio.timeout(_CALL_BACK_SECONDS):
                reply = await container.process.dial(url, ogsi.FindServiceData(query))
        except (Fault, TimeoutError) as error:
            raise InvalidRequest(
                f"the head cannot call the worker at {url}: {str(error) or 'no answer'}"
            ) from None
        found = [value.decode(str) for value in reply.result.value.decode(ogsi.ServiceDataValues).values]
        if found != [request.container_id] or not peers.is_free(request.container_id, worker):
            raise InvalidRequest(f"{request.container_id} is another container's id; was its home copied?")
        peers.remember(worker._replace(container_id=request.container_id, url=url))


def _check_roles(request: core.InviteMember) -> None:
    roles = set(request.roles)
    is_guest = len(roles) == 1 and roles <= set(GUEST_ROLES)
    if not is_guest and not roles <= {SUBMIT, EXECUTE}:
        raise InvalidRequest("the roles must be submit, execute or both, or else one of flock and gateway")
    if is_guest and not request.users:
        raise InvalidRequest("name the other pool's users whose jobs may come here, as in *@example.org")
    if request.users and not is_guest:
        raise InvalidRequest("users are named only for the roles flock and gateway")
    if odd := [pattern for pattern in request.users if not is_user_pattern(pattern)]:
        raise InvalidRequest(f"{odd[0]!r} is not user@domain, or a pattern such as *@example.org")
