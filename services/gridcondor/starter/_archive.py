"""A checkpoint as one tar archive in the scratch folder. All of it blocks, and runs as the job's account."""

import contextlib
import os
import shutil
import stat
import tarfile

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import file_list
from gridcondor.messages.remote import Checkpoint
from gridcondor.starter._sandbox import Sandbox
from gridcondor.transfer import STDERR, STDOUT, TransferError, check_relative, checksum

_BUFFER_BYTES = 2**20
_STANDARD = 1
_MOST_LINKS = 40


def path_in(scratch: str) -> str:
    return f"{scratch}/.condor_checkpoint.tar"


def _names(job: ClassAd, sandbox: Sandbox) -> list[str]:
    """As in HTCondor: the checkpoint files, or else the outputs. The streams go too, to be continued."""

    def present(names: list[str]) -> list[str]:
        return [name for name in names if os.path.lexists(f"{sandbox.scratch}/{name}")]

    if job.get_int("JobUniverse") == _STANDARD:  # It wrote them on the submit side.
        names = []
    elif "TransferCheckpoint" in job:
        names = file_list(job.get_str("TransferCheckpoint"))
    elif "TransferOutput" in job:
        names = present(file_list(job.get_str("TransferOutput")))
    else:
        names = sorted(sandbox.changed())
    names = list(map(os.path.normpath, (*names, *present([STDOUT, STDERR]))))
    if "." in names:
        names = [*sorted(sandbox.changed()), *(name for name in names if name != ".")]
    return list(dict.fromkeys(names))


def _with_targets(name: str, root: str, followed: int = 0) -> list[str]:
    """Each link on the way to a name, and where it ends: a link alone would come back dangling."""
    parts = name.split("/")
    for count in range(1, len(parts) + 1):
        if os.path.islink(path := f"{root}/{(link := '/'.join(parts[:count]))}"):
            target = os.path.join(os.path.dirname(path), os.readlink(path), *parts[count:])
            end = os.path.relpath(target, root)
            if followed < _MOST_LINKS and end.split("/")[0] not in (".", "..") and os.path.lexists(target):
                return [link, *_with_targets(end, root, followed + 1)]
            break
    return [name]


def pack(job: ClassAd, sandbox: Sandbox, serial: int) -> Checkpoint:
    """Raises TransferError."""
    path, name, root = path_in(sandbox.scratch), "", sandbox.scratch
    saved: set[str] = set()

    def portable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.isdev() or member.name in saved:
            return None
        saved.add(member.name)
        if member.issym() and f"{member.linkname}/".startswith(f"{root}/"):  # The next one is elsewhere.
            member.linkname = os.path.relpath(member.linkname, os.path.dirname(f"{root}/{member.name}"))
        return member

    try:
        with tarfile.TarFile(path, "w", copybufsize=_BUFFER_BYTES) as archive:
            for name in _names(job, sandbox):
                check_relative(name)
                for one in _with_targets(name, root):
                    archive.add(f"{root}/{one}", one, filter=portable)
        return Checkpoint(serial, os.path.getsize(path), checksum(path))
    except (OSError, ValueError) as error:
        raise TransferError.wrap(f"cannot save the checkpoint file {name}", error) from None


def append(scratch: str, offset: int, data: bytes) -> None:
    with open(path_in(scratch), "ab" if offset else "wb") as file:
        file.write(data)


def unpack(scratch: str, sha256: str) -> bool:
    """False, having touched nothing, if it is torn. Another worker made it, so no name in it is trusted."""
    if checksum(path := path_in(scratch)) != sha256:
        return False
    root = os.path.realpath(scratch)
    try:
        with tarfile.TarFile(path) as archive:
            for member in archive:
                _restore(archive, member, _inside(root, member.name), root)
            # Last, and the deepest first, since filling a folder needs leave and changes its time.
            for member in sorted((one for one in archive if one.isdir()), key=lambda one: -len(one.name)):
                if stat.S_ISDIR(os.lstat(folder := _inside(root, member.name)).st_mode):
                    _restore_status(folder, member)
    except tarfile.TarError as error:
        raise TransferError(f"the checkpoint is not an archive: {error}") from None
    return True


def _inside(root: str, name: str) -> str:
    check_relative(name)
    if os.path.realpath(folder := os.path.dirname(path := f"{root}/{name}")) != folder:
        raise TransferError(f"{name} in the checkpoint lies behind a link")
    return path


def _restore(archive: tarfile.TarFile, member: tarfile.TarInfo, path: str, root: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if member.islnk() and member.linkname == member.name:  # It was listed twice.
        return
    if os.path.lexists(path) and not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif os.path.lexists(path) and not member.isdir():
        shutil.rmtree(path)
    if member.isdir():
        os.makedirs(path, exist_ok=True)
    elif member.issym():
        os.symlink(member.linkname, path)
    elif member.islnk():
        os.link(_inside(root, member.linkname), path, follow_symlinks=False)
    elif member.isreg() and (content := archive.extractfile(member)):
        with open(path, "xb") as file:
            shutil.copyfileobj(content, file, _BUFFER_BYTES)
        _restore_status(path, member)


def _restore_status(path: str, member: tarfile.TarInfo) -> None:
    os.chmod(path, member.mode & 0o777)
    os.utime(path, (member.mtime, member.mtime))


def remove(scratch: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path_in(scratch))
