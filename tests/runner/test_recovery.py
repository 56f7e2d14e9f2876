"""The runner's life: starting, leaving, and the death of either side."""

import asyncio
import errno
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys

import pytest

from gridcondor.runner import RunnerError, lease_clock
from tests.runner.harness import FOREVER, Site, alive, finish, linux_only, until

CONTAINER = """
import asyncio, os, pathlib, sys
from gridcondor.runner import Runner, Spawn

async def main():
    runner = await Runner.connect(pathlib.Path(sys.argv[1]))
    script = "until [ -e go ]; do sleep 0.01; done; exit 5"
    spawn = Spawn("a", "/bin/sh", ("sh", "-c", script), {"PATH": os.defpath}, sys.argv[2], note="kept")
    print(await runner.start(spawn), flush=True)
    os.killpg(0, 9)

asyncio.run(main())
"""


async def test_one_runner_serves_a_deep_directory_and_leaves_with_its_last_client(site):
    site.directory = site.directory / ("d" * 100) / ("é" * 100)
    first, second = await asyncio.gather(site.connect(), site.connect())
    pid = first.pid
    assert second.pid == pid
    assert stat.S_IMODE(site.directory.stat().st_mode) == 0o700
    await first.close()
    assert (await finish(second, site.shell("a", "true"))).exit_code == 0
    await second.close()
    assert not alive(pid)


async def test_a_job_outlives_a_killed_container(site):
    command = [sys.executable, "-c", CONTAINER, site.directory, site.work]
    container = subprocess.run(command, capture_output=True, start_new_session=True)
    assert container.returncode == -signal.SIGKILL
    runner = await site.connect()
    runner_pid = runner.pid
    assert runner.recovered == {"a": "kept"}
    assert await runner.start(site.shell("a", "exit 1")) == int(container.stdout)
    (site.work / "go").touch()
    assert (await runner.wait("a")).exit_code == 5
    await runner.close()
    assert not alive(runner_pid)


async def test_an_unattended_exit_waits_in_the_journal(site):
    runner = await site.connect()
    runner_pid = runner.pid
    note = "é\n\udc80" + "n" * (16 << 20)
    pid = await runner.start(site.shell("a", f"trap '' TERM; echo > ready; {FOREVER}", note=note))
    await site.line_in("ready")
    runner.stop("a", signal.SIGTERM, 300)
    await runner.close()
    os.kill(pid, signal.SIGUSR1)
    await until(lambda: not alive(runner_pid))

    runner = await site.connect()
    assert runner.recovered == {"a": note}
    outcome = await runner.wait("a")
    assert (outcome.signal, outcome.signalled_by_us, outcome.lost) == (signal.SIGUSR1, True, False)
    runner.acknowledge("a")
    await runner.close()
    assert (site.directory / "journal").stat().st_size < 100
    assert (await site.connect()).recovered == {}


async def test_a_lease_ends_with_no_client_there_unless_it_was_renewed(site):
    runner = await site.connect()
    short, long = [
        await runner.start(site.shell(name, FOREVER, lease_ends=lease_clock() + 300))
        for name in ("short", "long")
    ]
    runner.renew("short", lease_clock() + 0.2)
    await runner.close()
    await until(lambda: not alive(short))
    outcome = await (await site.connect()).wait("short")
    assert (outcome.lease_expired, outcome.signal, outcome.signalled_by_us) == (True, signal.SIGKILL, False)
    assert alive(long)


@linux_only
async def test_the_jobs_of_a_dead_runner_are_killed_and_reported_lost(site):
    neighbour = Site(site.work / "neighbour")
    try:
        bystander = await (await neighbour.connect()).start(neighbour.shell("a", FOREVER))
        runner = await site.connect()
        daemon = "(env -i setsid sh -c 'echo $$ > daemon; exec sleep 300' &)"
        pid = await runner.start(site.shell("a", f"trap '' TERM; {daemon}; exec env -i sleep 300"))
        daemon_pid = await site.pid_in("daemon")
        runner.stop("a", signal.SIGTERM, 300)
        ended = await finish(runner, site.shell("ended", "exit 4"))
        waiting = asyncio.create_task(runner.wait("a"))
        os.kill(runner.pid, signal.SIGKILL)

        outcome = await waiting
        assert (outcome.lost, outcome.signalled_by_us) == (True, True)
        assert (outcome.exit_code, outcome.signal) == (None, None)
        assert (alive(pid), alive(daemon_pid), alive(bystander)) == (False, False, True)
        assert await runner.wait("ended") == ended
    finally:
        await neighbour.clear_up()


async def test_requests_that_a_dead_runner_never_read_are_repeated(site):
    runner = await site.connect()
    await finish(runner, site.shell("old", "true"))
    os.kill(runner.pid, signal.SIGSTOP)
    runner.acknowledge("old")
    starting = asyncio.create_task(runner.start(site.shell("new", FOREVER)))
    await asyncio.sleep(0)
    runner.stop("new", signal.SIGTERM, 300)
    os.kill(runner.pid, signal.SIGKILL)
    assert await starting > 0
    assert (await runner.wait("new")).signal == signal.SIGTERM
    await runner.close()
    assert list((await site.connect()).recovered) == ["new"]


async def test_no_job_runs_twice_when_the_runner_is_killed_under_load(site):
    runner = await site.connect()

    async def slot(number):
        outcomes = {}
        for turn in range(30):
            name = f"{number}.{turn}"
            outcomes[name] = await finish(runner, site.shell(name, f"echo {name} >> ran"))
            runner.acknowledge(name)
            if number == 0 and turn % 10 == 5:
                os.kill(runner.pid, signal.SIGKILL)
        return outcomes

    outcomes = {
        name: outcome for done in await asyncio.gather(*map(slot, range(8))) for name, outcome in done.items()
    }
    ran = (site.work / "ran").read_text().split()
    assert len(ran) == len(set(ran))
    assert {name for name, outcome in outcomes.items() if not outcome.lost} <= set(ran)
    await runner.close()
    assert (await site.connect()).recovered == {}


async def test_deleting_the_directory_ends_the_runner_and_its_jobs(site):
    runner = await site.connect()
    runner_pid = runner.pid
    pid = await runner.start(site.shell("a", FOREVER))
    shutil.rmtree(site.directory)
    assert (await runner.wait("a")).lost
    await until(lambda: runner.pid is None and not alive(runner_pid))
    assert (await runner.start(site.shell("b", "true"))).what == "runner"
    assert not alive(pid)
    assert not site.directory.exists()


@linux_only
async def test_a_failed_journal_write_refuses_the_start_and_loses_no_exit(site):
    runner = await site.connect()
    pid = await runner.start(site.shell("running", FOREVER, note="kept"))
    limit = resource.prlimit(runner.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(runner.pid, resource.RLIMIT_FSIZE, (10, limit[1]))
    failure = await runner.start(site.shell("refused", "touch ran"))
    assert (failure.what, failure.errno) == ("runner", errno.EFBIG)
    os.kill(pid, signal.SIGTERM)
    outcome = await runner.wait("running")

    resource.prlimit(runner.pid, resource.RLIMIT_FSIZE, limit)
    await finish(runner, site.shell("later", "true"))
    await runner.close()
    runner = await site.connect()
    assert runner.recovered == {"running": "kept", "later": ""}
    assert await runner.wait("running") == outcome
    assert not (site.work / "ran").exists()


async def test_a_journal_of_a_newer_version_is_refused_and_kept(site):
    site.directory.mkdir()
    journal = site.directory / "journal"
    journal.write_text("gridcondor-runner-journal 2\nunknown\n")
    with pytest.raises(RunnerError, match="reads version 1"):
        await site.connect()
    assert journal.read_text() == "gridcondor-runner-journal 2\nunknown\n"


async def test_a_runner_of_a_newer_protocol_is_refused(site, monkeypatch):
    def greet(_, writer):
        writer.write(b'{"op":"hello","version":4,"pid":0}\n')
        writer.close()

    site.directory.mkdir()
    monkeypatch.chdir(site.directory)
    async with await asyncio.start_unix_server(greet, "socket"):
        with pytest.raises(RunnerError, match="speaks protocol 4"):
            await site.connect()
