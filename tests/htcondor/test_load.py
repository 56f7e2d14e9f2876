"""What the container's clients cost the schedd."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import AdFormat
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


def test_a_long_answer_that_workers_share_is_whole_and_in_order(alone):
    condor = alone()
    nested = '+Deep = [Other = {1, 2}; Text = "a,\\"b"]\n+Twice = Half * 2\n+Half = $(Process)\n'
    jobs = condor.pool.up().site.submit(f"{HELD}{nested}queue 5001")
    condor.held(jobs[-1])
    request = messages.QueryJobs((), "ProcId != 7", ("procid", "Deep", "Twice"), AdFormat.JSON, 2000)
    ads = json.loads((page := condor.call(request)).json)
    while page.next:
        ads += json.loads((page := condor.call(replace(request, cursor=page.next))).json)
    rest = {"Deep": {"Other": [1, 2], "Text": 'a,"b'}, "Twice": "/Expr(Half * 2)/"}
    assert ads == [{"ProcId": proc, **rest} for proc in range(5001) if proc != 7]
