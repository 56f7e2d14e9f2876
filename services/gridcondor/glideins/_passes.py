"""Letting glide-ins into the pool, each as a visitor with a token of its own, and out again."""

import secrets
import time

from gridcondor.common.ownership import user_named
from gridcondor.glideins._jobs import LEAVING_SECONDS
from gridcondor.glideins._papers import Papers
from gridcondor.machine import HOST
from gridcondor.messages.glideins import StartGlideins
from gridcontainer.core import IssuedTokens
from gridcontainer.hosting import Container, Peer, visitor_subject
from gridcontainer.security import Level
from gridcontainer.soap import InvalidRequest

_WAITING_SECONDS = 86_400  # For its job to start.


class Passes:
    """A pass is known by its token's id."""

    def __init__(self, container: Container) -> None:
        self._container, self._peers = container, container.peers
        self._tokens = container.shared(IssuedTokens)

    def issue(self, terms: StartGlideins, owner: str, group: str) -> tuple[str, Papers]:
        name, container = f"glidein-{secrets.token_hex(6)}", self._container
        authorities = self.authorities()
        issued, token = self._tokens.issue(
            f"daemon@{name}", [Level.READ], time.time() + _WAITING_SECONDS, capped=True
        )
        self._peers.remember(
            Peer(visitor_subject(issued.id), name, users=() if terms.for_everyone else (owner,))
        )
        return issued.id, Papers(
            name=name,
            token=token,
            head_url=container.process.named_url,
            head_id=container.id,
            head_machine=HOST,
            authorities=authorities,
            collector=terms.collector or "Collector",
            user=None if terms.for_everyone else user_named(owner),
            group=group,
            cpus=terms.cpus,
            memory=terms.memory,
            idle=terms.idle,
            lifetime=terms.lifetime,
            disk=HOST if terms.shared_disk else None,
        )

    def authorities(self) -> str:
        """All that a glide-in will believe: the CAs above this container's certificate."""
        certificates = self._container.process.certificates
        if not self._container.process.url.startswith("https:") or not (host := certificates.host()):
            return ""
        from gridcontainer.security import pki

        known, chain = [*host.chain, *certificates.trust().current().authorities], [host.certificate]
        while (last := chain[-1]).issuer != last.subject:
            if not (
                issuer := next(
                    (one for one in known if one.subject == last.issuer and one not in chain), None
                )
            ):
                raise InvalidRequest(
                    f"glide-ins must be sent the CA {pki.slash_form(last.issuer)}, which is behind this"
                    " container's certificate; put it in tls.ca_directory"
                )
            chain.append(issuer)
        return pki.chain_pem(chain[1:] or chain).decode()

    def container_of(self, pass_id: str) -> str | None:
        """Its holder's id, once that has joined."""
        peer = self._peers.members.get(visitor_subject(pass_id))
        return peer.container_id if peer else None

    def is_expired(self, pass_id: str) -> bool:
        token = self._tokens.by_id.get(pass_id)
        return token is None or token.expires <= time.time()

    def begin_lifetime(self, pass_id: str, seconds: float) -> None:
        if not self.is_expired(pass_id):
            self._tokens.set_expiry(pass_id, time.time() + seconds + LEAVING_SECONDS)

    def withdraw(self, pass_id: str) -> None:
        if token := self._tokens.by_id.get(pass_id):
            self._tokens.revoke([token])
        self._peers.forget(visitor_subject(pass_id))
