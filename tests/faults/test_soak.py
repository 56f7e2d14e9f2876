"""A few of the soak's kills, and proof that its audit notices each kind of loss."""

import copy

import pytest

from tests.faults.soak.audit import Audit, Event
from tests.faults.soak.run import soak


@pytest.fixture(scope="module")
def soaked(tmp_path_factory):
    return soak(tmp_path_factory.mktemp("soak"), kills=4, seed=2)[:2]


def problems(acknowledged, found):
    return {row.what: row.problems for row in Audit(acknowledged, found).rows() if row.problems}


def test_kills_under_load_lose_nothing_and_leave_nothing(soaked):
    assert problems(*soaked) == {}
    assert len(soaked[0].jobs) >= 7


def rerun(found, name, times):
    found.ledger[:0] = [["start", name, "earlier"]] * times


def swap_first_two(things):
    things[:2] = things[1::-1]


# Each is given the findings, and the id and the name of a plain job. Its key is how the row begins.
FORGERIES = [
    ("jobs, each", lambda found, job, _: found.history.remove(record_of(found, job))),
    ("jobs, each", lambda found, job, _: found.history.append(record_of(found, job))),
    ("jobs, each", lambda found, job, _: record_of(found, job).update(ExitCode=99)),
    ("jobs that nobody", lambda found, *_: found.queued.append("99999.0")),
    ("jobs whose runs", lambda found, _, name: rerun(found, name, 20)),
    ("jobs whose runs", lambda found, _, name: found.ledger.append(["overlap", name, "other"])),
    ("at-most-once", lambda found, *_: rerun(found, "once5x0-0", 2)),
    ("outputs", lambda found, _, name: found.outputs.update({name: found.outputs[name][:-1]})),
    ("outputs", lambda found, _, name: found.ledger.append(["start", name, "later"])),
    ("DAGs", lambda found, *_: found.ledger.append(["start", "dag7x0-a", "later"])),
    ("uploads", lambda found, *_: found.uploads.popitem()),
    ("jobs with events", lambda found, job, _: found.events.append(Event(10**6, job, "Execute"))),
    ("jobs whose log", lambda found, *_: found.logs.append(found.logs[0])),
    ("torn entries", lambda found, *_: found.logs.append("005 (001.0")),
    ("events at", lambda found, *_: found.received["pull 2"].pop()),
    ("events at", lambda found, *_: swap_first_two(found.received["pull 2"])),
]


def record_of(found, job_id):
    return next(record for record in found.history if record["JobId"] == job_id)


@pytest.mark.parametrize(("row", "forge"), FORGERIES, ids=[row for row, _ in FORGERIES])
def test_the_audit_notices(soaked, row, forge):
    acknowledged, found = soaked[0], copy.deepcopy(soaked[1])
    job_id, job = next((job_id, job) for job_id, job in acknowledged.jobs.items() if job.kind == "plain")
    forge(found, job_id, job.name)
    assert [what for what in problems(acknowledged, found) if what.startswith(row)]


def test_the_audit_notices_an_order_that_was_acknowledged_and_not_carried_out(soaked):
    acknowledged = copy.deepcopy(soaked[0])
    job_id = next(job_id for job_id, job in acknowledged.jobs.items() if job.kind == "plain")
    acknowledged.holds.append((job_id, "never"))
    acknowledged.removals.add(job_id)
    assert list(problems(acknowledged, soaked[1])) == ["holds", "removals"]
