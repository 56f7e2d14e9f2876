"""WS-Addressing 1.0 and its 2004/08 draft: used when present, never required."""

import uuid
from collections.abc import Iterable

from lxml import etree

from gridcontainer.soap._faults import InvalidRequest
from gridcontainer.soap._names import WSA, WSA_2004, QName
from gridcontainer.soap._xml import Element, escape, name_of, quote

_ANONYMOUS = {WSA.uri: f"{WSA.uri}/anonymous", WSA_2004.uri: f"{WSA_2004.uri}/role/anonymous"}
_HEADERS = ("Action", "To", "From", "MessageID", "RelatesTo", "ReplyTo", "FaultTo")


class InvalidAddressing(InvalidRequest):
    def __init__(self, description: str, namespace: str) -> None:
        super().__init__(description)
        local = "InvalidAddressingHeader" if namespace == WSA.uri else "InvalidMessageInformationHeader"
        self.subcode = QName(namespace, local)


def understands(header: QName) -> bool:
    return header.namespace in _ANONYMOUS and header.local in _HEADERS


class Addressing:
    """The addressing headers of one request."""

    def __init__(self, headers: list[Element]) -> None:
        self._headers = headers
        self._namespace = name_of(headers[0]).namespace

    def _named(self, local: str) -> list[Element]:
        return [header for header in self._headers if name_of(header).local == local]

    def _texts(self, local: str) -> list[str]:
        return [(header.text or "").strip() for header in self._named(local)]

    def check(self) -> None:
        # Some clients send each header twice, which is harmless while the copies agree.
        for local in ("Action", "To"):
            if len(values := sorted(set(self._texts(local)))) > 1:
                raise InvalidAddressing(
                    f"wsa:{local} is given twice, as {' and '.join(values)}", self._namespace
                )
        for endpoint in self._named("ReplyTo") + self._named("FaultTo"):
            address = (endpoint.findtext("{*}Address") or "").strip()
            if address not in (*_ANONYMOUS.values(), f"{WSA.uri}/none"):
                raise InvalidAddressing(
                    f"{name_of(endpoint)} must be anonymous: replies go back on the request's connection",
                    self._namespace,
                )

    def reply_headers(self, action: str | None, *, fault: bool = False) -> str:
        fields = [("Action", action or f"{self._namespace}/fault"), ("MessageID", uuid.uuid4().urn)]
        fields += [("RelatesTo", message_id) for message_id in self._texts("MessageID")[:1]]
        if self._namespace == WSA_2004.uri:  # The draft has no default for it.
            fields.append(("To", _ANONYMOUS[self._namespace]))
        headers = [_headers(self._namespace, fields)]
        endpoints = (self._named("FaultTo") if fault else []) + self._named("ReplyTo")
        for parameter in endpoints[0].iterfind("{*}ReferenceParameters/*") if endpoints else ():
            headers.append(_as_header(parameter, marked=self._namespace == WSA.uri))
        return "".join(headers)


def _as_header(parameter: Element, *, marked: bool) -> str:
    if marked:
        parameter.set(WSA["IsReferenceParameter"].tag, "true")
    return etree.tostring(parameter, encoding="unicode", with_tail=False)


def request_headers(address: str, action: str, reference_parameters: Iterable[Element]) -> str:
    """The headers of a message to an endpoint reference."""
    fields = {"To": address, "Action": action, "MessageID": uuid.uuid4().urn}
    return _headers(WSA.uri, fields.items()) + "".join(
        _as_header(parameter, marked=True) for parameter in reference_parameters
    )


def _headers(namespace: str, fields: Iterable[tuple[str, str]]) -> str:
    scope = f"xmlns:wsa={quote(namespace)}"
    return "".join([f"<wsa:{name} {scope}>{escape(text)}</wsa:{name}>" for name, text in fields])


def read_addressing(headers: list[Element]) -> Addressing | None:
    ours = [header for header in headers if understands(name_of(header))]
    return Addressing(ours) if ours else None
