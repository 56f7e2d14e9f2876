"""Who a request is from: a credential proves an identity, a mapfile names the user, and rules give levels."""

import base64
import hmac
import logging
import time
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from aiohttp import hdrs, web

from gridcontainer import plugins
from gridcontainer.core import TOKEN_PREFIX, IssuedTokens
from gridcontainer.home import MANAGER, SUBMIT
from gridcontainer.hosting import Container
from gridcontainer.security import EVERY_LEVEL, HOME, Caller, Identity, Level
from gridcontainer.server._logins import IdTokenSettings, LoginSettings, read_mapfile
from gridcontainer.server._sessions import SESSION_PREFIX, Proof, Sessions
from gridcontainer.server._sources import stamps_of
from gridcontainer.server._visits import current_visit
from gridcontainer.server._vouching import RELAYED_FOR, Login, vouched_login
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import NotAuthorized

if TYPE_CHECKING:
    from gridcontainer.security.jwts import Issuers
    from gridcontainer.security.mapfile import Mapfile

ON_BEHALF_OF = "On-Behalf-Of"
_MAPFILE_CHECK_SECONDS = 1
_OPEN_TO_OTHER_POOLS = ("/link", "/pool/")  # The second leads to the Border.

log = logging.getLogger(__name__)


class Gate:
    """Get it with `container.shared(Gate)`."""

    def __init__(self, container: Container) -> None:
        self._container, self._tokens = container, container.shared(IssuedTokens)
        self._home_token = container.home.token().encode()
        self._home_login = Login(HOME, container.own_caller.name)
        self.sessions = Sessions()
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
            return self._home_login
        if token.startswith(SESSION_PREFIX):
            return await self.sessions.login_of(token)
        if token.startswith(TOKEN_PREFIX):
            identity, user = self._tokens.identify(token)
            if visitor := self._container.peers.holder_of(identity):
                levels = visitor.levels
                return Login(replace(identity, grants=levels, ceiling=levels), visitor.name, visitor.origin)
            return Login(identity, user)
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
        self.token = ""  # In its Authorization header.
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
        """The sender's own, or that of the caller whom it vouches for."""
        sender = await self.proof()()
        if (header := self._request.headers.get(RELAYED_FOR)) is None:
            return sender
        self.identity, roles = sender.identity, sender.origin.roles if sender.origin else frozenset()
        if sender.identity == HOME or MANAGER in roles:
            return vouched_login(header, EVERY_LEVEL)
        # A member may bring its users to the services that the pool shares, and no further.
        is_member = sender.origin and not sender.origin.is_foreign
        if not is_member or self._request.match_info.get("path") not in plugins.services_of(MANAGER):
            raise NotAuthorized(f"{sender.user or sender.identity.subject} cannot vouch for others here")
        self._container.guard.rules().caller(sender.identity, sender.user or "", self._base_url)
        login = vouched_login(
            header, frozenset({Level.READ, Level.WRITE} if SUBMIT in roles else {Level.READ})
        )
        return Login(login.identity, login.user, portal=login.portal)

    def proof(self) -> Proof:
        """By the Authorization header, or else by the connection's certificate."""
        if authorization := self._request.headers.get(hdrs.AUTHORIZATION):
            self.token = _presented_token(authorization)
            return partial(self.token_login, self.token)
        return partial(self._connection_login, self._request.get_extra_info("ssl_object"))

    async def _connection_login(self, session: Any) -> Login:
        if session and (identity := session.identity(self._container.process.certificates.trust())):
            return self.certificate_login(identity)
        raise NotAuthorized(
            "no credential: send the token from `gridcontainer info` as `Authorization: Bearer`,"
            " or as the password of HTTP Basic" + (", or present a certificate" if session else "")
        )

    def certificate_login(self, identity: Identity) -> Login:
        """A peer's certificate has the levels of its roles, and needs no line in a mapfile."""
        peer = self._container.peers.holder_of(identity)
        return (
            Login(replace(identity, grants=peer.levels), peer.name, peer.origin) if peer else Login(identity)
        )

    def admit(self, login: Login, client: str | None = None) -> Caller:
        """`client` is whom the message itself says that it is sent for."""
        request, self.identity = self._request, login.identity
        self.refuse_other_sites()
        if login.origin and login.origin.is_foreign and not request.path.startswith(_OPEN_TO_OTHER_POOLS):
            raise NotAuthorized(f"{login.user} is of another pool")
        caller = self._container.guard.rules().caller(
            login.identity,
            login.user or self._gate.user_for(login.identity),
            self._base_url,
            on_behalf_of=request.headers.get(ON_BEHALF_OF, client),
            peer=request.remote or "",
        )
        if login.origin and SUBMIT not in login.origin.roles:  # The daemon level would imply it.
            caller = replace(caller, levels=caller.levels - {Level.WRITE})
        if login.origin or login.portal or login.clients:
            caller = replace(
                caller, origin=login.origin, portal=login.portal or caller.portal, clients=login.clients
            )
        if visit := current_visit.get(None):  # A link is judged again long after its request.
            visit.made_by(caller, self._container.turns_of(caller))
        return caller

    def refuse_other_sites(self) -> None:
        """A browser adds a password that it knows, or a certificate, to requests from any site's pages."""
        origin = self._request.headers.get(hdrs.ORIGIN)
        if not origin:
            return
        # A proxy may add TLS. But a page that came without it may be anyone's, whatever its host.
        own = (f"{scheme}://{self._request.host}" for scheme in (self._request.scheme, "https"))
        if origin not in ("/".join(self._base_url.split("/")[:3]), *own):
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
