"""A manager and its workers on loopback, and the killing of their processes."""

import contextlib
import json
import os
import signal
import subprocess
from collections import Counter

import psutil

from tests.network.support import Cluster
from tests.pool import eventually, is_alive

WORKERS, SLOTS = 2, 6
_QUICK = "[network]\nsilence = 10"


class Machine:
    """Its container runs in the foreground, so that it can be killed while it is still starting."""

    def __init__(self, pool, role):
        self.pool, self.role = pool, role
        self.said = pool.folder.with_name("said")
        self._process = None

    def start(self):
        with self.said.open("a") as said:
            self._process = self.pool.popen("up", stdout=said, stderr=said)

    def is_up(self):
        if self._process and self._process.poll() is not None:
            raise AssertionError(f"the {self.role} has stopped by itself:\n{self.said.read_text()[-2000:]}")
        return self.pool.home.address() is not None

    def container(self):
        return self._process.pid if self._process else self.pool.home.address().pid

    def runner(self):
        """By its own word in its log, provided that the pid is still that process."""
        with contextlib.suppress(OSError, ValueError, IndexError, psutil.Error):
            pid = json.loads((self.pool.home.runner / "log").read_text().splitlines()[-1])["pid"]
            if str(self.pool.home.runner) in psutil.Process(pid).cmdline():
                return pid
        return None

    def kill(self, parts):
        """Those of "container" and "runner" that there were to kill. The container is started again."""
        pids = {part: pid for part in parts if (pid := getattr(self, part)())}
        for pid in pids.values():
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, pids.values())))
        if "container" in pids:
            self.reap()
            self.start()
        return list(pids)

    def stop(self):
        os.kill(pid := self.container(), signal.SIGTERM)
        eventually(lambda: not is_alive(pid), 60)
        self.reap()

    def reap(self):
        if self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(10)
            self._process.kill()
            self._process = None

    def descriptors(self):
        """What its container and its runner have open."""
        found = []
        for pid in filter(None, (self.container(), self.runner())):
            for entry in os.scandir(f"/proc/{pid}/fd"):
                with contextlib.suppress(FileNotFoundError):
                    found.append(os.readlink(entry.path))
        return found

    def log(self):
        logs = (self.pool.home.log, self.pool.home.runner / "log", self.said)
        return "".join(log.read_text() for log in logs if log.exists())


class Site:
    def __init__(self, root):
        self.root, self._cluster = root, Cluster(root)
        self.machines, self.kills = [], Counter()

    def open(self):
        head = self._cluster.manager("submit", "execute", slots=SLOTS, config=_QUICK)
        self.machines.append(Machine(head, "manager"))
        for _ in range(WORKERS):
            self.machines.append(Machine(self._cluster.member(slots=SLOTS, config=_QUICK), "worker"))
        eventually(lambda: len(self._cluster.machines()) == len(self.machines), 60)
        return head

    def kill_one(self, chance):
        """Mostly one that is up, and sometimes one in the middle of its recovery."""
        machine = self.machines[0] if chance.random() < 0.45 else chance.choice(self.machines[1:])
        parts = chance.choices([["container"], ["runner"], ["container", "runner"]], [6, 3, 1])[0]
        if chance.random() < 0.85:
            eventually(machine.is_up, 120)
        self.kills.update(f"{machine.role}'s {part}" for part in machine.kill(parts))

    def await_all(self):
        eventually(lambda: all(machine.is_up() for machine in self.machines), 120)
        eventually(lambda: len(self._cluster.linked()) == WORKERS, 120)

    def processes(self):
        """All that the homes have started, however far from their parents: they have its folder somewhere."""
        found = {}
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                words = [*process.cmdline(), *process.environ().values()]
                if any(f"{self.root}/machine" in word for word in words) and is_alive(process.pid):
                    found[process.pid] = " ".join(process.cmdline())
        return found

    def litter(self):
        """Scratch folders, and drafts of files that were on their way."""
        found = []
        for machine in self.machines:
            pool = machine.pool
            found += pool.scratch.iterdir()
            found += pool.folder.rglob(".gridcontainer-*")
            found += pool.home.path.glob("spool/*.*")
        return list(map(str, found))

    def close(self):
        with contextlib.suppress(AssertionError):  # Tracebacks in the logs are among the findings.
            self._cluster.close()
        for machine in self.machines:
            machine.reap()
