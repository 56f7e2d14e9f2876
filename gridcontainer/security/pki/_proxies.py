"""Proxy certificates (RFC 3820): making them, and reading their one extension."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID

from gridcontainer.security.pki._credentials import BadCredential, Credential
from gridcontainer.security.pki._names import slash_form, when

PROXY_CERT_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
# Policy languages, as the content of their DER encodings.
INHERIT_ALL = bytes.fromhex("2b06010505071501")  # 1.3.6.1.5.5.7.21.1
LIMITED = bytes.fromhex("2b060104019b5001010109")  # Globus's 1.3.6.1.4.1.3536.1.1.1.9
CLOCK_SKEW_SECONDS = 300  # A new certificate is dated back by this.

_INTEGER, _OID, _SEQUENCE = 0x02, 0x06, 0x30


@dataclass(frozen=True)
class ProxyInfo:
    """`SEQUENCE { pathLength INTEGER OPTIONAL, SEQUENCE { language OID, policy OCTET STRING OPTIONAL } }`"""

    language: bytes  # Empty if it comes with a policy, since neither language that we know takes one.
    path_length: int | None = None  # How many proxies may descend from this one.

    @classmethod
    def of(cls, certificate: x509.Certificate) -> "ProxyInfo | None":
        found = next((one.value for one in certificate.extensions if one.oid == PROXY_CERT_INFO), None)
        if found is None:
            return None
        fields = _fields(_fields(found.public_bytes()).get(_SEQUENCE, b""))
        policy = _fields(fields.get(_SEQUENCE, b""))
        language = policy[_OID] if policy.keys() == {_OID} else b""
        return cls(language, int.from_bytes(fields[_INTEGER], signed=True) if _INTEGER in fields else None)

    def extension(self) -> x509.UnrecognizedExtension:
        length = b"" if self.path_length is None else _field(_INTEGER, self.path_length.to_bytes(signed=True))
        policy = _field(_SEQUENCE, _field(_OID, self.language))
        return x509.UnrecognizedExtension(PROXY_CERT_INFO, _field(_SEQUENCE, length + policy))


def _field(tag: int, content: bytes) -> bytes:
    return bytes((tag, len(content))) + content


def _fields(der: bytes) -> dict[int, bytes]:
    """Nothing, if a field is cut short or has 128 bytes or more, which only a policy could make it."""
    found = {}
    while der:
        if len(der) < 2 or der[1] > min(127, len(der) - 2):
            return {}
        found[der[0]], der = der[2 : 2 + der[1]], der[2 + der[1] :]
    return found


def is_proxy(certificate: x509.Certificate) -> bool:
    return ProxyInfo.of(certificate) is not None


def is_limited(chain: Sequence[x509.Certificate]) -> bool:
    """What descends from a limited proxy is limited, whatever it says of itself."""
    return any(info and info.language == LIMITED for info in map(ProxyInfo.of, chain))


def end_entity(chain: Sequence[x509.Certificate]) -> x509.Certificate:
    """Whom the chain claims to stand for. Only `verify_chain` shows that it does."""
    if found := next((one for one in chain if not is_proxy(one)), None):
        return found
    raise BadCredential("the proxy comes without the certificate that it was made from")


def expiry(chain: Sequence[x509.Certificate]) -> float:
    return min(certificate.not_valid_after_utc.timestamp() for certificate in chain)


def key_usage(*wanted: str) -> x509.KeyUsage:
    others = ("content_commitment", "data_encipherment", "key_agreement", "encipher_only", "decipher_only")
    usages = ("digital_signature", "key_encipherment", "key_cert_sign", "crl_sign", *others)
    return x509.KeyUsage(**{usage: usage in wanted for usage in usages})


def draft(
    subject: x509.Name, issuer: x509.Name, public_key: CertificatePublicKeyTypes, serial: int, until: float
) -> x509.CertificateBuilder:
    start = datetime.fromtimestamp(min(time.time(), until) - CLOCK_SKEW_SECONDS, UTC)
    return x509.CertificateBuilder(
        issuer, subject, public_key, serial, start, datetime.fromtimestamp(until, UTC)
    )


def check_can_sign(chain: Sequence[x509.Certificate]) -> None:
    name = slash_form(end_entity(chain).subject)
    if (end := expiry(chain)) <= time.time():
        raise BadCredential(f"the credential of {name} expired at {when(end)}")
    for below, info in enumerate(map(ProxyInfo.of, chain)):
        if info and info.path_length is not None and info.path_length <= below:
            raise BadCredential(f"the path length of this proxy of {name} allows no further proxy")


def make_proxy(
    issuer: Credential,
    public_key: CertificatePublicKeyTypes,
    lifetime: float,
    limited: bool = False,
    path_length: int | None = None,
) -> x509.Certificate:
    """It lasts `lifetime` seconds, or as long as its issuer. Its chain is `(it, *issuer.chain)`."""
    check_can_sign(issuer.chain)
    end = expiry(issuer.chain)
    if path_length is not None and not 0 <= path_length <= 127:
        raise BadCredential("a path length must be from 0 to 127")
    serial, parent = 1 + secrets.randbelow(2**31 - 1), issuer.certificate.subject
    last = x509.RelativeDistinguishedName([x509.NameAttribute(NameOID.COMMON_NAME, str(serial))])
    info = ProxyInfo(LIMITED if limited or is_limited(issuer.chain) else INHERIT_ALL, path_length)
    return (
        draft(x509.Name([*parent.rdns, last]), parent, public_key, serial, min(end, time.time() + lifetime))
        .add_extension(key_usage("digital_signature", "key_encipherment"), critical=True)
        .add_extension(info.extension(), critical=True)
        .sign(issuer.key, hashes.SHA256())
    )
