"""A user's requests stay within the transactions that the Scheduler gives one user."""

import asyncio
from unittest.mock import AsyncMock, MagicMock

import pytest

from gridcondor.classad import ClassAd
from gridcondor.gram import _queueing
from gridcondor.gram._states import Part
from gridcondor.gram._workshop import Workshop
from gridcondor.messages.scheduler import Submitted


@pytest.mark.parametrize(("jobs", "transactions"), [(1, 0), (2, _queueing.OPEN_TRANSACTIONS)])
def test_many_requests_open_few_transactions_and_one_job_needs_none(jobs, transactions, monkeypatch):
    answer, under_way, counts = MagicMock(Submitted, job_ids=(), warnings=()), set(), [0]

    async def queue_once(scheduler, key, stage):
        under_way.add(stage)
        counts.append(len(under_way))
        await asyncio.sleep(0)
        under_way.remove(stage)
        return answer

    def queue(workshop):
        record = MagicMock()
        record.terms.owner, record.service.handle = "alice", "gsh://here/ManagedJob/1"
        record.terms.scheduler().call = AsyncMock(return_value=answer)
        queueing = workshop.run_of(record, MagicMock()).queueing
        return queueing.queue({Part(0, "pool"): MagicMock()}, {0: [ClassAd() for _ in range(jobs)]})

    async def scenario():
        workshop = Workshop(*(MagicMock() for _ in range(4)))
        await asyncio.gather(*(queue(workshop) for _ in range(40)))

    monkeypatch.setattr(_queueing, "queue_once", queue_once)
    asyncio.run(scenario())
    assert max(counts) == transactions
