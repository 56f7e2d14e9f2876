"""The processes that hold HTCondor's library and the pool's token. One that hangs is killed, and replaced."""

import asyncio
import importlib.util
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, TypeVarTuple, cast

from gridcondor.bindings import Refused, Unreachable
from gridcondor.site._settings import SiteSettings
from gridcontainer.children import keep_process, kill
from gridcontainer.home import HomeError
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault, Unavailable
from gridinput.text import python_for_paths

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LONGEST_TRANSFER_SECONDS = 3600
_IDLE_SECONDS = 300

Process = asyncio.subprocess.Process


class SiteRefusal(Fault):
    """In HTCondor's own words."""

    blames_sender = True


class Lane:
    """Some workers, started as they are needed. Work in one lane never waits for work in another."""

    def __init__(self, site: "Site", size: Callable[[], int], patience: Callable[[], float]) -> None:
        self._site, self._size, self._patience = site, size, patience
        self._busy = 0
        self._room = asyncio.Condition()
        self._idle: dict[Process, tuple[SiteSettings, asyncio.TimerHandle]] = {}

    async def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Raises SiteRefusal, or Unavailable if the outcome is not known. The work has then stopped."""
        return cast(T, (await self.exchange(function, arguments))[0])

    async def exchange(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, int]:
        """The result, and its size in bytes."""
        request, patience = pickle.dumps((function, arguments)), self._patience()
        try:
            async with asyncio.timeout(patience), self._room:
                await self._room.wait_for(lambda: self._busy < self._size())
                self._busy += 1
            try:
                async with asyncio.timeout(patience):
                    reply = await self._ask_a_worker(request)
            finally:
                self._busy -= 1
                async with self._room:
                    self._room.notify_all()
        except TimeoutError:
            raise Unavailable(f"HTCondor did not answer in {patience:g} seconds") from None
        result, error = pickle.loads(reply)
        if isinstance(error, Unreachable):
            raise Unavailable(f"HTCondor cannot be reached: {error}")
        if isinstance(error, Refused):
            raise SiteRefusal(str(error))
        return result, len(reply)

    async def _ask_a_worker(self, request: bytes) -> bytes:
        settings = self._site.settings
        worker = self._take_idle(settings) or await self._site.start_worker()
        assert worker.stdin
        assert worker.stdout
        try:
            # uvloop raises RuntimeError for a pipe that has closed.
            with suppress(OSError, RuntimeError, asyncio.IncompleteReadError):
                worker.stdin.write(b"%d\n%b" % (len(request), request))
                if length := await worker.stdout.readline():
                    reply = await worker.stdout.readexactly(int(length))
                    timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._dismiss, worker)
                    self._idle[worker] = settings, timer
                    return reply
        except BaseException:
            self._dismiss(worker)
            raise
        self._dismiss(worker)
        raise Unavailable(f"the process that calls HTCondor ended with status {await worker.wait()}")

    def _take_idle(self, settings: SiteSettings) -> Process | None:
        for worker, (started_with, timer) in reversed(list(self._idle.items())):
            if worker.returncode is None and started_with == settings:
                timer.cancel()
                del self._idle[worker]
                return worker
            self._dismiss(worker)
        return None

    def _dismiss(self, worker: Process) -> None:
        if idle := self._idle.pop(worker, None):
            idle[1].cancel()
        kill(worker)


class Site:
    """Get it with `container.shared(Site)`."""

    def __init__(self, container: Container) -> None:
        if importlib.util.find_spec("htcondor2") is None:
            raise HomeError("the htcondor engine needs HTCondor's bindings: install gridcontainer[htcondor]")
        self.container = container
        self._tokens = container.home.path / "htcondor-token"
        self.calls = Lane(self, lambda: self.settings.workers, lambda: self.settings.patience)
        self.transfers = Lane(self, lambda: self.settings.workers, lambda: LONGEST_TRANSFER_SECONDS)
        self.events = Lane(self, lambda: 1, lambda: self.settings.patience)
        self._environment()

    @property
    def settings(self) -> SiteSettings:
        return self.container.settings.table("htcondor", SiteSettings)

    def own_lane(self) -> Lane:
        """For work that must not hold up the queue's."""
        return Lane(self, lambda: 1, lambda: self.settings.patience)

    def _environment(self) -> dict[str, str]:
        settings, environment = self.settings, dict(os.environ)
        environment["_CONDOR_SUBMIT_FACTORY_JOBS_BY_DEFAULT"] = "false"
        if settings.config:
            environment["CONDOR_CONFIG"] = settings.config
        if settings.token:  # The library takes a folder, and tries all that it holds.
            self._tokens.mkdir(mode=0o700, exist_ok=True)
            if not (link := self._tokens / "token").is_symlink() or os.readlink(link) != settings.token:
                link.unlink(missing_ok=True)
                link.symlink_to(settings.token)
            environment["_CONDOR_SEC_TOKEN_DIRECTORY"] = str(self._tokens)
            # Or, as root, it would answer a refusal of the token by signing one of its own.
            for knob in ("SEC_PASSWORD_DIRECTORY", "SEC_PASSWORD_FILE", "SEC_TOKEN_POOL_SIGNING_KEY_FILE"):
                environment[f"_CONDOR_{knob}"] = str(self._tokens / "none")
            environment["_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS"] = "IDTOKENS"
        return environment

    async def start_worker(self) -> Process:
        names = (self.settings.schedd or "", self.settings.collector or "")
        try:
            worker = await asyncio.create_subprocess_exec(
                *(*python_for_paths(), "-P", "-m", "gridcondor.bindings", str(os.getpid()), *names),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=self._environment(),
                cwd="/",
                limit=2**22,
                start_new_session=True,  # Ctrl-C is for the container.
            )
        except OSError as error:
            raise Unavailable(f"no process can be started to call HTCondor: {error}") from None
        self.container.spawn(keep_process(worker), shared=True)
        return worker
