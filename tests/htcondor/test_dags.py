"""The scenarios under the real `condor_submit_dag`, and our DAGMan in front of a real schedd."""

import re

import pytest

from tests.dag.scenarios import SCENARIOS, ending_in
from tests.dag.support import Folder, endings_of, side_by_side
from tests.htcondor.site import ALICE, SERVICE, public_folder
from tests.pool import eventually

QUICK = ["DAGMAN_USE_STRICT=0", "DAGMAN_USER_LOG_SCAN_INTERVAL=1", "DAGMAN_MAX_SUBMIT_ATTEMPTS=1"]


def under_htcondor(site, folder):
    """Returns the exit code."""
    log = folder / "x.dag.dagman.log"
    log.unlink(missing_ok=True)
    knobs = " ".join(f"_CONDOR_{one}" for one in QUICK)
    site.run(
        "condor_submit_dag", "-update_submit", "-insert_env", f'"{knobs}"', "x.dag", user=ALICE, cwd=folder
    )
    ended = re.compile(r"(?m)^005 .*\n.*return value (\d+)")
    return int(eventually(lambda: log.exists() and ended.search(log.read_text()), 100)[1])


@pytest.fixture(scope="module")
def real_endings(htcondor_site):
    def endings(name):
        SCENARIOS[name].write(folder := public_folder(htcondor_site.folder))
        return [ending_in(folder, under_htcondor(htcondor_site, folder)) for _ in SCENARIOS[name].endings]

    return side_by_side(endings, SCENARIOS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_scenarios_endings_are_htcondors(real_endings, name):
    assert real_endings[name] == SCENARIOS[name].endings


def test_they_are_the_same_in_front_of_a_real_schedd(htcondor_pool):
    names = ["rescue", "abort", "several jobs", "parts"]
    found = side_by_side(lambda name: endings_of(name, htcondor_pool), names)
    assert found == {name: SCENARIOS[name].endings for name in names}


def test_each_dagman_goes_on_from_the_others_rescue_file(htcondor_site, htcondor_pool):
    folder = Folder(htcondor_pool).dag(
        """
        JOB a job.sub
        JOB b job.sub
        JOB c job.sub
        JOB d job.sub
        VARS c codes="1,0"
        VARS d codes="1,0"
        PARENT a b CHILD c d
        PARENT c CHILD d
        """
    )
    for name in "abcd":
        folder.write(f"{name}.trace", "").chmod(0o666)
    folder.run(expect=1)
    (folder.path / "x.dag.dagman.out").unlink()
    assert under_htcondor(htcondor_site, folder.path) == 1
    (folder.path / "x.dag.dagman.log").unlink()
    assert "Going on from x.dag.rescue002" in folder.run().stdout
    assert [len(folder.trace(name)) for name in "abcd"] == [1, 1, 2, 2]


def test_htcondors_own_commands_show_and_steer_a_dag(htcondor_site, htcondor_pool):
    folder = Folder(
        htcondor_pool, **{"n.sub": "executable = /bin/echo\narguments = $(Cluster)\noutput = out\nqueue"}
    )
    cluster = folder.dag("JOB a n.sub\nJOB b gated.sub\nPARENT a CHILD b").submit()
    folder.until_started("b")
    assert (folder.path / "out").read_text().split() == [str(folder.nodes(cluster)["a"]["cluster_id"])]

    def shown():
        return htcondor_site.run("condor_q", cluster, "-af", "JobStatus", "DAG_NodesDone").stdout.split()

    eventually(lambda: shown() == ["2", "1"])
    htcondor_site.run("condor_rm", cluster, user=SERVICE)
    eventually(lambda: htcondor_pool.json("dag", cluster)["state"] == "Removed")
    assert folder.rescued() == "a"
