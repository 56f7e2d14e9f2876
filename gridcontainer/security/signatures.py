"""WS-Security's X.509 signatures, within the WS-I profile. Slow to import, so import it on use.

A signature covers elements wherever they stand, and not the message around them. So a message is never
checked and then used: it is replaced by the parts that were signed, as parsed from the signed bytes.
"""

import asyncio
import base64
import hashlib
import re
import secrets
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar, cast

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from lxml import etree
from signxml.algorithms import CanonicalizationMethod, SignatureConstructionMethod, SignatureMethod
from signxml.exceptions import InvalidDigest, InvalidSignature, SignXMLException
from signxml.signer import SignatureReference, XMLSigner
from signxml.verifier import SignatureConfiguration, VerifyResult, XMLVerifier

from gridcontainer.security import pki
from gridcontainer.security._callers import Identity
from gridcontainer.soap import (
    DS,
    MAX_AGE_SECONDS,
    ORIGIN_ONLY,
    WSA,
    WSA_2004,
    WSNT,
    WSSE,
    WSSE_11,
    WSU,
    Element,
    NotAuthorized,
    QName,
    SecurityHeader,
    format_instant,
    fresh_until,
    name_of,
    new_parser,
    only_child,
)

T = TypeVar("T")

MAX_REFERENCES = 16
MAX_HEADER_BYTES = 2**16
MAX_NAMESPACES = 100
_MAX_HEADER_NODES = 500
_ON_THE_LOOP_BYTES = 2**17

_PROFILES = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
_X509 = f"{_PROFILES}-x509-token-profile-1.0#X509v3"
_PKI_PATH = f"{_PROFILES}-x509-token-profile-1.0#X509PKIPathv1"
_BASE64 = f"{_PROFILES}-soap-message-security-1.0#Base64Binary"
_EXCLUSIVE = CanonicalizationMethod.EXCLUSIVE_XML_CANONICALIZATION_1_0.value
_METHODS = frozenset(
    SignatureMethod[f"{key}_SHA{bits}"] for key in ("RSA", "ECDSA") for bits in (256, 384, 512)
)
_SIGNED_HEADERS = (WSA.uri, WSA_2004.uri, WSNT.uri)
_ID = WSU["Id"].tag
_count_nodes = etree.XPath("count(.//*) + count(.//@*)")


class Signed(NamedTuple):
    """All that the signer said."""

    identity: Identity
    body: Element
    parts: dict[Element, Element]  # Each covered element of the message, and what was signed of it.
    fresh_until: float
    digest: bytes  # The same for every spelling of this message and its signature.
    value: str  # The SignatureValue, for the reply to confirm.


async def verify(security: SecurityHeader, body: Element, size: int, trust: pki.Trust) -> Signed:
    """Raises NotAuthorized. The cheap checks come first, and a stranger's get no further than the chain."""
    assert security.signature is not None
    _check_size(security.element)
    places = _signed_places(security, security.signature, body)
    chain = _chain(security.element, security.signature, places)
    identity = pki.verify_chain(chain, trust)
    results = await _unless_small(size, partial(_verify, security.element, chain[0], len(places)))
    parts = dict(zip(places, (cast(Element, result.signed_xml) for result in results), strict=True))
    digest = hashlib.sha256(
        chain[0].public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    )
    for result in results:
        digest.update(result.signed_data)
    return Signed(
        identity,
        parts[body],
        parts,
        fresh_until(parts[cast(Element, security.timestamp)]),
        digest.digest(),
        "".join(security.signature.findtext(DS["SignatureValue"].tag, "").split()),
    )


async def _unless_small(size: int, work: Callable[[], T]) -> T:
    return work() if size <= _ON_THE_LOOP_BYTES else await asyncio.to_thread(work)


def _check_size(security: Element) -> None:
    """Canonicalisation is worse than linear, and that of SignedInfo comes before any proof."""
    if cast(float, _count_nodes(security)) > _MAX_HEADER_NODES or len(security.nsmap) > MAX_NAMESPACES:
        raise NotAuthorized("wsse:Security has too many elements, attributes or namespaces")
    if len(etree.tostring(security)) > MAX_HEADER_BYTES:
        raise NotAuthorized(f"wsse:Security is past the limit of {MAX_HEADER_BYTES:,} bytes")


def _signed_places(security: SecurityHeader, signature: Element, body: Element) -> list[Element]:
    """What each Reference claims to cover. signxml refuses an id that is anywhere else too."""
    if (info := only_child(signature, DS["SignedInfo"])) is None:
        raise NotAuthorized("the Signature has no SignedInfo")
    references = info.findall(DS["Reference"].tag)
    if len(references) > MAX_REFERENCES:
        raise NotAuthorized(f"the signature is past the limit of {MAX_REFERENCES} references")
    if any(name.endswith("sha1") for name in _algorithms(info, ".//*")):
        raise NotAuthorized("SHA-1 is too weak; use RSA-SHA256 for the signature and SHA-256 for digests")
    transforms = (_algorithms(one, f".//{DS['Transform'].tag}") for one in references)
    for names in _algorithms(info, DS["CanonicalizationMethod"].tag), *transforms:
        if names != [_EXCLUSIVE]:
            raise NotAuthorized(f"the canonicalisation, and each part's one transform, must be {_EXCLUSIVE}")
    candidates = (*cast(Element, security.element.getparent()), *security.element, body)
    by_uri = {f"#{one.get(_ID) or one.get('Id')}": one for one in candidates if one.get(_ID) or one.get("Id")}
    places = []
    for uri in (reference.get("URI", "") for reference in references):
        if uri not in by_uri or not re.fullmatch(r"#[\w.:-]+", uri):
            raise NotAuthorized(f"the signature covers {uri[:80]!r}, which is neither the Body nor a header")
        places.append(by_uri[uri])
    # Moved here, a header would still verify, and the message be acted on without it.
    for name in (name_of(one) for one in security.element if one in places):
        if name.namespace not in (WSSE.uri, WSSE_11.uri, WSU.uri):
            raise NotAuthorized(f"{name} is signed, and does not belong in wsse:Security")
    if body not in places:
        raise NotAuthorized("the signature does not cover the Body")
    if security.timestamp is None or security.timestamp not in places:
        raise NotAuthorized("the signature must cover a wsu:Timestamp in wsse:Security")
    return places


def _algorithms(parent: Element, path: str) -> list[str]:
    return [element.get("Algorithm", "") for element in parent.iterfind(path)]


def _chain(security: Element, signature: Element, places: list[Element]) -> list[x509.Certificate]:
    """The signer's certificate is the one that KeyInfo has or points to. Other tokens may be its issuers."""
    key_info = f"{DS['KeyInfo'].tag}//"
    tokens = security.findall(WSSE["BinarySecurityToken"].tag)
    uris = [one.get("URI") for one in signature.iterfind(key_info + WSSE["Reference"].tag)]
    named = [token for token in tokens if f"#{token.get(_ID)}" in uris]
    named += signature.findall(key_info + DS["X509Certificate"].tag)
    named += signature.findall(f"{key_info}{WSSE['KeyIdentifier'].tag}[@ValueType='{_X509}']")
    # Anyone can make a proxy of their own for the signer's key. A signed token cannot be swapped for it.
    if signed := [token for token in tokens if token in places]:
        named = [*(token for token in named if token in signed), *signed, *named]
    if not named:
        raise NotAuthorized("KeyInfo must hold the signer's certificate, or point to its BinarySecurityToken")
    chain: list[x509.Certificate] = []
    try:
        for token in dict.fromkeys((*named, *tokens)):
            data, kind = base64.b64decode(token.text or ""), token.get("ValueType", _X509)
            if kind not in (_X509, _PKI_PATH):
                raise NotAuthorized("a BinarySecurityToken must be of the type X509v3 or X509PKIPathv1")
            chain += map(x509.load_der_x509_certificate, [data] if kind == _X509 else [*_members(data)][::-1])
    except (ValueError, IndexError, x509.InvalidVersion):
        raise NotAuthorized("a certificate in wsse:Security cannot be read") from None
    return chain


def _members(sequence: bytes) -> Iterator[bytes]:
    """Of a DER SEQUENCE. A PkiPath is one of certificates, with the signer's last."""

    def span(at: int) -> tuple[int, int]:
        first = sequence[at + 1]
        start = at + 2 + (first - 0x80 if first > 0x80 else 0)
        return start, start + (int.from_bytes(sequence[at + 2 : start]) if first > 0x80 else first)

    at, end = span(0)
    while at < end:
        yield sequence[at : (at := span(at)[1])]


def _verify(security: Element, signer: x509.Certificate, parts: int) -> list[VerifyResult]:
    root = security.getroottree().getroot()
    location = f"./{root[0].tag}/{security.tag}/"
    if len(root.findall(location + DS["Signature"].tag)) != 1:
        raise NotAuthorized("the message must have one signature, and has another for some other actor")
    expected = SignatureConfiguration(location=location, expect_references=parts, signature_methods=_METHODS)
    try:
        results = XMLVerifier().verify(
            root,
            x509_cert=signer,
            validate_schema=False,  # Its schema has no room for InclusiveNamespaces.
            parser=new_parser(),
            id_attribute="Id",
            expect_config=expected,
        )
    except InvalidDigest as error:
        raise NotAuthorized(f"the message was altered after it was signed: {error}") from None
    except InvalidSignature:
        raise NotAuthorized("the signature is not by the certificate's key, or has been altered") from None
    except (SignXMLException, ValueError, TypeError, AttributeError, KeyError, etree.LxmlError) as error:
        raise NotAuthorized(f"the signature cannot be checked: {str(error)[:200]}") from None
    return cast(list[VerifyResult], results)


async def sign(envelope: bytes, credential: pki.Credential, confirming: str | None = None) -> bytes:
    """Sign an envelope that this container wrote. `confirming` is the signature of the request."""
    return await _unless_small(len(envelope), partial(_sign, envelope, credential, confirming))


class _Signer(XMLSigner):
    @property
    def parser(self) -> etree.XMLParser:
        return new_parser()  # Its own refuses a text of over 10 MB.


def _sign(envelope: bytes, credential: pki.Credential, confirming: str | None) -> bytes:
    declared = envelope.replace(b" xmlns:", f' xmlns:wsu="{WSU.uri}" xmlns:'.encode(), 1)
    root = etree.fromstring(declared, new_parser())
    if len(root) == 1:
        root.insert(0, root.makeelement(QName(name_of(root).namespace, "Header").tag))
    # Anyone can have a reference parameter echoed. Signed, it could be moved to pass for our Body.
    headers = (header for header in root[0] if name_of(header).namespace in _SIGNED_HEADERS)
    parts = [root[1], *(one for one in headers if not one.get(WSA["IsReferenceParameter"].tag))]
    del parts[MAX_REFERENCES:]
    root[0].insert(0, security := etree.Element(WSSE["Security"].tag, nsmap={"wsse": WSSE.uri}))
    parts.append(_add_timestamp(security))
    if confirming:
        parts.append(_add(security, WSSE_11["SignatureConfirmation"], Value=confirming))
    tokens = [
        _add(security, WSSE["BinarySecurityToken"], text, ValueType=_X509, EncodingType=_BASE64)
        for text in (base64.b64encode(one.public_bytes(Encoding.DER)).decode() for one in credential.chain)
    ]
    key_info = etree.Element(DS["KeyInfo"].tag, nsmap={"ds": DS.uri})
    pointer = _add(key_info, WSSE["SecurityTokenReference"])
    _add(pointer, WSSE["Reference"], URI=_identify(tokens[0]), ValueType=_X509)
    references = [
        SignatureReference(_identify(part), inclusive_ns_prefixes=_prefixes(part)) for part in parts
    ]
    is_rsa = isinstance(credential.key, rsa.RSAPrivateKey)
    signer = _Signer(
        SignatureConstructionMethod.detached,
        SignatureMethod.RSA_SHA256 if is_rsa else SignatureMethod.ECDSA_SHA256,
        c14n_algorithm=_EXCLUSIVE,
    )
    security.append(
        signer.sign(root, key=credential.key, reference_uri=references, key_info=key_info, id_attribute="Id")
    )
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True)


def _add(parent: Element, name: QName, text: str | None = None, **attributes: str) -> Element:
    prefix, _, _ = str(name).partition(":")
    element = etree.SubElement(parent, name.tag, attributes, {prefix: name.namespace})
    element.text = text
    return element


def _add_timestamp(security: Element) -> Element:
    timestamp = etree.SubElement(
        security, WSU["Timestamp"].tag, {ORIGIN_ONLY.tag: "true"}, {"gc": ORIGIN_ONLY.namespace}
    )
    _add(timestamp, WSU["Created"], format_instant(now := int(time.time())))
    _add(timestamp, WSU["Expires"], format_instant(now + MAX_AGE_SECONDS))
    return timestamp


def _identify(element: Element) -> str:
    element.set(_ID, name := f"id-{secrets.token_hex(12)}")
    return f"#{name}"


def _prefixes(part: Element) -> list[str]:
    """One that only text uses, as in a topic or a fault's code, is signed only if it is listed."""
    declared = (cast(tuple[str, str], pair)[0] for _, pair in etree.iterwalk(part, events=("start-ns",)))
    return sorted({prefix for prefix in (*part.nsmap, *declared) if prefix})
