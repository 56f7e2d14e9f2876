"""A runner directory with real processes, cleared up afterwards."""

import asyncio
import contextlib
import os
import sys

import psutil
import pytest

from gridcondor.runner import Runner, Spawn

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a subreaper")

FOREVER = "exec sleep 300"


async def until(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def runner_processes(directory):
    return [p for p in psutil.Process().children() if alive(p.pid) and _last_argument(p) == str(directory)]


def _last_argument(process):
    with contextlib.suppress(psutil.Error, IndexError):
        return process.cmdline()[-1]


class Site:
    def __init__(self, root):
        self.directory = root / "runner"
        self.work = root / "work"
        self.work.mkdir(parents=True)
        self.clients = []

    async def connect(self):
        self.clients.append(await Runner.connect(self.directory))
        return self.clients[-1]

    def shell(self, attempt, script, **options):
        defaults = {
            "executable": "/bin/sh",
            "argv": ("sh", "-c", script),
            "environment": {"PATH": os.defpath},
            "directory": str(self.work),
        }
        return Spawn(attempt=attempt, **defaults | options)

    async def line_in(self, name):
        path = self.work / name
        await until(lambda: path.exists() and path.read_text().endswith("\n"))
        return path.read_text().strip()

    async def pid_in(self, name):
        return int(await self.line_in(name))

    async def clear_up(self):
        for client in self.clients:
            await client.close()
        with contextlib.suppress(Exception):  # some tests leave a directory that no runner can use
            runner = await Runner.connect(self.directory)
            for attempt in runner.recovered:
                runner.stop(attempt, 9, 0)
                await runner.wait(attempt)
            await runner.close()
        await until(lambda: not runner_processes(self.directory))


async def finish(runner, spawn):
    assert isinstance(await runner.start(spawn), int)
    return await runner.wait(spawn.attempt)
