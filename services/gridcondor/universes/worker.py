"""A worker's universes: which there are, which of them work, and what its slots say of them. Private.

Starting a JVM to see that it starts would slow every container's start, so a universe is advertised once its
programs are found. It is probed later, or before its first job if that comes sooner, or at once if the owner
has named it; and again whenever a job's end casts doubt on it. While its last probe has failed it is
withdrawn.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint
from typing import Any, TypeAlias

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import UNIVERSE_PATTERN
from gridcondor.universes._api import Attributes, Setup, Universe, Unusable
from gridcondor.universes._interpreters import Interpreter
from gridcontainer import plugins
from gridcontainer.settings import BadSetting, SettingsError, nearest

NAMING_ATTRIBUTES = ("Universes", "OfflineUniverses")
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 60, 3600
_PROBE_SECONDS = 180
_ON_EVERY_WORKER = ("vanilla", "local", "scheduler")
_BUILT_IN = {
    # What sets these apart from vanilla is where and when the Scheduler has them run.
    **dict.fromkeys(_ON_EVERY_WORKER, "gridcondor.universes:Universe"),
    "parallel": "gridcondor.universes._parallel:Parallel",
    "standard": "gridcondor.universes._standard:Standard",
    "java": "gridcondor.universes._java:Java",
    "python": "gridcondor.universes._interpreters:Python",
    "perl": "gridcondor.universes._interpreters:Perl",
    "container": "gridcondor.universes._containers:Container",
    "docker": "gridcondor.universes._containers:DockerUniverse",
}

Tables: TypeAlias = Mapping[str, bool | Mapping[str, Any]]  # Those of `[startd.universes]`.

log = logging.getLogger(__name__)


def installed() -> dict[str, EntryPoint]:
    """By lower-case name. A package may replace a built-in one."""
    built_in = {name: EntryPoint(name, value, "gridcontainer.universes") for name, value in _BUILT_IN.items()}
    added = plugins.installed("universes")
    return built_in | {name.lower(): added[name] for name in added if UNIVERSE_PATTERN.fullmatch(name)}


def check_tables(tables: Tables) -> None:
    """Raises BadSetting, so that a reload is refused before the worker is stopped for it."""
    available = installed() if tables else {}
    for name, table in tables.items():
        if not UNIVERSE_PATTERN.fullmatch(name) or name.lower() in ("grid", "vm"):
            raise BadSetting("universes", f"{name!r} is not a name that `universe = NAME` could use")
        if table is False and name.lower() in _ON_EVERY_WORKER:
            raise BadSetting(f"universes.{name}", "every worker has it; `start` can refuse its jobs")
        if table is not False:
            _made(available.get(name.lower()), Setup(name, {} if table is True else table, lambda knob: ""))


def names_in(slots: Iterable[ClassAd]) -> set[str]:
    """All that these slots' workers know of, working or not."""
    lists = (slot.get_str(name) for slot in slots for name in NAMING_ATTRIBUTES)
    return {name for text in lists for name in text.split(",") if name}


@dataclass
class _Entry:
    universe: Universe
    attributes: Attributes | None = None  # None while the worker lacks it.
    offline: tuple[str, int] | None = None  # Why, and since when.
    probed: bool = False
    probing: asyncio.Lock = field(default_factory=asyncio.Lock)
    probe_began: float = 0.0
    failed: asyncio.Event = field(default_factory=asyncio.Event)
    awaited: tuple[str, ...] = ()
    named: bool = False  # In the owner's settings.


class Universes:
    def __init__(
        self,
        tables: Tables,
        knob: Callable[[str], str],
        make_folder: Callable[[], str],
        changed: Callable[[], None],
    ) -> None:
        """Raises BadSetting."""
        self._changed = changed
        self._entries: dict[str, _Entry] = {}
        available, written = installed(), {name.lower(): name for name in tables}
        for key in available | written:
            name = written.get(key) or available[key].name
            if (table := tables.get(name, True)) is not False:
                setup = Setup(name, {} if table is True else table, knob, make_folder)
                self._entries[key] = _found(_made(available.get(key), setup))
                self._entries[key].named = key in written

    def attributes(self) -> ClassAd:
        ad, usable, offline, pending = ClassAd(), [], [], list[str]()
        for key, entry in self._entries.items():
            if entry.offline:
                title = key.capitalize()
                ad[f"{title}OfflineReason"], ad[f"{title}OfflineTime"] = entry.offline
                offline.append(key)
            elif entry.attributes is not None:
                ad.update(entry.attributes)
                usable.append(key)
                pending += () if entry.probed else entry.awaited
        lists = {"Universes": usable, "OfflineUniverses": offline, "PendingAttributes": pending}
        ad.update({name: ",".join(keys) for name, keys in lists.items() if keys})
        return ad

    def known(self, name: str | None) -> Universe | None:
        """Whether or not it works now: a job that is running must still be seen to its end."""
        return entry.universe if (entry := self._entries.get(name or "")) else None

    def ready(self, name: str | None) -> Universe | None:
        """If it is known to work."""
        entry = self._entries.get(name or "")
        works = entry and entry.probed and entry.attributes is not None and not entry.offline
        return entry.universe if entry and works else None

    async def check(self, name: str | None, *, again: bool = False) -> Universe:
        """Probe it, unless that has been done. Raises Unusable."""
        if (entry := self._entries.get(name or "")) is None or not (
            entry.attributes is not None or entry.offline
        ):
            raise Unusable("this worker does not have it")
        asked = time.monotonic()
        async with entry.probing:
            if not entry.probed or (again and entry.probe_began < asked):
                await self._probe(entry)
        if entry.offline:
            raise Unusable(entry.offline[0])
        return entry.universe

    async def _probe(self, entry: _Entry) -> None:
        entry.probe_began, universe = time.monotonic(), entry.universe
        try:
            if (found := universe.find()) is None:
                raise Unusable("its programs are gone")
            probed = await asyncio.wait_for(universe.probe(), _PROBE_SECONDS)
            entry.attributes, entry.offline = {**found, **probed}, None
        except Exception as error:
            _withdraw(entry, error)
        entry.probed = True
        self._changed()

    async def run(self) -> None:
        await asyncio.gather(*(self._look_after(key, entry) for key, entry in self._entries.items()))

    async def _look_after(self, key: str, entry: _Entry) -> None:
        """Probe it once, and then ever more seldom for as long as it is withdrawn."""
        if not entry.probed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(entry.failed.wait(), 0 if entry.named else entry.universe.probe_after)
            await self._try(key, again=False)
        while True:
            await entry.failed.wait()
            pause = _FIRST_RETRY_SECONDS
            while entry.offline:
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LAST_RETRY_SECONDS)
                await self._try(key, again=True)
            entry.failed.clear()

    async def _try(self, name: str, *, again: bool) -> None:
        with contextlib.suppress(Unusable):
            await self.check(name, again=again)


class _Unloaded(Universe):
    """Stands for a plug-in that failed to load, which must not keep the worker from running other jobs."""

    def __init__(self, setup: Setup, error: Exception) -> None:
        super().__init__(setup)
        self._reason = f"its plug-in cannot be loaded: {error!r}"

    def find(self) -> Attributes:
        raise Unusable(self._reason)


def _made(source: EntryPoint | None, setup: Setup) -> Universe:
    try:
        cls = source.load() if source else Interpreter
        if unknown := [key for key in setup.options if key not in cls.options]:
            raise ValueError(
                f"it has no setting {unknown[0]}; it takes {', '.join(cls.options) or 'none'}"
                + nearest(unknown[0], cls.options)
            )
        universe: Universe = cls(setup)
    except ValueError as error:
        raise BadSetting(f"universes.{setup.name}", str(error)) from None
    except SettingsError:
        raise
    except Exception as error:
        return _Unloaded(setup, error)
    return universe


def _found(universe: Universe) -> _Entry:
    entry = _Entry(universe)
    try:
        entry.attributes, entry.awaited = universe.find(), tuple(universe.awaited())
    except Exception as error:
        _withdraw(entry, error)
    entry.probed = entry.attributes is None or type(universe).probe is Universe.probe
    return entry


def _withdraw(entry: _Entry, error: Exception) -> None:
    reason = (str(error) if isinstance(error, Unusable) else f"its plug-in raised {error!r}")[:1000]
    if not entry.offline:
        log.warning("the %s universe is not offered: %s", entry.universe.name, reason)
    entry.offline = (reason, entry.offline[1] if entry.offline else int(time.time()))
    entry.failed.set()
