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
    return list(dict.fromkeys(map(os.path.normpath, (*names, *present([STDOUT, STDERR])))))


def pack(job: ClassAd, sandbox: Sandbox, serial: int) -> Checkpoint:
    """Raises TransferError."""
    path, name = path_in(sandbox.scratch), ""
    try:
        with tarfile.TarFile(path, "w", copybufsize=_BUFFER_BYTES) as archive:
            for name in _names(job, sandbox):
                check_relative(name)
                archive.add(f"{sandbox.scratch}/{name}", name, filter=_unless_special)
        return Checkpoint(serial, os.path.getsize(path), checksum(path))
    except (OSError, ValueError) as error:
        raise TransferError.wrap(f"cannot save the checkpoint file {name}", error) from None


def _unless_special(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.isdev() else member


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
        os.makedirs(path, member.mode & 0o777 | stat.S_IRWXU, exist_ok=True)
    elif member.issym():
        os.symlink(member.linkname, path)
    elif member.islnk():
        os.link(_inside(root, member.linkname), path, follow_symlinks=False)
    elif member.isreg() and (content := archive.extractfile(member)):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode & 0o777), "wb") as file:
            shutil.copyfileobj(content, file, _BUFFER_BYTES)
        os.utime(path, (member.mtime, member.mtime))


def remove(scratch: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path_in(scratch))
