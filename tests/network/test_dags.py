import pytest

from tests.dag.support import Folder

pytestmark = pytest.mark.slow


def test_a_submit_only_member_runs_a_dag_on_a_worker_that_cannot_be_dialled(cluster):
    cluster.manager()
    cluster.member(slots=2, nat=True)
    folder = Folder(cluster.member("submit")).dag(
        """
        JOB gang {
            universe = parallel
            machine_count = 2
            executable = /bin/echo
            arguments = $(Node)
            output = part.$(Node)
        }
        JOB join {
            executable = /bin/cat
            arguments = part.0 part.1
            transfer_input_files = part.0, part.1
            output = whole
            request_memory = 900 TB
        }
        SCRIPT POST join /usr/bin/test -s whole
        PARENT gang CHILD join
        """
    )
    folder.run("--fit")
    assert (folder.path / "whole").read_text() == "0\n1\n"
