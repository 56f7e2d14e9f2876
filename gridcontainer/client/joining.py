"""A member's or a guest's side of joining a pool. Slow to import."""

import base64
import contextlib
import ssl
from functools import partial
from typing import NamedTuple, Self

from cryptography import x509

from gridcontainer.client._choice import check_url
from gridcontainer.client._client import Client
from gridcontainer.home import EXECUTE, GUEST_ROLES, SUBMIT, Home, HomeError, Membership
from gridcontainer.messages.core import JoinPool
from gridcontainer.security import dialling, pki
from gridcontainer.soap import NotAuthorized

_PREFIX = "gcj_"


class Secret(NamedTuple):
    url: str
    authority: str  # The fingerprint of the head's CA.
    token: str
    roles: str = EXECUTE  # With commas. It tells the joiner what to set up; the head goes by its own record.

    def text(self) -> str:
        words = self[:3] if self.roles == EXECUTE else self  # An earlier release's worker reads three.
        return _PREFIX + base64.urlsafe_b64encode(" ".join(words).encode()).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            encoded = "".join(text.split()).removeprefix(_PREFIX)  # Mail may have folded it.
            secret = cls(*base64.urlsafe_b64decode(encoded + "==").decode("ascii").split())
            check_url(secret.url)
            known = set(secret.roles.split(",")) <= {SUBMIT, EXECUTE, *GUEST_ROLES}
            if secret.url.startswith("https://") and secret.token.isprintable() and known:
                return secret
        except (TypeError, ValueError):
            pass
        raise ValueError("that is not a whole secret from `gridcontainer invite`")


def join(home: Home, secret: Secret, users: tuple[str, ...] = ()) -> Membership:
    """Spend the secret, and leave the home with a host certificate, the pool's CA and the head's address."""
    authority = _pinned_authority(secret)
    if home.membership() and authority not in pki.Trust(home.trusted).current().authorities:
        raise HomeError(f"{home.path} belongs to another pool; set GRIDCONTAINER_HOME to a new folder")
    only_it = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    only_it.load_verify_locations(cadata=pki.chain_pem([authority]).decode())
    key = pki.new_key()
    with contextlib.closing(Client(url=secret.url, token=secret.token, tls=lambda: only_it)) as head:
        try:
            admission = head.call("Master", JoinPool(pki.certificate_request(key)))
        except NotAuthorized as refusal:
            raise NotAuthorized(f"the secret is used up or too old, so ask for another: {refusal}") from None
    credential = pki.Credential(tuple(x509.load_pem_x509_certificates(admission.certificate.encode())), key)
    name = pki.hosts_in(credential.certificate)[0]
    pki.install(home.roots_folder(home.trusted), authority, None)
    roles = tuple(secret.roles.split(","))
    home.record(
        membership := Membership(name, secret.url, admission.head_id, admission.head_subject, roles, users)
    )
    credential.write(home.host_credential)
    return membership


def _pinned_authority(secret: Secret) -> x509.Certificate:
    """Asked of a server that nothing vouches for yet, which is therefore sent nothing."""
    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    with contextlib.closing(Client(url=secret.url, tls=lambda: anyone)) as stranger:
        text = next(stranger.get("/ca"), b"")
    with contextlib.suppress(ValueError):
        if dialling.fingerprint(der := ssl.PEM_cert_to_DER_cert(text.decode())) == secret.authority:
            return x509.load_der_x509_certificate(der)
    raise NotAuthorized(f"{secret.url} does not have the CA that the secret names, so it was sent nothing")


def head_of(home: Home, membership: Membership) -> Client:
    """Calls the head as this member."""
    tls = partial(dialling.verifying, (home.trusted,), (home.host_credential,) * 2, system_too=False)
    return Client(url=membership.head_url, tls=tls)
