"""Who a request is from: a credential proves an identity, a mapfile names the user, and rules give levels."""

import base64
import hmac
import logging
import time
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, Self

from aiohttp import hdrs, web

from gridcontainer.core import TOKEN_PREFIX, IssuedTokens
from gridcontainer.hosting import Container
from gridcontainer.security import HOME, Caller, Identity
from gridcontainer.server._logins import IdTokenSettings, LoginSettings, read_mapfile
from gridcontainer.server._sources import stamps_of
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import NotAuthorized

if TYPE_CHECKING:
    from gridcontainer.security.jwts import Issuers
    from gridcontainer.security.mapfile import Mapfile

ON_BEHALF_OF = "On-Behalf-Of"
_MAPFILE_CHECK_SECONDS = 1

log = logging.getLogger(__name__)


class Login(NamedTuple):
    identity: Identity
    user: str | None = None  # If the credential itself says; otherwise the mapfile does.


class Gate:
    """Get it with `container.shared(Gate)`."""

    def __init__(self, container: Container) -> None:
        self._container, self._tokens = container, container.shared(IssuedTokens)
        self._home_token = container.home.token().encode()
        self._mapfile: Mapfile | None = None
        self._mapfile_of: Settings | None = None
        self._mapfile_error = ""
        self._stamps: object = None
        self._next_check = 0.0
        self._issuers: Issuers | None = None
        self._issuers_of: object = None
        self._settings()
        self._idtoken_settings()

    def _settings(self) -> LoginSettings:
        return self._container.settings.table("logins", LoginSettings)

    def _idtoken_settings(self) -> IdTokenSettings:
        return self._container.settings.table("idtokens", IdTokenSettings)

    def attempt(self, request: web.Request, base_url: str) -> "Attempt":
        return Attempt(self, self._container, request, base_url)

    async def token_login(self, token: str) -> Login:
        if hmac.compare_digest(token.encode(errors="replace"), self._home_token):
            return Login(HOME, self._container.own_caller.name)
        if token.startswith(TOKEN_PREFIX):
            return Login(*self._tokens.identify(token))
        if token.count(".") == 2 and (issuers := self._current_issuers()):
            return Login(await issuers.identify(token))
        raise NotAuthorized("the token is not this container's")

    def user_for(self, identity: Identity) -> str:
        mapfile = self._current_mapfile()
        name = mapfile.user_for(identity) if mapfile else None
        if name is None and identity.method == "IDTOKENS":  # Its issuer is the pool, which names users.
            name = identity.subject
        if name is None:
            raise NotAuthorized(
                f"{identity.subject!r} is authentic, but logins.mapfile has no {identity.method} line for it"
            )
        return name if "@" in name else f"{name}@{self._settings().domain}"

    def _current_issuers(self) -> "Issuers | None":
        container, logins, idtokens = self._container, self._settings(), self._idtoken_settings()
        if not logins.issuers and not idtokens.keys:
            return None
        if self._issuers_of != (logins, idtokens):  # Their keys outlast a reload that leaves them alone.
            from gridcontainer.security.jwts import Issuers

            issuers = logins.make_issuers(container.process.certificates, container.spawn)
            self._issuers = Issuers([*issuers, *idtokens.make_issuers()])
            self._issuers_of = (logins, idtokens)
        return self._issuers

    def _current_mapfile(self) -> "Mapfile | None":
        """It is read again when it changes. If it has become unreadable, the last good one stays."""
        settings, path = self._container.settings, self._settings().mapfile
        if path is None:
            return None
        if settings is not self._mapfile_of or time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _MAPFILE_CHECK_SECONDS
            stamps = stamps_of(self._mapfile.files if self._mapfile else ())
            # The error may be in a file that the last good one did not include.
            if settings is not self._mapfile_of or stamps != self._stamps or self._mapfile_error:
                self._mapfile_of, self._stamps = settings, stamps
                try:
                    self._mapfile, self._mapfile_error = read_mapfile(path), ""
                except SettingsError as error:
                    if str(error) != self._mapfile_error:
                        log.warning("%s; the mapfile stays as it was", error)
                    self._mapfile_error = str(error)
        return self._mapfile


class Attempt:
    """One request at the gate. A refusal that leaves its `with` block is recorded."""

    def __init__(self, gate: Gate, container: Container, request: web.Request, base_url: str) -> None:
        self._gate, self._container, self._request, self._base_url = gate, container, request, base_url
        self.identity: Identity | None = None  # The last that it proved.
        self.token_login = gate.token_login

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if isinstance(error, NotAuthorized):
            request, identity = self._request, self.identity
            who = {"method": identity.method, "subject": identity.subject} if identity else {}
            self._container.guard.audit.record(
                None, "refused", peer=request.remote, **who, path=request.path, reason=error.description
            )

    async def login(self) -> Login:
        """By the Authorization header, or else by the connection's certificate."""
        if authorization := self._request.headers.get(hdrs.AUTHORIZATION):
            return await self.token_login(_presented_token(authorization))
        session = self._request.get_extra_info("ssl_object")
        if session and (identity := session.identity(self._container.process.certificates.trust())):
            return self.certificate_login(identity)
        raise NotAuthorized(
            "no credential: send the token from `gridcontainer info` as `Authorization: Bearer`,"
            " or as the password of HTTP Basic" + (", or present a certificate" if session else "")
        )

    def certificate_login(self, identity: Identity) -> Login:
        return Login(*self._container.peers.login(identity) or (identity, None))

    def admit(self, login: Login, client: str | None = None) -> Caller:
        """`client` is whom the message itself says that it is sent for."""
        request, self.identity = self._request, login.identity
        _refuse_other_sites(request, self._base_url)
        return self._container.guard.rules().caller(
            login.identity,
            login.user or self._gate.user_for(login.identity),
            self._base_url,
            on_behalf_of=request.headers.get(ON_BEHALF_OF, client),
            peer=request.remote or "",
        )


def _refuse_other_sites(request: web.Request, base_url: str) -> None:
    """A browser adds a password that it knows, or a certificate, to requests from any site's pages."""
    origin = request.headers.get(hdrs.ORIGIN)
    if origin and origin.partition("://")[2] not in (base_url.split("/")[2], request.host):
        raise NotAuthorized(f"a page from {origin} may not call this container")


def _presented_token(authorization: str) -> str:
    scheme, _, credential = authorization.strip().partition(" ")
    if scheme.lower() == "bearer":
        return credential.strip()
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credential).partition(b":")[2].decode(errors="replace")
        except ValueError:
            raise NotAuthorized("the Basic credential is not base64") from None
    raise NotAuthorized("the Authorization scheme must be Bearer or Basic")
