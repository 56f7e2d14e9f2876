"""A runner that the first release started, and that jobs have kept alive."""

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
