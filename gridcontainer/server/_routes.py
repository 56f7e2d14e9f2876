"""The HTTP routes. A SOAP request goes: authenticate, read, find, validate, decode, invoke, commit, reply."""

import base64
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from aiohttp import hdrs, web

from gridcontainer import plugins
from gridcontainer.home import MANAGER
from gridcontainer.hosting import (
    Container,
    Download,
    FileHost,
    Service,
    computed,
    current_turns,
    split_handle,
)
from gridcontainer.messages.ogsi import Locator, NoReferencesAvailable
from gridcontainer.ports.faults import oasis_detail, ogsi_detail
from gridcontainer.security import Caller, Level
from gridcontainer.server._browser import Browser
from gridcontainer.server._errors import CHALLENGE, as_fault, plain_errors, retry_advice, soap_errors
from gridcontainer.server._exchange import Exchange, refuse_unsigned
from gridcontainer.server._gate import Gate
from gridcontainer.server._inflating import inflated
from gridcontainer.server._linking import LINK_PATH, Links
from gridcontainer.server._relay import relay
from gridcontainer.server._settings import ContainerSettings
from gridcontainer.server._visits import Visits, current_visit
from gridcontainer.server._vouching import RELAYED_BASE
from gridcontainer.soap import (
    Element,
    InvalidRequest,
    NotAuthorized,
    NotFound,
    QName,
    Unavailable,
    decode,
    write_fault,
    write_reply,
)
from gridcontainer.soap.contracts import COMMON_FAULTS
from gridcontainer.soap.wsdl import compose_wsdl

_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?", re.ASCII)
_BASE = re.compile(r"https?://[!-~]{1,500}")
_INSTANCE = r"/services/{path:[^/]+(/[^/]+)?}"
_FILES = r"/services/{path:[^/]+(/[^/]+)??}/files/{name:[\s\S]+}"
_RELAYED = r"/pool/{container:[\w.-]+}/{target:[\s\S]*}"
_LARGE_REQUEST_BYTES = _LARGE_REPLY_BYTES = 2**18
_TRANSFER_BYTES = 2**21  # The most that a file in transit has in memory.

log = logging.getLogger(__name__)


class Routes:
    def __init__(
        self,
        settings: Callable[[], ContainerSettings],
        current: Callable[[], Container],
        links: Callable[[], Links],
        visits: Visits,
    ) -> None:
        """`current` and `links` raise Unavailable while there is no container to answer."""
        self._settings, self._current, self._links = settings, current, links
        self._visits = visits

    def application(self) -> web.Application:
        browser = Browser(self._current, self._base_url)
        application = web.Application()
        application.add_routes(
            [
                *browser.routes(),
                web.get("/healthz", plain_errors(self._health)),
                web.get("/metrics", plain_errors(self._metrics)),
                web.get("/ca", plain_errors(self._authority)),
                web.get("/schemas/{name}", plain_errors(self._schema)),
                web.post(_INSTANCE, self._soap),  # Routes that begin alike are tried in order.
                web.get(_INSTANCE, browser.or_page(plain_errors(self._wsdl))),
                web.get("/services", plain_errors(self._names)),
                web.get(_FILES, plain_errors(self._download)),
                web.put(_FILES, plain_errors(self._upload)),
                web.get(LINK_PATH, plain_errors(self._link)),
                web.post(_RELAYED, soap_errors(self._relayed)),
                web.route("*", _RELAYED, browser.or_page(plain_errors(self._relayed))),
                web.route("*", "/{path:.*}", plain_errors(self._elsewhere)),
            ]
        )
        return application

    def _base_url(self, request: web.Request) -> str:
        if (relayed := request.headers.get(RELAYED_BASE)) and _BASE.fullmatch(relayed):
            return relayed
        if public_url := self._settings().public_url:
            return public_url.rstrip("/")
        host = request.headers.get(hdrs.HOST, "")
        return f"{request.scheme}://{host}" if _HOST.fullmatch(host) else self._current().process.url

    async def _caller(self, request: web.Request, of_files: bool = False) -> Caller:
        with self._current().shared(Gate).attempt(request, self._base_url(request)) as attempt:
            caller = attempt.admit(await attempt.login())
            if of_files:
                refuse_unsigned(self._current(), request.match_info["path"], caller)
        if visit := current_visit.get(None):
            await visit.wait_for_turn()
        return caller

    async def _elsewhere(self, request: web.Request) -> web.StreamResponse:
        alias = request.path.removesuffix("/")
        if deployment := self._current().deployments.with_alias(alias):
            if request.method == hdrs.METH_POST:
                return await self._soap(request, deployment.name)
            if request.method in (hdrs.METH_GET, hdrs.METH_HEAD):
                binding = await self._binding(request)
                return self._describe(request, deployment.cls.aliases[alias], alias, binding)
        await self._caller(request)
        raise NotFound(f"nothing answers {request.method} here; a service is at /services/NAME")

    async def _link(self, request: web.Request) -> web.StreamResponse:
        current_visit.get().connection.is_duplex = True
        return await self._links().accept(request, partial(self._caller, request))

    async def _relayed(self, request: web.Request) -> web.StreamResponse:
        container, container_id = self._current(), request.match_info["container"]
        target = "/" + request.raw_path.split("/", 3)[3]
        caller = None if _is_public(request, target) else await self._caller(request)
        if not target.startswith(("/services", "/schemas/")) or "/.." in unquote(target):
            raise NotFound("nothing answers here; a service is at /pool/CONTAINER/services/NAME")
        if (head := container.peers.head) and not (caller and caller.origin and caller.origin.is_foreign):
            raise NoReferencesAvailable(f"only the pool's manager relays calls: {head.url}")
        base = f"{self._base_url(request)}/pool/{container_id}"
        return await relay(self._links().network, request, container_id, target, caller, base)

    def _is_the_heads(self, path: str) -> bool:
        """A member answers for the services that its pool has one of."""
        try:
            container = self._current()
        except Unavailable:
            return False
        if container.peers.head and path not in container.deployments:
            return path in plugins.services_of(MANAGER)
        return False

    async def _to_the_head(self, request: web.Request) -> web.StreamResponse:
        caller = None if _is_public(request, request.raw_path) else await self._caller(request)
        head_id = split_handle(self._current().peers.head_handle("Master"))[0]
        return await relay(self._links().network, request, head_id, request.raw_path, caller, "")

    async def _health(self, request: web.Request) -> web.Response:
        if reason := self._current().store.read_only:
            raise Unavailable(reason)
        return web.Response(text="ok\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        caller, container = await self._caller(request), self._current()
        with container.guard.recording(caller, "Master", "metrics", routine=True):
            caller.require(Level.READ)
            if caller.origin and caller.origin.user:
                raise NotAuthorized(f"{caller.name} works only for {caller.origin.user}")
            await container.guard.consult(caller, "Master", None, "metrics")
        from gridcontainer.server._metrics import CONTENT_TYPE, Scrapes

        text = await container.shared(Scrapes).text(self._visits.metrics())
        return web.Response(body=text, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE})

    async def _authority(self, request: web.Request) -> web.Response:
        try:
            return web.Response(text=(self._current().home.authority / "cacert.pem").read_text())
        except OSError:
            raise NotFound("this container has no CA of its own, or may not read it") from None

    async def _names(self, request: web.Request) -> web.Response:
        await self._caller(request)
        container = self._current()
        return web.Response(
            text="".join(f"{name}\n" for name in (*container.persistent, *container.transient))
        )

    async def _schema(self, request: web.Request) -> web.Response:
        text = self._current().contracts.schema_text(request.match_info["name"])
        if text is None:
            raise NotFound("there is no such schema")
        return web.Response(body=text, content_type="text/xml", charset="utf-8")

    async def _binding(self, request: web.Request) -> str:
        binding = next((value.lower() for key, value in request.query.items() if key.lower() == "wsdl"), None)
        if binding is None:
            await self._caller(request)
            raise InvalidRequest("POST a SOAP message to this address, or GET it with ?wsdl")
        return binding

    async def _wsdl(self, request: web.Request) -> web.StreamResponse:
        if self._is_the_heads(request.match_info["path"]):
            return await self._to_the_head(request)
        binding, container = await self._binding(request), self._current()
        await container.deploy_for(path := request.match_info["path"])
        if path in container.transient:
            interface, path = container.transient[path][0].interface, f"{path}/ID"
        else:
            interface = container.find(path, resting_too=True).interface
        return self._describe(request, interface, f"/services/{path}", binding)

    def _describe(self, request: web.Request, interface: QName, url_path: str, binding: str) -> web.Response:
        contracts, base = self._current().contracts, self._base_url(request)
        text = compose_wsdl(
            contracts, interface, base + url_path, f"{base}/schemas", soap_12=binding == "soap12"
        )
        return web.Response(body=text, content_type="text/xml", charset="utf-8")

    async def _soap(self, request: web.Request, aliased: str | None = None) -> web.StreamResponse:
        path = aliased or request.match_info["path"]
        if self._is_the_heads(path):
            return await soap_errors(self._to_the_head)(request)
        exchange = Exchange(request, path, self._current)
        envelope = exchange.envelope
        service: Service | None = None
        declared, reached = COMMON_FAULTS, False
        try:
            payload, caller = await exchange.open(self._base_url(request), self._settings)
            container, name = self._current(), envelope.operation
            assert name
            try:
                service = await container.reach(path)
            except Unavailable:  # It is still this service's fault, in a form that the operation declares.
                with suppress(NoReferencesAvailable):  # Its host could not find out whether it exists.
                    service = container.find(path, resting_too=True)
                    declared = container.operation(service, name).contract.faults or declared
                raise
            operation = container.operation(service, name)
            contract = operation.contract
            declared = contract.faults or declared
            read = partial(_read_request, container, payload, operation.request_type, exchange.size)
            reached = True
            if operation.is_long_poll:
                with current_visit.get().connection.long_poll():
                    result = await container.serve(service, operation, read, caller, has_own_task=True)
            else:
                result = await container.serve(service, operation, read, caller, has_own_task=True)
            if contract.output is None:
                return web.Response(status=202)
            reply = await exchange.seal(write_reply(envelope, contract.output, result, contract.reply_action))
            if len(reply) > _LARGE_REPLY_BYTES and operation.level is Level.READ:
                current_visit.get().hold(len(reply))  # It can be asked for again.
            return web.Response(body=reply, content_type=envelope.version.media_type, charset="utf-8")
        except Exception as error:
            fault = as_fault(error)
        if not reached:
            with suppress(Unavailable):
                self._current().calls.reject(fault)
        exchange.explain(fault)
        if envelope.operation and envelope.operation.oasis_style:
            detail = oasis_detail(fault, service.container.endpoint(service, caller) if service else None)
        else:
            detail = ogsi_detail(fault, Locator((service.handle,) if service else ()), declared)
        status, reply = write_fault(envelope, fault, detail)
        headers = retry_advice(fault)
        if isinstance(fault, NotAuthorized) and service is None and not exchange.has_own_credential:
            status, headers = 401, CHALLENGE
        media_type = envelope.version.media_type
        return web.Response(
            status=status,
            headers=headers,
            body=await exchange.seal(reply),
            content_type=media_type,
            charset="utf-8",
        )

    async def _file_host(self, request: web.Request) -> FileHost:
        service = await self._current().reach(request.match_info["path"])
        if not isinstance(service, FileHost):
            raise NotFound(f"{service.path} serves no files")
        return service

    async def _upload(self, request: web.Request) -> web.Response:
        caller, host = await self._caller(request, of_files=True), await self._file_host(request)
        name = request.match_info["name"]
        current_visit.get().hold(min(request.content_length or _TRANSFER_BYTES, _TRANSFER_BYTES))
        content = inflated(request, request.content.iter_any())
        await host.transfer("upload", partial(host.upload, name, content, caller), name, caller)
        return web.Response(status=201)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        caller, host = await self._caller(request, of_files=True), await self._file_host(request)
        name = request.match_info["name"]
        download = await host.transfer("download", partial(host.download, name, caller), name, caller)
        response, start, stop = _download_response(request, download)
        current_visit.get().hold(min(stop - start, _TRANSFER_BYTES))
        await response.prepare(request)
        if request.method != hdrs.METH_HEAD:
            try:
                async for chunk in download.read(start, stop):
                    await response.write(chunk)
                    start += len(chunk)
            except ConnectionError:
                pass  # The client has left.
            except Exception as error:  # An error reply now would be read as part of the file.
                log.warning("a download was cut short: %r", error)
            if start < stop:  # The status has gone, so only a closed connection can tell the client.
                response.force_close()
        return response


def _is_public(request: web.Request, target: str) -> bool:
    asks_for_wsdl = any(key.lower() == "wsdl" for key in request.query)
    return request.method == hdrs.METH_GET and (asks_for_wsdl or target.startswith("/schemas/"))


def _read_request(container: Container, payload: Element, request_type: type, size: int) -> object:
    container.contracts.validate(payload)
    if size < _LARGE_REQUEST_BYTES:
        return decode(payload, request_type)
    current_turns.set(current_visit.get().turns)
    return computed(decode, payload, request_type)  # Its ads may take seconds to parse.


def _download_response(request: web.Request, download: Download) -> tuple[web.StreamResponse, int, int]:
    response = web.StreamResponse(headers={"Accept-Ranges": "bytes", "X-Content-Type-Options": "nosniff"})
    response.content_type = "application/octet-stream"
    if download.sha256:
        digest = base64.b64encode(bytes.fromhex(download.sha256)).decode()
        response.headers["Repr-Digest"] = f"sha-256=:{digest}:"
    try:
        start, stop, _ = request.http_range.indices(download.size)
    except ValueError:
        raise InvalidRequest("the Range header must name one range of bytes") from None
    if hdrs.RANGE in request.headers:
        if start >= stop:
            raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{download.size}"})
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{download.size}"
    response.content_length = stop - start
    return response, start, stop
