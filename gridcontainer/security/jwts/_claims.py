"""What is common to all JWTs. Before one is verified, it may only choose among what the settings name."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import jwt

from gridcontainer.security._callers import Identity, Level
from gridcontainer.soap import CLOCK_SKEW_SECONDS, NotAuthorized, format_instant

MAX_TOKEN_CHARACTERS = 2**14

_CONDOR_SCOPES = {f"condor:/{level.name}": level for level in Level}
# The write level cannot be had in parts.
_WLCG_WRITE = {"compute.create", "compute.modify", "compute.cancel"}


class Issuer(Protocol):
    name: str

    async def identify(self, token: str, algorithm: str, key_id: str | None) -> Identity: ...


class Issuers:
    def __init__(self, issuers: Iterable[Issuer]) -> None:
        self._by_name = {issuer.name: issuer for issuer in issuers}

    async def identify(self, token: str) -> Identity:
        if len(token) > MAX_TOKEN_CHARACTERS:
            raise NotAuthorized(f"the token is past the limit of {MAX_TOKEN_CHARACTERS:,} characters")
        try:
            parts = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise NotAuthorized("the token is not this container's, and not a readable JWT") from None
        header, name = parts["header"], parts["payload"].get("iss")
        if not isinstance(name, str) or name not in self._by_name:
            raise NotAuthorized(f"the token is from {name!r:.200}, which is not a configured issuer")
        return await self._by_name[name].identify(token, str(header.get("alg")), header.get("kid"))


def verified_claims(
    token: str, key: Any, algorithm: str, audience: Sequence[str] | None, required: Sequence[str]
) -> dict[str, Any]:
    """An issuer's clock may be ahead of ours, but a token gets no extra time at its end."""
    try:
        claims = jwt.decode(
            token,
            key,
            [algorithm],
            {"require": ["sub", *required], "verify_exp": False},
            audience=audience,
            leeway=CLOCK_SKEW_SECONDS,
        )
    except jwt.InvalidSignatureError:
        raise NotAuthorized("the token's signature is not its issuer's") from None
    except jwt.InvalidAudienceError:
        wanted = f"; its aud must be {' or '.join(audience)}" if audience else ""
        raise NotAuthorized(f"the token is for another audience{wanted}") from None
    except jwt.ImmatureSignatureError:
        raise NotAuthorized("the token is not valid yet; check the clocks") from None
    except jwt.MissingRequiredClaimError as error:
        raise NotAuthorized(f"the token has no {error.claim}") from None
    except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
        raise NotAuthorized(f"the token cannot be used: {error}") from None
    if not claims["sub"] or not claims["sub"].isprintable():
        raise NotAuthorized("the token's sub is empty, or is not printable")
    return claims


def expiry(claims: dict[str, Any], now: float) -> float:
    moment = claims.get("exp", math.inf)
    if type(moment) not in (int, float):
        raise NotAuthorized("the token's exp is not a number")
    if not moment > now:
        raise NotAuthorized(f"the token expired at {format_instant(max(0, moment))}")
    return float(moment) if moment < 2**53 else math.inf


def scoped_levels(claims: dict[str, Any]) -> frozenset[Level] | None:
    """None if no scope of the token is about computing."""
    if not isinstance(text := claims.get("scope", ""), str):
        raise NotAuthorized("the token's scope is not a string")
    if not (scopes := {one for one in text.split() if one.startswith(("condor:", "compute."))}):
        return None
    levels = {_CONDOR_SCOPES[scope] for scope in scopes & _CONDOR_SCOPES.keys()}
    if "compute.read" in scopes:
        levels.add(Level.READ)
    if scopes >= _WLCG_WRITE:
        levels.add(Level.WRITE)
    return frozenset(levels)


def unusable_scope() -> NotAuthorized:
    return NotAuthorized(
        "the token's scope allows nothing here: it needs condor:/READ or compute.read to look, and to submit,"
        f" condor:/WRITE or all of {', '.join(sorted(_WLCG_WRITE))}"
    )
