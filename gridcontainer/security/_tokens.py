import base64
import hmac
from collections.abc import Mapping

from gridcontainer.security._callers import Caller, Identity, Level, account_name
from gridcontainer.soap import NotAuthorized


class TokenAuthenticator:
    """The home's token stands for the account that runs the container, at every level."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._owner = account_name()
        self._levels = frozenset(Level)
        self.guests: Mapping[str, tuple[str, frozenset[Level]]] = {}  # By token. Only tests have any.

    def authenticate(self, authorization: str | None, base_url: str) -> Caller:
        if not authorization:
            raise NotAuthorized(
                "no credential: send the token from `gridcontainer info` as `Authorization: Bearer`,"
                " or as the password of HTTP Basic"
            )
        presented = _presented_token(authorization)
        if guest := self.guests.get(presented.decode("latin-1")):
            return Caller(*guest, base_url, identity=Identity("TOKEN", guest[0], guest[1]))
        if not hmac.compare_digest(presented, self._token):
            raise NotAuthorized("the token is not this container's")
        return Caller(self._owner, self._levels, base_url)


def _presented_token(authorization: str) -> bytes:
    scheme, _, credential = authorization.strip().partition(" ")
    if scheme.lower() == "bearer":
        return credential.strip().encode(errors="replace")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credential).partition(b":")[2]
        except ValueError:
            raise NotAuthorized("the Basic credential is not base64") from None
    raise NotAuthorized("the Authorization scheme must be Bearer or Basic")
