"""The schedd's commit and the container's are two, and the container may die between them."""

import itertools
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import psutil

from gridcondor.classad import ClassAd
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, FileInfo
from gridcontainer.soap import Unavailable
from tests.htcondor.support import retried, stories, workers
from tests.pool import eventually, is_alive


def job(key, **more):
    return Ad(
        text=ClassAd({"Cmd": "/bin/cat", "TransferExecutable": False, "JobStatus": 5, "Key": key, **more})
    )


def plain(condor, key):
    return condor.call(messages.Submit(jobs=(job(key, Iwd="/"),) * 2, submission_id=key)).job_ids


def spooled(condor, key):
    jobs, files = (job(key, In="in", Out="out"),) * 2, (FileInfo("in", data=key.encode()),)
    return condor.call(messages.Submit(jobs=jobs, files=files, submission_id=key)).job_ids


def two_clusters(condor, key):
    transaction = condor.call(messages.BeginTransaction(submission_id=key))
    for _ in range(0 if transaction.committed or transaction.prepared else 2):
        cluster = condor.call(messages.NewCluster(transaction.transaction_id)).cluster_id
        condor.call(messages.AddJobs(transaction.transaction_id, cluster, jobs=(job(key, Iwd="/"),)))
    return condor.call(messages.CommitTransaction(transaction.transaction_id)).job_ids


def queued(site):
    """The ids under each key, by the schedd's own word."""
    found = defaultdict(list)
    for ad in sorted(site.queue(), key=lambda ad: (ad["ClusterId"], ad["ProcId"])):
        found[ad["Key"]].append(f"{ad['ClusterId']}.{ad['ProcId']}")
    return {key: tuple(ids) for key, ids in found.items()}


def test_kills_at_many_moments_of_a_commit_neither_double_nor_orphan_a_job(alone):
    condor = alone()
    pool, site = condor.pool.up(), condor.pool.site
    answers, numbers = {}, itertools.count()

    def until_cut_off(way, name):
        for number in itertools.islice(numbers, 200):
            try:
                answers[key] = way(condor, key := f"{name} {number}")
            except Unavailable:
                return way, key
        raise AssertionError("the container was never killed")

    def written():
        return (site.folder / "spool/job_queue.log").stat().st_size

    # Each caller is at another point of its commit when the schedd has written so much.
    callers = [(way, way.__name__) for way in (plain, spooled, two_clusters)]
    deserters = [(spooled, "deserted"), (two_clusters, "deserted")]
    for amount in 1, 3_000, 8_000, 15_000, 30_000:
        mark = written() + amount
        with ThreadPoolExecutor(5) as threads:
            calls = [threads.submit(until_cut_off, *caller) for caller in callers + deserters]
            eventually(lambda mark=mark: written() >= mark)
            pool.kill()
        pool.up()
        for way, key in (call.result() for call in calls[: len(callers)]):
            answers[key] = retried(lambda way=way, key=key: way(condor, key))

    # What nobody asked about again is whole, with its files and events, or else is gone.
    def is_settled():
        ids = queued(site).values()
        told = stories(condor)
        whole = all(
            len(pair) == 2 and told.get(pair[0]) == told.get(pair[1]) == ["Submit", "Held"] for pair in ids
        )
        return whole and not site.queue("HoldReasonCode =!= 15")

    eventually(is_settled)
    found = queued(site)
    assert {key: ids for key, ids in found.items() if key in answers or "deserted" not in key} == answers
    last = max((key for key in found if key.startswith("spooled")), key=lambda key: int(key.split()[1]))
    condor.call(messages.ReleaseJobs(found[last]))
    for job_id in found[last]:
        condor.finish(job_id)
        assert condor.call(messages.ReadJobFile(job_id, "out")).data == last.encode()


def test_a_commit_that_the_schedd_had_not_yet_read_does_not_land_after_its_retry(alone):
    condor = alone()
    pool, site = condor.pool.up(), condor.pool.site
    first = plain(condor, "first")
    orphans = workers(pool)

    def is_calling():
        return any(
            link.status == psutil.CONN_ESTABLISHED for one in workers(pool) for link in one.net_connections()
        )

    with ThreadPoolExecutor(2) as threads:
        with site.frozen_schedd():
            cut_off = threads.submit(plain, condor, "late")
            eventually(is_calling)
            pool.kill()
            assert isinstance(cut_off.exception(), Unavailable)
        pool.up()
        late = retried(lambda: plain(condor, "late"))
    eventually(lambda: not any(is_alive(one.pid) for one in orphans))
    assert queued(site) == {"first": first, "late": late}
