"""Who a request is from: a credential proves an identity, a mapfile names the user, and rules give levels."""

import base64
import hmac
import logging
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aiohttp import hdrs, web

from gridcontainer.core import TOKEN_PREFIX, IssuedTokens
from gridcontainer.hosting import Container
from gridcontainer.security import HOME, Caller, Identity, is_user_name
from gridcontainer.server._sources import stamps_of
from gridcontainer.settings import BadSetting, Settings, SettingsError
from gridcontainer.soap import NotAuthorized

if TYPE_CHECKING:
    from gridcontainer.security.mapfile import Mapfile

ON_BEHALF_OF = "On-Behalf-Of"
_MAPFILE_CHECK_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoginSettings:
    domain: str = field(default_factory=socket.gethostname)  # For a mapfile's names that have none.
    mapfile: str | None = None

    def __post_init__(self) -> None:
        if not is_user_name(f"user@{self.domain}"):
            raise BadSetting("domain", f"{self.domain!r} cannot follow the @ of a user's name")
        if self.mapfile is not None:
            if not Path(self.mapfile).is_absolute():
                raise BadSetting("mapfile", "must be an absolute path")
            _read_mapfile(self.mapfile)


def _read_mapfile(path: str) -> "Mapfile":
    from gridcontainer.security.mapfile import Mapfile

    return Mapfile(Path(path))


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
        self._stamps: object = None
        self._next_check = 0.0
        self._settings()

    def _settings(self) -> LoginSettings:
        return self._container.settings.table("logins", LoginSettings)

    async def caller(self, request: web.Request, base_url: str) -> Caller:
        """A refusal is recorded before it is raised."""
        login, peer = None, request.remote or ""
        try:
            _refuse_other_sites(request, base_url)
            login = await self._login(request)
            user, client = login.user or self._mapped(login.identity), request.headers.get(ON_BEHALF_OF)
            return self._container.guard.rules().caller(
                login.identity, user, base_url, on_behalf_of=client, peer=peer
            )
        except NotAuthorized as refusal:
            who = {"method": login.identity.method, "subject": login.identity.subject} if login else {}
            self._container.guard.audit.record(
                None, "refused", peer=peer, **who, path=request.path, reason=refusal.description
            )
            raise

    async def _login(self, request: web.Request) -> Login:
        if authorization := request.headers.get(hdrs.AUTHORIZATION):
            return await self.token_login(_presented_token(authorization))
        session = request.get_extra_info("ssl_object")
        if session and (identity := session.identity(self._container.process.certificates.trust())):
            return Login(*self._container.peers.login(identity) or (identity, None))
        raise NotAuthorized(
            "no credential: send the token from `gridcontainer info` as `Authorization: Bearer`,"
            " or as the password of HTTP Basic" + (", or present a certificate" if session else "")
        )

    async def token_login(self, token: str) -> Login:
        if hmac.compare_digest(token.encode(errors="replace"), self._home_token):
            return Login(HOME, self._container.own_caller.name)
        if token.startswith(TOKEN_PREFIX):
            return Login(*self._tokens.identify(token))
        raise NotAuthorized("the token is not this container's")

    def _mapped(self, identity: Identity) -> str:
        mapfile = self._current_mapfile()
        try:
            name = mapfile.user_for(identity) if mapfile else None
        except TimeoutError:
            raise NotAuthorized(f"a pattern of the mapfile takes too long on {identity.subject!r}") from None
        if name is None:
            raise NotAuthorized(
                f"{identity.subject!r} is authentic, but logins.mapfile has no {identity.method} line for it"
            )
        return name if "@" in name else f"{name}@{self._settings().domain}"

    def _current_mapfile(self) -> "Mapfile | None":
        """It is read again when it changes. If it has become unreadable, the last good one stays."""
        settings, path = self._container.settings, self._settings().mapfile
        if path is None:
            return None
        if settings is not self._mapfile_of or time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _MAPFILE_CHECK_SECONDS
            stamps = stamps_of(self._mapfile.files if self._mapfile else ())
            if settings is not self._mapfile_of or stamps != self._stamps:
                self._mapfile_of, self._stamps = settings, stamps
                try:
                    self._mapfile = _read_mapfile(path)
                except SettingsError as error:
                    log.warning("%s; the mapfile stays as it was", error)
        return self._mapfile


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
