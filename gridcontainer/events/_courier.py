"""Carries messages to consumers: over HTTP where the policy allows, or straight to a service of our own."""

import asyncio
import base64
import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

import aiohttp
from yarl import URL

from gridcontainer.events._outside import Outside
from gridcontainer.events._reader import Message
from gridcontainer.events._stencils import Stencils
from gridcontainer.events._terms import Form, Terms
from gridcontainer.hosting import Container, split_handle
from gridcontainer.messages import ogsi, wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.security import Caller
from gridcontainer.soap import (
    OGSI,
    SOAP_11,
    SOAP_12,
    WSNT,
    WSNTW,
    AnyElement,
    InvalidRequest,
    decode,
    element_name,
    encode,
    parse_xml,
    request_headers,
    write_request,
)

if TYPE_CHECKING:
    from gridcontainer.events._subscription import Subscription

ANSWER_SECONDS = 30
_TIMEOUT = aiohttp.ClientTimeout(total=ANSWER_SECONDS)
_NOTIFY_ACTION = f"{WSNTW.uri}/NotificationConsumer/Notify"
_BODY_BYTES, _BODY_SECONDS = 65_536, 0.25  # Of a consumer's answer, read only to keep the connection.


class NotDelivered(Exception):
    pass


class ConsumerEnded(Exception):
    """It was an instance in this container, and a handle is never used again."""


def consumer_of(terms: Terms) -> EndpointReference:
    return _endpoint_in(terms.consumer)


@lru_cache(maxsize=256)
def _endpoint_in(text: str) -> EndpointReference:
    return decode(parse_xml(text.encode()), EndpointReference)


def without_credentials(text: str) -> str:
    return re.sub(r"(?i)(https?://)[^/?#\s<>\"]*@", r"\1", text)


class Courier:
    def __init__(self, container: Container) -> None:
        self._container, self.outside = container, container.shared(Outside)
        self._stencils = Stencils()

    def check(self, terms: Terms, caller: Caller) -> str | None:
        """Refuse a consumer that can never be reached. Returns its path if it is in this container."""
        if terms.form is Form.PULL:
            return None
        consumer = consumer_of(terms)
        address = consumer.address.strip()
        if path := self._local_path(address, consumer.handles, caller):
            try:
                target = self._container.find(path)
                target.authorize(self._container.operation(target, element_name(wsn.Notify)), caller)
            except ogsi.NoReferencesAvailable as absence:
                raise InvalidRequest(f"the consumer cannot be reached: {absence}") from None
            if terms.form is Form.RAW:
                raise InvalidRequest(f"{path} takes no raw messages")
            if terms.signed:
                raise InvalidRequest(f"{path} is in this container, and keeps no signatures")
            return path
        try:
            url = URL(address)
            if url.scheme not in ("http", "https") or not url.host or re.search(r"[\s\x00-\x1f]", address):
                raise ValueError
        except ValueError:
            raise InvalidRequest(f"{without_credentials(address)!r} is not an http or https URL") from None
        self.outside.check(url.host)
        return None

    def _local_path(self, address: str, handles: Sequence[str], caller: Caller) -> str | None:
        own = self._container.handle("")
        if handle := next((one for one in (address, *handles) if one.startswith(own)), None):
            return split_handle(handle)[1]
        base, _, path = address.partition("/services/")
        return path if base in (caller.base_url, self._container.process.url) else None

    async def send(self, subscription: "Subscription", messages: Sequence[Message], caller: Caller) -> None:
        """Raw and OGSI delivery take one message. Returning means that the consumer has acknowledged."""
        terms, wrap, body = subscription.terms, partial(subscription.reader.wrap, caller), messages[0].payload
        if terms.local_consumer:
            # A pull point keeps a Notify whole, with the sequence number that OGSI's message has no room for.
            request = wsn.Notify(tuple(map(wrap, messages)))
            try:
                return await self._container.port(self._container.handle(terms.local_consumer)).call(request)
            except (ogsi.NoSuchService, ogsi.ServiceHasTerminated):
                raise ConsumerEnded from None
        if terms.form is Form.NOTIFY:
            body = self._stencils.notify_of(subscription.id, messages, wrap)
        elif terms.form is Form.OGSI:
            body = AnyElement.of(ogsi.DeliverNotification(ogsi.Extensibility(body)))
        action = OGSI.uri + "#deliverNotification" if terms.form is Form.OGSI else _NOTIFY_ACTION
        consumer = consumer_of(terms)
        address = consumer.address.strip()
        parameters = consumer.reference_parameters.values if consumer.reference_parameters else ()
        headers = request_headers(without_credentials(address), action, (one.element() for one in parameters))
        if terms.form is not Form.NOTIFY:
            headers += encode(wrap(messages[0]).subscription_reference, WSNT["SubscriptionReference"])
        http_headers = {"Content-Type": f"{SOAP_11.media_type}; charset=utf-8", "SOAPAction": f'"{action}"'}
        if terms.soap_12:
            http_headers = {"Content-Type": f'{SOAP_12.media_type}; charset=utf-8; action="{action}"'}
        envelope = write_request(body, SOAP_12 if terms.soap_12 else SOAP_11, headers)
        return await self._post(
            address, await self._signed(envelope) if terms.signed else envelope, http_headers
        )

    async def _signed(self, envelope: bytes) -> bytes:
        from gridcontainer.security import signatures

        if (host := self._container.process.certificates.host()) is None:
            raise NotDelivered("there is no host certificate to sign with")
        return await signatures.sign(envelope, host)

    async def _post(self, address: str, body: bytes, headers: dict[str, str]) -> None:
        url = URL(address)
        if url.raw_user or url.raw_password:  # Left to aiohttp, they would have to be Latin-1.
            credentials = unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
            url = url.with_user(None)
        try:
            session = await self.outside.session()
            tls = self.outside.tls() if url.scheme == "https" else True
            async with session.post(
                url, data=body, headers=headers, ssl=tls, timeout=_TIMEOUT, allow_redirects=False
            ) as answer:
                if 300 <= answer.status < 400:
                    raise NotDelivered(
                        f"the consumer answered {answer.status}, and redirects are not followed"
                    )
                if not 200 <= answer.status < 300:
                    raise NotDelivered(f"the consumer answered {answer.status}")
                with contextlib.suppress(Exception):  # The status has acknowledged, whatever follows it.
                    async with asyncio.timeout(_BODY_SECONDS):
                        await answer.content.read(_BODY_BYTES)
        except TimeoutError:
            raise NotDelivered(f"the consumer did not answer within {ANSWER_SECONDS} seconds") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NotDelivered(without_credentials(str(error) or repr(error))[:500]) from None
