"""Tokens that an administrator has issued to users. Only their hashes are kept."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

from gridcontainer.hosting import Container
from gridcontainer.security import Identity, Level, is_user_name
from gridcontainer.soap import InvalidRequest, LimitExceeded, NotAuthorized

TOKEN_PREFIX = "gct_"
MAX_TOKENS = 100_000
_EXPLAINED_SECONDS = 30 * 86_400  # For this long, an expired token is told so, and not that it is unknown.

_SCHEMA = [
    """
    CREATE TABLE tokens (
        id TEXT PRIMARY KEY,
        user TEXT NOT NULL,
        levels TEXT NOT NULL,
        expires REAL NOT NULL,
        sha256 TEXT NOT NULL,
        capped INTEGER NOT NULL
    ) WITHOUT ROWID
    """
]


class IssuedToken(NamedTuple):
    id: str
    user: str
    levels: str
    expires: float
    sha256: str  # The secret is 256 random bits, so a slow hash would add nothing.
    capped: bool  # It has only its own levels, whatever the rules give its user.


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class IssuedTokens:
    """Get it with `container.shared(IssuedTokens)`."""

    def __init__(self, container: Container) -> None:
        self._store = container.store
        self._store.migrate("tokens", _SCHEMA)
        self.by_id = {row[0]: IssuedToken(*row) for row in self._store.read("SELECT * FROM tokens")}

    def issue(
        self, user: str, levels: Iterable[Level], expires: float, *, capped: bool = False
    ) -> tuple[IssuedToken, str]:
        if not is_user_name(user):
            raise InvalidRequest(f"{user!r} is not of the form user@domain")
        forgotten = time.time() - (_EXPLAINED_SECONDS if len(self.by_id) < MAX_TOKENS else 0)
        self.revoke([one for one in self.by_id.values() if one.expires < forgotten])
        if len(self.by_id) >= MAX_TOKENS:
            raise LimitExceeded(f"the container is at its limit of {MAX_TOKENS:,} tokens")
        token_id = secrets.token_hex(8)
        token = f"{TOKEN_PREFIX}{token_id}_{secrets.token_hex(32)}"
        names = " ".join(sorted({level.value for level in levels}))
        issued = self.by_id[token_id] = IssuedToken(token_id, user, names, expires, _digest(token), capped)
        self._store.write("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", issued)
        return issued, token

    def set_expiry(self, token_id: str, expires: float) -> None:
        self.by_id[token_id] = self.by_id[token_id]._replace(expires=expires)
        self._store.write("UPDATE tokens SET expires = ? WHERE id = ?", (expires, token_id))

    def revoke(self, tokens: list[IssuedToken]) -> None:
        for token in tokens:
            del self.by_id[token.id]
            self._store.write("DELETE FROM tokens WHERE id = ?", (token.id,))

    def identify(self, token: str) -> tuple[Identity, str]:
        issued = self.by_id.get(token.removeprefix(TOKEN_PREFIX).partition("_")[0])
        if issued is None or not hmac.compare_digest(issued.sha256, _digest(token)):
            raise NotAuthorized("the token is not this container's, or has been revoked")
        if issued.expires <= time.time():
            raise NotAuthorized(f"the token {issued.id} of {issued.user} has expired")
        grants = frozenset(map(Level, issued.levels.split()))
        ceiling = grants if issued.capped else frozenset(Level)
        return Identity("TOKEN", issued.id, grants, ceiling, issued.expires), issued.user
