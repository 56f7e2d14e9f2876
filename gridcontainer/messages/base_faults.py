"""WS-BaseFaults and WS-Resource (`wsdl/wsrf-bf.xsd`, `wsdl/wsrf-r.xsd`)."""

from typing import Annotated

from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import WSRF_BF, WSRF_R, Attribute, Instant, QName, Text, Unavailable, message


@message(WSRF_BF)
class ErrorCode:
    text: Text[str]
    dialect: Annotated[Attribute[str], QName("", "dialect")]


@message(WSRF_BF)
class BaseFault:
    timestamp: Instant
    originator: EndpointReference | None = None
    error_code: ErrorCode | None = None
    descriptions: tuple[str, ...] = ()


class ResourceUnknown(NoReferencesAvailable, namespace=WSRF_R):
    blames_sender = True


class ResourceUnavailable(Unavailable, namespace=WSRF_R):
    pass
