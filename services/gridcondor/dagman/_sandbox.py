"""Where a DAG that was sent from another machine runs, and which of the files there are its outputs."""

import contextlib
import json
import os
import posixpath
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from gridcondor.common.ownership import user_named
from gridcondor.dagman import _files
from gridcondor.dagman._terms import Terms
from gridcondor.messages.common import FileInfo
from gridcondor.spool import unpack
from gridcondor.transfer import Disk, as_user, open_regular
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault

MAX_OUTPUTS = 400_000

# A file is as it was sent while it has this time, in nanoseconds, and the inode that the list gives its name.
# The time alone would pass over one that was renamed, or copied with its times.
_SENT_AT = 10**18
_OURS = ".gridcontainer-"
_LIST = f"{_OURS}sent"


async def in_sandbox(container: Container, terms: Terms, files: Sequence[FileInfo], parent: str) -> Terms:
    """The files are those that `accept` has given."""

    def rooted(name: str) -> str:
        return posixpath.normpath("/" + posixpath.join(terms.folder, name).lstrip("/"))

    account, user = terms.account(container), user_named(terms.owner)
    try:
        sandbox = await as_user(account, _make, parent, rooted("."))
    except OSError as error:
        raise Fault(f"cannot make the DAG's sandbox in {parent}: {error.strerror}") from None
    moved = replace(terms, sandbox=sandbox, folder=(sandbox + rooted(".")).rstrip("/"))
    if terms.file.startswith("/"):
        moved = replace(moved, file=posixpath.relpath(terms.file, terms.folder))
    try:
        await unpack(container, user, account, files, lambda name: sandbox + rooted(name))
        sent = [sandbox + rooted(file.name) for file in files if not file.directory]
        await as_user(account, _mark_sent, sandbox, sent)
    except BaseException:
        await remove_sandbox(container, moved)
        raise
    return moved


async def remove_sandbox(container: Container, terms: Terms) -> None:
    if terms.sandbox:
        with contextlib.suppress(Fault):
            await as_user(terms.account(container), _remove, terms.sandbox)


# These block, and go through `as_user`.


def _make(parent: str, folder: str) -> str:
    sandbox = tempfile.mkdtemp(prefix="gridcontainer-dag-", dir=parent)
    os.makedirs(sandbox + folder, exist_ok=True)
    return sandbox


def _remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _mark_sent(sandbox: str, paths: list[str]) -> None:
    for path in paths:
        os.utime(path, ns=(_SENT_AT, _SENT_AT))
    _files.replace_file(
        f"{sandbox}/{_LIST}", json.dumps({path: os.stat(path).st_ino for path in paths}), True
    )


def _sent_to(sandbox: str) -> dict[str, int]:
    try:
        with open_regular(f"{sandbox}/{_LIST}") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):  # The DAG's own scripts can reach it.
        return {}


def outputs_in(sandbox: str, folder: str) -> list[FileInfo]:
    """Named from the DAG's folder."""
    sent, found = _sent_to(sandbox), list[FileInfo]()
    for parent, _, names in os.walk(sandbox):
        for path in (os.path.join(parent, name) for name in sorted(names) if not name.startswith(_OURS)):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                if (status.st_mtime_ns, status.st_ino) != (_SENT_AT, sent.get(path)):
                    file = Disk().describe(path)
                    found.append(FileInfo(os.path.relpath(path, folder), file.size, None, file.executable))
        if len(found) > MAX_OUTPUTS:
            raise ValueError(f"the sandbox is past the limit of {MAX_OUTPUTS:,} outputs")
    return found
