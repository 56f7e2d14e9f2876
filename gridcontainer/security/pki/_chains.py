"""The one judge of certificate chains, whether they came in a handshake, a signature or a delegation.

OpenSSL builds the path and checks signatures, dates, CA and name constraints, critical extensions, and the
naming and path length of proxies. Added here is what it leaves to the application: policy languages, limited
proxies, strength, purpose, and CRLs and signing policies as a grid has them.
"""

import itertools
import time
from collections.abc import Sequence

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID
from OpenSSL import crypto

from gridcontainer.security._callers import Identity
from gridcontainer.security.pki._names import slash_form, when
from gridcontainer.security.pki._proxies import (
    INHERIT_ALL,
    LIMITED,
    PROXY_CERT_INFO,
    ProxyInfo,
    end_entity,
    expiry,
    is_limited,
    is_proxy,
)
from gridcontainer.security.pki._trust import Anchors, Trust
from gridcontainer.soap import NotAuthorized

LONGEST_CHAIN = 16
_REMEMBERED_CHAINS = 10_000

# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _PROXY_PATH_LENGTH, _PROXY_NAME, _NOT_A_CA = 9, 10, 38, 72, 79
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)
_UNREADABLE = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
    crypto.Error,
)
# A container calls others with its host certificate, and many CAs issue those for serving only.
_PURPOSES = {
    ExtendedKeyUsageOID.CLIENT_AUTH,
    ExtendedKeyUsageOID.SERVER_AUTH,
    ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE,
}


def verify_chain(chain: Sequence[x509.Certificate], trust: Trust) -> Identity:
    """Who holds the key of `chain[0]`. The rest may be in any order. Raises NotAuthorized with the cause.

    The answer holds until `expires`, or until `trust.current()` is another object.
    """
    if not 0 < len(chain) <= LONGEST_CHAIN:
        raise NotAuthorized(f"a chain must have from 1 to {LONGEST_CHAIN} certificates, not {len(chain)}")
    anchors, key = trust.current(), b"".join(one.fingerprint(hashes.SHA256()) for one in chain)
    # Judging costs as much as a handshake, and some stubs connect anew for each call.
    if (identity := anchors.accepted.get(key)) is None or identity.expires <= time.time():
        identity = _judge(chain, anchors)
        if len(anchors.accepted) >= _REMEMBERED_CHAINS:
            anchors.accepted.clear()
        anchors.accepted[key] = identity
    return identity


def _judge(chain: Sequence[x509.Certificate], anchors: Anchors) -> Identity:
    try:
        path = _path(chain, anchors.store)
        holder = end_entity(path)
        _check_holder(holder)
        if weakness := _weakness_of_key(path[-1]):
            raise NotAuthorized(f"{_called(path[-1])} {weakness}")
        ends = [expiry(path)]
        for place, (certificate, issuer) in enumerate(itertools.pairwise(path), 1):
            if weakness := weakness_of(certificate):
                raise NotAuthorized(f"{_called(certificate)} {weakness}")
            if info := ProxyInfo.of(certificate):
                _check_proxy(certificate, info)
            else:
                # A CA that the site has not installed can do no more than the one that it descends from.
                installed = next(one for one in path[place:] if one in anchors.authorities)
                anchors.check_namespace(certificate, installed)
                ends.append(anchors.check_revocation(certificate, issuer))
        return Identity("SSL", slash_form(holder.subject), expires=min(ends), limited=is_limited(path))
    except _UNREADABLE as error:
        raise NotAuthorized(f"a certificate in the chain cannot be read: {error}") from None


def _path(chain: Sequence[x509.Certificate], store: crypto.X509Store) -> list[x509.Certificate]:
    first, *others = map(crypto.X509.from_cryptography, chain)
    try:
        path = crypto.X509StoreContext(store, first, others).get_verified_chain()
    except crypto.X509StoreContextError as error:
        raise NotAuthorized(
            _cause(error.errors[0], str(error), error.certificate.to_cryptography())
        ) from None
    return [certificate.to_cryptography() for certificate in path]


def _cause(code: int, text: str, culprit: x509.Certificate) -> str:
    it, issuer = _called(culprit), slash_form(culprit.issuer)
    if code == _EXPIRED:
        return f"{it} expired at {when(expiry([culprit]))}"
    if code == _NOT_YET_VALID:
        return f"{it} is not valid until {when(culprit.not_valid_before_utc.timestamp())}"
    if code == _PROXY_NAME:
        return f"{it} is misnamed: its subject must be that of its issuer, {issuer}, and one more CN"
    if code == _PROXY_PATH_LENGTH:
        return f"{it} has more proxies below it than its path length allows"
    if code == _NOT_A_CA:
        return f"{it} has signed one that is not an RFC 3820 proxy, and is not a CA's"
    if code in _UNKNOWN_ISSUER and is_proxy(culprit):
        return f"{it} comes without the certificate of its issuer, {issuer}"
    if code in _UNKNOWN_ISSUER:
        return f"{it} is from {issuer}, which is not a trusted CA"
    return f"{it} is refused: {text}"


def _called(certificate: x509.Certificate) -> str:
    kind = "the proxy" if is_proxy(certificate) else "the certificate of"
    return f"{kind} {slash_form(certificate.subject)}"


def is_authority(certificate: x509.Certificate) -> bool:
    return any(
        isinstance(one.value, x509.BasicConstraints) and one.value.ca for one in certificate.extensions
    )


def _check_holder(holder: x509.Certificate) -> None:
    if not holder.subject.rdns:
        raise NotAuthorized("the certificate has an empty subject, so it names nobody")
    if is_authority(holder):
        raise NotAuthorized(f"{_called(holder)} is a CA's, and not a user's or a host's")
    _check_purpose(holder)


def _check_proxy(proxy: x509.Certificate, info: ProxyInfo) -> None:
    if info.language not in (INHERIT_ALL, LIMITED):
        raise NotAuthorized(
            f"{_called(proxy)} is independent or restricted by a policy;"
            " only full and limited proxies are accepted"
        )
    if not proxy.extensions.get_extension_for_oid(PROXY_CERT_INFO).critical:
        raise NotAuthorized(f"{_called(proxy)} must have its ProxyCertInfo marked critical")
    if (info.path_length or 0) < 0:  # OpenSSL takes -1 for no limit.
        raise NotAuthorized(f"{_called(proxy)} has a negative path length")
    _check_purpose(proxy)


def _check_purpose(certificate: x509.Certificate) -> None:
    for value in (extension.value for extension in certificate.extensions):
        if (isinstance(value, x509.ExtendedKeyUsage) and _PURPOSES.isdisjoint(value)) or (
            isinstance(value, x509.KeyUsage) and not value.digital_signature
        ):
            raise NotAuthorized(f"{_called(certificate)} was not issued for authentication")


def _weakness_of_key(certificate: x509.Certificate) -> str | None:
    key = certificate.public_key()
    least = 224 if isinstance(key, ec.EllipticCurvePublicKey) else 2048
    if (bits := getattr(key, "key_size", least)) < least:
        return f"has a key of {bits} bits, and needs {least}"
    return None


def weakness_of(certificate: x509.Certificate) -> str | None:
    if weakness := _weakness_of_key(certificate):
        return weakness
    if isinstance(digest := certificate.signature_hash_algorithm, hashes.MD5 | hashes.SHA1):
        return f"is signed with {digest.name.upper()}, which is too weak"
    return None
