"""A runner that the first release started, and that jobs have kept alive."""

import signal
import subprocess

import pytest

from gridcondor.runner import lease_clock, link
from tests.pool import ROOT
from tests.runner.harness import FOREVER, alive, finish, until

pytestmark = pytest.mark.slow

RELEASE = "c2448cd"


async def old_runner(site, monkeypatch):
    source = site.work / "old"
    source.mkdir()
    command = ["git", "-C", ROOT, "archive", f"{RELEASE}:services/gridcondor/runner"]
    if (archive := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("this copy of the source lacks its history")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    with monkeypatch.context() as patch:
        patch.setattr(link, "_PROGRAM", source / "__main__.py")
        return await site.connect()


async def test_it_keeps_leases_and_makes_way_once_it_has_no_jobs(site, monkeypatch):
    runner = await old_runner(site, monkeypatch)
    old = runner.pid
    await runner.start(site.shell("leased", FOREVER, lease_ends=lease_clock() + 300))
    assert not runner.suspend("leased", True)
    runner.renew("leased", lease_clock() + 0.1)
    assert (await runner.wait("leased")).lease_expired
    runner.acknowledge("leased")
    await until(lambda: runner.pid not in (old, None))
    assert (await finish(runner, site.shell("next", "exit 3"))).exit_code == 3
    assert runner.suspend("next", True)


async def test_it_kills_only_leased_jobs_when_the_container_goes(site, monkeypatch):
    runner = await old_runner(site, monkeypatch)
    leased = await runner.start(site.shell("leased", FOREVER, lease_ends=lease_clock() + 300))
    kept = await runner.start(site.shell("kept", FOREVER))
    await runner.close()
    await until(lambda: not alive(leased))
    assert alive(kept)


async def test_a_job_that_goes_on_from_a_checkpoint_keeps_its_output(site, monkeypatch):
    runner = await old_runner(site, monkeypatch)
    (out := site.work / "out").write_text("before\n")
    script = "trap 'exit 85' USR1; echo after; while :; do sleep 0.02; done"
    await runner.start(site.shell("leg", script, stdout=str(out), append=True))
    await until(lambda: out.read_text() == "before\nafter\n")
    runner.prompt("leg", signal.SIGUSR1)
    exit = await runner.wait("leg")
    assert (exit.exit_code, exit.signalled_by_us) == (85, True)
