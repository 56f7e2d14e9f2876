"""WS-ResourceLifetime 1.2 (`wsdl/wsrf-rl.xsd`)."""

from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import WSRF_RL, Expiry, Fault, Instant, Request, message


@message(WSRF_RL)
class Destroy(Request[Done]):
    pass


@message(WSRF_RL)
class Granted:
    new_termination_time: Expiry
    current_time: Instant


@message(WSRF_RL)
class SetTerminationTime(Request[Granted]):
    """At most one is given. None asks for no end, as nil does."""

    requested_termination_time: Expiry | None = None
    requested_lifetime_duration: str | None = None


@message(WSRF_RL)
class TerminationNotification:
    termination_time: Expiry
    termination_reason: str | None = None


class ResourceNotDestroyed(Fault, namespace=WSRF_RL):
    blames_sender = True


class UnableToSetTerminationTime(Fault, namespace=WSRF_RL):
    blames_sender = True


class TerminationTimeChangeRejected(Fault, namespace=WSRF_RL):
    blames_sender = True
