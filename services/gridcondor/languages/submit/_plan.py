"""Makes many similar jobs by running every step for the first, and only some for the rest.

A step is rerun for each job once it is known to vary: it read a command that depends on the job, or that was
given a new value between two queue statements, or it touched an attribute that has come out differently.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

from gridcondor.classad import ClassAd
from gridcondor.limits import SUBMIT_ATTRIBUTES

from .._errors import Place
from ._draft import Draft, Entry, Step

Entries: TypeAlias = dict[str, Entry]
Job: TypeAlias = tuple[Entries, Entries]
"""The attributes that a job shares with its neighbours, and its own."""

_STEP_COST = 200


@dataclass
class _Record:
    step: Step
    read: dict[str, str]
    touched: set[str]
    varies: bool


class Plan:
    """Serves for as long as the set of defined names stays the same."""

    def __init__(self, draft: Draft, steps: Sequence[Step]) -> None:
        self._draft = draft
        self._steps = steps
        self._records: list[_Record] = []
        self._first: Entries = {}
        self._shared: Entries = {}
        self._rerun: list[tuple[int, Step]] = []
        self._watched: set[str] = set()
        self._expected: set[str] = set()

    def next_job(self) -> Job:
        """Make the job that the macros' live values now describe."""
        if not self._records:
            self._record_first_job()
            return self._shared, {key: entry for key, entry in self._first.items() if key not in self._shared}
        draft = self._draft
        while True:
            draft.shared = self._shared
            own: Entries = {}
            draft.own = own
            for draft.step, step in self._rerun:
                step(draft)
            if not self._expected and self._watched.isdisjoint(own):
                return self._shared, own
            suspects = self._expected | self._watched.intersection(own)
            changed = {key for key in suspects if not _same(own.get(key), self._first.get(key))}
            if not changed:
                return self._shared, own
            for record in self._records:
                record.varies |= not record.touched.isdisjoint(changed)
            self._divide()

    def notice_new_values(self) -> None:
        """Call at each later queue statement, with the live values of its first job in place."""
        macros, place = self._draft.macros, self._draft.place
        macros.spend(_STEP_COST * len(self._records) // 10, place)
        stale = False
        for record in self._records:
            if record.read and not record.varies:
                before = macros.varying_reads
                same = all(macros.lookup(key, place) == text for key, text in record.read.items())
                record.varies = not same or macros.varying_reads != before
                stale |= record.varies
        if stale:
            self._divide()

    def _record_first_job(self) -> None:
        draft = self._draft
        draft.macros.spend(_STEP_COST * len(self._steps), draft.place)
        draft.shared, draft.own = {}, self._first
        for draft.step, step in enumerate(self._steps):
            draft.read, draft.touched = {}, set()
            before = draft.macros.varying_reads
            step(draft)
            self._records.append(
                _Record(step, draft.read, draft.touched, draft.macros.varying_reads != before)
            )
        draft.read = draft.touched = None
        self._divide()

    def _divide(self) -> None:
        records = self._records
        self._rerun = [(number, record.step) for number, record in enumerate(records) if record.varies]
        self._shared = {key: entry for key, entry in self._first.items() if not records[entry[2]].varies}
        self._watched = {key for record in records if not record.varies for key in record.touched}
        self._expected = self._watched.intersection(self._first).difference(self._shared)


def _same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    first, second = one[1], other[1]
    if first is second:
        return True
    # Python holds 1, 1.0 and True equal; ClassAds do not.
    if type(first) is not type(second):
        return False
    return repr(first) == repr(second) if isinstance(first, tuple) else first == second


def refuse_too_many_attributes(count: int, place: Place) -> None:
    if count > SUBMIT_ATTRIBUTES.value:
        raise place.error(f"the file is past {SUBMIT_ATTRIBUTES}")


def _pay_for_copies(jobs: list[Job], common: Entries, draft: Draft) -> None:
    """What only some jobs share was made once, and goes into the ad of each."""
    count = 0
    for _, group in groupby(jobs, lambda job: id(job[0])):
        alike = list(group)
        copied = [entry for key, entry in alike[0][0].items() if key not in common]
        refuse_too_many_attributes(count := count + len(copied) * len(alike), draft.place)
        characters = sum(len(setting.text) for *_, setting in copied if setting)
        draft.macros.spend(characters * (len(alike) - 1), draft.place)


def chained_ads(jobs: list[Job], draft: Draft) -> Iterator[ClassAd]:
    """Give each job an ad with its ProcId, chained to one that holds what all have in common."""
    common = _common_entries(jobs)
    _pay_for_copies(jobs, common, draft)
    cluster = ClassAd({name: value for name, value, _, _ in common.values()})
    current: Entries | None = None
    for proc_id, (shared, own) in enumerate(jobs):
        if shared is not current:
            current = shared
            inherited = {entry[0]: entry[1] for key, entry in shared.items() if key not in common}
            start = ClassAd({"ProcId": 0, **inherited}, parent=cluster)
        job = start.copy()
        job["ProcId"] = proc_id
        for key, entry in own.items():
            if key not in common:
                job[entry[0]] = entry[1]
        yield job


def _common_entries(jobs: list[Job]) -> Entries:
    common = jobs[0][0] | jobs[0][1] if jobs else {}
    if len(jobs) == 1:
        return common
    current: Entries | None = None
    doubtful: list[str] = []
    for shared, own in jobs:
        if shared is not current:
            current = shared
            doubtful = list(common)
        elif not doubtful:
            continue
        for key in doubtful:
            if not _same(common[key], own.get(key) or shared.get(key)):
                del common[key]
        doubtful = [key for key in doubtful if key in common and key not in shared]
    return common
