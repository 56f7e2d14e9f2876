"""Where an issuer's public keys come from. Each source raises ValueError with the cause."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import jwt

from gridcontainer.security._certificates import Certificates
from gridcontainer.security.dialling import verifying
from gridinput.text import text_of, with_lookalike

FETCH_SECONDS = 10
MAX_DOCUMENT_BYTES = 2**18
_LEAST_RSA_BITS = 2048
_RSA_ALGORITHMS = frozenset(f"{padding}{bits}" for padding in ("RS", "PS") for bits in (256, 384, 512))
ALGORITHMS = _RSA_ALGORITHMS | {"ES256", "ES384", "ES512", "EdDSA"}


class Key(NamedTuple):
    public: Any
    algorithms: frozenset[str]


Keys = dict[str | None, Key]  # By kid.


class Source(NamedTuple):
    load: Callable[[], Awaitable[Keys]]
    refresh_seconds: float  # How long its keys are used before it is asked again.
    pause_seconds: float  # The least time between two askings, whatever tokens arrive.


def in_file(path: Path) -> Source:
    async def load() -> Keys:
        return read_key_file(path)

    return Source(load, 1, 1)


def read_key_file(path: Path) -> Keys:
    try:
        with path.open("rb") as file:
            return _keys_in(_object_in(file.read(MAX_DOCUMENT_BYTES + 1)))
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', error)}") from None


def by_discovery(issuer: str, certificates: Certificates) -> Source:
    async def load() -> Keys:
        connector = aiohttp.TCPConnector(ssl=verifying(certificates.ca_folders(), system_too=True))
        timeout = aiohttp.ClientTimeout(total=FETCH_SECONDS)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            metadata = await _fetch(session, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            if metadata.get("issuer") != issuer:
                raise ValueError(f"its configuration is that of {metadata.get('issuer')!r:.200}")
            if not isinstance(url := metadata.get("jwks_uri"), str) or not url.startswith("https://"):
                raise ValueError("its configuration has no jwks_uri that is https")
            return _keys_in(await _fetch(session, url))

    return Source(load, 900, 10)


async def _fetch(session: aiohttp.ClientSession, url: str) -> dict[str, Any]:
    try:
        async with session.get(url, allow_redirects=False) as reply:
            if reply.status != 200:
                raise ValueError(f"it answered {reply.status}")
            data = b""
            while len(data) <= MAX_DOCUMENT_BYTES and (more := await reply.content.read(2**16)):
                data += more
            return _object_in(data)
    except TimeoutError:
        raise ValueError(f"{url}: no answer within {FETCH_SECONDS} seconds") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ValueError(f"{url}: {error}") from None


def _object_in(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"it is past the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    try:
        document = json.loads(text_of(data))
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1]
        raise ValueError(with_lookalike(f"it is not JSON: {error}", line)) from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def _keys_in(key_set: dict[str, Any]) -> Keys:
    members = key_set.get("keys")
    usable = ((one, _key(one)) for one in (members if isinstance(members, list) else ()))
    if not (keys := {one.get("kid"): key for one, key in usable if key}):
        raise ValueError("it is not a JWK set with a public signing key: EC, Ed25519, or RSA of 2048 bits")
    return keys


def _key(member: Any) -> Key | None:
    """A set may also have keys for encryption, and of kinds that are not known here."""
    if not isinstance(member, dict) or member.get("use", "sig") != "sig" or "d" in member:
        return None
    try:
        key = jwt.PyJWK(member)
    except (jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
        return None
    if key.algorithm_name not in ALGORITHMS or not isinstance(key.key_id, str | None):
        return None
    if key.key_type == "RSA" and key.key.key_size < _LEAST_RSA_BITS:
        return None
    is_open = key.key_type == "RSA" and "alg" not in member
    return Key(key.key, _RSA_ALGORITHMS if is_open else frozenset({key.algorithm_name}))
