"""What other services ask of a delegated credential. Its contract comes from `gridcondor.delegation`."""

from typing import Annotated

from gridcontainer.soap import Instant, Namespace, Request, message

DELEGATION = Namespace("delegation", "urn:gridcontainer:delegation:1")


@message(DELEGATION)
class Signed:
    chain: Annotated[str, DELEGATION["signProxyResult"]]


@message(DELEGATION, "signProxy")
class SignProxy(Request[Signed]):
    request: str
    user: str


@message(DELEGATION)
class CertificateRequest:
    pem: Annotated[str, DELEGATION["getRequestResult"]]


@message(DELEGATION, "getRequest")
class GetRequest(Request[CertificateRequest]):
    pass


@message(DELEGATION)
class Refreshed:
    expires: Annotated[Instant, DELEGATION["refreshResult"]]


@message(DELEGATION, "refresh")
class Refresh(Request[Refreshed]):
    certificates: str
