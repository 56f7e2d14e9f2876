"""The Delegation service holds users' proxies for their jobs. No private key crosses the wire. Private."""

import itertools
import time
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from gridcondor.common.ownership import user_named
from gridcontainer.authoring import Fault, GridService, ServiceData, State, requires
from gridcontainer.security import pki

from spyne import Boolean, DateTime, Unicode, rpc  # isort: skip

Pem = Unicode(max_len=65_536)


class UnusableCredential(Fault):
    pass


class Credential(
    GridService, namespace="urn:gridcontainer:delegation:1", factory="Delegation", lifetime=30 * 86_400
):
    """A proxy for a key that was made here. Sign its request, and give it the result with refresh."""

    user = ServiceData(Unicode)
    subject = ServiceData(Unicode)
    expires = ServiceData(DateTime)
    limited = ServiceData(Boolean)
    key = State(Unicode)
    request = State(Unicode)
    chain = State(Unicode)
    _signed: tuple[tuple[str, str], str] | None = None  # The last chain and request, and their answer.

    def on_create(self) -> None:
        self.user = user_named(self.caller or "")
        key = pki.new_key()
        self.key, self.request = pki.key_pem(key).decode(), pki.certificate_request(key)

    @requires("read")
    @rpc(_returns=Unicode)  # type: ignore[untyped-decorator]
    def getRequest(self) -> str:
        """A certificate request in PEM form, the same every time."""
        return str(self.request)

    @rpc(Pem, _returns=DateTime, _throws=UnusableCredential)  # type: ignore[untyped-decorator]
    def refresh(self, certificates: str) -> datetime:
        """Takes a proxy certificate for the request and then its issuers, as PEM. Answers its expiry."""
        if "PRIVATE KEY" in certificates:
            raise UnusableCredential("that holds a private key, which must never leave its machine")
        chain = self._credential(certificates).chain
        subject = pki.slash_form(_checked(chain).subject)
        if self.subject not in (None, subject):
            raise UnusableCredential(
                f"this credential is of {self.subject}, and cannot become one of {subject}"
            )
        self.chain, self.subject, self.limited = pki.chain_pem(chain).decode(), subject, pki.is_limited(chain)
        self.expires = expires = datetime.fromtimestamp(pki.expiry(chain), UTC)
        return expires

    @requires("daemon")
    @rpc(Pem, Unicode, _returns=Unicode, _throws=UnusableCredential)  # type: ignore[untyped-decorator]
    def signProxy(self, request: str, user: str) -> str:
        """For a Starter: a proxy of this credential for the key of a job that this user owns."""
        if user != self.user:
            raise UnusableCredential(f"the credential does not belong to {user}")
        if self.chain is None:
            raise UnusableCredential("nothing has been delegated to the credential yet")
        if self._signed and self._signed[0] == (self.chain, request) and self.expires > datetime.now(UTC):
            return self._signed[1]
        issuer = self._credential(self.chain)
        try:
            proxy = pki.make_proxy(
                issuer, pki.requested_key(request), pki.expiry(issuer.chain) - time.time() + 1
            )
        except pki.BadCredential as error:
            raise UnusableCredential(str(error)) from None
        self._signed = (self.chain, request), pki.chain_pem((proxy, *issuer.chain)).decode()
        return self._signed[1]

    def _credential(self, certificates: str) -> pki.Credential:
        try:
            return pki.Credential.with_key(certificates.encode(), pki.own_key(self.key.encode()))
        except pki.BadCredential as error:
            raise UnusableCredential(f"that is not a proxy for this credential's request: {error}") from None


def _checked(chain: tuple[x509.Certificate, ...]) -> x509.Certificate:
    """Its end entity. Whether to trust that is for the services that the job will show it to."""
    try:
        if not pki.is_proxy(chain[0]):
            raise pki.BadCredential("the first certificate is not a proxy")
        for certificate, issuer in itertools.pairwise(chain):
            certificate.verify_directly_issued_by(issuer)
        pki.check_can_sign(chain)
        return pki.end_entity(chain)
    except pki.BadCredential as error:
        raise UnusableCredential(str(error)) from None
    except (ValueError, TypeError, InvalidSignature):
        raise UnusableCredential("each certificate must be signed by the next") from None
