"""Content by its SHA-256. It takes that name only once it is whole, checked and synced."""

import asyncio
import contextlib
import copy
import errno
import hashlib
import os
import re
import shutil
import uuid
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from gridcondor.messages.common import ChecksumMismatch, FileInfo, UnknownFile, WrongState
from gridcondor.messages.scheduler import Upload, UploadChunk
from gridcondor.spool._allowance import Allowances
from gridcondor.transfer import begin_sync, checksum, sync_files
from gridcontainer.hosting import NO_ROOM, Container, Quota, free_bytes, sliced
from gridcontainer.soap import Fault, InvalidRequest, LimitExceeded, Unavailable

MAX_CONTENT_BYTES = 2**40
UNUSED_SECONDS = (
    86_400  # Content that no job refers to is kept this long after it was last sent or asked for.
)
_SWEEP_SECONDS = 3600
_BLOCK_BYTES = 2**20
_LEFT_FOR_THE_STORE_BYTES = 2**20
_PROCESS = uuid.uuid4().hex[:8]  # In the names of drafts, so that those of a killed process can be told.
_ABANDONED = re.compile(rf".*\.(gone|(?!{_PROCESS})[0-9a-f]{{32}})")

_SCHEMA = [
    """
    CREATE TABLE spool_references (
        holder TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (holder, key)
    ) WITHOUT ROWID;
    CREATE INDEX spool_references_by_content ON spool_references (key)
    """
]


class Spool:
    def __init__(self, container: Container) -> None:
        self.store = container.store
        self.store.migrate("spool", _SCHEMA)
        self.folder = container.home.path / "spool"
        if not self.folder.exists():
            self.folder.mkdir(mode=0o700)
            sync_files([str(container.home.path)])
        self._ago = container.calendar.ago
        self.unsynced: set[str] = set()  # Paths that have their content, and may yet lose it.
        self.turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.prefix = ""
        self._staged: dict[str, Callable[[], set[str]]] = {}  # By prefix.
        self.allowances = Allowances(container, self.folder, self._all_staged)

    def part(self, prefix: str) -> "Spool":
        """Content that is kept apart, so that it can be erased."""
        part = copy.copy(self)
        part.prefix = prefix
        return part

    def of(self, user: str, quota: Quota | None = None) -> "ContentStore":
        """With the user's quota, for what the user sends."""
        return ContentStore(self, user, quota)

    def keep(self, staged: Callable[[], set[str]]) -> None:
        """`staged` gives the keys of the content of jobs that are not queued yet."""
        self._staged[self.prefix] = staged

    def _all_staged(self) -> set[str]:
        return {key for staged in self._staged.values() for key in staged()}

    def held_by(self, holder: str) -> list[str]:
        return [
            key for (key,) in self.store.read("SELECT key FROM spool_references WHERE holder = ?", (holder,))
        ]

    def release(self, holder: str) -> None:
        self.store.write("DELETE FROM spool_references WHERE holder = ?", (holder,))

    def size_of(self, key: str) -> int:
        try:
            return os.path.getsize(f"{self.folder}/{key}")
        except FileNotFoundError:
            return 0

    def size(self) -> int:
        """Of all its parts. This blocks."""
        return sum(map(self.size_of, os.listdir(self.folder)))

    async def erase(self) -> None:
        assert self.prefix
        self._staged.pop(self.prefix, None)
        self.store.write("DELETE FROM spool_references WHERE holder GLOB ?", (f"{self.prefix}*",))
        for name in await asyncio.to_thread(os.listdir, self.folder):
            if name.startswith(self.prefix):
                await asyncio.to_thread(_unlink, f"{self.folder}/{name}")

    async def sweep_forever(self) -> None:
        while True:
            wanted = self._all_staged()
            await self.store.committed()
            async for name in sliced(await asyncio.to_thread(os.listdir, self.folder)):
                with contextlib.suppress(FileNotFoundError):
                    if _ABANDONED.fullmatch(name):
                        await asyncio.to_thread(_unlink, f"{self.folder}/{name}")
                    elif name not in wanted and self._is_unused(name):
                        # Out of sight at once; freeing a large file's blocks takes a while.
                        os.rename(f"{self.folder}/{name}", doomed := f"{self.folder}/{name}.gone")
                        await asyncio.to_thread(_unlink, doomed)
            await asyncio.sleep(_SWEEP_SECONDS)

    def _is_unused(self, name: str) -> bool:
        if os.path.getmtime(f"{self.folder}/{name}") > self._ago(UNUSED_SECONDS):
            return False
        return not self.store.value("SELECT 1 FROM spool_references WHERE key = ? LIMIT 1", (name,))


class ContentStore:
    """One user's part of the spool. Were it shared, knowing a checksum would give away the content."""

    def __init__(self, spool: Spool, user: str, quota: Quota | None) -> None:
        self._store, self._folder, self._turns = spool.store, spool.folder, spool.turns
        self._unsynced = spool.unsynced
        self._mark = hashlib.sha256(user.encode(errors="replace")).hexdigest()[:32]
        self._prefix, self._allowances, self._quota = spool.prefix + self._mark, spool.allowances, quota

    def charged(self, size: int, *, later: int = 0) -> contextlib.AbstractAsyncContextManager[None]:
        if self._quota is None:
            return contextlib.nullcontext()
        return self._allowances.charged(self._quota, self._mark, size, later=later)

    def path(self, sha256: str) -> str:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise InvalidRequest(f"{sha256!r} is not a SHA-256 in lower-case hexadecimal")
        return f"{self._folder}/{self.key(sha256)}"

    def key(self, sha256: str) -> str:
        return f"{self._prefix}-{sha256}"

    def status(self, sha256: str) -> Upload:
        path = self.path(sha256)
        for candidate in (f"{path}.part",) if path in self._unsynced else (path, f"{path}.part"):
            with contextlib.suppress(FileNotFoundError):
                os.utime(candidate)  # The asker is about to rely on it.
                return Upload(sha256, os.path.getsize(candidate), complete=candidate == path)
        return Upload(sha256, 0, complete=False)

    async def append(self, chunk: UploadChunk) -> Upload:
        if chunk.offset < 0 or chunk.offset + len(chunk.data) > chunk.size:
            raise InvalidRequest(f"the chunk does not lie within the size of {chunk.size:,} bytes")
        async with self._turns.setdefault(self.key(chunk.sha256), asyncio.Lock()):
            upload = self.status(chunk.sha256)
            if upload.complete:
                return upload
            if chunk.offset > upload.received:
                raise WrongState(f"{upload.received:,} bytes are here; go on from that offset")
            self._check_room(chunk.size, chunk.size - upload.received)
            fresh = max(chunk.offset + len(chunk.data) - upload.received, 0)
            part = f"{self.path(chunk.sha256)}.part"
            async with self.charged(fresh, later=chunk.size - upload.received - fresh):
                with _spooling(part):
                    await asyncio.to_thread(_write, part, chunk.data[upload.received - chunk.offset :])
                    if max(upload.received, chunk.offset + len(chunk.data)) >= chunk.size:
                        await asyncio.to_thread(self._publish, part, chunk.sha256)
            return self.status(chunk.sha256)

    async def receive(self, sha256: str, stream: AsyncIterator[bytes]) -> None:
        draft, block, size = self._draft(sha256), bytearray(), 0
        try:
            with _spooling():
                async for piece in stream:
                    block += piece
                    if len(block) >= _BLOCK_BYTES:
                        self._check_room(size := size + len(block), len(block))
                        async with self.charged(len(block)):
                            await asyncio.to_thread(_write, draft, block)
                        block = bytearray()
                async with self.charged(len(block)):
                    await asyncio.to_thread(_write, draft, block)
                    await asyncio.to_thread(self._publish, draft, sha256)
        finally:
            _unlink(draft)

    async def take(self, files: Sequence[FileInfo]) -> list[FileInfo]:
        """Store the inline files, and describe every file by the size and checksum of what is here."""
        described, fresh = [], {}
        async for file in sliced(files):
            if file.directory:
                described.append(FileInfo(file.name, directory=True))
                continue
            sha256 = file.sha256 if file.data is None else hashlib.sha256(file.data).hexdigest()
            if sha256 is None:
                raise InvalidRequest(f"the file {file.name} needs its data, or the sha256 of an upload")
            upload = self.status(sha256)
            if file.data is None and not upload.complete:
                raise UnknownFile(f"the content of {file.name} has not been uploaded in full")
            size = upload.received if file.data is None else len(file.data)
            if file.sha256 not in (None, sha256) or file.size not in (None, size):
                raise ChecksumMismatch(f"the content of {file.name} does not have the sha256 and size given")
            if file.data is not None and not upload.complete:
                fresh[sha256] = file.data
            described.append(replace(file, size=size, sha256=sha256, data=None))
        if fresh:
            async with self.charged(sum(map(len, fresh.values()))):
                with _spooling():
                    await asyncio.to_thread(self._store_all, fresh)
        return described

    def move_in(self, path: str) -> str:
        """Take a file that lies in the home, and return its checksum. This blocks."""
        sha256 = checksum(path)
        os.utime(path)  # Or it could be swept before a job holds it.
        self._name(path, sha256)
        return sha256

    def _store_all(self, contents: dict[str, bytes]) -> None:
        for sha256, data in contents.items():
            try:
                _write(draft := self._draft(sha256), data)
                self._publish(draft, sha256)
            finally:
                _unlink(draft)

    def _draft(self, sha256: str) -> str:
        return f"{self.path(sha256)}.{_PROCESS}{uuid.uuid4().hex[len(_PROCESS) :]}"

    def _publish(self, draft: str, sha256: str) -> None:
        if (found := checksum(draft)) != sha256:
            _unlink(draft)
            raise ChecksumMismatch(f"what arrived has the sha256 {found}, not {sha256}; send it again")
        self._name(draft, sha256)

    def _name(self, draft: str, sha256: str) -> None:
        """Until the folder has been synced, nobody is told that the content is here."""
        sync_files([draft])
        if not os.path.exists(path := self.path(sha256)):
            self._unsynced.add(path)
        os.replace(draft, path)
        sync_files([str(self._folder)])
        self._unsynced.discard(path)

    def _check_room(self, size: int, still_to_come: int) -> None:
        if size > MAX_CONTENT_BYTES:
            raise LimitExceeded(f"the file is past the limit of {MAX_CONTENT_BYTES:,} bytes")
        if still_to_come > (room := max(free_bytes(self._folder) - _LEFT_FOR_THE_STORE_BYTES, 0)):
            kind = LimitExceeded if size > shutil.disk_usage(self._folder).total else Unavailable
            raise kind(f"the disk is full: the spool has room for only {room:,} more bytes")

    def hold(self, holder: str, checksums: Iterable[str]) -> None:
        """Keep exactly this content for the holder, in place of what it held before."""
        self._store.write("DELETE FROM spool_references WHERE holder = ?", (holder,))
        self._store.write_many(
            "INSERT INTO spool_references VALUES (?, ?)", ((holder, self.key(one)) for one in checksums)
        )


@contextlib.contextmanager
def _spooling(part: str | None = None) -> Iterator[None]:
    """A `part` goes if anything fails: a second sync of it could succeed without what the first has lost."""
    try:
        yield
    except ConnectionError:  # The sender's failure, not the disk's.
        raise
    except OSError as error:
        if part:
            _unlink(part)
        cause = "the disk is full" if error.errno in NO_ROOM else error.strerror
        kind = Unavailable if error.errno in (*NO_ROOM, errno.EIO) else Fault
        raise kind(f"cannot write to the spool: {cause}") from None


def _write(path: str, data: bytes | bytearray) -> None:
    with open(path, "ab") as file:
        file.write(data)
        if len(data) >= _BLOCK_BYTES:
            begin_sync(file, len(data))


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
