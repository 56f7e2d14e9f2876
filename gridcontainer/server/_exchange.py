"""One SOAP request and its answer: whose message it is, what may be believed of it, and how the answer goes.

A credential inside the message outranks that of the connection, and a signature outranks a UsernameToken.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from aiohttp import hdrs, web
from yarl import URL

from gridcontainer.hosting import Container
from gridcontainer.limits import INFLATED_BYTES, MESSAGE_BYTES
from gridcontainer.security import HOME, Caller
from gridcontainer.server._gate import ON_BEHALF_OF, Attempt, Gate
from gridcontainer.server._inflating import inflated, is_compressed
from gridcontainer.server._replays import Replays
from gridcontainer.server._settings import ContainerSettings
from gridcontainer.server._visits import current_visit
from gridcontainer.soap import (
    CORE,
    WSA,
    WSA_2004,
    Element,
    Envelope,
    Fault,
    InvalidRequest,
    LimitExceeded,
    NotAuthorized,
    SecurityHeader,
    fresh_until,
    is_mandatory,
    name_of,
    open_body,
    parse_request,
    split_envelope,
    version_for,
)
from gridinput.limits import Limit

if TYPE_CHECKING:
    from gridcontainer.security.pki import Credential

# All that is read from a sender whom the connection does not vouch for.
UNPROVEN_BYTES = 2**17
UNPROVEN_MARKS = 2000  # Of < and =, since the work is in elements and attributes.
UNPROVEN_SECONDS = 10

# What a request takes as text, as a tree and as a message.
_BYTES_PER_BYTE = 3
_BYTES_PER_TAG = 200

_CLIENT = CORE["onBehalfOf"]


@dataclass(frozen=True)
class SignatureSettings:
    required: list[str] = field(default_factory=list)


def check_signature_settings(container: Container) -> None:
    """A misspelt name would leave a service open, and nobody the wiser."""
    settings = container.settings
    required = settings.table("signatures", SignatureSettings).required
    known = {*container.deployments, *container.transient}
    if unknown := set(required) - known - {"*"}:
        cause = f"{min(unknown)} is not * or one of {', '.join(sorted(known))}"
        raise settings.error("signatures", "required", f"signatures.required: {cause}")
    if required and not container.process.certificates.host():
        cause = "there is no host certificate to sign replies with; see `gridcontainer cert host`"
        raise settings.error("signatures", "required", f"signatures.required: {cause}")


def refuse_unsigned(container: Container, path: str, caller: Caller) -> None:
    """A service's name covers the instances that it hosts, and the services that relay calls to it.

    The home's token could change the setting, and joined containers use mutual TLS instead.
    """
    required = container.settings.table("signatures", SignatureSettings).required
    if required and caller.identity != HOME and not caller.origin:
        deployment = container.deployment_of(path)
        covering = (deployment.name, *deployment.cls.relays_to) if deployment else ()
        if {"*", path.partition("/")[0], *covering}.intersection(required):
            raise NotAuthorized(f"{path} takes only SOAP messages with a WS-Security signature")


class Exchange:
    def __init__(self, request: web.Request, path: str, current: Callable[[], Container]) -> None:
        """`path` is that of the instance that the request is for."""
        self._request, self._path, self._current = request, path, current
        self.envelope = Envelope(version_for(request.content_type))
        self.has_own_credential, self.size = False, 0
        self._host: Credential | None = None  # Set if the answer is to be signed.
        self._confirmation: str | None = None

    async def open(self, base_url: str, settings: Callable[[], ContainerSettings]) -> tuple[Element, Caller]:
        """The body's element, and who sent it."""
        with self._current().shared(Gate).attempt(self._request, base_url) as attempt:
            try:
                sender: Caller | NotAuthorized = attempt.admit(await attempt.login())
            except NotAuthorized as refusal:
                sender = refusal
            if isinstance(sender, Caller):
                data, visit = await bytes_of(self._request), current_visit.get()
                visit.grow(_BYTES_PER_BYTE * len(data) + _BYTES_PER_TAG * data.count(b"<"))
                await visit.wait_for_turn()
                body = split_envelope(parse_request(data, self._request.charset), self.envelope)
            else:
                data, body = await self._read_unproven(sender)
            self.size = len(data)
            security = SecurityHeader.take_from(self.envelope) if self.envelope.headers else None
            self.has_own_credential = bool(security and security.has_credential)
            if security and security.signature is not None:
                body, caller = await self._open_signed(attempt, sender, security, body, len(data), settings())
            else:
                if isinstance(sender, Caller) and not (security or self.envelope.headers):
                    caller = sender
                else:
                    caller = await self._unsigned_caller(attempt, sender, security)
                refuse_unsigned(self._current(), self._path, caller)
            if security:
                security.check_understood(self.envelope.version)
        if self.envelope.version is not caller.soap:
            caller = replace(caller, soap=self.envelope.version)
        return open_body(body, self.envelope), caller

    async def seal(self, reply: bytes) -> bytes:
        if self._host is None:
            return reply
        from gridcontainer.security import signatures

        return await signatures.sign(reply, self._host, self._confirmation)

    def explain(self, fault: Fault) -> None:
        """To its sender, a prefix that was dropped for being unsigned looks well declared."""
        if self._confirmation and re.search("prefix|namespace declaration", fault.description):
            fault.description = fault.description.rstrip(".") + (
                "; a prefix that only text uses is signed only if InclusiveNamespaces lists it"
            )

    async def _read_unproven(self, sender: NotAuthorized) -> tuple[bytes, Element]:
        request = self._request
        if hdrs.CONTENT_ENCODING in request.headers:
            raise sender
        try:
            async with asyncio.timeout(UNPROVEN_SECONDS):
                data = await bytes_of(request, UNPROVEN_BYTES)
            if b"Security" not in data:
                raise sender
            if data.count(b"<") + data.count(b"=") > UNPROVEN_MARKS:
                raise LimitExceeded("too many elements and attributes")
            return data, split_envelope(parse_request(data, None, only_utf_8=True), self.envelope)
        except LimitExceeded:
            hint = (
                f"a credential inside a message counts only up to {UNPROVEN_BYTES:,} bytes,"
                f" {UNPROVEN_MARKS:,} of them < or ="
            )
            raise NotAuthorized(f"{sender.description}; {hint}") from None
        except (Fault, TimeoutError):
            raise sender from None

    async def _unsigned_caller(
        self, attempt: Attempt, sender: Caller | NotAuthorized, security: SecurityHeader | None
    ) -> Caller:
        if security and security.has_credential:
            login = await attempt.token_login(security.password())
        elif isinstance(sender, NotAuthorized):
            raise sender
        else:
            login = None
        if security and security.timestamp is not None:
            fresh_until(security.timestamp)
        client = self._take_client()
        if client is not None and ON_BEHALF_OF in self._request.headers:
            raise NotAuthorized(f"{_CLIENT} and the {ON_BEHALF_OF} header cannot both be given")
        if isinstance(sender, Caller) and login is None and client is None:
            return sender
        return attempt.admit(login or await attempt.login(), client)

    async def _open_signed(
        self,
        attempt: Attempt,
        sender: Caller | NotAuthorized,
        security: SecurityHeader,
        body: Element,
        size: int,
        settings: ContainerSettings,
    ) -> tuple[Element, Caller]:
        certificates = self._current().process.certificates
        self._host = certificates.host()
        if self._host is None:
            raise NotAuthorized("this container takes no signed messages, since it has no host certificate")
        from gridcontainer.security import signatures

        if ON_BEHALF_OF in self._request.headers:
            raise NotAuthorized(f"the {ON_BEHALF_OF} header is not signed; sign a {_CLIENT} header instead")
        signed = await signatures.verify(security, body, size, certificates.trust())
        self._confirmation, attempt.identity = signed.value, signed.identity
        headers = self.envelope.headers
        for header in (header for header in headers if header not in signed.parts):
            if name_of(header) == _CLIENT or is_mandatory(header, self.envelope.version):
                raise NotAuthorized(f"the signature does not cover the header {name_of(header)}")
        self.envelope.headers = [signed.parts[header] for header in headers if header in signed.parts]
        caller = attempt.admit(attempt.certificate_login(signed.identity), self._take_client())
        by_the_signer = isinstance(sender, Caller) and sender.name == (caller.portal or caller.name)
        self._check_destination(self._host, settings, by_the_signer)
        await (
            self._current().shared(Replays).admit(signed.digest, signed.fresh_until, signed.identity.subject)
        )
        return signed.body, caller

    def _take_client(self) -> str | None:
        found = [header for header in self.envelope.headers if name_of(header) == _CLIENT]
        if not found:
            return None
        if found[1:]:
            raise InvalidRequest(f"{_CLIENT} is given twice")
        self.envelope.headers.remove(found[0])
        return (found[0].text or "").strip()

    def _check_destination(
        self, host: "Credential", settings: ContainerSettings, by_the_signer: bool
    ) -> None:
        """Whoever passes a message on could take it to another instance, or another container."""
        headers = (one for one in self.envelope.headers if name_of(one) in (WSA["To"], WSA_2004["To"]))
        addresses = {(header.text or "").strip() for header in headers}
        if not addresses and not by_the_signer:
            raise NotAuthorized(
                "the signature must cover wsa:To, unless the connection has the signer's own credential"
            )
        ours = [base + self._request.path for base in _own_urls(self._current(), host, settings)]
        for address in addresses:
            if _normal(address) not in map(_normal, ours):
                raise NotAuthorized(f"the message was signed for {address[:200]}, and this is {ours[0]}")


def _own_urls(container: Container, host: "Credential", settings: ContainerSettings) -> list[str]:
    """Never the Host header, which the sender chooses."""
    from gridcontainer.security.pki import hosts_in

    if settings.public_url:
        return [settings.public_url.rstrip("/")]
    own = URL(container.process.url)
    return [str(own.with_host(name)) for name in hosts_in(host.certificate) if "*" not in name] or [str(own)]


def _normal(address: str) -> str:
    try:
        return str(URL(address))
    except ValueError:
        return address


async def bytes_of(request: web.Request, limit: int | None = None) -> bytes:
    """By default, up to the limits on a message."""
    length, visit = request.content_length, current_visit.get()
    if (length or 0) > (limit or MESSAGE_BYTES.value):
        raise LimitExceeded(_too_large(limit, MESSAGE_BYTES))
    visit.hold(_BYTES_PER_BYTE * (length or 1))
    if length and request.content.is_eof() and hdrs.CONTENT_ENCODING not in request.headers:
        return request.content.read_nowait()  # It came with its headers.
    content = _at_most(
        limit or MESSAGE_BYTES.value, request.content.iter_any(), _too_large(limit, MESSAGE_BYTES)
    )
    if is_compressed(request):
        cause = f"decompressed, {_too_large(limit, INFLATED_BYTES)}"
        content = _at_most(limit or INFLATED_BYTES.value, inflated(request, content), cause)
    pieces, size = [], 0
    async for piece in content:
        visit.grow(_BYTES_PER_BYTE * (size := size + len(piece)))
        pieces.append(piece)
    return b"".join(pieces)


def _too_large(given: int | None, usual: Limit) -> str:
    return f"the message is past {f'the limit of {given:,} bytes' if given else usual}; send files in chunks"


async def _at_most(size: int, pieces: AsyncIterator[bytes], cause: str) -> AsyncIterator[bytes]:
    async for piece in pieces:
        if (size := size - len(piece)) < 0:
            raise LimitExceeded(cause)
        yield piece
