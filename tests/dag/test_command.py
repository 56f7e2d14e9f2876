"""A DAG through the command, on a container that the tests share."""

import os
import shutil
import signal

import pytest

from gridcondor.classad import parse_ads
from tests.dag.support import Folder
from tests.pool import ROOT, eventually, is_alive


@pytest.fixture
def folder(shared_pool):
    return Folder(shared_pool)


def test_the_example_runs_from_cold(pool):
    shutil.copytree(ROOT / "examples/dag", pool.folder, dirs_exist_ok=True)
    assert pool.cli("run", "primes.dag").stdout.endswith("4 nodes: 4 done\nThe DAG succeeded.\n")
    assert (pool.folder / "total.count").read_text() == "25997\n"
    assert pool.home.address() is None


def test_nodes_get_the_submitters_environment_and_options_and_files_written_meanwhile(folder):
    folder.write("make.sh", '#!/bin/sh\nsed "s/WHO/$WHO-$EXTRA/" template > sub/made.sub\n')
    folder.write("sub/keep", "")
    folder.write(
        "template",
        """
        executable = /bin/sh
        arguments = "-c 'echo WHO $SEEN $(given) $(forced) $(var)'"
        forced = file
        getenv = true
        request_memory = 900 TB
        output = out
        queue
        """,
    )
    folder.dag(
        """
        ENV SET EXTRA=extra
        SET_JOB_ATTR Project = "mine"
        JOB maker {
            executable = make.sh
            universe = local
            getenv = true
        }
        SUBDAG EXTERNAL user below.dag
        PARENT maker CHILD user
        """
    )
    folder.write(
        "below.dag", 'JOB made made.sub DIR sub\nVARS made var="node" forced="node"\nPRIORITY made 4'
    )
    done = folder.run("given=1", "var=2", "--set", "forced=3", "--fit", env={"WHO": "me", "SEEN": "seen"})
    assert (folder.path / "sub/out").read_text() == "me-extra seen 1 3 node\n"
    assert "--fit: made.sub:" in done.stderr
    made, above = (
        folder.pool.json("history", "--constraint", one)[0]
        for one in ('DAGNodeName == "made"', 'Project == "mine"')
    )
    assert (made["JobPrio"], made["JobBatchName"]) == (4, f"x.dag+{above['ClusterId']}")
    assert (above["DAG_NodesDone"], above["ExitCode"]) == (2, 0)


def test_a_failure_is_told_with_its_cause_and_place(folder):
    folder.write("sub/bad.sub", 'executable = /bin/true\narguments = --until "2031-02-03 04:05"\nqueue')
    folder.write("loud.sh", "#!/bin/sh\necho out\necho no licence >&2\nexit 3")
    folder.write("below.dag", "JOB deep nowhere.sub")
    folder.dag(
        """
        JOB quoted bad.sub DIR sub
        JOB inline {
            executable = /bin/true

            request_memory = much more
        }
        JOB scripted job.sub
        SCRIPT DEBUG debug.txt STDERR PRE scripted loud.sh
        JOB unscripted job.sub
        SCRIPT PRE unscripted absent.sh
        SUBDAG EXTERNAL below below.dag
        JOB huge job.sub
        VARS huge request_memory="900TB"
        JOB after job.sub
        PARENT quoted CHILD after
        NODE_STATUS_FILE status
        DOT x.dot UPDATE
        """
    )
    said = folder.run(expect=1).stderr
    for cause in (
        "Node quoted failed: it could not be submitted: sub/bad.sub:2: ",
        "Node inline failed: it could not be submitted: x.dag:5: ",
        "Node scripted failed: its PRE script exited with 3 (no licence)",
        "absent.sh: No such file or directory",
        "  Node deep failed: it could not be submitted: below.dag:1: cannot read nowhere.sub",
        "can never match in this pool",
        "The DAG failed: 6 of its 7 nodes failed.",
    ):
        assert cause in said
    whole, *nodes, end = parse_ads((folder.path / "status").read_text())
    assert (whole["DagStatus"], whole["NodesFailed"], whole["NodesFutile"], end["NextUpdate"]) == (6, 6, 1, 0)
    assert "\"--until '2031-02-03 04:05'\"" in nodes[0]["StatusDetails"]
    assert '"quoted" [shape=box label="quoted (E)"];' in (dot := (folder.path / "x.dot").read_text())
    assert '"quoted" -> "after";' in dot
    assert (folder.path / "debug.txt").read_text().endswith("Cmd='loud.sh'\nno licence\n")
    assert not list(folder.path.glob(".*"))


def test_ctrl_c_stops_jobs_and_scripts_and_writes_the_rescue_file(folder):
    folder.write("pid.sh", "#!/bin/sh\necho $$ > pid\nexec ./gate.sh script")
    folder.dag(
        """
        JOB a job.sub
        JOB b gated.sub
        JOB c job.sub
        SCRIPT PRE c pid.sh
        PARENT a CHILD b c
        FINAL last job.sub
        VARS last words="$(DAG_STATUS)"
        """
    )
    with folder.start() as run:
        folder.until_started("b", "script")
        run.send_signal(signal.SIGINT)
        assert "Wrote x.dag.rescue001" in run.communicate(timeout=60)[1]
    assert (run.returncode, folder.rescued(), folder.trace("last")) == (130, "a", ["4"])
    assert not is_alive(int((folder.path / "pid").read_text()))
    assert folder.pool.json("q") == []
    for name in "b", "script":
        folder.let_go(name)
    assert "Going on from x.dag.rescue001" in folder.run().stdout
    assert (len(folder.trace("a")), len(folder.trace("c"))) == (1, 1)
    folder.run("--force")
    assert len(folder.trace("a")) == 2
    assert [path.name for path in folder.path.glob("*rescue*")] == ["x.dag.rescue001.old"]


def test_throttles_and_priorities_decide_the_order(folder):
    nodes = "".join(f"JOB {name} gated.sub\nPRIORITY {name} {n}\n" for n, name in enumerate("abcd"))
    cluster = folder.dag(nodes + "CATEGORY c few\nCATEGORY d few\nMAXJOBS few 1").submit(
        "--knob", "DAGMAN_MAX_JOBS_SUBMITTED=2"
    )

    def submitted():
        return sorted(name for name, node in folder.nodes(cluster).items() if node["state"] == "Submitted")

    folder.until_started("d", "b")
    assert submitted() == ["b", "d"]
    folder.let_go("d")
    folder.until_started("c")
    assert submitted() == ["b", "c"]
    eventually(lambda: "Node d: Done" in folder.cli("tail", cluster).stdout)
    for name in "abc":
        folder.let_go(name)
    folder.cli("wait")
    assert "x.dag: succeeded. 4 nodes: 4 done" in folder.cli("dag", cluster).stdout


def test_a_held_dag_starts_nothing_until_it_is_released(folder):
    cluster = folder.dag("JOB a gated.sub\nJOB b job.sub\nPARENT a CHILD b").submit("--submission-id", "once")
    assert folder.submit("--submission-id", "once") == cluster
    assert f"x.dag is running already, as job {cluster}.0" in folder.cli("submit", "x.dag", expect=1).stderr
    folder.until_started("a")
    folder.cli("hold", cluster)
    folder.let_go("a")
    eventually(lambda: folder.nodes(cluster)["a"]["state"] == "Done")
    assert (folder.pool.json("dag", cluster)["state"], folder.nodes(cluster)["b"]["state"]) == (
        "Held",
        "Ready",
    )
    folder.cli("release", cluster)
    folder.cli("wait", cluster)
    assert folder.trace("b") == [""]


def test_a_held_node_runs_its_script_and_ends_the_wait_and_a_second_run_joins_in(folder):
    folder.dag('JOB a gated.sub\nVARS a hold="true"\nSCRIPT HOLD a step.sh held 0 $NODE')
    said = folder.run(expect=1).stderr
    assert "The DAG waits for node a" in said
    assert folder.trace("held") == ["a"]
    folder.cli("release", "--constraint", 'DAGNodeName == "a"')
    with folder.start() as again:
        assert "is running already" in again.stdout.readline()
        folder.let_go("a")
        assert again.wait(60) == 0
    assert folder.trace("a") == ["started"]


def test_a_slow_submit_file_is_not_taken_for_a_dag_that_is_stuck(folder):
    folder.write("slow.sh", "sleep 3")
    folder.dag(
        """
        JOB slow {
            include command : /bin/sh slow.sh
            executable = /bin/true
        }
        SERVICE idle job.sub
        VARS idle hold="true"
        """
    )
    assert folder.run().stdout.endswith("The DAG succeeded.\n")


def test_a_dag_sent_to_a_remote_container_runs_in_a_sandbox_and_its_files_come_back(folder):
    pool = folder.pool
    folder.write("data/in.txt", "3\n")
    folder.write("run/secret", "not named by the DAG")
    folder.write("run/extra/hint", "hint\n")
    folder.write("run/extra/raw", "raw\n")
    for name in "loop", "again":
        (folder.path / "run/extra" / name).symlink_to(".")
    folder.write(
        "run/pre.sh",
        "#!/bin/sh\npwd > where\nls > seen\ncp extra/hint hinted\necho $GRIDCONTAINER_TOKEN >token\n"
        "mv extra/raw renamed\ncp -p extra/hint copied",
    )
    folder.write("run/n/twice.sh", "#!/bin/sh\nexpr 2 '*' $(cat $1)")
    folder.write("run/n/logs/keep", "")
    folder.write(
        "run/n/twice.sub",
        """
        executable = twice.sh
        arguments = $Fnx(in)
        transfer_input_files = $(in)
        output = logs/$(JOB)
        queue
        """,
    )
    folder.write(
        "run/x.dag",
        """
        JOB a twice.sub DIR n
        VARS a in="../../data/in.txt"
        JOB b twice.sub DIR n
        VARS b in="logs/a"
        JOB c missing.sub NOOP
        SCRIPT PRE c pre.sh
        SCRIPT POST c /usr/bin/test -e go
        PARENT a CHILD c
        PARENT c CHILD b
        """,
    )
    here = folder.path / "run"
    remote = {"cwd": here, "env": {"GRIDCONTAINER_URL": pool.url, "GRIDCONTAINER_TOKEN": pool.token}}
    pool.cli("run", "x.dag", "--upload", "extra", expect=1, **remote)
    assert [(here / name).read_text() for name in ("n/logs/a", "hinted", "token")] == ["6\n", "hint\n", "\n"]
    assert [(here / name).read_text() for name in ("renamed", "copied", "extra/raw")] == [
        "raw\n",
        "hint\n",
        "raw\n",
    ]
    assert (here / "extra/hint").stat().st_mtime <= (here / "x.dag").stat().st_mtime  # Not fetched.
    assert (here / "where").read_text().startswith(f"{pool.scratch}/gridcontainer-dag-")
    assert "secret" not in (here / "seen").read_text()
    assert "DONE a" in (here / "x.dag.rescue001").read_text()
    assert not list(pool.scratch.glob("gridcontainer-dag-*"))

    (here / "go").touch()
    (here / "n/logs/a").write_text("5\n")
    cluster = pool.cli("submit", "x.dag", "--upload", "extra", "--json", **remote).stdout
    cluster = parse_ads(cluster)[0]["ClusterId"]
    pool.cli("wait", cluster, **remote)
    pool.cli("fetch", cluster, **remote)
    assert (here / "n/logs/b").read_text() == "10\n"


def test_a_debug_file_that_cannot_be_written_is_told_and_a_pipe_is_refused(folder):
    folder.dag("JOB a job.sub NOOP\nSCRIPT DEBUG job.sub/log ALL PRE a /bin/echo hello")
    assert "cannot write the log" in folder.run().stderr
    os.mkfifo(folder.path / "pipe")
    assert "x.dag:1: cannot read pipe: it is not a regular" in folder.dag("INCLUDE pipe").run(expect=2).stderr


def test_a_wait_says_that_a_sent_dags_files_are_still_in_the_sandbox(folder):
    folder.write("x.sub", "executable = /bin/true\nhold = true\nqueue\n")
    cluster = folder.dag("JOB a x.sub").submit("--spool")
    assert f"`gridcontainer fetch {cluster}` gets its files" in folder.cli("wait", cluster, expect=1).stderr
    folder.cli("rm", cluster)
