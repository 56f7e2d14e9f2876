"""Whom a runner that holds root may become. Root writes these limits; the container can only ask."""

import json
import os
import pwd
import signal
from collections import namedtuple

LIMITS_NAME = "limits"

_NO_ID = 2**32 - 1  # to setresuid, "stay as you are"


class Limits(namedtuple("Limits", "lowest_uid container_uid container_gid")):
    @classmethod
    def read(cls) -> "Limits | None":
        """None for the runner of a single-user container, which runs every job as itself."""
        try:
            with open(LIMITS_NAME, "rb") as file:
                return cls(**json.load(file))
        except FileNotFoundError:
            return None

    def groups(self, uid: int, gid: int) -> list[int]:
        """Raises ValueError for ids that nothing may run under."""
        if type(uid) is not int or type(gid) is not int or not (0 <= uid < _NO_ID and 0 <= gid < _NO_ID):
            raise ValueError("those are not the ids of an account")
        if uid == 0 or gid == 0:
            raise ValueError("nothing runs as root or in its group")
        if uid == self.container_uid or gid == self.container_gid:
            raise ValueError("nothing runs as the container's own account or in its group")
        if uid < self.lowest_uid:
            raise ValueError(f"uid {uid} is below accounts.lowest_uid, {self.lowest_uid}")
        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            entry = None
        if gid < self.lowest_uid and not (entry and entry.pw_gid == gid):
            raise ValueError(f"gid {gid} is below accounts.lowest_uid, and is not the group of uid {uid}")
        groups = os.getgrouplist(entry.pw_name, gid) if entry else [gid]
        return [group for group in groups if group not in (0, self.container_gid)]

    def become(self, uid: int, gid: int, keep: int) -> None:
        """In a forked child, leave behind all that is the runner's but the descriptor `keep`."""
        signal.set_wakeup_fd(-1)
        os.setsid()
        os.chdir("/")
        os.dup2(1, 2)  # /dev/null in place of our log
        os.closerange(3, keep)
        os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))
        os.setgroups(self.groups(uid, gid))
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
