"""How much one user may have, so that nobody fills a limit that all share."""

import math
from dataclasses import dataclass, field, fields

from gridcontainer.security import Caller, Level, matches
from gridcontainer.settings import BadSetting, Settings, nearest
from gridcontainer.soap import LimitExceeded


@dataclass(frozen=True)
class QuotaSettings:
    """Each is enforced by the service that keeps such things. None is no more than is left for the others."""

    instances: float | None = None  # Of each kind.
    subscriptions: float | None = None
    jobs: float = 1_000_000
    spool_mib: float | None = None
    users: dict[str, dict[str, float]] = field(default_factory=dict)  # By pattern: other values.

    def __post_init__(self) -> None:
        usual = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "users"}
        for place, values in (("", usual), *((f"users.{key}.", one) for key, one in self.users.items())):
            for key, value in values.items():
                if key.lower() not in usual:
                    raise BadSetting(place + key, f"is not one of {', '.join(usual)}{nearest(key, usual)}")
                if value is not None and value < 0:
                    raise BadSetting(place + key, "cannot be negative; inf is no quota")

    def amount(self, user: str, key: str) -> float | None:
        for pattern, values in self.users.items():
            for written, value in values.items():
                if written.lower() == key and matches(user, (pattern,)):
                    return value
        usual: float | None = getattr(self, key)
        return usual


class Quota:
    """One user's, as the settings now stand. An administrator has none."""

    def __init__(self, settings: Settings, user: str, *, is_exempt: bool = False) -> None:
        self.user, self._is_exempt = user, is_exempt
        with settings.noting_tables():  # A change restarts no service.
            self._table = settings.table("quotas", QuotaSettings)

    @staticmethod
    def of(settings: Settings, caller: Caller) -> "Quota":
        return Quota(settings, caller.name, is_exempt=Level.ADMINISTRATOR in caller.levels)

    def __getitem__(self, key: str) -> float | None:
        return math.inf if self._is_exempt else self._table.amount(self.user, key)

    def check(self, key: str, wanted: float, things: str, *, left: float = math.inf) -> None:
        """`wanted` is all that the user would then have, and `left` the room that there would then be."""
        if (allowed := self[key]) is None and wanted > left:
            raise LimitExceeded(
                f"{self.user} would have more {things} than are left for the others (quotas.{key})"
            )
        if allowed is not None and wanted > allowed:
            raise LimitExceeded(
                f"{self.user} would be past the limit of {allowed:,.10g} {things} for one user (quotas.{key})"
            )
