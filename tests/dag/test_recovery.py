import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from gridcondor.messages.common import CONDOR
from gridcondor.messages.workflows import QueryNodes, StartDag
from gridcontainer.client import Client
from tests.dag.support import Folder, create
from tests.pool import eventually

pytestmark = pytest.mark.slow


def test_after_kill_9_nothing_that_finished_or_was_running_runs_again(pool):
    folder = Folder(pool.up("--slots", 2)).dag(
        """
        JOB a job.sub
        JOB b gated.sub
        JOB c job.sub
        SCRIPT PRE c gate.sh pre
        SUBDAG EXTERNAL d d.dag
        JOB e job.sub
        PARENT a CHILD b c d
        PARENT b c d CHILD e
        """
    )
    folder.write("d.dag", "JOB inner gated.sub")
    cluster = folder.submit()
    folder.until_started("b", "pre", "inner")
    pool.kill()
    folder.dag("JOB edited job.sub")
    for name in "b", "pre":
        folder.let_go(name)
    pool.up("--slots", 2)
    folder.until_started("c")
    folder.let_go("inner")
    folder.cli("wait", cluster)
    assert [len(folder.trace(name)) for name in ("a", "b", "pre", "c", "inner", "e", "edited")] == [1] * 6 + [
        0
    ]
    pool.cli("down")
    assert pool.up().json("dag", cluster)["counts"]["done"] == 5


def test_a_kill_spares_a_removed_dags_final_node_and_leaves_a_held_dag_held(pool):
    pool.configure("[container]\nforce_soap = true")
    removed = Folder(pool.up()).dag(
        "SUBDAG EXTERNAL a a.dag\nFINAL last gated.sub\nSCRIPT POST last step.sh post 0 $RETURN"
    )
    removed.write("a.dag", "JOB inner gated.sub\nFINAL tidy gated.sub")
    held = Folder(pool).dag("JOB a gated.sub\nJOB b job.sub\nPARENT a CHILD b")
    gone, paused = removed.submit(), held.submit()
    removed.until_started("inner")
    held.until_started("a")
    pool.cli("hold", paused)
    pool.cli("rm", gone)
    removed.until_started("tidy")
    pool.kill()
    held.let_go("a")
    pool.up()
    eventually(lambda: held.nodes(paused)["a"]["state"] == "Done")
    assert (held.nodes(paused)["b"]["state"], removed.nodes(gone)["last"]["state"]) == ("Ready", "NotReady")
    removed.let_go("tidy")
    removed.until_started("last")
    pool.kill()
    pool.up().cli("release", paused)
    held.until_started("b")
    removed.let_go("last")
    removed.until_started("post")
    assert [removed.trace(name) for name in ("tidy", "last", "post")] == [["started"], ["started"], ["0"]]
    assert sorted(path.name for path in removed.path.glob("*rescue*")) == [
        "a.dag.rescue001",
        "x.dag.rescue001",
    ]


def test_a_run_goes_on_through_kills_at_any_moment(pool):
    names = [f"n{n}" for n in range(24)]
    lines = [f"JOB {name} job.sub\nSCRIPT POST {name} step.sh post.{name} $RETURN" for name in names]
    lines += [f"PARENT {names[n - 2]} CHILD {names[n]}" for n in range(2, len(names))]
    folder = Folder(pool.up("--slots", 2)).dag("\n".join(lines))
    cluster = folder.submit()
    for name in sorted(random.Random(7).sample(names[:20], 3), key=names.index):
        folder.until_started(name)
        pool.kill()
        pool.up("--slots", 2)
    folder.cli("wait", cluster)
    assert {len(folder.trace(one)) for name in names for one in (name, f"post.{name}")} == {1}
    assert len(pool.json("history")) == len(names) + 1


def test_a_script_that_down_stops_runs_again_and_the_startd_can_restart_beside_one(pool):
    folder = Folder(pool.up("--slots", 2)).dag("JOB a job.sub\nSCRIPT PRE a gate.sh pre")
    cluster = folder.submit()
    folder.until_started("pre")
    pool.cli("down")
    pool.up()
    eventually(lambda: len(folder.trace("pre")) == 2)
    for service in "Startd", "Scheduler", "DAGManFactory":
        pool.cli("master", "stop", service)
        pool.cli("master", "start", service)
    folder.let_go("pre")
    folder.cli("wait", cluster)
    assert (len(folder.trace("pre")), len(folder.trace("a"))) == (2, 1)


def test_a_repeated_submission_is_answered_only_once_the_dag_is_queued(pool):
    """The first try is cut short between storing the DAG and queueing its job."""
    folder = Folder(pool.up()).dag("JOB a job.sub")
    request = StartDag("x.dag", str(folder.path), submission_id="once")
    pool.cli("master", "stop", "Scheduler")
    with ThreadPoolExecutor() as threads:
        try:
            threads.submit(create, Client(url=pool.url, token=pool.token), request)
            eventually(
                lambda: pool.client.service_data("DAGManFactory", CONDOR["instanceCount"])[0].decode(int)
            )
            pool.cli("master", "stop", "DAGManFactory")
            pool.cli("master", "start", "DAGManFactory")
            again = threads.submit(create, Client(url=pool.url, token=pool.token), request)
            assert not wait([again], timeout=1).done
        finally:
            pool.cli("master", "start", "Scheduler")
        folder.cli("wait", pool.client.call(again.result(), QueryNodes(-1)).status.job_id)
    assert len(folder.trace("a")) == 1
