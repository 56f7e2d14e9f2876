import shutil

import pytest

from tests.keeping.support import ads, finish
from tests.network.support import until

pytestmark = pytest.mark.slow


def test_a_member_works_for_its_restored_manager(cluster):
    head = cluster.manager("submit")
    member = cluster.member(slots=2)
    head.cli("backup", "b.zip")
    head.kill()
    shutil.rmtree(head.home.path)
    head.cli("restore", "b.zip")
    head.up()
    until(lambda: cluster.linked() == {member.name})
    (job,) = finish(head)
    assert ads(head, history=True)[job]["ExitCode"] == 0
