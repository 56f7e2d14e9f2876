"""What the container adds to WS-Notification: sequence numbers, gaps and pulling (`wsdl/core.xsd`)."""

from typing import Annotated

from gridcontainer.messages.wsn import NotificationMessage
from gridcontainer.soap import CORE, WSNT, Request, message

SEQUENCE = CORE["sequence"]
START_AFTER = CORE["startAfter"]
PROJECTION = CORE["projection"]
SIGNED = CORE["signed"]


@message(CORE, "Gap")
class Gap:
    sequence: int
    after: int
    reason: str


@message(CORE)
class PulledEvents:
    messages: Annotated[tuple[NotificationMessage, ...], WSNT["NotificationMessage"]]
    sequence: int


@message(CORE)
class PullEvents(Request[PulledEvents]):
    after: int | None = None
    wait: float | None = None
    limit: int | None = None
