"""The routes that only a browser needs: pages, their files and sessions. All else it asks by SOAP."""

from collections.abc import Callable

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gridcontainer.hosting import Container
from gridcontainer.security import Caller
from gridcontainer.server._errors import plain_errors
from gridcontainer.server._exchange import bytes_of
from gridcontainer.server._gate import ON_BEHALF_OF, Attempt, Gate
from gridcontainer.server._sessions import CODE_SECONDS
from gridcontainer.server._vouching import RELAYED_FOR
from gridcontainer.soap import Fault, NotAuthorized
from gridcontainer.web import plugin_names, shell, static_file, wants_page

_NO_PROMPT = {"WWW-Authenticate": 'Bearer realm="gridcontainer"'}  # Basic would open a browser's own dialog.
_PRIVATE = {"Cache-Control": "no-store"}
_LONGEST_CODE = 1000


class Browser:
    def __init__(self, current: Callable[[], Container], base_url: Callable[[web.Request], str]) -> None:
        self._current, self._base_url = current, base_url

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page),
            web.get("/view/{page:.*}", self._page),
            web.get("/static/{plugin}/{name}", plain_errors(static_file)),
            web.post("/session/code", plain_errors(self._code, _NO_PROMPT)),
            web.post("/session", plain_errors(self._open, _NO_PROMPT)),
            web.get("/session", plain_errors(self._describe, _NO_PROMPT)),
            web.delete("/session", plain_errors(self._close, _NO_PROMPT)),
        ]

    def or_page(self, handler: Handler) -> Handler:
        """For a service's own address."""

        async def chosen(request: web.Request) -> web.StreamResponse:
            is_a_services = request.path.count("/services/") == 1 and "/files/" not in request.path
            if is_a_services and wants_page(request) and "wsdl" not in map(str.lower, request.query):
                return await self._page(request)
            return await handler(request)

        return chosen

    async def _page(self, request: web.Request) -> web.StreamResponse:
        """A session's token is sent by scripts alone, so a page is asked for with no credential."""
        if not wants_page(request):
            return await plain_errors(self._listing)(request)
        try:
            if hdrs.AUTHORIZATION in request.headers:
                return await self._listing(request)
        except Fault:
            pass  # The page itself finds out why, and says so.
        (response := shell(request, status=401)).headers.update(_NO_PROMPT)
        return response

    async def _listing(self, request: web.Request) -> web.StreamResponse:
        await self._caller(request)
        return shell(request, self._current().persistent)

    def _attempt(self, request: web.Request) -> Attempt:
        return self._current().shared(Gate).attempt(request, self._base_url(request))

    async def _caller(self, request: web.Request) -> Caller:
        with self._attempt(request) as attempt:
            return attempt.admit(await attempt.login())

    async def _code(self, request: web.Request) -> web.Response:
        container = self._current()
        with self._attempt(request) as attempt:
            caller = attempt.admit(login := await attempt.login())
            if ON_BEHALF_OF in request.headers or RELAYED_FOR in request.headers:
                raise NotAuthorized("a session cannot be opened for someone else")
        with container.guard.recording(caller, "session", "login", routine=False):
            code = container.shared(Gate).sessions.code_for(login, attempt.proof(), attempt.token)
        return web.json_response({"code": code, "seconds": CODE_SECONDS}, headers=_PRIVATE)

    async def _open(self, request: web.Request) -> web.Response:
        code = (await bytes_of(request, _LONGEST_CODE)).decode(errors="replace")
        with self._attempt(request) as attempt:
            attempt.refuse_other_sites()
            token = self._current().shared(Gate).sessions.open(code)
        return web.json_response({"token": token}, headers=_PRIVATE)

    async def _describe(self, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        facts = {
            "user": caller.name,
            "levels": sorted(level.value for level in caller.levels),
            "containerId": self._current().id,
            "plugins": plugin_names(),
        }
        return web.json_response(facts, headers=_PRIVATE)

    async def _close(self, request: web.Request) -> web.Response:
        with self._attempt(request) as attempt:
            attempt.admit(await attempt.login())
            self._current().shared(Gate).sessions.close(attempt.token)
        return web.Response(status=204)
