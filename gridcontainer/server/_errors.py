"""Errors as HTTP answers."""

import logging
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import hdrs, web

from gridcontainer.messages.ogsi import Locator, NoReferencesAvailable
from gridcontainer.ports.faults import ogsi_detail
from gridcontainer.soap import (
    SAFE_TO_RETRY,
    Envelope,
    Fault,
    InvalidRequest,
    LimitExceeded,
    NotAuthorized,
    NotFound,
    Overloaded,
    Unavailable,
    version_for,
    write_fault,
)
from gridcontainer.soap.contracts import COMMON_FAULTS

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

CHALLENGE = {"WWW-Authenticate": 'Basic realm="gridcontainer"'}

log = logging.getLogger(__name__)


def as_fault(error: Exception) -> Fault:
    if isinstance(error, Fault):
        return error
    if isinstance(error, ConnectionError | web.RequestPayloadError):
        return InvalidRequest(f"the request could not be read: {error}")
    log.error("a request failed", exc_info=error)
    return Fault(f"internal error ({type(error).__name__}); the container's log has the details")


def retry_advice(fault: Fault) -> dict[str, str]:
    if not isinstance(fault, Unavailable):
        return {}
    return {hdrs.RETRY_AFTER: "1"} | ({SAFE_TO_RETRY: "true"} if isinstance(fault, Overloaded) else {})


def soap_errors(handler: Handler) -> Handler:
    """For a relay, which answers with a fault of its own although it has not read the request."""

    async def guarded(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except Exception as error:
            fault = as_fault(error)
        envelope = Envelope(version_for(request.content_type))
        status, reply = write_fault(envelope, fault, ogsi_detail(fault, Locator(), COMMON_FAULTS))
        unknown = isinstance(fault, NotAuthorized) and hdrs.AUTHORIZATION not in request.headers
        return web.Response(
            status=401 if unknown else status,
            headers=CHALLENGE if unknown else retry_advice(fault),
            body=reply,
            content_type=envelope.version.media_type,
            charset="utf-8",
        )

    return guarded


def plain_errors(handler: Handler, challenge: Mapping[str, str] = CHALLENGE) -> Handler:
    statuses: list[tuple[type[Fault], int]] = [
        (NotAuthorized, 401),
        (NotFound, 404),
        (NoReferencesAvailable, 404),
        (LimitExceeded, 413),
        (Unavailable, 503),
    ]

    async def guarded(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPException:
            raise
        except Exception as error:
            fault = as_fault(error)
        status = next((code for cls, code in statuses if isinstance(fault, cls)), None)
        return web.Response(
            status=status or (400 if fault.blames_sender else 500),
            headers=challenge if status == 401 else retry_advice(fault),
            body=f"{fault.description}\n".encode(errors="replace"),
            content_type="text/plain",
            charset="utf-8",
        )

    return guarded
