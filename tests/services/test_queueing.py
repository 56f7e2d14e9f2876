"""How DAGs and managed jobs queue their jobs, when the Scheduler's transaction runs out meanwhile."""

import asyncio

import pytest

from gridcondor.common import patience
from gridcondor.common.queueing import queue_once
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import InvalidJob, UnknownTransaction
from gridcontainer.soap import Unavailable

LAPSED = messages.Transaction("one", expires=0)
SUBMITTED = messages.Submitted(("1.0",), 1)


class Scheduler:
    def __init__(self, answers):
        self._answers = iter(answers)

    async def call(self, request):
        if isinstance(answer := next(self._answers), Exception):
            raise answer
        return answer


def queue(*answers):
    port = patience.PatientPort(Scheduler(answers))
    return asyncio.run(
        queue_once(port, "key", lambda transaction: port.call(messages.NewCluster(transaction)))
    )


def test_time_spent_waiting_for_the_scheduler_is_not_the_jobs_fault(monkeypatch):
    monkeypatch.setattr(patience, "_SHORTEST_PAUSE_SECONDS", 0)
    first_try = LAPSED, Unavailable("the disk is full"), UnknownTransaction("it ran out")
    assert queue(*first_try, LAPSED, messages.Cluster(1), SUBMITTED) == SUBMITTED
    with pytest.raises(InvalidJob, match="took too long to read"):
        queue(*first_try, LAPSED, UnknownTransaction("it ran out"))
