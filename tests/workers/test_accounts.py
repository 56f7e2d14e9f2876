"""Nodes and workers in a multi-user container."""

import os

import pytest

from gridcondor import PoolExecutor
from tests.accounts.conftest import alice, make_pool, site
from tests.accounts.support import ALICE
from tests.parallel.support import parallel

__all__ = ["alice", "make_pool", "site"]

pytestmark = pytest.mark.slow


def test_nodes_and_workers_run_as_their_owner(alice, monkeypatch):
    alice.finish(alice.submit(parallel(2, "shell = id -u", "output = out.$(Node)")))
    assert [int(alice.read(f"out.{node}")) for node in range(2)] == [ALICE] * 2

    body = """
        [ -n "$_CONDOR_WORKER_CLASS" ] && exec condor_workers send master $(id -u)
        condor_workers request 1 && condor_workers receive && condor_workers receive 1
        """
    alice.finish(alice.script(body, "max_workers = 1"))
    assert alice.read("out").endswith(f" {ALICE}\n")

    monkeypatch.chdir(alice.folder)
    with PoolExecutor(1, url=alice.pool.url, token=alice.token) as pool:
        assert pool.submit(os.getuid).result() == ALICE
