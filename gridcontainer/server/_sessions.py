"""Browsers' sessions, and the one-time codes that open them.

They are in memory alone: once this process is gone its port may be anyone's, and a page would go on sending.
"""

import hashlib
import secrets
import time
from typing import NamedTuple

from gridcontainer.server._vouching import Login
from gridcontainer.soap import NotAuthorized

SESSION_PREFIX = "gcs_"
CODE_SECONDS = 120
SESSION_SECONDS = 12 * 3600
_MOST_FOR_ONE = 100  # Past this, that identity's oldest goes.


class _Grant(NamedTuple):
    login: Login
    expires: float  # Of the secret itself.
    session_ends: float


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Sessions:
    def __init__(self) -> None:
        self._grants: dict[bytes, _Grant] = {}

    def code_for(self, login: Login, presented: str) -> str:
        """`presented` is the caller's token, if any. A session cannot make one that outlasts it."""
        if login.origin:
            raise NotAuthorized("a container's credential opens no session")
        now, current = time.time(), self._grants.get(_digest(presented))
        ends = min(current.session_ends if current else now + SESSION_SECONDS, login.identity.expires)
        return self._add("", _Grant(login, min(now + CODE_SECONDS, ends), ends))

    def open(self, code: str) -> str:
        grant = None if code.startswith(SESSION_PREFIX) else self._grants.pop(_digest(code), None)
        if not grant or grant.expires <= time.time():
            raise NotAuthorized("this link has been used, or has expired")
        return self._add(SESSION_PREFIX, grant._replace(expires=grant.session_ends))

    def login_of(self, token: str) -> Login:
        grant = self._grants.get(_digest(token))
        if not grant or grant.expires <= time.time():
            raise NotAuthorized("the session has ended")
        return grant.login

    def close(self, token: str) -> None:
        self._grants.pop(_digest(token), None)

    def _add(self, prefix: str, grant: _Grant) -> str:
        now, subject = time.time(), grant.login.identity.subject
        self._grants = {key: one for key, one in self._grants.items() if one.expires > now}
        own = [key for key, one in self._grants.items() if one.login.identity.subject == subject]
        for key in own[: 1 - _MOST_FOR_ONE]:
            del self._grants[key]
        self._grants[_digest(secret := prefix + secrets.token_hex(32))] = grant
        return secret
