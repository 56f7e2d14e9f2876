"""Sending jobs' inputs to a container that cannot read them where they are."""

import contextlib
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

_Read = Callable[[FileInfo], Iterator[bytes]]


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
        files = list(described)
        with _metered(pool, "Reading", files, keep_alive) as read:
            files = [file if file.directory else _hashed(file, read) for file in files]
        contents = {file.sha256: file for file in files if file.sha256}
        checksums, lacking = tuple(contents), []
        for start in range(0, len(checksums), _CHECKSUMS_PER_CALL):
            uploads = pool.call(CheckUploads(checksums[start : start + _CHECKSUMS_PER_CALL])).uploads
            lacking += [contents[upload.sha256] for upload in uploads if not upload.complete]
        with _metered(pool, "Sending", lacking, keep_alive) as read:
            for file in lacking:
                _upload(pool, file, read)
    except TransferError as error:
        raise OSError(str(error)) from None
    return files


@contextlib.contextmanager
def _metered(
    pool: Pool, doing: str, files: list[FileInfo], keep_alive: Callable[[], None]
) -> Iterator[_Read]:
    finished = 0

    def read(file: FileInfo) -> Iterator[bytes]:
        """One that is read again, after an outage, begins where it began before."""
        nonlocal finished
        done = finished
        for block in _blocks(file, keep_alive):
            yield block
            report(file.name, done := done + len(block))
        finished = done

    with pool.meter(doing, sum(file.size or 0 for file in files if not file.directory)) as report:
        yield read


def _hashed(file: FileInfo, read: _Read) -> FileInfo:
    digest = hashlib.sha256()
    for block in read(file):
        digest.update(block)
    return replace(file, sha256=digest.hexdigest())


def _upload(pool: Pool, file: FileInfo, read: _Read) -> None:
    pool.retrying(
        lambda: pool.client.upload(SCHEDULER, file.sha256 or "", file.size or 0, lambda: read(file))
    )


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
