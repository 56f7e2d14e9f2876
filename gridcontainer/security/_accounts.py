"""The `[accounts]` table: what the container runs as, and what its users' jobs do."""

import pwd
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcontainer.security._callers import account_name
from gridcontainer.security._policy import is_user_name
from gridcontainer.settings import BadSetting

_IDS = re.compile(r"([0-9]{1,10}):([0-9]{1,10})")
_NAME = re.compile(r"[^\s:/\x00]+")


class LocalAccount(NamedTuple):
    uid: int
    gid: int
    name: str | None = None  # None for ids that the system does not list.
    home: str | None = None

    @classmethod
    def named(cls, name: str) -> "LocalAccount | None":
        try:
            entry = pwd.getpwnam(name)
        except (KeyError, ValueError):
            return None
        return cls(entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir)

    @classmethod
    def written(cls, text: str) -> "LocalAccount | None":
        """An administrator gives a name, or `uid:gid`."""
        if not (ids := _IDS.fullmatch(text)):
            return cls.named(text)
        uid, gid = map(int, ids.groups())
        if max(uid, gid) >= 2**32 - 1:
            return None
        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            return cls(uid, gid)
        return cls(uid, gid, entry.pw_name, entry.pw_dir)


@dataclass(frozen=True)
class AccountSettings:
    container: str | None = None  # What a container started as root becomes. None: it is single-user.
    domain: str | None = None  # In which `user@domain` is the local account `user`.
    users: dict[str, str] = field(default_factory=dict)
    shared: str | None = None  # For users who have no account of their own.
    lowest_uid: int = 1000
    patience: float = 30  # Seconds for which a user's worker may be silent.

    def __post_init__(self) -> None:
        if self.container is not None:
            if (own := LocalAccount.written(self.container)) is None:
                raise BadSetting(
                    "container", f"{self.container!r} is not an account of this machine, or uid:gid"
                )
            if 0 in (own.uid, own.gid):
                raise BadSetting("container", "must not be root, or have root's group")
        if self.domain is not None and not is_user_name(f"user@{self.domain}"):
            raise BadSetting("domain", "must be what follows the @ in a user's name, such as example.org")
        for user, account in self.users.items():
            if not is_user_name(user):
                raise BadSetting("users", f"{user!r} is not of the form user@domain")
            if not (_IDS.fullmatch(account) or _NAME.fullmatch(account)):
                raise BadSetting("users", f"{account!r} is not the name of an account, or uid:gid")
        if self.container and self.shared is not None and LocalAccount.written(self.shared) is None:
            raise BadSetting("shared", f"{self.shared!r} is not an account of this machine, or uid:gid")
        if self.lowest_uid < 1:
            raise BadSetting("lowest_uid", "must be at least 1")
        if not 1 <= self.patience <= 3600:
            raise BadSetting("patience", "must be from 1 to 3600 seconds")

    def check_effect(self, *, runs_jobs: bool) -> None:
        """A container with one account can still name others, to an engine that runs the jobs for it."""
        if self.container is not None:
            return
        for key in (*(("domain", "users") if runs_jobs else ()), "lowest_uid", "patience"):
            if getattr(self, key) not in ({}, getattr(AccountSettings, key, None)):
                raise BadSetting(key, "has no effect unless accounts.container is set")
        if runs_jobs and self.shared not in (None, own := account_name()):
            raise BadSetting("shared", f"without accounts.container, jobs can run only as {own}")
