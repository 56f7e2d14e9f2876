"""The runner process: one thread that takes requests, journals them and acts on them.

Each turn of the loop reads what has arrived and collects the jobs that have ended, commits both with
one sync, and only then reports the exits and starts the new jobs. Whatever arrives during a sync
makes up the next batch.
"""

import contextlib
import errno
import fcntl
import os
import select
import signal
import socket
import sys
import time
from typing import NoReturn

from . import cgroups, processes
from .connection import Client
from .jobs import Job, Jobs
from .journal import JOURNAL_NAME, Journal, UnreadableJournal
from .launch import LaunchError, launch
from .launches import Launches
from .limits import Limits
from .log import log
from .wire import (
    ADDITIONS,
    LOG_VARIABLE,
    PROTOCOL_VERSION,
    SOCKET_NAME,
    WORKERS_SOCKET_NAME,
    Message,
    blank_exit,
    lease_clock,
)
from .workers import Workers

LOCK_NAME = "lock"

_HOUSEKEEPING_SECONDS = 1.0
_MOST_TIME_MEASURING = 0.05
_LONGEST_PAUSE_SECONDS = 5.0
_MOST_UNSENT_BYTES = 1 << 20


class Batch:
    """The requests of one turn that wait for its commit."""

    def __init__(self) -> None:
        self.new_jobs: list[Message] = []
        self.starts: list[tuple[Client, str]] = []
        self.orders: list[Message] = []
        self.acknowledged: list[tuple[Client, str]] = []


class Server:
    def __init__(self, directory: str, lock: int) -> None:
        self._directory = directory
        self._lock = lock
        self._journal = Journal(os.open(".", os.O_RDONLY))
        self._limits = Limits.read()
        self._launches, self._workers = Launches(), Workers()
        self._jobs = Jobs(processes.adopt_orphans(), self._workers.by_pid)
        self._clients: list[Client] = []
        self._null = os.open(os.devnull, os.O_RDWR)
        self._child_ended = _wake_on_child_exit()
        self._next_housekeeping = 0.0
        self._deleted = False
        self._recover()
        self._listeners = [_listen(SOCKET_NAME, socket.SOCK_STREAM)]
        if self._limits:
            self._listeners.append(_listen(WORKERS_SOCKET_NAME, socket.SOCK_SEQPACKET))

    def run(self, first_client: Client) -> None:
        self._greet(first_client)
        processes.reset_peak_memory()
        while True:
            readable = self._wait()
            self._turn(readable)
            self._housekeep()
            for source in readable:
                if source in self._listeners:
                    self._accept(source)
                elif self._limits and source in self._workers.lines:
                    self._workers.serve(source, self._limits)
            if self._finished():
                break
            self._part_with_clients()
        self._leave()

    def _recover(self) -> None:
        unfinished = {attempt: facts for attempt, facts in self._journal.facts.items() if "exit" not in facts}
        processes.kill_survivors({facts["tag"]: facts.get("pid", 0) for facts in unfinished.values()})
        for attempt, facts in unfinished.items():
            if "cgroup" in facts:
                cgroups.Cgroup(facts["cgroup"]).remove()
            outcome = blank_exit(facts["started"], time.time())
            outcome.update(lost=True, signalled_by_us=facts.get("signalled", False))
            self._journal.update(attempt, {"exit": outcome})
        self._commit(sync=False)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            connection = listener.accept()[0]
            if listener.type == socket.SOCK_STREAM:
                self._greet(Client(connection))
            else:  # root is starting a container, perhaps with other limits
                self._limits = Limits.read() or self._limits
                self._workers.admit(connection)

    def _greet(self, client: Client) -> None:
        self._clients.append(client)
        client.send({"op": "hello", "version": PROTOCOL_VERSION, "pid": os.getpid(), "additions": ADDITIONS})
        for attempt, facts in self._journal.facts.items():
            known = {"pid": facts.get("pid", 0), "exit": facts.get("exit")}
            if job := self._jobs.running(facts["tag"]):
                known["usage"] = job.meter.figures
            client.send({"op": "known", "attempt": attempt, "note": self._journal.note(attempt), **known})
        client.send({"op": "ready"})

    def _wait(self) -> list[socket.socket]:
        deadline = min(self._jobs.next_deadline(), self._next_housekeeping)
        readers = [*self._listeners, self._child_ended, *(client.connection for client in self._clients)]
        readers += self._launches.lines() + self._workers.lines
        writers = [client.connection for client in self._clients if client.unsent]
        return select.select(readers, writers, [], max(0.0, deadline - time.monotonic()))[0]

    def _turn(self, readable: list[socket.socket]) -> None:
        if self._child_ended in readable:
            self._child_ended.recv(4096)
        batch = Batch()
        for client in self._clients:
            if client.connection in readable:
                for request in client.receive():
                    self._take(client, request, batch)
        exits = dict(self._jobs.collect())
        self._settle_launches(exits)
        for attempt, outcome in exits.items():
            self._journal.update(attempt, {"exit": outcome})

        journal_error = self._commit(sync=bool(exits or batch.new_jobs))

        for client in self._clients:
            for attempt, outcome in exits.items():
                client.send({"op": "exited", "attempt": attempt, "exit": outcome})
            client.flush()
        self._start(batch, journal_error)
        for order in batch.orders:
            self._obey(order)
        for client, attempt in batch.acknowledged:
            client.send({"op": "forgotten", "attempt": attempt})
        if not journal_error:
            self._commit(sync=False)
        for client in self._clients:
            client.flush()

    def _take(self, client: Client, request: Message, batch: Batch) -> None:
        match request:
            case {"op": "start", "attempt": attempt}:
                batch.starts.append((client, attempt))
                if attempt not in self._journal.facts:
                    facts = {"tag": processes.new_tag(), "started": time.time()}
                    self._journal.intend(attempt, facts, request.pop("note"))
                    batch.new_jobs.append(request)
            case {"op": "stop" | "suspend" | "renew" | "prompt"}:
                batch.orders.append(request)
            case {"op": "acknowledge", "attempt": attempt}:
                batch.acknowledged.append((client, attempt))
                if "exit" in self._journal.facts.get(attempt, ()):
                    self._journal.forget(attempt)
            case {"op": "bye"}:
                client.said_bye = True
            case _:
                client.gone = True

    def _settle_launches(self, exits: dict[str, Message]) -> None:
        for attempt, failure in self._launches.settle(exits).items():
            answer = {"op": "started", "attempt": attempt, "pid": self._journal.facts[attempt]["pid"]}
            if failure:
                answer = {"op": "failed", "attempt": attempt, "failure": failure}
                self._journal.forget(attempt)
                del exits[attempt]
            for client in self._clients:
                client.send(answer)

    def _commit(self, *, sync: bool) -> OSError | None:
        try:
            self._journal.commit(sync=sync)
        except OSError as error:
            return error
        return None

    def _start(self, batch: Batch, journal_error: OSError | None) -> None:
        if batch.new_jobs:
            processes.reset_peak_memory()
        failures = {request["attempt"]: self._launch(request, journal_error) for request in batch.new_jobs}
        for client, attempt in batch.starts:
            if failure := failures.get(attempt):
                client.send({"op": "failed", "attempt": attempt, "failure": failure})
                continue
            if attempt in self._launches:
                continue
            facts = self._journal.facts.get(attempt, {})
            client.send({"op": "started", "attempt": attempt, "pid": facts.get("pid", 0)})
            if "exit" in facts:
                client.send({"op": "exited", "attempt": attempt, "exit": facts["exit"]})

    def _launch(self, request: Message, journal_error: OSError | None) -> Message | None:
        """Return the failure, if any."""
        if journal_error:
            path = os.path.join(self._directory, JOURNAL_NAME)
            message = f"the runner cannot write its journal: {journal_error.strerror}"
            return LaunchError("runner", path, journal_error.errno, message).failure
        attempt = request["attempt"]
        tag = self._journal.facts[attempt]["tag"]
        started = time.time()
        try:
            if request["lease_ends"] and request["lease_ends"] <= lease_clock():
                raise LaunchError("runner", "", errno.ETIMEDOUT, "the job's lease ran out before it started")
            if self._limits:
                pid = self._launches.begin(request, tag, self._limits)
            else:
                pid = launch(request, tag, self._null)
        except LaunchError as error:
            self._journal.forget(attempt)
            return error.failure
        self._jobs.add(job := Job(request, pid, tag, started))
        self._journal.update(attempt, {"pid": pid})
        if request["cgroup"] and request["memory_limit_kib"]:
            self._confine(job, request["cgroup"], request["memory_limit_kib"])
        return None

    def _confine(self, job: Job, base: str, limit_kib: int) -> None:
        try:
            owner = self._limits.container_uid if self._limits else None
            job.cgroup = cgroups.Cgroup(cgroups.folder_for(base, job.tag, owner))
            self._journal.update(job.attempt, {"cgroup": job.cgroup.folder})
            job.cgroup.make(limit_kib)
            job.cgroup.adopt([job.pid])
            job.cgroup.adopt(processes.tree_of(job.pid))  # what it forked meanwhile
        except (OSError, ValueError) as error:
            log.write("warning", f"the memory of {job.attempt} is only sampled: {error}")

    def _obey(self, order: Message) -> None:
        facts = self._journal.facts.get(order["attempt"])
        if not (facts and (job := self._jobs.running(facts["tag"]))):
            return
        if order["op"] == "renew":
            job.lease_ends = order["lease_ends"]
        elif order["op"] == "prompt":
            job.exit["prompted"] = True
            processes.send_signal(job.pid, order["signal"])
        elif order["op"] == "suspend":
            self._jobs.suspend(job, order["suspended"])
            self._report_usage(job)
        elif self._jobs.stop(job.tag, order["signal"], order["kill_after"]):
            self._journal.update(job.attempt, {"signalled": True})

    def _report_usage(self, job: Job) -> None:
        for client in self._clients:
            if len(client.unsent) < _MOST_UNSENT_BYTES:  # a frozen container reads nothing
                client.send({"op": "usage", "attempt": job.attempt, "usage": job.meter.figures})

    def _housekeep(self) -> None:
        if (began := time.monotonic()) < self._next_housekeeping:
            return
        for job in self._jobs.measure():
            self._report_usage(job)
        pause = (time.monotonic() - began) / _MOST_TIME_MEASURING
        self._next_housekeeping = began + min(max(_HOUSEKEEPING_SECONDS, pause), _LONGEST_PAUSE_SECONDS)
        if os.fstat(self._lock).st_nlink == 0:
            if not self._deleted:
                log.write("warning", "its folder has been deleted, so its jobs are killed")
            self._deleted = True
            self._jobs.abandon()

    def _finished(self) -> bool:
        if self._jobs:
            return False
        if self._deleted:
            return True
        if self._workers.lines or not all(client.gone or client.said_bye for client in self._clients):
            return False
        # Exits that could not be written exist only here, so stay until they can be.
        return self._commit(sync=True) is None or not self._journal.facts

    def _part_with_clients(self) -> None:
        for client in self._clients:
            if client.said_bye:
                client.send({"op": "staying"})
                client.said_bye = False
        for client in [client for client in self._clients if client.gone]:
            client.connection.close()
            self._clients.remove(client)

    def _leave(self) -> None:
        for listener in self._listeners:
            if not self._deleted:
                with contextlib.suppress(OSError):
                    os.unlink(listener.getsockname())
            listener.close()
        os.close(self._lock)


def _wake_on_child_exit() -> socket.socket:
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return reader


def _listen(name: str, kind: socket.SocketKind) -> socket.socket:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name)
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind(name)  # relative, since a full path may not fit in a socket address
    os.chmod(name, 0o600)
    listener.listen()
    listener.setblocking(False)
    return listener


def _shed_inherited_state() -> None:
    """Jobs inherit from us, and must not feel how the container was started (under nohup, say)."""
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # subprocess restores these two in each child.
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) != signal.SIG_DFL:
            signal.signal(number, signal.SIG_DFL)


def main(directory: str) -> NoReturn:
    if log_settings := os.environ.pop(LOG_VARIABLE, ""):
        log.configure(*log_settings.split())
    sys.excepthook = log.crash
    first_client = Client(socket.socket(fileno=os.dup(0)))
    os.dup2(1, 0)  # stdout is /dev/null
    _shed_inherited_state()
    try:
        os.chdir(directory)
        lock = os.open(LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        server = Server(directory, lock)
    except BlockingIOError:
        first_client.send({"op": "busy"})
    except (OSError, ValueError, UnreadableJournal) as error:
        log.write("error", str(error))
        first_client.send({"op": "refused", "message": str(error)})
    else:
        log.write("info", "up")
        server.run(first_client)
        log.write("info", "stopped")
        os._exit(0)  # clients take the closing of their sockets to mean that we are gone
    first_client.flush()
    os._exit(1)
