import math
import os
import pwd
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from gridcontainer.home import MANAGER, ROLES
from gridcontainer.soap import SOAP_11, NotAuthorized, SoapVersion


class Level(Enum):
    READ = "read"
    WRITE = "write"
    OWNER = "owner"  # Of the machine, as in Condor. Who owns an instance or a job is another matter.
    NEGOTIATOR = "negotiator"
    DAEMON = "daemon"
    ADMINISTRATOR = "administrator"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every call looks levels up.


EVERY_LEVEL = frozenset(Level)


def with_implied(levels: Iterable[Level]) -> frozenset[Level]:
    found = set(levels)
    if found & {Level.DAEMON, Level.ADMINISTRATOR}:
        found.add(Level.WRITE)
    return frozenset(found | {Level.READ} if found else ())


def matches(user: str, patterns: Iterable[str]) -> bool:
    """Only `*` is special, since names may hold brackets."""
    return any(fnmatchcase(user, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns)


@dataclass(frozen=True, slots=True)
class Identity:
    """What a credential proves, before any name is mapped or any rule consulted."""

    method: str  # As in HTCondor's mapfile: SSL, SCITOKENS, IDTOKENS. Ours: HOME, TOKEN, RELAYED.
    subject: str
    grants: frozenset[Level] = frozenset()  # Given with the credential, by this container's administrator.
    ceiling: frozenset[Level] = EVERY_LEVEL  # The most that it may be used for, as a token's scope says.
    expires: float = math.inf
    limited: bool = False  # A limited proxy, which may move files but not start jobs.

    def record(self) -> tuple[Any, ...]:
        """Plain data, for what goes on in the holder's name after the credential itself has expired."""
        levels = (sorted(level.value for level in one) for one in (self.grants, self.ceiling))
        return (self.method, self.subject, *levels, self.limited)

    @staticmethod
    def restore(record: tuple[Any, ...]) -> "Identity":
        method, subject, grants, ceiling, limited = record
        return Identity(
            method, subject, frozenset(map(Level, grants)), frozenset(map(Level, ceiling)), limited=limited
        )


HOME = Identity("HOME", "the home's token", EVERY_LEVEL)


class Origin(NamedTuple):
    """The container that a call is from, when it is no user's."""

    container_id: str
    roles: frozenset[str]
    user: str | None = None  # Whose own it is, if the pool trusts it only with that user's work.

    @property
    def is_foreign(self) -> bool:
        return self.roles.isdisjoint(ROLES)


@dataclass(frozen=True, slots=True)
class Caller:
    name: str  # user@domain. The home's token has the bare name of the container's account.
    levels: frozenset[Level]
    base_url: str  # The container's address as this caller knows it.
    soap: SoapVersion = SOAP_11  # What it speaks, and so what its consumers are sent.
    identity: Identity = HOME
    portal: str | None = None  # Who is acting for `name`.
    clients: tuple[str, ...] = ()  # Patterns for the users whom `name`, a portal, may act for.
    peer: str = ""
    origin: Origin | None = None

    @property
    def is_of_the_pool(self) -> bool:
        """One of its containers, at work for everyone."""
        return self.origin is not None and not self.origin.is_foreign and self.origin.user is None

    def require(self, level: Level) -> None:
        if level not in self.levels:
            raise NotAuthorized(f"{self.name} lacks the {level.value} level")

    def has_role(self, role: str) -> bool:
        """Only a container of the pool has any, and the manager has all."""
        return self.origin is not None and role in self.origin.roles

    def require_role(self, role: str) -> None:
        """Of a container. For a user, the levels decide."""
        if self.origin and not self.has_role(role):
            raise NotAuthorized(f"{self.name} lacks the {role} role")

    def is_at(self, handle: str) -> bool:
        """A member speaks only for the services in its own container."""
        if self.origin is None or self.has_role(MANAGER):
            return True
        return handle.startswith(f"gsh://{self.origin.container_id}/")

    def owns(self, owner: str | None) -> bool:
        """None is the container itself. An administrator counts as the owner of everything."""
        return Level.ADMINISTRATOR in self.levels or (owner is not None and self.speaks_for(owner))

    def speaks_for(self, user: str) -> bool:
        return user == self.name or matches(user, self.clients)

    def require_owner(self, owner: str | None, of: str) -> None:
        if not self.owns(owner):
            raise NotAuthorized(f"{of} does not belong to {self.name}")


def account_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # Images are often run under an id that has no account.
        return f"uid{os.geteuid()}"
