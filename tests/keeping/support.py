import contextlib
import json
import sqlite3
import zipfile

from gridcondor.common.job_ids import JobId
from gridcondor.messages.scheduler import GetEvents, QueryHistory, QueryJobs, Submit, WaitForJob
from gridcontainer.home import Home

TRUE = "executable = /bin/true\ntransfer_executable = false\n"


def submit(pool, text=TRUE + "queue", to="Scheduler", **options):
    return pool.client.call(to, Submit(text, **options))


def finish(pool, text=TRUE + "queue", to="Scheduler", **options):
    job_ids = submit(pool, text, to, **options).job_ids
    for job_id in job_ids:
        pool.client.call(to, WaitForJob(job_id, 30))
    return job_ids


def ads(pool, history=False, to="Scheduler"):
    page = pool.client.call(to, (QueryHistory if history else QueryJobs)(limit=10_000))
    return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in page.parsed()}


def cluster_of(submitted):
    return JobId.parse(submitted.job_ids[0]).cluster


def events(pool, after=0):
    found = []
    while (reply := pool.client.call("Scheduler", GetEvents(after, 0))).events:
        found, after = [*found, *reply.events], reply.sequence
    return found


def rows(pool, query):
    with contextlib.closing(sqlite3.connect(pool.home.store)) as store, store:
        return store.execute(query).fetchall()


def move_to(pool, name):
    """From now on, the pool's commands use another home."""
    pool.client.close()
    pool.home = Home(pool.home.path.with_name(name))
    pool.client = type(pool.client)(home=pool.home)
    pool.environment["GRIDCONTAINER_HOME"] = str(pool.home.path)


def rewritten(backup, change):
    """A copy, after `change` has been given its manifest and its members."""
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(manifest := json.loads(members.pop("manifest.json")), members)
    with zipfile.ZipFile(copy := backup.with_name("changed.zip"), "w") as archive:
        for name, content in {**members, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, content)
    return copy
