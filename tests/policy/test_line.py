"""A Shadow's line, to a worker and a Scheduler of the test's own."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from gridcondor.classad import ClassAd
from gridcondor.messages.execution import AssignJob, GetStatus
from gridcondor.messages.scheduler import Heard
from gridcondor.shadow._line import Line
from gridcontainer.soap import NotAuthorized


def test_an_order_that_a_worker_may_have_missed_is_repeated_once_it_is_back():
    worker = Mock(call=AsyncMock(side_effect=["before", NotAuthorized("not now"), "back", "after"]))
    scheduler, repeat = Mock(call=AsyncMock(return_value=Heard(True))), Mock()
    job = ClassAd({"ClusterId": 1, "ProcId": 0, "AttemptLeaseDuration": 1})
    order = AssignJob("1.0-a", job, "gsh://here/Scheduler", "gsh://there/Startd", "claim")
    line = Line(SimpleNamespace(id="here", port=lambda handle: worker), order, scheduler, Mock(), repeat)
    answers = [(asyncio.run(line.call(GetStatus())), repeat.call_count) for _ in range(3)]
    assert answers == [("before", 0), ("back", 1), ("after", 1)]
