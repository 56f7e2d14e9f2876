"""What a job is given, how it ends, and why it may not start."""

import asyncio
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gridcondor.runner import RunnerError, processes
from tests.runner.harness import FOREVER, alive, finish, linux_only, until


async def test_an_exit_is_reported_until_acknowledged(site):
    runner = await site.connect()
    outcome = await finish(runner, site.shell("a", "exit 3"))
    assert (outcome.exit_code, outcome.signal) == (3, None)
    assert not any([outcome.lost, outcome.lease_expired, outcome.signalled_by_us, outcome.core_dumped])
    assert outcome.started <= outcome.ended
    assert await runner.wait("a") == outcome
    runner.acknowledge("a")
    runner.acknowledge("a")
    with pytest.raises(KeyError):
        await runner.wait("a")

    outcome = await finish(runner, site.shell("b", "kill -USR1 $$"))
    assert (outcome.exit_code, outcome.signal, outcome.signalled_by_us) == (None, signal.SIGUSR1, False)


async def test_usage_is_the_jobs_own_even_after_a_large_note(site):
    runner = await site.connect()
    await finish(runner, site.shell("noted", "true", note="n" * (16 << 20)))
    program = "import time; x = b'x' * (80 << 20)\nwhile time.process_time() < 0.1: pass"
    large = await finish(runner, site.shell("large", f'{sys.executable} -S -c "{program}"'))
    small = await finish(runner, site.shell("small", "true"))
    assert large.user_cpu + large.system_cpu >= 0.09
    assert small.max_rss_kib < 64 << 10 < large.max_rss_kib


async def test_streams(site):
    runner = await site.connect()
    (site.work / "in").write_text("input\n")
    (site.work / "out").write_text("left from an earlier run")
    script = "cat; echo error >&2; echo more"
    await finish(runner, site.shell("a", script, stdin="in", stdout="out", stderr="err"))
    await finish(runner, site.shell("b", script, stdout="both", stderr=str(site.work / "both")))
    contents = [(site.work / name).read_text() for name in ("out", "err", "both")]
    assert contents == ["input\nmore\n", "error\n", "error\nmore\n"]


async def test_a_fifo_does_not_hang_the_runner(site):
    runner = await site.connect()
    os.mkfifo(site.work / "pipe")
    assert (await finish(runner, site.shell("a", "cat", stdin="pipe"))).exit_code == 0
    failure = await runner.start(site.shell("b", "true", stdout="pipe"))
    assert (failure.what, failure.errno) == ("stdout", errno.ENXIO)


@linux_only
async def test_a_job_inherits_nothing_from_the_container(site):
    umask, hangup = os.umask(0o077), signal.signal(signal.SIGHUP, signal.SIG_IGN)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGCHLD])
    try:
        runner = await site.connect()
    finally:
        os.umask(umask)
        signal.signal(signal.SIGHUP, hangup)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    environment = {"A": "é\udcff"}
    pid = await runner.start(
        site.shell("a", "", executable="/bin/sleep", argv=("sleep", "300"), environment=environment)
    )
    entry = Path(f"/proc/{pid}")
    await until(lambda: (entry / "environ").read_bytes() and sorted(os.listdir(entry / "fd")) == list("012"))
    given, marker, _ = (entry / "environ").read_bytes().split(b"\0")
    assert given == b"A=\xc3\xa9\xff"
    assert marker.startswith(b"_GRIDCONDOR_ATTEMPT=")
    status = dict(line.split(":", 1) for line in (entry / "status").read_text().splitlines())
    reserved_by_libc = 3 << 31
    assert int(status["SigIgn"], 16) & ~reserved_by_libc == int(status["SigBlk"], 16) == 0
    assert status["Umask"].strip() == "0022"
    assert (entry / "cwd").resolve() == site.work.resolve()
    assert os.getsid(pid) == os.getpgid(pid) == pid
    assert os.getsid(runner.pid) == runner.pid


async def test_start_is_idempotent_across_calls_and_clients(site):
    first, second = await site.connect(), await site.connect()
    spawn = site.shell("a", "echo ran >> count")
    pids = await asyncio.gather(first.start(spawn), first.start(spawn), second.start(spawn))
    outcome = await first.wait("a")
    assert {*pids, await second.start(spawn)} == {pids[0]}
    assert await second.wait("a") == outcome
    assert (site.work / "count").read_text() == "ran\n"


async def test_pipelined_jobs_keep_their_own_results(site):
    runner = await site.connect()
    outcomes = await asyncio.gather(*(finish(runner, site.shell(f"j{n}", f"exit {n}")) for n in range(250)))
    assert [outcome.exit_code for outcome in outcomes] == list(range(250))


async def test_failures_name_the_thing_at_fault(site):
    runner = await site.connect()
    cases = [
        ({"directory": str(site.work / "none")}, "directory", errno.ENOENT),
        ({"directory": "/bin/sh"}, "directory", errno.ENOTDIR),
        ({"executable": "sh"}, "executable", errno.ENOENT),
        ({"stdin": "none"}, "stdin", errno.ENOENT),
        ({"stdin": "."}, "stdin", errno.EISDIR),
        ({"stdout": "none/out"}, "stdout", errno.ENOENT),
        ({"stderr": "a\0b"}, "stderr", errno.EINVAL),
        ({"argv": ("sh", "a\0b")}, "executable", errno.EINVAL),
        ({"environment": {"A=B": ""}}, "executable", errno.EINVAL),
        ({"argv": ("sh", "x" * (3 << 20))}, "executable", errno.E2BIG),
    ]
    for options, what, number in cases:
        failure = await runner.start(site.shell("a", "true", **options))
        assert (failure.what, failure.errno) == (what, number)
    await runner.close()
    assert (await site.connect()).recovered == {}


async def test_bad_scripts_are_explained(site):
    runner = await site.connect()
    script = site.work / "script"
    cases = [
        (b"echo hello\n", 0o755, "no #! line"),
        (b"#!/bin/sh\r\necho hello\r\n", 0o755, "CRLF"),
        (b"#!/no/such/python -u\n", 0o755, "interpreter /no/such/python on its #! line does not exist"),
        (b"\xef\xbb\xbf#!/bin/sh\n", 0o755, "byte order mark"),
        (b"\x7fELF\0\0\0", 0o755, "this kind of machine"),
        (b"#!/bin/sh\n", 0o644, "chmod +x"),
    ]
    for content, mode, explanation in cases:
        script.write_bytes(content)
        script.chmod(mode)
        failure = await runner.start(site.shell("a", "", executable="script"))
        assert (failure.what, failure.path) == ("executable", str(script))
        assert explanation in failure.message


async def test_stop_is_soft_first_even_for_a_suspended_job(site):
    runner = await site.connect()
    pid = await runner.start(site.shell("a", "trap 'exit 7' TERM; sleep 300 & echo $! > child; wait"))
    child = await site.pid_in("child")
    os.kill(pid, signal.SIGSTOP)
    runner.stop("a", signal.SIGTERM, 300)
    outcome = await runner.wait("a")
    assert (outcome.exit_code, outcome.signalled_by_us) == (7, True)
    assert not alive(child)


async def test_stop_kills_a_job_that_ignores_the_signal(site):
    runner = await site.connect()
    await runner.start(site.shell("a", f"trap '' TERM; echo > ready; {FOREVER}"))
    await site.line_in("ready")
    with pytest.raises(ValueError, match="has not ended"):
        runner.acknowledge("a")
    runner.stop("a", signal.SIGTERM, 0.05)
    runner.stop("a", signal.SIGTERM, 300)
    assert (await runner.wait("a")).signal == signal.SIGKILL


async def test_a_stop_that_comes_too_late_is_not_blamed(site):
    runner = await site.connect()
    pid = await runner.start(site.shell("a", FOREVER))
    os.kill(runner.pid, signal.SIGSTOP)
    os.kill(pid, signal.SIGKILL)
    await until(lambda: not alive(pid))
    runner.stop("a", signal.SIGTERM, 0)
    await asyncio.sleep(0)
    os.kill(runner.pid, signal.SIGCONT)
    assert not (await runner.wait("a")).signalled_by_us


@linux_only
@pytest.mark.parametrize("escape", ["", "setsid", "env -i setsid"])
async def test_a_job_takes_its_own_processes_with_it_and_no_others(site, escape):
    runner = await site.connect()
    for name in "ab":
        daemon = f"({escape} sh -c 'sleep 300 & echo $! > {name}; wait' &)"
        await runner.start(site.shell(name, f"{daemon}; {FOREVER}"))
    of_a, of_b = await site.pid_in("a"), await site.pid_in("b")
    runner.stop("a", signal.SIGTERM, 300)
    await runner.wait("a")
    assert (alive(of_a), alive(of_b)) == (False, True)
    runner.stop("b", signal.SIGTERM, 300)
    await runner.wait("b")
    assert not alive(of_b)


@linux_only
async def test_a_process_that_sheds_every_mark_ends_with_the_last_job_that_could_own_it(site):
    runner = await site.connect()
    daemon = "(env -i prlimit --locks=unlimited setsid sh -c 'echo $$ > stray; exec sleep 300' &)"
    await runner.start(site.shell("owner", f"{daemon}; {FOREVER}"))
    stray = await site.pid_in("stray")
    await finish(runner, site.shell("other", "true"))
    assert alive(stray)
    runner.stop("owner", signal.SIGTERM, 300)
    await runner.wait("owner")
    assert not alive(stray)


WITHOUT_SUBREAPER = """
import os, sys, time
from gridcondor.runner import jobs, launch, processes

processes.adopt_orphans()  # only to stand in for init, which in a test container may never reap
table = jobs.Jobs(adopts_orphans=False, workers={})
request = {"executable": "/bin/sh", "argv": ["sh", "-c", "sleep 300 & echo $!; exit 3"], "environment": {},
           "directory": sys.argv[1], "stdin": None, "stdout": "child", "stderr": None,
           "attempt": "a", "lease_ends": None, "memory_limit_kib": None}
table.add(jobs.Job(request, launch.launch(request, 1, os.open(os.devnull, os.O_RDWR)), 1, 0))
while not (exits := table.collect()):
    time.sleep(0.005)
sys.exit(exits[0][1]["exit_code"])
"""


def test_without_a_subreaper_the_process_group_is_still_cleared(tmp_path):
    assert subprocess.run([sys.executable, "-c", WITHOUT_SUBREAPER, tmp_path]).returncode == 3
    assert not alive(int((tmp_path / "child").read_text()))


@linux_only
async def test_children_are_found_on_a_kernel_that_does_not_list_them(site, monkeypatch):
    runner = await site.connect()
    pid = await runner.start(site.shell("a", FOREVER))
    monkeypatch.setattr(processes, "_KERNEL_LISTS_CHILDREN", False)
    assert processes.children(runner.pid) == [pid]


async def test_ps_finds_a_job_by_its_marker(site):
    runner = await site.connect()
    pid = await runner.start(site.shell("a", f"echo $_GRIDCONDOR_ATTEMPT > tag; {FOREVER}"))
    tag = int(await site.line_in("tag"), 16)
    assert await until(lambda: list(processes.tagged_processes_from_ps({tag}))) == [(pid, tag)]


async def test_closing_ends_pending_waits_and_leaves_the_job(site):
    runner = await site.connect()
    pid = await runner.start(site.shell("a", FOREVER))
    waiting = asyncio.create_task(runner.wait("a"))
    await runner.close()
    with pytest.raises(RunnerError, match="closed"):
        await waiting
    assert alive(pid)
