"""The jobs that have processes: signal them, measure them, reap them and clear up after them.

As a subreaper we inherit every orphan, so once a main process is reaped, all that is left of its job
hangs from one of our children. Usually our children are all main processes, and the job is over.
Any other child is a stray, which is traced to its job by session or tag and killed when that job
ends. A stray that has shed both is killed when every job that could have started it has ended.
"""

import contextlib
import math
import os
import resource
import signal
import sys
import time
from collections.abc import Iterable, MutableMapping
from typing import Any

from . import processes
from .cgroups import Cgroup
from .meter import Meter
from .wire import Message, blank_exit, lease_clock

_RSS_UNITS_PER_KIB = 1024 if sys.platform == "darwin" else 1
_SUSPENDING_SIGNALS = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_SWEEP_SECONDS = 0.02
_MOST_FREEZING_PASSES = 20


class Job:
    def __init__(self, request: Message, pid: int, tag: int, started: float) -> None:
        self.attempt: str = request["attempt"]
        self.pid = pid
        self.tag = tag
        self.lease_ends: float = request["lease_ends"] or math.inf
        self.meter = Meter(request["memory_limit_kib"])
        self.cgroup: Cgroup | None = None
        self.exit = blank_exit(started, started)
        self._began = lease_clock() - (time.time() - started)

    def kill(self, **why: object) -> None:
        self.exit.update(why)
        processes.send_signal(-self.pid, signal.SIGKILL)

    def close(self) -> None:
        """Complete the exit, once every process is gone."""
        if self.exit["lost"]:
            self.exit.update(exit_code=None, signal=None)
        if self.cgroup:
            if self.cgroup.ran_out():
                self.exit["exceeded_kib"] = self.meter.limit_kib
                self.meter.raise_to("max_rss_kib", self.meter.limit_kib)
            self.cgroup.remove()
        if self.meter.figures:
            self.meter.note_suspension(False)
            self.exit["usage"] = self.meter.figures

    def add_usage(self, usage: resource.struct_rusage) -> None:
        self.exit["user_cpu"] += usage.ru_utime
        self.exit["system_cpu"] += usage.ru_stime
        self.exit["max_rss_kib"] = max(self.exit["max_rss_kib"], usage.ru_maxrss // _RSS_UNITS_PER_KIB)

    def record_status(self, status: int) -> None:
        self.exit["ended"] = ended = time.time()
        if abs((started := ended - (lease_clock() - self._began)) - self.exit["started"]) >= 1:
            self.exit["started"] = started  # the clock was set meanwhile, and the job is not charged for that
        if os.WIFSIGNALED(status):
            self.exit.update(signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
        else:
            self.exit["exit_code"] = os.WEXITSTATUS(status)


class Jobs:
    def __init__(self, adopts_orphans: bool, workers: MutableMapping[int, Any]) -> None:
        """`workers` are our other children, by pid. Each is taken out when it is reaped."""
        self._workers = workers
        self._adopts_orphans = adopts_orphans
        self._by_tag: dict[int, Job] = {}
        self._running: dict[int, Job] = {}
        self._ending: set[Job] = set()
        self._kill_times: dict[Job, float] = {}
        self._possible_owners: dict[int, set[Job]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_tag)

    def add(self, job: Job) -> None:
        self._by_tag[job.tag] = self._running[job.pid] = job

    def stop(self, tag: int, number: int, kill_after: float) -> bool:
        """False if the main process had already ended."""
        self._reap()
        job = self._by_tag.get(tag)
        if job is None or job in self._ending:
            return False
        job.exit["signalled_by_us"] = True
        processes.send_signal(job.pid, number)
        if number not in _SUSPENDING_SIGNALS:
            self._thaw(job)
            processes.send_signal(job.pid, signal.SIGCONT)  # a suspended job could not act on it
        self._kill_times[job] = min(self._kill_times.get(job, math.inf), time.monotonic() + kill_after)
        return True

    def running(self, tag: int) -> Job | None:
        job = self._by_tag.get(tag)
        return None if job in self._ending else job

    def suspend(self, job: Job, suspended: bool) -> None:
        if not suspended:
            self._thaw(job)
        elif not job.exit["signalled_by_us"]:  # it needs its time to vacate
            job.meter.note_suspension(True)
            self._freeze(job)

    def _freeze(self, job: Job) -> None:
        """A process may fork between our look and our signal, so look until there is none that is new."""
        stopped: set[int] = set()
        for _ in range(_MOST_FREEZING_PASSES):
            processes.send_signal(-job.pid, signal.SIGSTOP)
            if not (new := [pid for pid in self._trees([job])[job] if pid not in stopped]):
                return
            for pid in new:
                processes.send_signal(pid, signal.SIGSTOP)
            stopped.update(new)

    def _thaw(self, job: Job) -> None:
        if job.meter.suspended:
            job.meter.note_suspension(False)
            for pid in (*reversed(self._trees([job])[job]), -job.pid):  # no parent sees a child stopped
                processes.send_signal(pid, signal.SIGCONT)

    def _trees(self, jobs: Iterable[Job]) -> dict[Job, list[int]]:
        roots = {job: [job.pid] for job in jobs}
        for child in processes.children(os.getpid()) if roots else ():
            is_stray = child not in self._running and child not in self._workers
            if is_stray and (owner := self._owner(child)) in roots:
                roots[owner].append(child)
        return {job: processes.tree_of(*pids) for job, pids in roots.items()}

    def measure(self) -> list[Job]:
        """Sample the jobs that are due, and kill those over their memory."""
        now = time.monotonic()
        trees = self._trees(job for job in self._running.values() if job.meter.is_due(now))
        for job, pids in trees.items():
            if job.cgroup:
                job.cgroup.adopt(pids)
            if job.meter.sample(pids, job.exit) or (job.cgroup and job.cgroup.ran_out()):
                job.kill(exceeded_kib=job.meter.limit_kib)
            elif job.meter.suspended:  # anyone of its account can wake it
                for pid in pids:
                    processes.send_signal(pid, signal.SIGSTOP)
        return list(trees)

    def abandon(self) -> None:
        for job in self._running.values():
            job.kill(lost=True)

    def next_deadline(self) -> float:
        """When, on the monotonic clock, `collect` has work even if no child has ended."""
        first_lease = min((job.lease_ends for job in self._running.values()), default=math.inf)
        deadline = min([time.monotonic() + first_lease - lease_clock(), *self._kill_times.values()])
        if self._ending:
            deadline = min(deadline, time.monotonic() + _SWEEP_SECONDS)
        return deadline

    def collect(self) -> list[tuple[str, Message]]:
        """Enforce deadlines, and return the attempts and exits of the jobs that are now wholly gone."""
        self._reap()
        self._kill_overdue()
        if not self._ending:
            return []
        lingering = self._kill_strays() if self._adopts_orphans else self._kill_groups()
        finished, self._ending = self._ending - lingering, lingering
        for job in finished:
            del self._by_tag[job.tag]
            job.close()
        return [(job.attempt, job.exit) for job in finished]

    def _kill_overdue(self) -> None:
        now = time.monotonic()
        for job in [job for job, kill_time in self._kill_times.items() if kill_time <= now]:
            del self._kill_times[job]
            job.kill()
        now = lease_clock()
        for job in self._running.values():
            if job.lease_ends <= now:
                job.lease_ends = math.inf
                job.kill(lease_expired=True)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while self._reap_one():
                pass

    def _reap_one(self) -> bool:
        pid, stray_owner = -1, None
        if sys.platform == "linux":
            # Look before reaping: a stray's owner can only be found while it is a zombie.
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if ended is None:
                return False
            pid = ended.si_pid
            if pid not in self._running:
                stray_owner = self._owner(pid)
        pid, status, usage = os.wait4(pid, os.WNOHANG)
        self._possible_owners.pop(pid, None)
        self._workers.pop(pid, None)
        if job := self._running.pop(pid, None):
            job.record_status(status)
            job.add_usage(usage)
            self._kill_times.pop(job, None)
            self._ending.add(job)
        elif stray_owner:
            stray_owner.add_usage(usage)
        return pid != 0

    def _owner(self, stray: int) -> Job | None:
        if (tag := processes.find_tag(stray, self._by_tag)) is not None:
            return self._by_tag[tag]
        session = os.getsid(stray)
        return self._running.get(session) or next((job for job in self._ending if job.pid == session), None)

    def _kill_strays(self) -> set[Job]:
        """Return the ending jobs that still have processes."""
        lingering: set[Job] = set()
        for stray in processes.children(os.getpid()):
            if stray in self._running or stray in self._workers:
                continue
            if stray not in self._possible_owners:
                owner = self._owner(stray)
                self._possible_owners[stray] = {owner} if owner else set(self._by_tag.values())
            owners = self._possible_owners[stray]
            if any(self._running.get(job.pid) is job for job in owners):
                continue
            group = os.getpgid(stray)
            if processes.kill_tree(stray):
                lingering |= owners & self._ending
            # No group spans two sessions, so this is the job's alone; one blow outruns a forking loop.
            processes.send_signal(-group, signal.SIGKILL)
        return lingering

    def _kill_groups(self) -> set[Job]:
        return {job for job in self._ending if processes.send_signal(-job.pid, signal.SIGKILL)}
