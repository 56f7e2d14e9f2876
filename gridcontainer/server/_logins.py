"""The settings for credentials that others issue. What reads those is slow to import, and comes on use."""

import re
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gridcontainer.security import Certificates, Level, is_user_name
from gridcontainer.settings import BadSetting, nearest

if TYPE_CHECKING:
    from gridcontainer.security.jwts import Issuer, Spawn
    from gridcontainer.security.mapfile import Mapfile

_ISSUER_KEYS = ("url", "audience", "keys", "unscoped")
_Table = dict[str, str | list[str]]


@dataclass(frozen=True)
class LoginSettings:
    domain: str = field(default_factory=socket.gethostname)  # For a mapfile's names that have none.
    mapfile: str | None = None
    issuers: dict[str, _Table] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not is_user_name(f"user@{self.domain}"):
            raise BadSetting("domain", f"{self.domain!r} cannot follow the @ of a user's name")
        if self.mapfile is not None:
            if not Path(self.mapfile).is_absolute():
                raise BadSetting("mapfile", "must be an absolute path")
            read_mapfile(self.mapfile)
        elif self.issuers:
            raise BadSetting("issuers", "needs logins.mapfile too, to give their subjects names")
        for name, table in self.issuers.items():
            try:
                _check_issuer(table)
                if [other.get("url") for other in self.issuers.values()].count(table["url"]) > 1:
                    raise ValueError("another issuer has the same url")
            except ValueError as error:
                raise BadSetting(f"issuers.{name}", str(error)) from None

    def make_issuers(self, certificates: Certificates, spawn: "Spawn") -> list["Issuer"]:
        from gridcontainer.security import jwts

        return [
            jwts.PublicIssuer(
                url := str(table["url"]),
                _listed(table, "audience"),
                frozenset(map(Level, _listed(table, "unscoped"))),
                jwts.in_file(Path(str(table["keys"])))
                if "keys" in table
                else jwts.by_discovery(url, certificates),
                spawn,
            )
            for table in self.issuers.values()
        ]


def _listed(table: _Table, key: str) -> list[str]:
    value = table.get(key, [])
    return [value] if isinstance(value, str) else value


def _check_issuer(table: _Table) -> None:
    if unknown := table.keys() - set(_ISSUER_KEYS):
        raise ValueError(
            f"{min(unknown)} is not one of {', '.join(_ISSUER_KEYS)}" + nearest(min(unknown), _ISSUER_KEYS)
        )
    # A comma would blur where the issuer ends, in the `issuer,subject` that the mapfile sees.
    if not isinstance(url := table.get("url"), str) or not re.fullmatch(r"https://[^\s,?#@]+", url):
        raise ValueError("url must be the https URL that its tokens have as their iss")
    if not (audience := _listed(table, "audience")) or not all(audience):
        raise ValueError("audience must be what its tokens for this container have as their aud")
    levels = [level.value for level in Level]
    if unknown := set(_listed(table, "unscoped")) - set(levels):
        raise ValueError(f"unscoped has {min(unknown)}, which is not one of {', '.join(levels)}")
    if (keys := table.get("keys")) is not None:
        if not isinstance(keys, str) or not Path(keys).is_absolute():
            raise ValueError("keys must be an absolute path")
        from gridcontainer.security.jwts import read_key_file

        read_key_file(Path(keys))


@dataclass(frozen=True)
class IdTokenSettings:
    trust_domain: str | None = None
    keys: str | None = None
    revoked: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.keys is None:
            if self.trust_domain is not None or self.revoked:
                raise BadSetting("keys", "is needed: the folder of the pool's signing keys")
            return
        if not self.trust_domain:
            raise BadSetting("keys", "needs idtokens.trust_domain too, which is the pool's TRUST_DOMAIN")
        if not Path(self.keys).is_absolute():
            raise BadSetting("keys", "must be an absolute path")
        from gridcontainer.security.jwts import read_signing_keys

        keys, problems = read_signing_keys(Path(self.keys))
        if not keys:
            raise BadSetting("keys", problems[0] if problems else f"{self.keys} has no signing key")

    def make_issuers(self) -> list["Issuer"]:
        from gridcontainer.security.jwts import CondorPool

        if self.keys is None or self.trust_domain is None:
            return []
        return [CondorPool(self.trust_domain, Path(self.keys), frozenset(self.revoked))]


def read_mapfile(path: str) -> "Mapfile":
    from gridcontainer.security.mapfile import Mapfile

    return Mapfile(Path(path))
