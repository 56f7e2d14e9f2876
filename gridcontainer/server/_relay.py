"""Passing a caller's HTTP exchange on to another container, where it arrives as that caller's own.

A head does so at `/pool/CONTAINER/...` for everyone that it admits. A member does so only for the services
that its pool has one of, so that they seem to be its own. Whatever enters or leaves a pool passes its Border.
"""

import contextlib
import re
from dataclasses import replace
from urllib.parse import unquote

from aiohttp import hdrs, web

from gridcontainer.hosting import Border, Container
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller
from gridcontainer.server._exchange import bytes_of, refuse_unsigned
from gridcontainer.server._inflating import inflated, is_compressed
from gridcontainer.server._network import Network
from gridcontainer.server._vouching import NOBODY, RELAYED_BASE, vouch_for
from gridcontainer.server._ways import Answer, Body, Call, body_of
from gridcontainer.soap import SOAP_11, Envelope, Fault, NotAuthorized, name_of, read_envelope

_REQUEST_HEADERS = (hdrs.CONTENT_TYPE, hdrs.RANGE, "SOAPAction")
# What another container answers is served from this one's origin, and must not act as a page of it.
_INERT = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
_SERVICE = re.compile(r"/services/([\w.~-]+(?:/[\w.~-]+)?)", re.ASCII)


async def relay(
    network: Network, request: web.Request, container_id: str, target: str, caller: Caller | None, base: str
) -> web.StreamResponse:
    """With no caller, it can get only what is public. Addresses in the answer begin with any `base`."""
    container, body = network.container, None
    if caller and not caller.origin:
        await _judge_user(container, container_id, target, caller)
    is_outward = bool(container.peers.partners_for(container_id))
    if is_outward or (caller and caller.origin and caller.origin.is_foreign):
        caller, body = await _cross_border(network, request, container_id, target, caller)
    headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
    if not is_outward:  # Another pool knows only this container.
        headers |= vouch_for(replace(caller, base_url="")) if caller else NOBODY
        headers |= {RELAYED_BASE: base} if base else {}
    call = Call(request.method, target, headers, body or await _body_of(request))
    response: web.StreamResponse | None = None
    try:
        async with network.send(container_id, call) as answer:
            response = _response_to(answer, request.method)
            if not isinstance(answer.body, bytes):
                await response.prepare(request)
                async for piece in answer.body:
                    await _write(response, piece)
    except (Fault, _CallerLeft):
        if response is None or not response.prepared:
            raise
        if request.transport:  # The status has gone, so only a broken connection can tell the caller.
            request.transport.abort()
    return response


async def _judge_user(container: Container, container_id: str, target: str, caller: Caller) -> None:
    """The other container takes this one's word for the user, so this one's own conditions must hold too."""
    route = unquote(target.partition("?")[0]).removeprefix("/services").strip("/")
    path = "/".join(route.partition("/files/")[0].split("/")[:2])
    with container.guard.recording(caller, f"gsh://{container_id}/{path}", "relay", routine=True):
        if path:
            refuse_unsigned(container, path, caller)
        await container.guard.consult(caller, path, None, "relay")


class _CallerLeft(Exception):
    """Not to be taken for a failure of the connection on the other side."""


async def _write(response: web.StreamResponse, piece: bytes) -> None:
    with contextlib.suppress(ConnectionError):
        return await response.write(piece)
    raise _CallerLeft


async def _body_of(request: web.Request) -> Body:
    if not request.body_exists:
        return b""
    if is_compressed(request):
        return inflated(request, request.content.iter_any())
    return await body_of(request.content, request.content_length)


def _response_to(answer: Answer, method: str) -> web.StreamResponse:
    headers = {**answer.headers, **_INERT}
    if isinstance(answer.body, bytes):
        if (
            method != hdrs.METH_HEAD
        ):  # What went past a false length would pass for this container's next reply.
            headers.pop(hdrs.CONTENT_LENGTH, None)
        return web.Response(status=answer.status, headers=headers, body=answer.body)
    return web.StreamResponse(status=answer.status, headers=headers)


async def _cross_border(
    network: Network, request: web.Request, container_id: str, target: str, caller: Caller | None
) -> tuple[Caller, bytes]:
    container, peers = network.container, network.container.peers
    if not (caller and caller.origin):
        raise NotAuthorized(f"the container {container_id} is of another pool")
    partner = peers.partner_calling(caller) if caller.origin.is_foreign else None
    if partner and container_id not in (container.id, *peers.behind_us(partner)):
        raise NoReferencesAvailable(f"the container {container_id} is not of this pool")
    if request.method != hdrs.METH_POST or not (service := _SERVICE.fullmatch(target)):
        raise NotAuthorized("only SOAP calls pass between pools")
    border = await Border.of(container)
    data, handle = await bytes_of(request), f"gsh://{container_id}/{service[1]}"
    payload = read_envelope(data, envelope := Envelope(SOAP_11), request.charset)
    with container.guard.recording(caller, handle, name_of(payload).local, routine=True):
        if envelope.headers:
            raise NotAuthorized("no SOAP header passes between pools")
        if partner:
            return border.admit(partner, handle, payload, caller), data
        border.let_out(handle, payload, caller)
        return caller, data
