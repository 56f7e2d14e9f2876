"""A runner that keeps root decides for itself whom it may become."""

import asyncio
import os
import pwd
import subprocess
import sys

import pytest

from gridcondor.runner import Limits, Spawner, SpawnFailure
from tests.runner.harness import finish

LIMITS = Limits(lowest_uid=1000, container_uid=60_900, container_gid=60_900)
needs_root = pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="needs root on Linux")


@needs_root
async def test_nothing_runs_under_ids_outside_the_limits(site):
    spawner = await asyncio.to_thread(Spawner.as_root, site.directory, LIMITS)
    with spawner.line:
        runner = await site.connect()
        refused = [None, (0, 0), (0, 60_901), (60_901, 0), (1, 1), (60_901, 6), (60_900, 60_901)]
        refused += [(60_901, 60_900), (2**32 - 1, 60_901), (-1, -1), ("60901", "60901")]
        for number, account in enumerate(refused):
            failure = await runner.start(site.shell(f"a{number}", "true", directory="/", account=account))
            assert isinstance(failure, SpawnFailure), account
            assert "the runner refuses the job" in failure.message
            with spawner.start(account, ["/bin/sh", "-c", "echo ran >&0"])[1] as worker:
                assert await asyncio.to_thread(worker.recv, 10) == b"", account
        fit = site.shell("fit", 'test "$(id -u)" = 60901', directory="/", account=(60_901, 60_901))
        assert (await finish(runner, fit)).exit_code == 0
        with spawner.start(fit.account, ["/bin/sh", "-c", "id -u >&0"])[1] as worker:
            assert await asyncio.to_thread(worker.recv, 10) == b"60901\n"


async def test_a_runner_without_limits_does_not_run_anothers_job_as_itself(site):
    failure = await (await site.connect()).start(site.shell("a", "true", account=(60_901, 60_901)))
    assert "only its own account" in failure.message


def test_an_account_keeps_its_groups_but_roots_and_the_containers(monkeypatch):
    nobody = pwd.getpwnam("nobody")
    monkeypatch.setattr(os, "getgrouplist", lambda name, gid: [gid, 0, 44, LIMITS.container_gid])
    assert LIMITS.groups(nobody.pw_uid, nobody.pw_gid) == [nobody.pw_gid, 44]


STOPPED_BEFORE_IT_EXECUTES = """
import os, signal
from gridcondor.runner import Limits, launches
launches.replace_self = lambda *_: os.kill(os.getpid(), signal.SIGSTOP)
table = launches.Launches()
pid = table.begin({"attempt": "a", "account": (60901, 60901)}, 1, Limits(1000, 900, 900))
os.waitpid(pid, os.WUNTRACED)
assert table.settle(()) == {}
table._pending["a"].deadline = 0
assert table.settle(()) == {}
assert os.WTERMSIG(os.waitpid(pid, 0)[1]) == signal.SIGKILL
print(table.settle({"a"})["a"]["message"])
"""


@needs_root
def test_a_start_that_its_user_stops_is_not_waited_for():
    said = subprocess.check_output([sys.executable, "-c", STOPPED_BEFORE_IT_EXECUTES], text=True, timeout=60)
    assert "did not start within 60 seconds" in said
