"""Following the schedd's EVENT_LOG through its rotations.

Each file begins with a header that has a unique id and the file's number in the series. A place in the
log is that header and an offset, so it still means the same after the file has been renamed.
"""

import contextlib
import glob
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from gridcondor.bindings._library import Refused, library

MOST_EVENTS = 2000
_LOOK_SECONDS = 0.02  # inotify would miss both a rotation and a writer on another machine.
_HEADER_BYTES = 4096
_HEADER = re.compile(rb"Global JobLog: ctime=\d+ id=(\S+) sequence=(\d+)")
_TYPES = {
    "SubmitEvent": "Submit",
    "ExecuteEvent": "Execute",
    "JobEvictedEvent": "Evicted",
    "JobReconnectFailedEvent": "Evicted",
    "ShadowExceptionEvent": "ShadowException",
    "JobHeldEvent": "Held",
    "JobReleaseEvent": "Released",
    "JobReleasedEvent": "Released",
    "JobTerminatedEvent": "Terminated",
    "JobAbortedEvent": "Aborted",
}
_FRAMING = {"MyType", "EventTypeNumber", "EventTime", "Cluster", "Proc", "Subproc"}


class Place(NamedTuple):
    file: str = ""  # Empty: before the first file.
    number: int = 0
    offset: int = 0


class Entry(NamedTuple):
    cluster: int
    proc: int
    type: str
    time: float
    details: dict[str, Any]


class Reading(NamedTuple):
    entries: list[Entry]
    place: Place
    at_end: bool = True
    lost: bool = False  # Whether something before these entries could not be read.


class _File(NamedTuple):
    number: int
    id: str
    descriptor: int


@contextlib.contextmanager
def _opened(path: str, expected: bool) -> Iterator[list[_File]]:
    """Oldest first. A rotation moves each file to a later name, so in this order none is missed."""
    numbered = [name for name in glob.glob(glob.escape(path) + ".*") if name[len(path) + 1 :].isdigit()]
    files: dict[str, _File] = {}
    with contextlib.ExitStack() as stack:
        try:
            os.listdir(os.path.dirname(path))
            for name in (path, f"{path}.old", *(f"{path}.{n}" for n in range(1, len(numbered) + 2))):
                with contextlib.suppress(FileNotFoundError):
                    stack.callback(os.close, descriptor := os.open(name, os.O_RDONLY))
                    if found := _HEADER.search(os.pread(descriptor, _HEADER_BYTES, 0)):
                        files[found[1].decode()] = _File(int(found[2]), found[1].decode(), descriptor)
        except OSError as error:
            raise Refused(f"{error.filename}: {error.strerror}") from None
        # HTCondor makes the file as it logs its first event.
        if not files and (stamp := _stamp(path)) and stamp[1] > _HEADER_BYTES:
            raise Refused(f"{path} does not begin as an event log does")
        if not files and expected:
            raise Refused(f"the schedd is not writing its events to {path}")
        yield sorted(files.values())


def end_of(path: str, expected: bool) -> Place:
    place = Place()
    with _opened(path, expected) as files:
        if files:
            place = Place(files[-1].id, files[-1].number)
    while not (reading := read(path, place, 0, False)).at_end:
        place = reading.place
    return reading.place


def read(path: str, place: Place, wait: float, expected: bool) -> Reading:
    """Raises Refused if the log cannot be read, or is `expected` to have been begun and has not."""
    deadline = time.monotonic() + wait
    while True:
        seen = _stamp(path)
        with _opened(path, expected and not place.file) as files:
            reading = _read_on(files, place)
        if reading.place != place or time.monotonic() >= deadline:
            return reading
        while _stamp(path) == seen and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)


def _stamp(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        return (status := os.stat(path)).st_ino, status.st_size
    return None


def _read_on(files: list[_File], place: Place) -> Reading:
    if not files:
        return Reading([], place)
    if (current := next((file for file in files if file.id == place.file), None)) is None:
        first = next((file for file in files if file.number > place.number), files[0])
        return Reading([], Place(first.id, first.number), False, lost=bool(place.file) or first.number > 1)
    # The later file was there before this reading began, so nothing more will be added to this one.
    later = next((file for file in files if file.number > current.number), None)
    reading = _read_file(current, place)
    if later and reading.at_end:
        lost = reading.lost or later.number > current.number + 1
        return Reading(reading.entries, Place(later.id, later.number), False, lost)
    return reading


def _read_file(file: _File, place: Place) -> Reading:
    if (size := os.fstat(file.descriptor).st_size) <= place.offset:
        cut = size < place.offset
        return Reading([], place._replace(offset=0) if cut else place, not cut, lost=cut)
    entries: list[Entry] = []
    with library().JobEventLog(f"/proc/self/fd/{file.descriptor}") as log:
        state, _ = log.__getstate__()  # Pickling is the library's way to go on from an offset.
        log.__setstate__((state, place.offset))
        events, offset = log.events(stop_after=0), place.offset
        while len(entries) < MOST_EVENTS:
            try:
                entries += _entries_of(next(events))
            except StopIteration:
                return Reading(entries, place._replace(offset=offset))
            except (library().HTCondorException, UnicodeError):
                return _past_damage(file, entries, place._replace(offset=offset))
            offset = log.__getstate__()[1]
    return Reading(entries, place._replace(offset=offset), False)


def _past_damage(file: _File, entries: list[Entry], place: Place) -> Reading:
    ending = re.search(rb"\n(\.\.\.|</c>|\})\n", os.pread(file.descriptor, 2**20, place.offset))
    if entries or not ending:
        return Reading(entries, place, at_end=not ending)
    mended = _with_stray_bytes(ending.string[: ending.end()])
    return Reading(mended or [], place._replace(offset=place.offset + ending.end()), False, mended is None)


def _with_stray_bytes(written: bytes) -> list[Entry] | None:
    """The library reads only UTF-8, and a job's hold reason may be anything. None for other damage."""
    if (mended := written.decode(errors="replace").encode()) == written:
        return None
    with open(os.memfd_create("event"), "wb", buffering=0) as copy:
        copy.write(mended)
        with (
            contextlib.suppress(library().HTCondorException, StopIteration),
            library().JobEventLog(f"/proc/self/fd/{copy.fileno()}") as log,
        ):
            return _entries_of(next(log.events(stop_after=0)))
    return None


def _entries_of(event: Any) -> list[Entry]:
    if not (kind := _TYPES.get(event["MyType"])):
        return []
    details = _details(event) if kind != "Submit" else {}
    return [Entry(event.cluster, event.proc, kind, _moment(event["EventTime"]), details)]


def _moment(written: str) -> float:
    return datetime.fromisoformat(written).timestamp()  # The library's own conversion ignores a "Z".


def _details(event: Any) -> dict[str, Any]:
    values = ((name, event[name]) for name in event if name not in _FRAMING)
    return {name: value for name, value in values if type(value) in (str, int, float, bool)}
