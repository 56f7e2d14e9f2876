"""Sending jobs' inputs to a container that cannot read them where they are."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.common.parallel import as_they_run
from gridcondor.languages.submit import unsupported_features
from gridcondor.messages.common import FileInfo
from gridcondor.messages.scheduler import CheckUploads
from gridcondor.transfer import Disk, TransferError, plan_inputs

_BLOCK_BYTES = 2**20
_CHECKSUMS_PER_CALL = 5000


class _RecordingDisk(Disk):
    """What planning looks at here is what the scheduler needs to make the same plan."""

    def __init__(self) -> None:
        self.described: dict[str, FileInfo] = {}

    def describe(self, path: str) -> FileInfo:
        if path not in self.described:
            self.described[path] = super().describe(path)
        return self.described[path]


def upload_inputs(pool: Pool, jobs: Iterable[ClassAd], keep_alive: Callable[[], None]) -> list[FileInfo]:
    """Upload what the scheduler lacks, and describe each input once. `keep_alive` is called often."""
    disk = _RecordingDisk()
    try:
        for job in as_they_run(jobs):
            if not (unsupported_features(job) and pool.is_embedded):  # It will not run.
                plan_inputs(job, disk)
            keep_alive()
    except TransferError as error:
        raise OSError(str(error)) from None
    return upload_files(pool, disk.described.values(), keep_alive)


def upload_files(pool: Pool, described: Iterable[FileInfo], keep_alive: Callable[[], None]) -> list[FileInfo]:
    try:
        files = [file if file.directory else _hashed(file, keep_alive) for file in described]
        contents = {file.sha256: file for file in files if file.sha256}
        checksums = tuple(contents)
        for start in range(0, len(checksums), _CHECKSUMS_PER_CALL):
            for upload in pool.call(CheckUploads(checksums[start : start + _CHECKSUMS_PER_CALL])).uploads:
                if not upload.complete:
                    _upload(pool, upload.sha256, contents[upload.sha256], keep_alive)
    except TransferError as error:
        raise OSError(str(error)) from None
    return files


def _hashed(file: FileInfo, keep_alive: Callable[[], None]) -> FileInfo:
    digest = hashlib.sha256()
    for block in _blocks(file, keep_alive):
        digest.update(block)
    return replace(file, sha256=digest.hexdigest())


def _upload(pool: Pool, sha256: str, file: FileInfo, keep_alive: Callable[[], None]) -> None:
    pool.retrying(lambda: pool.client.upload(SCHEDULER, sha256, file.size or 0, _blocks(file, keep_alive)))


def _blocks(file: FileInfo, keep_alive: Callable[[], None]) -> Iterator[bytes]:
    left = file.size or 0
    try:
        with open(file.name, "rb") as stream:
            while left:
                block = stream.read(min(left, _BLOCK_BYTES))
                if not block:
                    raise TransferError(f"{file.name} shrank while it was being sent")
                left -= len(block)
                keep_alive()
                yield block
    except OSError as error:
        raise TransferError.wrap(f"cannot read {file.name}", error) from None
