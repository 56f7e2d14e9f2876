from pathlib import Path
from types import SimpleNamespace

import pytest

from gridcondor import PoolClient
from gridcondor.client.dag_file import DagFile, DagOptions
from gridcondor.client.dag_inputs import DagInputs
from gridcondor.client.dag_start import DagStart
from gridcondor.transfer import TransferError
from tests.dag.support import Folder


@pytest.mark.parametrize("spool", [False, True])
def test_a_dag_is_submitted_as_a_submit_file_is(embedded_pool, spool):
    folder = Folder(embedded_pool, **{"extra.txt": "more\n"}).dag(
        """
        JOB a {
            executable = /bin/echo
            arguments = $(word)
            output = a.out
        }
        SCRIPT POST a post.sh
        """
    )
    folder.write("post.sh", "#!/bin/sh\ncat extra.txt >> a.out")
    folder.write("x.dag.rescue001", "DONE a")
    options = {"folder": folder.path, "variables": {"word": 7}, "force": True, "spool": spool}
    options |= {
        "knobs": {"DAGMAN_NOTHING": 1},
        "uploads": ["extra.txt"] * spool,
        "submission_id": folder.path.name,
    }
    with PoolClient(home=embedded_pool.home.path) as pool:
        first, again = (pool.submit(folder.path / "x.dag", **options) for _ in range(2))
        assert (first.repeated, again.repeated, again.job_ids) == (False, True, first.job_ids)
        assert "DAGMAN_NOTHING" in first.warnings[0]
        assert [one.succeeded for one in pool.wait(first, timeout=50)] == [True]
        assert [event.type for event in pool.events(again, timeout=50)] == ["Submit", "Execute", "Terminated"]
        assert folder.path / "x.dag.dagman.out" in pool.fetch(first, folder.path)
    assert (folder.path / "a.out").read_text() == "7\nmore\n"


def test_each_parallel_nodes_input_and_a_jobs_own_plug_in_are_sent(tmp_path):
    files = {
        "x.dag": "JOB a a.sub",
        "a.sub": "universe = parallel\nmachine_count = 2\nexecutable = /bin/cat\ninput = in.$(Node)\n"
        "transfer_plugins = own = plug.sh\nqueue",
        **dict.fromkeys(("in.0", "in.1", "plug.sh", "other"), ""),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    sent = DagInputs(DagFile("x.dag", DagOptions(), str(tmp_path)), print).files.values()
    assert {Path(one.name).name for one in sent if not one.directory} == set(files) - {"other"}


def test_what_cannot_be_a_dag_is_refused(tmp_path):
    (tmp_path / "job.sub").write_text("executable = /bin/true\nqueue")
    (tmp_path / "x.dag").write_text("JOB a job.sub\nPARENT a CHILD b")
    pool = PoolClient(home=tmp_path / "home")
    for description, options, cause in (
        ("x.dag", {}, "pass Path"),
        ("JOB a job.sub\n", {}, "must be given as a file"),
        (tmp_path / "x.dag", {"folder": tmp_path}, "^x.dag:2: there is no node b"),
        (tmp_path / "job.sub", {"force": True}, "are for DAGs"),
    ):
        with pytest.raises(ValueError, match=cause):
            pool.submit(description, **options)


def test_a_container_cannot_name_a_place_outside_the_dags_folders(tmp_path):
    start = DagStart(SimpleNamespace(), DagFile("x.dag", DagOptions(), str(tmp_path)), False, None, print)
    assert Path(start.place("a/../b/c")) == tmp_path / "b/c"
    for name in "../x", "/etc/x", "//etc/x", f"{tmp_path}x/y":
        with pytest.raises(TransferError):
            start.place(name)
