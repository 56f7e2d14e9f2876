"""What the container's clients cost the schedd."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from gridcondor.messages import scheduler as messages
from tests.htcondor.support import HELD

COMMANDS_LOGGED = "SCHEDD_DEBUG = D_COMMAND\nMAX_SCHEDD_LOG = 0"
QUERY = re.compile(r"Calling HandleReq .* for command \d+ \((?:QUERY_JOB_ADS|QUERY_SCHEDD_HISTORY|QMGMT)")


def test_polling_by_many_clients_costs_the_schedd_no_more_than_by_one(alone):
    condor = alone(COMMANDS_LOGGED)
    log = condor.pool.up().site.folder / "log/SchedLog"
    jobs = condor.submit_all(HELD + "queue 30")
    condor.held(jobs[-1])

    def queries():
        return len(QUERY.findall(log.read_text()))

    def poll(job_id):
        """As a client would that follows a job of its own."""
        for _ in range(5):
            assert len(condor.queue(job_id)) == 1
            assert len(condor.queue(projections=("JobStatus",))) == len(jobs)
            assert condor.call(messages.WaitForJob(job_id, 0)).state.value == "Held"
            assert len(condor.events(job_id)) == 2
            assert condor.data("Scheduler", "totalHeldJobs", int) == [len(jobs)]

    before, began = queries(), time.monotonic()
    assert before, "the schedd's log no longer names its commands"
    with ThreadPoolExecutor(len(jobs)) as threads:
        list(threads.map(poll, jobs))
    # A few kinds of query, each repeated about once a second, however many ask.
    assert queries() - before <= 4 * (1 + time.monotonic() - began)
