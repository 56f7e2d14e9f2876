"""What the runner knows of each unacknowledged attempt, on disk.

After a header, each line is a checksum and a record. An `intent` opens an attempt, an `update` adds
facts to it and a `forget` closes it. A file that may end in a torn record, because it was found at
start-up or a write to it failed, is never appended to: it is replaced by a fresh copy of the live
attempts. The same replacement compacts it. Notes can be large, so they stay on disk.
"""

import contextlib
import json
import os
import zlib

from .wire import Message, encode

JOURNAL_VERSION = 1
JOURNAL_NAME = "journal"

_MAGIC = b"gridcondor-runner-journal"
_HEADER = b"%s %d\n" % (_MAGIC, JOURNAL_VERSION)
_COMPACT_SLACK_BYTES = 2 << 20
_UPDATE_BYTES = 400  # roughly what an attempt's updates add to its intent

_sync_data = getattr(os, "fdatasync", os.fsync)


class UnreadableJournal(Exception):
    pass


def _line(record: Message) -> bytes:
    body = encode(record)
    return b"%08x %s" % (zlib.crc32(body), body)


def _parse(line: bytes) -> Message | None:
    body = line[9:]
    if not body or line[:9] != b"%08x " % zlib.crc32(body):
        return None
    record: Message = json.loads(body)
    return record


def _write_all(descriptor: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[os.write(descriptor, remaining) :]


class Journal:
    """Changes are gathered in memory until `commit`."""

    def __init__(self, directory: int) -> None:
        self.facts: dict[str, Message] = {}
        self.needs_rewrite = True
        self._directory = directory
        self._file = -1
        self._size = 0
        self._live_size = 0
        self._intent_places: dict[str, tuple[int, int]] = {}
        self._new_intents: dict[str, bytes] = {}
        self._new_changes: list[bytes] = []
        with contextlib.suppress(FileNotFoundError):
            self._file = os.open(JOURNAL_NAME, os.O_RDONLY, dir_fd=directory)
            self._load()

    def intend(self, attempt: str, facts: Message, note: str) -> None:
        self.facts[attempt] = facts
        self._new_intents[attempt] = _line({"op": "intent", "attempt": attempt, "facts": facts, "note": note})

    def update(self, attempt: str, facts: Message) -> None:
        self.facts[attempt].update(facts)
        self._new_changes.append(_line({"op": "update", "attempt": attempt, "facts": facts}))

    def forget(self, attempt: str) -> None:
        del self.facts[attempt]
        self._live_size -= self._intent_places.pop(attempt)[1] + _UPDATE_BYTES
        self._new_changes.append(_line({"op": "forget", "attempt": attempt}))

    def note(self, attempt: str) -> str:
        record = _parse(self._intent_line(attempt))
        return str(record["note"]) if record else ""

    def commit(self, *, sync: bool) -> None:
        """On OSError the new intents are dropped; other changes are kept for the next commit."""
        changes, self._new_changes = self._new_changes, []
        intents, self._new_intents = self._new_intents, {}
        if self._size > 2 * self._live_size + _COMPACT_SLACK_BYTES:
            self.needs_rewrite = True
        try:
            if self.needs_rewrite:
                self._rewrite()
                changes.clear()
            if changes or intents or sync:
                self._append(b"".join(changes), intents, sync)
        except OSError:
            self.needs_rewrite = True
            for attempt in intents:
                del self.facts[attempt]
            raise

    def _load(self) -> None:
        with open(self._file, "rb", closefd=False) as lines:
            header = lines.readline(100)
            if header != _HEADER:
                raise UnreadableJournal(
                    f"its journal starts with {header!r}, and this release reads version {JOURNAL_VERSION}"
                )
            offset = len(header)
            for line in lines:
                if record := _parse(line):
                    self._replay(record, offset, len(line))
                offset += len(line)

    def _replay(self, record: Message, offset: int, length: int) -> None:
        attempt = record["attempt"]
        if record["op"] == "intent":
            self.facts[attempt] = record["facts"]
            self._place(attempt, offset, length)
        elif attempt in self.facts and record["op"] == "update":
            self.facts[attempt].update(record["facts"])
        elif attempt in self.facts and record["op"] == "forget":
            self.forget(attempt)

    def _place(self, attempt: str, offset: int, length: int) -> None:
        self._intent_places[attempt] = (offset, length)
        self._live_size += length + _UPDATE_BYTES

    def _intent_line(self, attempt: str) -> bytes:
        offset, length = self._intent_places[attempt]
        return os.pread(self._file, length, offset)

    def _append(self, changes: bytes, intents: dict[str, bytes], sync: bool) -> None:
        try:
            _write_all(self._file, b"".join([changes, *intents.values()]))
            if sync:
                _sync_data(self._file)
        except OSError:
            # Otherwise a later runner could report a refused start as lost.
            with contextlib.suppress(OSError):
                os.ftruncate(self._file, self._size)
            raise
        self._size += len(changes)
        for attempt, line in intents.items():
            self._place(attempt, self._size, len(line))
            self._size += len(line)

    def _rewrite(self) -> None:
        draft_name = JOURNAL_NAME + ".new"
        draft = os.open(draft_name, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600, dir_fd=self._directory)
        places = {}
        try:
            with open(draft, "wb", closefd=False) as output:
                size = output.write(_HEADER)
                for attempt, (_, length) in self._intent_places.items():
                    places[attempt] = (size, length)
                    size += output.write(self._intent_line(attempt))
                    size += output.write(
                        _line({"op": "update", "attempt": attempt, "facts": self.facts[attempt]})
                    )
            _sync_data(draft)
            os.rename(draft_name, JOURNAL_NAME, src_dir_fd=self._directory, dst_dir_fd=self._directory)
        except OSError:
            os.close(draft)
            with contextlib.suppress(OSError):
                os.unlink(draft_name, dir_fd=self._directory)
            raise
        if self._file >= 0:
            os.close(self._file)
        self._file, self._size, self._intent_places = draft, size, places
        os.fsync(self._directory)
        self.needs_rewrite = False
