"""Homes that were joined when every member was a worker."""

import contextlib
import json
import sqlite3

import pytest

from gridcontainer.security import account_name
from tests.cli.support import Case

pytestmark = pytest.mark.slow

BEFORE_ROLES = """
    ALTER TABLE workers DROP COLUMN roles; ALTER TABLE workers DROP COLUMN users;
    DROP TABLE foreign_containers;
    ALTER TABLE invitations DROP COLUMN roles; ALTER TABLE invitations DROP COLUMN users;
    UPDATE formats SET version = 1 WHERE part IN ('workers', 'invitations');
"""


def test_a_head_and_its_worker_carry_on(cluster):
    head, worker = cluster.manager("submit"), cluster.member(slots=1)
    for pool in worker, head:
        pool.cli("down")
        with contextlib.closing(sqlite3.connect(pool.home.store)) as store:
            store.executescript(BEFORE_ROLES)
    record = json.loads((path := worker.home.path / "pool.json").read_text())
    path.write_text(json.dumps({key: record[key] for key in ("name", "head_url", "head_id", "head_subject")}))
    worker.configure(
        f'[container]\nhost = "{worker.name}"\nservices = ["Startd"]\n[accounts]\nshared = "{account_name()}"'
    )
    head.up()
    worker.up()
    (case := Case(head)).job("pwd", "output = out")
    case.cli("wait", case.submit())
    assert case.read("out").startswith(str(worker.scratch))
    assert [member["roles"] for member in head.json("members")] == [["execute"]]
