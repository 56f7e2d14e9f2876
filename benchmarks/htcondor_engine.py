"""The container beside HTCondor's bare bindings.

Run as root from the repository's root, after .ci/htcondor: python -m benchmarks.htcondor_engine
Each side gets a new pool in each round, so that the container's reading of events does not slow its rival.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from gridcondor import PoolClient
from gridcondor.messages.common import AdFormat
from gridcondor.messages.scheduler import QueryJobs, WaitForJob
from tests.htcondor.front import Front
from tests.htcondor.site import Site

JOB = "executable = /bin/true\narguments = $(Process)\nhold = true\ninitialdir = /tmp\n"
QUERIES = {
    "Query, 5 attributes": ("ClusterId", "ProcId", "JobStatus", "Owner", "QDate"),
    "Query, all attributes": (),
}
# Every job meets each of these, and no answer to an earlier one can stand for it.
CONSTRAINTS = (f"ProcId > {-number}" for number in itertools.count(1))


def timed(work, jobs):
    began = time.perf_counter()
    count = work()
    seconds = time.perf_counter() - began
    assert count == jobs, count
    return seconds


def queried(query, jobs):
    return {
        name: statistics.median(
            timed(lambda names=names: query(next(CONSTRAINTS), names), jobs) for _ in range(3)
        )
        for name, names in QUERIES.items()
    }


def with_bindings(config, token, jobs):
    os.environ |= {"CONDOR_CONFIG": str(config), "_CONDOR_SEC_TOKEN_DIRECTORY": str(token.parent)}
    import htcondor2

    schedd = htcondor2.Schedd()
    schedd.submit(htcondor2.Submit(JOB + "+Warming = true"))
    schedd.act(htcondor2.JobAction.Remove, "true")
    while schedd.query():
        time.sleep(0.05)
    submit = timed(lambda: schedd.submit(htcondor2.Submit(JOB), jobs).num_procs(), jobs)
    return {"Submit": submit, **queried(lambda text, names: len(schedd.query(text, list(names))), jobs)}


def bare(site, jobs):
    # A process keeps the first pool and identity that it meets.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(with_bindings, site.config, site.token, jobs).result()


def contained(site, jobs):
    def query(constraint, names):
        request, count = QueryJobs((), constraint, names, AdFormat.JSON, 10_000), 0
        while True:
            page = front.client.call("Scheduler", request)
            count += len(json.loads(page.json))
            if not page.next:
                return count
            request = replace(request, cursor=page.next)

    def submit():
        submitted.extend(pool.submit(f"{JOB}queue {jobs}", spool=False).job_ids)
        return len(submitted)

    submitted = []
    with contextlib.closing(Front(site)) as front:
        front.up()
        with PoolClient(url=front.url, token=front.token) as pool:
            (warming,) = pool.submit(JOB + "queue", spool=False).job_ids
            front.cli("rm", warming)
            pool.wait(warming)
            seconds = timed(submit, jobs)
        front.client.call("Scheduler", WaitForJob(submitted[-1], 60))
        return {"Submit": seconds, **queried(query, jobs)}


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    results = {bare: [], contained: []}
    for _ in range(options.rounds):
        for side, rounds in results.items():
            with Site(slots=1) as site:
                rounds.append(side(site, options.jobs))
    print(f"| {options.jobs:,} jobs | Bindings, s | Container, s | Ratio |\n|---|---|---|---|")
    for name in "Submit", *QUERIES:
        theirs, ours = ([one[name] for one in rounds] for rounds in results.values())
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        print(f"| {name} | {spread(theirs)} | {spread(ours)} | {spread(ratios)} |")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
