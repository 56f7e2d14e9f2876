"""WS-Addressing 1.0 and its 2004/08 draft: used when present, never required."""

import uuid
from dataclasses import dataclass

from lxml import etree

from gridcontainer.soap._faults import InvalidRequest
from gridcontainer.soap._names import WSA, WSA_2004, QName
from gridcontainer.soap._xml import Element, escape, name_of, quote

_ANONYMOUS = {WSA.uri: f"{WSA.uri}/anonymous", WSA_2004.uri: f"{WSA_2004.uri}/role/anonymous"}
_HEADERS = ("Action", "To", "From", "MessageID", "RelatesTo", "ReplyTo", "FaultTo")


class InvalidAddressing(InvalidRequest):
    def __init__(self, description: str, namespace: str) -> None:
        super().__init__(description)
        self.subcode = QName(namespace, "InvalidAddressingHeader")


def understands(header: QName) -> bool:
    return header.namespace in _ANONYMOUS and header.local in _HEADERS


@dataclass(frozen=True, slots=True)
class Addressing:
    namespace: str
    message_ids: tuple[str, ...]
    echoed: tuple[Element, ...]  # ReplyTo's reference parameters

    def reply_headers(self, action: str | None) -> str:
        """Headers for a reply, or for a fault when there is no action."""
        fields = [("Action", action or f"{self.namespace}/fault"), ("MessageID", uuid.uuid4().urn)]
        fields += [("RelatesTo", message_id) for message_id in self.message_ids[:1]]
        scope = f"xmlns:wsa={quote(self.namespace)}"
        headers = [f"<wsa:{name} {scope}>{escape(text)}</wsa:{name}>" for name, text in fields]
        for parameter in self.echoed:
            if self.namespace == WSA.uri:
                parameter.set(WSA["IsReferenceParameter"].tag, "true")
            headers.append(etree.tostring(parameter, encoding="unicode", with_tail=False))
        return "".join(headers)


def read_addressing(headers: list[Element]) -> Addressing | None:
    ours = [header for header in headers if understands(name_of(header))]
    if not ours:
        return None
    namespace = name_of(ours[0]).namespace

    def named(local: str) -> list[Element]:
        return [header for header in ours if name_of(header).local == local]

    # Some clients send each header twice, which is harmless while the copies agree.
    for local in ("Action", "To"):
        if len(values := sorted({(header.text or "").strip() for header in named(local)})) > 1:
            raise InvalidAddressing(f"wsa:{local} is given twice, as {' and '.join(values)}", namespace)
    for endpoint in named("ReplyTo") + named("FaultTo"):
        address = (endpoint.findtext("{*}Address") or "").strip()
        if address not in (*_ANONYMOUS.values(), f"{WSA.uri}/none"):
            raise InvalidAddressing(
                f"{name_of(endpoint)} must be anonymous: replies go back on the request's connection",
                namespace,
            )
    return Addressing(
        namespace,
        tuple((header.text or "").strip() for header in named("MessageID")),
        tuple(item for reply in named("ReplyTo")[:1] for item in reply.iterfind("{*}ReferenceParameters/*")),
    )
