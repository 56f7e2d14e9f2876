"""How often the Reviewer comes back to jobs, on clocks of the test's own."""

import itertools
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded import _reviewer
from gridcondor.engines.embedded._stages import Review, Stage
from gridcondor.engines.embedded._tables import Job


@pytest.mark.parametrize(("cost", "pauses"), [(0.001, [1, 1, 1]), (0.5, [5, 10, 15])])
def test_costly_rules_share_a_tenth_of_the_processor(monkeypatch, cost, pauses):
    clocks = SimpleNamespace(time=lambda: 0, thread_time=itertools.count(0, cost).__next__)
    monkeypatch.setattr(_reviewer, "time", clocks)
    container, queue = Mock(), Mock(get=lambda job_id: Job(job_id, Stage.RUNNING))
    reviewer = _reviewer.Reviewer(container, queue, Mock(review=Mock(return_value=Review(again=1))))
    for proc in range(3):
        reviewer._review(JobId(1, proc))
    assert [call.args[1] for call in container.deadlines.set.call_args_list] == pauses
