"""A DAGMan as its WSDL describes it, through the public client, which knows it by that alone."""

import pytest

import gridcontainer
from gridcondor.messages.common import CONDOR, FileInfo, InvalidJob, UnknownFile
from gridcondor.messages.scheduler import ReadJobFile
from gridcondor.messages.workflows import DagState, NodeStatus, QueryNodes, StartDag
from gridcontainer.client import Client
from gridcontainer.messages import ogsi
from gridcontainer.soap import NotAuthorized
from tests.dag.support import Folder, create
from tests.pool import eventually

DAG = b"""
JOB a {
    executable = /bin/echo
    arguments = hello
    output = a.out
}
JOB b missing.sub
JOB c missing.sub
PARENT a CHILD b
PARENT b CHILD c
"""


def test_node_states_are_events_and_service_data(embedded_pool):
    pool, token = embedded_pool, embedded_pool.user("alice@example.org")
    dagman = gridcontainer.connect("DAGManFactory", url=pool.url, token=token).create()
    with dagman.subscribe("Node", "Dag") as subscription:
        status = dagman.startDag(dagFile="x.dag", file=[{"name": "x.dag", "data": DAG}])
        assert (status["state"], status["counts"]["total"]) == ("Running", 3)
        heard = []
        for notification in subscription:
            heard.append((notification.value.get("name"), notification.value["state"]))
            if heard[-1] == (None, "Failed"):
                break
    assert heard == [
        *((None, "Running"), ("a", "Submitted"), ("a", "Done")),
        *(("b", "Failed"), ("c", "Futile"), (None, "Failed")),
    ]
    alice, bob = (Client(url=pool.url, token=one) for one in (token, pool.user("bob@example.org")))
    nodes = {
        one.name: one
        for one in (e.decode(NodeStatus) for e in alice.service_data(dagman.handle, CONDOR["node"]))
    }
    assert "x.dag:7: cannot read missing.sub" in nodes["b"].detail
    assert alice.call("Scheduler", ReadJobFile(status["jobId"], "a.out")).data == b"hello\n"
    with pytest.raises(UnknownFile):
        alice.call(dagman.handle, ReadJobFile(status["jobId"], "../../../../etc/passwd"))
    with pytest.raises(NotAuthorized):
        bob.call(dagman.handle, QueryNodes())


def test_a_dag_that_is_refused_leaves_nothing(embedded_pool):
    def state():
        count = embedded_pool.client.service_data("DAGManFactory", CONDOR["instanceCount"])[0].decode(int)
        return count, sorted(embedded_pool.scratch.glob("gridcontainer-dag-*"))

    before = state()
    with pytest.raises(InvalidJob, match=r"x\.dag:11: there is no node d"):
        create(embedded_pool.client, StartDag("x.dag", files=(FileInfo("x.dag", data=DAG + b"RETRY d 1"),)))
    assert state() == before


def test_destroying_a_dagman_removes_its_jobs_and_writes_the_rescue_file(embedded_pool):
    folder = Folder(embedded_pool).dag("JOB a job.sub\nSUBDAG EXTERNAL b b.dag\nPARENT a CHILD b")
    folder.write("b.dag", "JOB inner gated.sub")
    dagman = create(client := embedded_pool.client, StartDag("x.dag", str(folder.path)))
    folder.until_started("inner")
    status = client.call(dagman, QueryNodes(-1)).status
    assert status.state is DagState.RUNNING
    client.call(dagman, ogsi.Destroy())
    assert (folder.rescued(), (folder.path / "b.dag.rescue001").exists()) == ("a", True)
    eventually(lambda: not embedded_pool.json("q", "--constraint", f"RootDAGManJobId == {status.job_id}"))
