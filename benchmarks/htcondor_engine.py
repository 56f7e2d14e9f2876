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
from gridcondor.messages.scheduler import QueryJobs
from tests.htcondor.front import Front
from tests.htcondor.site import Site
from tests.pool import eventually

JOB = "executable = /bin/true\narguments = $(Process)\nrequirements = false\ninitialdir = /tmp\n"
QUERIES = {
    "Query, 5 attributes": ("ClusterId", "ProcId", "JobStatus", "Owner", "QDate"),
    "Query, all attributes": (),
}
# Every job meets each of these, and no answer to an earlier one can stand for it.
CONSTRAINTS = (f"ProcId > {-number}" for number in itertools.count(1))


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def queried(query, decode, jobs):
    """The bindings' ads stay in C++ until they are read, so decoding is timed apart."""
    figures = {}
    for name, names in QUERIES.items():
        got, decoded = [], []
        for _ in range(5):
            answer, seconds = timed(lambda names=names: query(next(CONSTRAINTS), names))
            ads, more_seconds = timed(lambda answer=answer: decode(answer))
            assert len(ads) == jobs, len(ads)
            got.append(seconds)
            decoded.append(seconds + more_seconds)
        figures |= {name: statistics.median(got), f"{name}, as Python values": statistics.median(decoded)}
    return figures


def with_bindings(config, token, jobs):
    os.environ |= {"CONDOR_CONFIG": str(config), "_CONDOR_SEC_TOKEN_DIRECTORY": str(token.parent)}
    import htcondor2

    schedd = htcondor2.Schedd()
    schedd.submit(htcondor2.Submit(JOB + "+Warming = true"))
    schedd.act(htcondor2.JobAction.Remove, "true")
    while schedd.query():
        time.sleep(0.05)
    _, seconds = timed(lambda: schedd.submit(htcondor2.Submit(JOB), jobs))
    return {"Submit": seconds} | queried(
        lambda text, names: schedd.query(text, list(names)),
        lambda ads: json.loads(f"[{','.join(ad.printJson() for ad in ads)}]"),
        jobs,
    )


def bare(site, jobs):
    # A process keeps the first pool and identity that it meets.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(with_bindings, site.config, site.token, jobs).result()


def contained(site, jobs):
    def query(constraint, names):
        request, pages = QueryJobs((), constraint, names, AdFormat.JSON, 10_000), []
        while True:
            page = front.client.call("Scheduler", request)
            pages.append(page.json)
            if not page.next:
                return pages
            request = replace(request, cursor=page.next)

    def decode(pages):
        return [ad for page in pages for ad in json.loads(page)]

    with contextlib.closing(Front(site)) as front:
        front.up()
        with PoolClient(url=front.url, token=front.token) as pool:
            (warming,) = pool.submit(JOB + "queue", spool=False).job_ids
            front.cli("rm", warming)
            pool.wait(warming)
            _, seconds = timed(lambda: pool.submit(f"{JOB}queue {jobs}", spool=False).job_ids)
            # Once this one's end is told, the container has read the event log to its end.
            (marker,) = pool.submit(JOB + "queue", spool=False).job_ids
            front.cli("rm", marker)
            pool.wait(marker)
            eventually(lambda: not site.queue(f"ClusterId == {marker.partition('.')[0]}"))
        return {"Submit": seconds, **queried(query, decode, jobs)}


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
    for name in results[bare][0]:
        theirs, ours = ([one[name] for one in rounds] for rounds in results.values())
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        print(f"| {name} | {spread(theirs)} | {spread(ours)} | {spread(ratios)} |")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
