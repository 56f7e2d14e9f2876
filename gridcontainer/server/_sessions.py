"""Browsers' sessions, and the one-time codes that open them.

They are in memory alone: once this process is gone its port may be anyone's, and a page would go on sending.
"""

import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gridcontainer.server._vouching import Login
from gridcontainer.soap import NotAuthorized

SESSION_PREFIX = "gcs_"
CODE_SECONDS = 120
SESSION_SECONDS = 12 * 3600
_MOST_FOR_ONE = 100  # Past this, that identity's oldest goes.

Proof = Callable[[], Awaitable[Login]]  # Judges a credential anew, since it may be revoked at any time.


class _Grant(NamedTuple):
    subject: str
    proof: Proof
    expires: float  # Of the secret itself.
    session_ends: float


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Sessions:
    def __init__(self) -> None:
        self._grants: dict[bytes, _Grant] = {}

    def code_for(self, login: Login, proof: Proof, presented: str) -> str:
        """`presented` is the caller's token, if any. A session cannot make one that outlasts it."""
        if login.origin:
            raise NotAuthorized("a container's credential opens no session")
        now, current = time.time(), self._grants.get(_digest(presented))
        ends = min(current.session_ends if current else now + SESSION_SECONDS, login.identity.expires)
        proof = current.proof if current else proof
        return self._add("", _Grant(login.identity.subject, proof, min(now + CODE_SECONDS, ends), ends))

    def open(self, code: str) -> str:
        grant = None if code.startswith(SESSION_PREFIX) else self._grants.pop(_digest(code), None)
        if not grant or grant.expires <= time.time():
            raise NotAuthorized("this link has been used, or has expired")
        return self._add(SESSION_PREFIX, grant._replace(expires=grant.session_ends))

    async def login_of(self, token: str) -> Login:
        grant = self._grants.get(_digest(token))
        if not grant or grant.expires <= time.time():
            raise NotAuthorized("the session has ended")
        return await grant.proof()

    def close(self, token: str) -> None:
        self._grants.pop(_digest(token), None)

    def _add(self, prefix: str, grant: _Grant) -> str:
        now = time.time()
        self._grants = {key: one for key, one in self._grants.items() if one.expires > now}
        own = [key for key, one in self._grants.items() if one.subject == grant.subject]
        for key in own[: 1 - _MOST_FOR_ONE]:
            del self._grants[key]
        self._grants[_digest(secret := prefix + secrets.token_hex(32))] = grant
        return secret
