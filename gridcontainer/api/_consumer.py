"""An endpoint that notifications are pushed to."""

import asyncio
import inspect
import logging
import re
import secrets
import socket
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Self

from aiohttp import web

from gridcontainer.api._notifications import Notification, notification_of
from gridcontainer.api._proxy import AsyncProxy, Proxy
from gridcontainer.api._schema import Schema
from gridcontainer.messages import ogsi, wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import (
    WSNT,
    AnyElement,
    Element,
    Envelope,
    Fault,
    InvalidRequest,
    decode,
    element_name,
    read_envelope,
    version_for,
    write_fault,
)

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_SUBSCRIPTIONS = 100_000  # Whose last sequence numbers are remembered.

log = logging.getLogger("gridcontainer")


class Consumer:
    """Calls `handler` with each notification that is sent to `url`, one at a time, while it is entered.

    A message is acknowledged only once the handler has returned. If it raises, the message comes again.
    The handler may be a coroutine function. Without a `source` to take the schemas from, values are text.
    To be found again after a restart, a consumer needs the same `port` and `secret`.
    """

    def __init__(
        self,
        handler: Callable[[Notification], object],
        *,
        source: Proxy | AsyncProxy | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        secret: str | None = None,
    ) -> None:
        if secret is not None and not re.fullmatch(r"[\w-]{16,}", secret, re.ASCII):
            raise ValueError("secret must be at least 16 letters, digits, hyphens and underscores")
        proxy = source._blocking if isinstance(source, AsyncProxy) else source
        self._schema = proxy._remote.description if proxy else Schema()
        self._handler, self._host, self._port = handler, host, port
        self._path = f"/{secret or secrets.token_urlsafe(24)}"
        self._handled: OrderedDict[str, int] = OrderedDict()

    @property
    def url(self) -> str:
        """Its path is the only credential, so keep it private."""
        if not self._port:
            raise RuntimeError("a consumer gets its port when it is entered")
        return f"http://{f'[{self._host}]' if ':' in self._host else self._host}:{self._port}{self._path}"

    async def __aenter__(self) -> Self:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        listener = socket.create_server((self._host, self._port), family=family)
        self._port = listener.getsockname()[1]
        self._turn = asyncio.Lock()
        application = web.Application(client_max_size=MAX_MESSAGE_BYTES)
        application.router.add_post("/{path:.*}", self._receive)
        # While it lingers after a refusal, aiohttp inflates all that a sender has compressed.
        self._runner = web.AppRunner(application, access_log=None, lingering_time=0)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, name="gridcontainer-consumer", daemon=True)
        self._thread.start()
        try:
            return asyncio.run_coroutine_threadsafe(self.__aenter__(), self._loop).result()
        except BaseException:
            self._stop_loop()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        finally:
            self._stop_loop()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # It tidies up what is left.
            self._loop.run_forever()

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _receive(self, request: web.Request) -> web.Response:
        if not secrets.compare_digest(request.path.encode(errors="replace"), self._path.encode()):
            raise web.HTTPNotFound
        envelope = Envelope(version_for(request.content_type))
        try:
            body = read_envelope(await request.read(), envelope, request.charset)
            notifications = [notification_of(self._schema, one) for one in _messages(body, envelope.headers)]
        except (Fault, ValueError) as error:
            return _refusal(envelope, error if isinstance(error, Fault) else InvalidRequest(str(error)))
        async with self._turn:
            for notification in notifications:
                try:
                    await self._handle(notification)
                except Exception:
                    log.exception(
                        "the handler failed, so notification %s will come again", notification.sequence
                    )
                    return _refusal(envelope, Fault("the consumer's handler failed"))
        return web.Response(status=202)

    async def _handle(self, notification: Notification) -> None:
        subscription, sequence = notification.subscription, notification.sequence
        if subscription and sequence is not None and sequence <= self._handled.get(subscription, -1):
            return
        if inspect.isawaitable(result := await asyncio.to_thread(self._handler, notification)):
            await result
        if subscription and sequence is not None:
            self._handled[subscription] = sequence
            self._handled.move_to_end(subscription)
            if len(self._handled) > MAX_SUBSCRIPTIONS:
                self._handled.popitem(last=False)


def _messages(body: Element, headers: list[Element]) -> tuple[wsn.NotificationMessage, ...]:
    """All three forms as the first: Notify, OGSI's deliverNotification, and a bare payload."""
    if body.tag == element_name(wsn.Notify).tag:
        return decode(body, wsn.Notify).notification_messages
    payload = AnyElement.from_element(body)
    if payload.name == element_name(ogsi.DeliverNotification):
        payload = decode(body, ogsi.DeliverNotification).message.value
    references = (one for one in headers if one.tag == WSNT["SubscriptionReference"].tag)
    reference = next((decode(one, EndpointReference) for one in references), None)
    return (wsn.NotificationMessage(reference, None, None, wsn.Payload(payload)),)


def _refusal(envelope: Envelope, fault: Fault) -> web.Response:
    status, body = write_fault(envelope, fault, "")
    return web.Response(status=status, body=body, content_type=envelope.version.media_type, charset="utf-8")
