"""Attempts at a job, in the embedded engine. The rest of the queue is in tests/contract."""

from gridcondor.messages.execution import Ending, Outcome, ReportAttempt
from gridcontainer.messages import ogsi
from tests.pool import is_alive


def test_destroying_a_shadow_evicts_its_job(condor):
    job = condor.gated()
    condor.call(ogsi.Destroy(), condor.job(job)["ShadowHandle"])
    assert not is_alive(condor.starts()[0])
    condor.until_started(job, times=2)


def test_a_report_from_another_attempt_is_ignored(condor):
    job = condor.gated()
    condor.call(ReportAttempt(job, "stale", outcome=Outcome(Ending.EXITED)))
    assert condor.job(job)["JobStatus"] == 2
