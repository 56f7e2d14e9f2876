"""The container's own messages (`wsdl/core.xsd`)."""

from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import CORE, QName, Request, message


@message(CORE)
class ServiceSummary:
    name: str
    url: str
    description: str = ""


@message(CORE)
class ListedService:
    name: str
    handle: str
    url: str
    interfaces: tuple[QName, ...]


@message(CORE)
class ServicePage:
    services: tuple[ListedService, ...]
    next: str | None = None


@message(CORE)
class ListServices(Request[ServicePage]):
    interface: QName | None = None
    persistent_only: bool = False
    limit: int | None = None
    cursor: str | None = None


@message(CORE)
class Shutdown(Request[Done]):
    keep_work: bool = False


@message(CORE)
class StayUp(Request[Done]):
    pass
