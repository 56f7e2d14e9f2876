"""How a multi-user container, which root starts, comes to be without root.

The aim is that taking over the container's account does not lead back to root, now or at the next
start. So root runs only code that root alone can change, and the home is root's, with the sticky bit:
the container adds its own files there, and cannot replace the configuration or a helper's folder.
"""

import contextlib
import grp
import os
import pwd
import socket
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from gridcontainer import plugins
from gridcontainer.home import Home, HomeError
from gridcontainer.security import AccountSettings, LocalAccount
from gridcontainer.settings import Settings

_MOST_LINKS = 40


def wanted_account(home: Home, settings: Settings) -> LocalAccount | None:
    """What the container is to become, once it is known that root can safely start it."""
    written = settings.table("accounts", AccountSettings).container
    if written is None:
        if home.multi_user:
            raise HomeError(f"{home.path} is a multi-user container's home, so accounts.container is needed")
        return None
    if os.geteuid() != 0 or sys.platform != "linux":
        raise settings.error("accounts", "container", "accounts.container needs a start as root, on Linux")
    for path in (sys.executable, *sys.path, *_loaded_code()):
        _require_roots_own(Path(path), "Python and its packages")
        if os.path.isdir(path) and os.stat(path).st_mode & stat.S_ISVTX:
            raise HomeError(f"Python looks for code in {path}, which others can add to")
    _require_roots_own(home.path.parent, "the folders above the home")
    if os.path.lexists(home.path) and (home.path.lstat().st_uid != 0 or home.path.is_symlink()):
        raise HomeError(f"{home.path} must be a folder of root's; the container is given a place in it")
    if settings.file:
        _require_roots_own(settings.file, "the configuration", public=settings.file != home.config)
    if home.store.exists() and not home.multi_user:
        raise HomeError(f"{home.path} has been a single-user container's home; begin with a new one")
    account = LocalAccount.written(written)
    assert account, "the settings have been checked"
    if others := _others_in_group(account):
        cause = f"the home is open to its group, so it needs one of its own, and {min(others)} is in this one"
        raise settings.error("accounts", "container", f"accounts.container: {cause}")
    return account


def _others_in_group(account: LocalAccount) -> set[str]:
    members = {entry.pw_name for entry in pwd.getpwall() if entry.pw_gid == account.gid}
    with contextlib.suppress(KeyError):
        members.update(grp.getgrgid(account.gid).gr_mem)
    return members - {account.name, "root"}


def _loaded_code() -> set[str]:
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return {file for file in files if file}


def _require_roots_own(path: Path, what: str, *, public: bool = True) -> None:
    for step, status in _steps(path.absolute()):
        writers = status.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if status.st_gid else 0))
        # In a sticky folder on the way, no one else can replace root's entry.
        guarded = stat.S_ISLNK(status.st_mode) or status.st_mode & stat.S_ISVTX
        if status.st_uid != 0 or (writers and not guarded):
            raise HomeError(f"only root may be able to change {what}, and others can change {step}")
        if public and not status.st_mode & (stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH):
            raise HomeError(f"every account must be able to read {what}, and {step} is closed to them")


def _steps(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """All that the system passes through on its way to `path`, as far as that exists."""
    here, ahead, links = Path("/"), list(reversed(path.parts)), 0
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        while ahead and links <= _MOST_LINKS:
            step = here / ahead.pop()
            yield step, (status := step.lstat())
            if stat.S_ISLNK(status.st_mode):
                ahead += reversed(step.readlink().parts)
                links += 1
            else:
                here = step


def give_up_root(home: Home, settings: Settings, account: LocalAccount) -> dict[str, socket.socket]:
    """Start the helpers that keep root. Each gives a socket that becomes readable when it is gone."""
    home.ensure_token()
    home.share_with(account.uid, account.gid)
    helpers = {
        name: entry.load()(home, account, settings.table("accounts", AccountSettings))
        for name, entry in plugins.installed("helpers").items()
    }
    groups = os.getgrouplist(account.name, account.gid) if account.name else []
    os.setgroups([group for group in groups if group != 0])
    os.setresgid(account.gid, account.gid, account.gid)
    os.setresuid(account.uid, account.uid, account.uid)
    os.umask(0o077)
    os.environ["HOME"] = str(home.path)
    return helpers
