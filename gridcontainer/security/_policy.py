"""The second layer: which of Condor's levels a mapped user has. No I/O."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from gridcontainer.security._callers import HOME, Caller, Identity, Level, matches, with_implied
from gridcontainer.settings import BadSetting
from gridcontainer.soap import NotAuthorized

_USER = re.compile(r"[^\s@\x00-\x1f\x7f-\x9f]{1,128}@[^\s@\x00-\x1f\x7f-\x9f]{1,253}")
_THROUGH_A_PORTAL = frozenset({Level.READ, Level.WRITE})
_REMEMBERED_CALLERS = 1024


def is_user_name(name: str) -> bool:
    return bool(_USER.fullmatch(name)) and name.isprintable() and "*" not in name


def is_user_pattern(pattern: str) -> bool:
    return pattern == "*" or bool(_USER.fullmatch(pattern))


@dataclass(frozen=True)
class AccessSettings:
    """Each list holds patterns such as `*@example.org`."""

    read: list[str] = field(default_factory=list)
    write: list[str] = field(default_factory=list)
    owner: list[str] = field(default_factory=list)
    negotiator: list[str] = field(default_factory=list)
    daemon: list[str] = field(default_factory=list)
    administrator: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)
    portals: dict[str, list[str]] = field(default_factory=dict)
    callout: str | None = None

    def __post_init__(self) -> None:
        lists = {key: getattr(self, key) for key in (*(level.value for level in Level), "deny")}
        lists["portals"] = [name for portal, users in self.portals.items() for name in (portal, *users)]
        for key, patterns in lists.items():
            for pattern in patterns:
                if not is_user_pattern(pattern):
                    raise BadSetting(
                        key, f"{pattern!r} is not user@domain, or a pattern such as *@example.org"
                    )
        if wild := [portal for portal in self.portals if "*" in portal]:
            raise BadSetting("portals", f"a portal is one user, not the pattern {wild[0]!r}")

    def caller(
        self, identity: Identity, user: str, base_url: str, *, on_behalf_of: str | None = None, peer: str = ""
    ) -> Caller:
        """Raises NotAuthorized for a user who has no level at all."""
        return self._remembered(identity, user, base_url, on_behalf_of, peer)

    @cached_property
    def _remembered(self) -> Callable[[Identity, str, str, str | None, str], Caller]:
        """Nothing but these rules decides, and a reload makes new ones."""
        return lru_cache(_REMEMBERED_CALLERS)(self._caller)

    def _caller(
        self, identity: Identity, user: str, base_url: str, on_behalf_of: str | None, peer: str
    ) -> Caller:
        levels = self._levels(user, identity.grants, identity) & with_implied(identity.ceiling)
        if not levels:
            raise NotAuthorized(f"the credential of {user} is not for any level that they have")
        clients = tuple(self.portals.get(user, ()))
        if on_behalf_of is None:
            return Caller(user, levels, base_url, identity=identity, clients=clients, peer=peer)
        if not is_user_name(on_behalf_of) or not matches(on_behalf_of, clients):
            raise NotAuthorized(f"{user} may not act for {on_behalf_of!r}; see access.portals")
        # Being named in a portal's list admits a user, who may have no credential of their own.
        levels &= _THROUGH_A_PORTAL & self._levels(on_behalf_of, _THROUGH_A_PORTAL, identity)
        return Caller(on_behalf_of, levels, base_url, identity=identity, portal=user, peer=peer)

    def _levels(self, user: str, grants: frozenset[Level], identity: Identity) -> frozenset[Level]:
        if identity == HOME and "@" not in user:  # Or a slip in the rules would lock the administrator out.
            return grants
        if not is_user_name(user):
            raise NotAuthorized(f"{user!r} is not of the form user@domain")
        if matches(user, self.deny):
            raise NotAuthorized(f"{user} is refused by access.deny")
        listed = {level for level in Level if matches(user, getattr(self, level.value))}
        if not (levels := with_implied(listed | grants)):
            raise NotAuthorized(f"{user} is known, but no list in [access] gives them a level")
        return levels & _THROUGH_A_PORTAL if identity.limited else levels
