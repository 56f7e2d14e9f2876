"""An issuer that signs with a private key, and publishes the public one."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from gridcontainer.security._callers import Identity, Level
from gridcontainer.security.jwts._claims import expiry, scoped_levels, unusable_scope, verified_claims
from gridcontainer.security.jwts._key_sets import ALGORITHMS, Key, Keys, Source
from gridcontainer.soap import NotAuthorized, Unavailable

Spawn = Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]

KEPT_SECONDS = 86_400  # How long its keys outlast an issuer that is down.
_PATIENCE_SECONDS = 1  # How long a token whose key is known waits for a routine refresh.

log = logging.getLogger(__name__)


class PublicIssuer:
    def __init__(
        self, url: str, audience: Sequence[str], unscoped: frozenset[Level], source: Source, spawn: Spawn
    ) -> None:
        self.name, self._audience, self._unscoped = url, audience, unscoped
        self._source, self._spawn = source, spawn
        self._keys: Keys = {}
        self._loaded = self._asked = -math.inf
        self._loading: asyncio.Task[None] | None = None
        self._problem = ""

    async def identify(self, token: str, algorithm: str, key_id: str | None) -> Identity:
        if algorithm not in ALGORITHMS:
            raise NotAuthorized(f"the token must be signed with a private key, not by {algorithm!r:.40}")
        key = await self._key(key_id)
        if algorithm not in key.algorithms:
            raise NotAuthorized(f"the issuer's key is not for {algorithm}")
        claims = verified_claims(token, key.public, algorithm, self._audience, ("exp",))
        expires, scoped = expiry(claims, time.time()), scoped_levels(claims)
        if not (ceiling := self._unscoped if scoped is None else scoped):
            raise unusable_scope()
        return Identity("SCITOKENS", f"{self.name},{claims['sub']}", ceiling=ceiling, expires=expires)

    async def _key(self, key_id: str | None) -> Key:
        known, now = self._known(key_id), time.monotonic()
        is_due = not known or now - self._loaded >= self._source.refresh_seconds
        if is_due and not self._loading and now - self._asked >= self._source.pause_seconds:
            self._loading = self._spawn(self._load())
        if self._loading and is_due and not (known and self._problem):
            await asyncio.wait([self._loading], timeout=_PATIENCE_SECONDS if known else None)
        if key := self._known(key_id):
            return key
        if self._problem:
            raise Unavailable(f"the keys of {self.name} cannot be had; the container's log says why")
        raise NotAuthorized(f"the token's key, {key_id!r:.80}, is not one of {self.name}'s")

    def _known(self, key_id: str | None) -> Key | None:
        if time.monotonic() - self._loaded > KEPT_SECONDS:
            return None
        if key_id is None and len(self._keys) == 1:
            return next(iter(self._keys.values()))
        return self._keys.get(key_id)

    async def _load(self) -> None:
        try:
            self._keys = await self._source.load()
            self._loaded, self._problem = time.monotonic(), ""
        except ValueError as error:
            if str(error) != self._problem:
                log.warning("the keys of %s cannot be had: %s", self.name, error)
            self._problem = str(error)
        finally:
            self._loading, self._asked = None, time.monotonic()
