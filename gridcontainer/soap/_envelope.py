"""SOAP 1.1 and 1.2 envelopes: their headers, their one body element and their faults."""

from dataclasses import dataclass
from typing import TypeVar, cast

from gridcontainer.soap._addressing import Addressing, InvalidAddressing, read_addressing, understands
from gridcontainer.soap._codec import AnyElement, Request, decode, encode, is_one_way, response_type
from gridcontainer.soap._faults import Fault, InvalidRequest
from gridcontainer.soap._names import ENVELOPE_11, ENVELOPE_12, WSRF_BF, XSI, Namespace, QName
from gridcontainer.soap._xml import (
    Element,
    escape,
    name_of,
    parse_request,
    parse_xml,
    qname_in,
    quote,
)
from gridinput.limits import already_accepted

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SoapVersion:
    namespace: Namespace
    media_type: str
    role_attribute: str
    our_roles: tuple[str, ...]
    sender_code: str
    receiver_code: str


SOAP_11 = SoapVersion(
    ENVELOPE_11, "text/xml", "actor", ("", "http://schemas.xmlsoap.org/soap/actor/next"), "Client", "Server"
)
SOAP_12 = SoapVersion(
    ENVELOPE_12,
    "application/soap+xml",
    "role",
    ("", f"{ENVELOPE_12.uri}/role/next", f"{ENVELOPE_12.uri}/role/ultimateReceiver"),
    "Sender",
    "Receiver",
)
_BY_ROOT = {  # With the tags of its parts.
    version.namespace["Envelope"].tag: (
        version,
        version.namespace["Header"].tag,
        version.namespace["Body"].tag,
    )
    for version in (SOAP_11, SOAP_12)
}
_FAULT = ENVELOPE_11["Fault"].tag
_UPGRADE = (
    f'<v12:Upgrade xmlns:v12="{ENVELOPE_12.uri}" xmlns:v11="{ENVELOPE_11.uri}">'
    '<v12:SupportedEnvelope qname="v12:Envelope"/><v12:SupportedEnvelope qname="v11:Envelope"/></v12:Upgrade>'
)


class _VersionMismatch(Fault):
    pass


class _MustUnderstand(Fault):
    def __init__(self, headers: list[QName]) -> None:
        super().__init__(f"mandatory header not understood: {', '.join(map(str, headers))}")
        self.headers = headers


def version_for(media_type: str) -> SoapVersion:
    """The version to answer in when a request has no readable envelope."""
    return SOAP_12 if media_type == SOAP_12.media_type else SOAP_11


class Envelope:
    """A message being read. What is learnt on the way shapes its reply, or its fault."""

    def __init__(self, version: SoapVersion) -> None:
        self.version = version
        self.addressing: Addressing | None = None
        self.headers: list[Element] = []
        self.operation: QName | None = None  # The name of the body's element.


def read_envelope(data: bytes, envelope: Envelope, encoding: str | None = None) -> Element:
    """Process the headers and return the body's element."""
    return _open(parse_request(data, encoding), envelope)


def _open(root: Element, envelope: Envelope) -> Element:
    return open_body(split_envelope(root, envelope), envelope)


def split_envelope(root: Element, envelope: Envelope) -> Element:
    """Gather the headers that are for us, with none processed yet, and return the Body."""
    if (known := _BY_ROOT.get(root.tag)) is None:
        problem = _VersionMismatch if name_of(root).local == "Envelope" else InvalidRequest
        raise problem(f"expected a SOAP 1.1 or 1.2 Envelope, not {name_of(root)}")
    version, header_tag, body_tag = known
    envelope.version, envelope.headers = version, []
    if len(root) == 1 and (body := root[0]).tag == body_tag:
        return body
    if (parts := [part.tag for part in root]) != [header_tag, body_tag]:
        found = ", ".join(parts[:5]) or "nothing"
        raise InvalidRequest(
            f"the Envelope must hold a Body in its own namespace, after any Header, not {found}"
        )
    role = version.namespace[version.role_attribute].tag
    envelope.headers = [header for header in root[0] if header.get(role, "").strip() in version.our_roles]
    return root[-1]


def open_body(body: Element, envelope: Envelope) -> Element:
    """Process the headers that are left, and return the body's element."""
    if headers := envelope.headers:
        envelope.addressing = read_addressing(headers)
        mandatory = [name_of(header) for header in headers if is_mandatory(header, envelope.version)]
        if unknown := [name for name in mandatory if not understands(name)]:
            raise _MustUnderstand(unknown)
        if envelope.addressing:
            envelope.addressing.check()
    if len(body) != 1:
        raise InvalidRequest(f"the Body must hold one element, not {len(body)}")
    envelope.operation = QName.from_tag((payload := body[0]).tag)
    return payload


def is_mandatory(header: Element, version: SoapVersion) -> bool:
    value = header.get(version.namespace["mustUnderstand"].tag, "0").strip()
    if value not in ("1", "true", "0", "false"):
        raise InvalidRequest(f"mustUnderstand on {name_of(header)} must be 1 or 0, not {value!r}")
    return value in ("1", "true")


def _wrap(version: SoapVersion, headers: str, body: str) -> bytes:
    header = f"<env:Header>{headers}</env:Header>" if headers else ""
    return (
        f'<?xml version="1.0" encoding="UTF-8"?><env:Envelope xmlns:env="{version.namespace.uri}">'
        f"{header}<env:Body>{body}</env:Body></env:Envelope>"
    ).encode()


def write_request(request: object, version: SoapVersion = SOAP_11, headers: str = "") -> bytes:
    """`request` is a message or an AnyElement."""
    return _wrap(version, headers, request.xml if isinstance(request, AnyElement) else encode(request))


def write_reply(request: Envelope, name: QName, value: object, action: str) -> bytes:
    headers = request.addressing.reply_headers(action) if request.addressing else ""
    return _wrap(request.version, headers, encode(value, name))


def _fault_action(request: Envelope) -> str | None:
    """WSRF and WS-Notification each have one: `.../wsrf/fault` and `.../wsn/fault`."""
    name = request.operation
    return f"{name.namespace.rpartition('/')[0]}/fault" if name and name.oasis_style else None


def write_fault(request: Envelope, fault: Fault, detail: str) -> tuple[int, bytes]:
    """The HTTP status and the envelope for a fault, given its detail element as XML."""
    version = request.version
    headers = (
        request.addressing.reply_headers(_fault_action(request), fault=True) if request.addressing else ""
    )
    code = version.sender_code if fault.blames_sender else version.receiver_code
    if isinstance(fault, _VersionMismatch):
        code, detail, headers = "VersionMismatch", "", _UPGRADE
    elif isinstance(fault, _MustUnderstand):
        code, detail = "MustUnderstand", ""
        if version is SOAP_12:
            headers += "".join(
                f'<env:NotUnderstood xmlns:h={quote(name.namespace)} qname="h:{name.local}"/>'
                for name in fault.headers
                if name.namespace
            )
    subcode = fault.subcode if isinstance(fault, InvalidAddressing) else None
    scope = f" xmlns:sub={quote(subcode.namespace)}" if subcode else ""
    reason = escape(fault.description)
    if version is SOAP_11:
        value = f"sub:{subcode.local}" if subcode else f"env:{code}"
        parts = f"<faultcode>{value}</faultcode><faultstring>{reason}</faultstring>"
        parts += f"<detail>{detail}</detail>" if detail and not subcode else ""
    else:
        value = f"<env:Value>env:{code}</env:Value>"
        value += f"<env:Subcode><env:Value>sub:{subcode.local}</env:Value></env:Subcode>" if subcode else ""
        parts = f"<env:Code>{value}</env:Code>"
        parts += f'<env:Reason><env:Text xml:lang="en">{reason}</env:Text></env:Reason>'
        parts += f"<env:Detail>{detail}</env:Detail>" if detail else ""
    return 400 if code == "Sender" else 500, _wrap(version, headers, f"<env:Fault{scope}>{parts}</env:Fault>")


def read_reply(data: bytes, request: type[Request[T]]) -> T:
    """Decode the answer to a request of ours, or raise the fault that it holds."""
    if not data and is_one_way(request):
        return cast(T, None)
    payload = _open(parse_xml(data), Envelope(SOAP_11))
    if payload.tag != _FAULT:
        with already_accepted():
            return decode(payload, response_type(request))
    description = payload.findtext("faultstring") or ""
    detail = payload.find("detail/*")
    if detail is None:
        raise Fault(description)
    if name_of(detail) == WSRF_BF["BaseFault"]:  # One of the container's own, named by its code.
        code = QName.from_tag(detail.findtext(WSRF_BF["ErrorCode"].tag) or "")
        raise Fault.by_name.get(code, Fault)(description)
    schema_type = detail.get(XSI["type"].tag)
    cls = Fault.by_name.get(qname_in(detail, schema_type) if schema_type else name_of(detail), Fault)
    raise cls(description, decode(detail, cls.extension_type) if cls.extension_type else None)
