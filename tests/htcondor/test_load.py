"""What the container's clients cost the schedd."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from gridcondor.messages import scheduler as messages
from tests.htcondor.support import HELD

COMMANDS_LOGGED = "SCHEDD_DEBUG = D_COMMAND\nMAX_SCHEDD_LOG = 0"
QUERY = re.compile(r"Calling HandleReq .* for command \d+ \((?:QUERY_JOB_ADS|QUERY_SCHEDD_HISTORY|QMGMT)")


def test_the_schedds_load_does_not_follow_the_number_of_polling_clients(alone):
    rate = 10
    condor = alone(COMMANDS_LOGGED, keys={"queries_per_second": rate})
    log = condor.pool.up().site.folder / "log/SchedLog"
    jobs = condor.submit_all(HELD + "queue 50")
    condor.held(jobs[-1])

    def cost(poll):
        """The schedd's queries, and the seconds, with one client for each job."""
        before, began = len(QUERY.findall(log.read_text())), time.monotonic()
        with ThreadPoolExecutor(len(jobs)) as threads:
            list(threads.map(poll, jobs))
        return len(QUERY.findall(log.read_text())) - before, time.monotonic() - began

    def follow(job_id):
        for _ in range(3):
            assert len(condor.queue(projections=("JobStatus",))) == len(jobs)
            assert condor.call(messages.WaitForJob(job_id, 0)).state.value == "Held"
            assert len(condor.events(job_id)) == 2
            assert condor.data("Scheduler", "totalHeldJobs", int) == [len(jobs)]

    # Those who ask the same share an answer for a second, and waits and events need none.
    queries, seconds = cost(follow)
    assert 1 <= queries <= 3 + seconds
    # Different questions take turns, after a burst of two seconds' worth.
    queries, seconds = cost(condor.job)
    assert queries <= 3 + rate * (2 + seconds)
