"""A manager and three workers, each in a network namespace, with no disk in common."""

import contextlib
from collections import Counter

import pytest

from gridcondor.client.pool import Pool
from gridcondor.messages.common import CONDOR
from gridcondor.messages.scheduler import GetEvents, QueryHistory, QueryJobs
from tests.cli.support import Case
from tests.network.namespaces import Cable, Namespace
from tests.network.support import Cluster, until

pytestmark = pytest.mark.slow

JOBS = 2000
QUICK = "[network]\nsilence = 3"


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path)
        hub = stack.enter_context(contextlib.closing(Namespace()))
        head = cluster.machine("10.0.0.1")
        spokes = [stack.enter_context(contextlib.closing(Namespace(head.home.path.parent))) for _ in range(3)]
        cluster.cables = [Cable(number, hub, spoke) for number, spoke in enumerate(spokes, 1)]
        hub.ip(f"address add {head.name}/32 dev lo")
        # As behind NAT, the third has an address of its own at which the manager's packets never arrive.
        names = [cluster.cables[0].spoke_address, cluster.cables[1].spoke_address, "10.0.3.77"]
        spokes[2].ip(f"address add {names[2]}/32 dev lo")
        hub.lose_packets_to(names[2], cluster.cables[2].device)

        stack.enter_context(hub.entered())
        stack.callback(cluster.close)
        cluster.manager("submit", config=QUICK, on=head)
        cluster.workers = [cluster.machine(name) for name in names]
        for spoke, worker in zip(spokes, cluster.workers, strict=True):
            spoke.host(worker)
            cluster.member(slots=3, config=QUICK, on=worker)
        yield cluster


@pytest.mark.timeout(600)
def test_each_result_is_recorded_once_through_a_partition_a_killed_worker_and_a_killed_manager(
    site, tmp_path
):
    head, (cut_off, killed, hidden) = site.head, site.workers
    case, pool = Case(head), Pool(head.client)
    ledger, gate = tmp_path / "ledger", tmp_path / "gate"  # The workers cannot see the manager's folders.
    case.job(
        # However fast the machine, the last jobs are still there for the last fault.
        f'[ "$1" -lt {JOBS - 400} ] || [ -e {gate} ] ||'
        f" for _ in $(seq 1000); do [ -e {gate} ] && break; sleep 0.2; done\n"
        f'echo "$1 $_CONDOR_SCRATCH_DIR $$" >> {ledger}; echo "$1 $_CONDOR_SCRATCH_DIR $$"',
        *("arguments = $(Process)", "output = out/$(Process)", "log = log", "job_lease_duration = 20"),
        queue=f"queue {JOBS}",
    )
    (case.folder / "out").mkdir()
    cluster = case.submit()

    def left():
        counts = head.client.service_data("Scheduler", CONDOR["totalIdleJobs"], CONDOR["totalRunningJobs"])
        return sum(count.decode(int) for count in counts)

    def after(jobs):
        goal = max(left() - jobs, 0)
        until(lambda: left() <= goal)

    after(100)
    site.cables[0].cut()
    killed.kill()  # For good.
    until(lambda: site.linked() == {hidden.name})
    # The partition outlasts the lease, so that what the worker has finished meanwhile comes too late.
    stranded = f'regexp("@{cut_off.name}$", RemoteHost)'
    until(lambda: not list(pool.ads(QueryJobs(constraint=stranded))))
    site.cables[0].mend()
    until(lambda: cut_off.name in site.linked())
    gate.touch()
    after(100)
    assert left() > 0, "the jobs ran out before the last fault"
    head.kill()
    head.up()
    while left():
        after(100)
    case.cli("wait", cluster)

    history = list(
        pool.ads(QueryHistory(projections=("ProcId", "ExitCode", "LastRemoteHost", "NumJobStarts")))
    )
    assert sorted((job["ProcId"], job["ExitCode"]) for job in history) == [(n, 0) for n in range(JOBS)]

    ends, sequence = Counter(), 0
    while (page := pool.call(GetEvents(sequence, 0, brief=True))).events:
        ends.update(event.job_id for event in page.events if event.type == "Terminated")
        sequence = page.sequence
    assert ends == {f"{cluster}.{n}": 1 for n in range(JOBS)}
    assert case.read("log").count(" Job terminated.") == JOBS

    # Each output is the whole of one run's, from the worker that the history names.
    runs, scratch = (
        set(ledger.read_text().splitlines(keepends=True)),
        {one.name: one.scratch for one in site.workers},
    )
    for job in history:
        output = case.read(f"out/{job['ProcId']}")
        assert output in runs
        assert output.startswith(f"{job['ProcId']} {scratch[job['LastRemoteHost'].partition('@')[2]]}/")
    places = Counter(job["LastRemoteHost"].partition("@")[2] for job in history)
    assert places.keys() == scratch.keys()
    print(f"{len(runs)} runs; results by worker: {dict(places)}")
