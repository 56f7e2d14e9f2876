"""A `concurrent.futures.Executor` on a pool."""

import atexit
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

import cloudpickle

from gridcondor.api._foreman import Foreman
from gridcondor.api._master import ClientMaster, JobMaster
from gridcondor.client.pool import SCHEDULER
from gridcondor.workers.plan import Plan
from gridcontainer.api import home_of, public_errors
from gridcontainer.client import PATIENCE_SECONDS, choose_container

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("gridcondor")


class PoolExecutor(Executor):
    """Runs calls on long-lived workers in a pool, and runs them again if a worker is lost.

    Inside a job, the workers come from that job's Shadow. Elsewhere they come from the pool at `url` or of
    `home`, whose container is started if none is up, and `submit` has submit commands that describe them.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        min_workers: int = 0,
        idle_timeout: float = 10,
        retries: int = 3,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        submit: str = "",
        worker_class: str = "default",
        python: str | None = None,
        url: str | None = None,
        token: str | None = None,
        home: str | os.PathLike[str] | None = None,
        patience: float = PATIENCE_SECONDS,
    ) -> None:
        if max_workers is not None and max_workers < max(min_workers, 1):
            raise ValueError("max_workers must be at least 1, and at least min_workers")
        if min(min_workers, idle_timeout, retries) < 0:
            raise ValueError("min_workers, idle_timeout and retries cannot be negative")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        first = initializer and cloudpickle.dumps((partial(_initialize, initializer), tuple(initargs), {}))
        master: JobMaster | ClientMaster
        if "_CONDOR_JOB_AD" in os.environ and not (url or home):
            if submit:
                raise ValueError("a job's workers are described by worker_classes in its own submit file")
            master = JobMaster(max_workers)
        else:
            client = choose_container(url, token, home_of(home))
            if private := os.environ.get("GRIDCONTAINER_SCHEDULER"):
                client.aliases[SCHEDULER] = private
            master = public_errors()(ClientMaster)(client, max_workers, submit, patience, log.warning)
        plan = Plan(min(min_workers, master.most), master.most, idle_timeout, retries)
        self._foreman = Foreman(master, plan, worker_class, python, first)
        self._lock, self._shut, self._pid = threading.Lock(), False, os.getpid()
        atexit.register(self._at_exit)

    @property
    def workers(self) -> tuple[str, ...]:
        """The job ids of the workers that are running now."""
        return self._foreman.present

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """The call is pickled at once, so later changes to its arguments do not reach it."""
        future: Future[T] = Future()
        try:
            payload = cloudpickle.dumps((fn, args, kwargs))
        except Exception as error:
            payload = None
            future.set_exception(error)
        with self._lock:
            if self._foreman.problem and not self._shut:
                raise BrokenExecutor(self._foreman.problem)
            if self._shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if payload:
                self._foreman.add(payload, future)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **options: Any,
    ) -> Iterator[T]:
        """Each task makes `chunksize` calls."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: tuple(itertools.islice(calls, chunksize)), ())
        results = super().map(lambda chunk: [fn(*one) for one in chunk], chunks, timeout=timeout, **options)
        return _unchunked(results)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._shut = True
        self._foreman.close(cancel=cancel_futures)
        if wait:
            self._foreman.join()
            atexit.unregister(self._at_exit)

    def terminate_workers(self) -> None:
        """Shut down now. Calls that are running end with `BrokenExecutor`, and the rest are cancelled."""
        self._foreman.close(cancel=True)
        self._foreman.give_up("its workers were terminated")
        self.shutdown()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._leave(interrupted=kind is KeyboardInterrupt)

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            self._leave(interrupted=getattr(sys, "last_type", None) is KeyboardInterrupt)

    def _leave(self, *, interrupted: bool) -> None:
        try:
            if not interrupted:
                self.shutdown()
        finally:
            self.terminate_workers()


def _unchunked(chunks: Iterator[list[T]]) -> Iterator[T]:
    """A generator, as other executors give: closing it cancels the calls that have not started."""
    for chunk in chunks:
        yield from chunk


def _make_initialize() -> Callable[..., None]:
    def initialize(initializer: Callable[..., object], *arguments: object) -> None:
        initializer(*arguments)

    return initialize


# A local function is pickled by value, so a worker need not have this module.
_initialize = _make_initialize()
