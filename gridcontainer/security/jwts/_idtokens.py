"""HTCondor's IDTOKENS, checked with the signing keys of the pool that issued them."""

import itertools
import logging
import math
import os
import stat
import time
from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gridcontainer.security._callers import EVERY_LEVEL, Identity
from gridcontainer.security.jwts._claims import expiry, scoped_levels, unusable_scope, verified_claims
from gridcontainer.soap import NotAuthorized

_POOL_KEY = "POOL"
_SCRAMBLE = b"\xde\xad\xbe\xef"
_LARGEST_KEY = 2**16
_RESCAN_SECONDS = 1

log = logging.getLogger(__name__)


class CondorPool:
    def __init__(self, trust_domain: str, folder: Path, revoked: frozenset[str]) -> None:
        self.name, self._folder, self._revoked = trust_domain, folder, revoked
        self._keys: dict[str, bytes] = {}
        self._problems: list[str] = []
        self._scanned = -math.inf

    async def identify(self, token: str, algorithm: str, key_id: str | None) -> Identity:
        if algorithm != "HS256":
            raise NotAuthorized(f"an IDTOKEN is signed with HS256, not {algorithm!r:.40}")
        if (key := self._current_keys().get(key_id or _POOL_KEY)) is None:
            raise NotAuthorized(f"the token's signing key, {key_id!r:.80}, is not in idtokens.keys")
        claims = verified_claims(token, key, algorithm, None, ())
        expires = expiry(claims, time.time())
        if claims.get("jti") in self._revoked:
            raise NotAuthorized(f"the token {claims['jti']} has been revoked")
        if not (ceiling := scoped_levels(claims) if "scope" in claims else EVERY_LEVEL):
            raise unusable_scope()
        return Identity("IDTOKENS", claims["sub"], ceiling=ceiling, expires=expires)

    def _current_keys(self) -> dict[str, bytes]:
        """Removing a key is how a pool revokes all that it signed, so none is kept past its file."""
        if time.monotonic() - self._scanned >= _RESCAN_SECONDS:
            self._keys, problems = read_signing_keys(self._folder)
            for problem in set(problems).difference(self._problems):
                log.warning("a signing key is left out: %s", problem)
            self._problems, self._scanned = problems, time.monotonic()
        return self._keys


def read_signing_keys(folder: Path) -> tuple[dict[str, bytes], list[str]]:
    """The keys by their names, and why any others cannot be used."""
    keys, problems = {}, []
    try:
        paths = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    except OSError as error:
        return {}, [f"{folder}: {error.strerror}"]
    for path in paths:
        try:
            keys[path.name] = _derive(path)
        except (OSError, ValueError) as error:
            problems.append(f"{path}: {getattr(error, 'strerror', error)}")
    return keys, problems


def _derive(path: Path) -> bytes:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_mode & stat.S_IRWXO:
            raise ValueError("it is open to other accounts; `chmod o=` it")
        stored = file.read(_LARGEST_KEY + 1)
    if not 0 < len(stored) <= _LARGEST_KEY:  # Anyone could sign with an empty one.
        raise ValueError(f"a key must have from 1 to {_LARGEST_KEY:,} bytes")
    secret = bytes(byte ^ mask for byte, mask in zip(stored, itertools.cycle(_SCRAMBLE)))
    if path.name == _POOL_KEY:  # HTCondor doubles this one, as it once did the pool password.
        secret *= 2
    return HKDF(SHA256(), 32, salt=b"htcondor", info=b"master jwt").derive(secret)
