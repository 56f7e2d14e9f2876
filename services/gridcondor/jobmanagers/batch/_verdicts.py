"""What a batch system's list and the Grid Shell's records say of a job. No I/O.

The list is believed about whether the job is still there, and the records about how its program ended.
"""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, cast, get_type_hints

from gridcondor.jobmanagers._api import State, Status
from gridcondor.messages.common import HoldCode
from gridcondor.messages.execution import Ending, Outcome
from gridcondor.runner import Exit, SpawnFailure, Usage
from gridcondor.starter import failure_outcome, usage_ad


class Standing(Enum):
    """In the order in which they speak for a job that is listed more than once, as an array is."""

    RUNNING = auto()
    SUSPENDED = auto()
    PENDING = auto()
    LEAVING = auto()  # Its processes are ending, whether or not any began.
    OUT_OF_MEMORY = auto()
    KILLED = auto()  # By a person or a limit.
    DISPLACED = auto()  # Through no fault of its own.
    FINISHED = auto()  # Its script has ended, with any status.

    @property
    def is_active(self) -> bool:
        return self.value <= Standing.LEAVING.value


class Listed(NamedTuple):
    id: str
    tag: str
    standing: Standing
    text: str
    host: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Record:
    host: str = ""
    started: float = 0.0
    ended: float = 0.0
    exit_code: int = -1
    signal: int = 0
    interrupted: bool = False
    failed: str = ""  # What could not be opened or run.
    path: str = ""
    errno: int = 0
    user_cpu: float = 0.0
    system_cpu: float = 0.0
    rss_kib: int = 0
    processes: int = 0

    @classmethod
    def read(cls, data: bytes) -> "Record | None":
        """The job can write anything there."""
        try:
            facts = json.loads(data)
            known = {name: facts[name] for name in _TYPES if name in facts}
        except (ValueError, TypeError, RecursionError):
            return None
        fits = all(
            type(value) is _TYPES[name]
            and (value.isprintable() if isinstance(value, str) else 0 <= value < _LARGEST[type(value)])
            for name, value in known.items()
        )
        return cls(**known) if fits and known else None

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and not self.interrupted

    @property
    def usage(self) -> Usage:
        return Usage(self.user_cpu, self.system_cpu, self.rss_kib, processes=self.processes)


_TYPES = get_type_hints(Record)
_LARGEST = {bool: 2, int: 2**31, float: 2**40}
_STATES = {Standing.RUNNING: State.RUNNING, Standing.SUSPENDED: State.SUSPENDED}


class Sighting(NamedTuple):
    listed: Listed | None
    records: Sequence[Record]  # One for each task that has begun.

    @classmethod
    def of(cls, rows: Sequence[Listed], records: Sequence[Record]) -> "Sighting":
        return cls(min(rows, key=lambda row: row.standing.value, default=None), records)

    @property
    def is_active(self) -> bool:
        return self.listed is not None and self.listed.standing.is_active

    @property
    def is_waiting(self) -> bool:
        return self.listed is not None and self.listed.standing is Standing.PENDING

    def settled(self) -> "Sighting":
        """A program that has succeeded need not wait for the system to clear its node."""
        succeeded = self.is_recorded and all(record.succeeded for record in self.records)
        return Sighting(None, self.records) if succeeded and self.is_active else self

    @property
    def is_recorded(self) -> bool:
        return bool(self.records) and all(record.ended for record in self.records)

    @property
    def is_unexplained(self) -> bool:
        """It has gone with no word of why. A network file system may yet show its record."""
        said = self.listed is not None and self.listed.standing is not Standing.FINISHED
        return not (said or self.is_recorded)


def status_of(sighting: Sighting, last: Status | None, *, measured: bool) -> Status:
    listed, record = sighting.listed, next(iter(sighting.records), None)
    since = int(min(one.started for one in sighting.records)) if record else None
    host, text = record.host if record else listed.host if listed else "", listed.text if listed else "GONE"
    if not (listed and listed.standing.is_active):
        return Status(
            State.ENDED, "COMPLETED" if sighting.is_recorded and not listed else text, "", host, since
        )
    if listed.standing is Standing.PENDING:
        return Status(State.PENDING, text, listed.reason)
    otherwise = last.state if last else State.PENDING
    usage = usage_ad(record.usage, 0, record.started) if record and measured and record.processes else None
    return Status(_STATES.get(listed.standing, otherwise), text, "", host, since, usage)


def ending_of(sighting: Sighting, system: str, job_id: str) -> Exit | Outcome:
    """The program's own exit, or else what the queue is to do with a job that has none."""
    listed, records = sighting
    standing, job = listed.standing if listed else None, f"{system} job {job_id}"
    if failed := next((record for record in records if record.failed), None):
        what = cast(Any, failed.failed)
        return failure_outcome(SpawnFailure(what, failed.path, failed.errno, os.strerror(failed.errno)))
    if listed and standing is Standing.DISPLACED:
        return Outcome(Ending.EVICTED, f"{job} ended as {listed.text}")
    if listed and standing is not Standing.FINISHED:
        code = HoldCode.OUT_OF_RESOURCES if standing is Standing.OUT_OF_MEMORY else HoldCode.UNSPECIFIED
        return Outcome(Ending.FAILED, f"{job} ended as {listed.text}", int(code), 0)
    if not records:
        reason = f"{job} has gone without starting the program; it was cancelled, or its node lacks Python"
        return Outcome(Ending.FAILED, f"{reason} or the job's folder (see grid.folder)", 0, 0)
    if not sighting.is_recorded:
        return Outcome(Ending.FAILED, f"{job} was killed before its program's end could be recorded", 0, 0)
    if not listed and any(record.interrupted for record in records):
        return Outcome(Ending.FAILED, f"{job} was cancelled, or reached a limit", 0, 0)
    worst = max(records, key=lambda record: (record.signal, record.exit_code))
    return Exit(
        exit_code=None if worst.signal else max(worst.exit_code, 0),
        signal=worst.signal or None,
        core_dumped=False,
        lost=False,
        lease_expired=False,
        signalled_by_us=False,
        started=min(record.started for record in records),
        ended=max(record.ended for record in records),
        user_cpu=math.fsum(record.user_cpu for record in records),
        system_cpu=math.fsum(record.system_cpu for record in records),
        max_rss_kib=max(record.rss_kib for record in records),
    )
