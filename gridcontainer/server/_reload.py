"""Taking a running container to a new configuration or new code, wholly or not at all."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from gridcontainer.home import Home, HomeError
from gridcontainer.hosting import Container, StoreFailed, Threads
from gridcontainer.messages.core import BadConfiguration, Reloaded, SettingList
from gridcontainer.security import AccountSettings
from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._effective import Values, listed, values_of
from gridcontainer.server._exchange import check_signature_settings
from gridcontainer.server._settings import ContainerSettings, limits_of, wants_tls
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import Unavailable
from gridcontainer.soap.contracts import ContractError
from gridinput import limits

T = TypeVar("T")

LOAD_SECONDS = 60
_WATCH_SECONDS = 0.2  # A file gives no portable sign of being saved.
_SAVING_SECONDS = 0.05  # An editor may save in several steps.
_FIXED_AT_THE_START = (
    ("container", ContainerSettings, "host"),
    ("container", ContainerSettings, "port"),
    ("accounts", AccountSettings, "container"),
    ("accounts", AccountSettings, "lowest_uid"),
)
_CHOOSING = ("engine", "roles", "services", "extra_services")
_REFUSALS = (SettingsError, ContractError, HomeError)

log = logging.getLogger(__name__)


class Reloader:
    def __init__(self, home: Home, catalogue: Catalogue, current: Callable[[], Container]) -> None:
        self.catalogue = catalogue
        self._home, self._current = home, current
        self._first, self._fixed = catalogue.settings, _fixed_settings(catalogue.settings)
        self._wants_tls = False  # As the files stood at the last reload.
        self._turn = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    async def reload(self) -> Reloaded:
        """Raises BadConfiguration, with the old one still in force."""
        done = await self._change(self._read_again)
        self.watch_if_wanted()
        fixed = _fixed_settings(self.catalogue.settings)
        pending = [name for name, value in fixed.items() if value != self._fixed[name]]
        if self._wants_tls != self._current().process.url.startswith("https:"):
            pending.append("tls.certificate")
        changed = (name for name in done.changed_settings if name not in (*fixed, *pending))
        return replace(done, changed_settings=tuple(changed), pending_settings=tuple(pending))

    def _read_again(self, old: Settings) -> Settings:
        usual = old.file in (None, self._home.config)
        return old.read_again(self._home.default_config() if usual else old.file)

    async def list_settings(self) -> SettingList:
        settings = self.catalogue.settings
        self._first.worked_out |= settings.worked_out
        loaded, first = values_of(settings), values_of(self._first)

        def as_written() -> Values:
            new = self._read_again(settings)
            limits_of(new)
            new.succeed(settings, ())
            was, now = (one.table("container", ContainerSettings) for one in (settings, new))
            if all(getattr(was, key) == getattr(now, key) for key in _CHOOSING):  # Others may read more.
                new.refuse_unread_tables()
            return values_of(new)

        try:
            written, problem = await _off_the_loop(as_written), None
        except _REFUSALS as error:
            written, problem = loaded, str(error)
        in_force = loaded | {name: first[name] for name in self._fixed}
        entries = listed(in_force, written, {*self._fixed, "container.engine"})
        file = str(settings.file) if settings.file else None
        return SettingList(entries, file, tuple(settings.warnings()), problem)

    async def deploy_waiting(self, name: str) -> None:
        """Calls that arrive together share one load."""
        async with self._turn:
            container, old = self._current(), self.catalogue
            if entry := old.waiting.get(name):
                try:
                    new = await _off_the_loop(lambda: old.including(entry))
                    await _apply(container, new)
                except _REFUSALS as error:
                    raise Unavailable(str(error)) from None
                finally:
                    if entry.name in container.deployments:  # If it failed to start, it is tried again.
                        self.catalogue = new

    def watch_if_wanted(self) -> None:
        if self._watcher is None or self._watcher.done():
            self._watcher = self._current().spawn(self._watch(), shared=True)

    async def _watch(self) -> None:
        while self.catalogue.own_settings.reload_code:
            if not self._turn.locked() and self.catalogue.sources.changed():
                await asyncio.sleep(_SAVING_SECONDS)
                await self._reload_code()
            await asyncio.sleep(_WATCH_SECONDS)

    async def _reload_code(self) -> None:
        error = None
        try:
            done = await self._change(lambda settings: settings)
            log.info("reloaded %s", ", ".join(done.added_services + done.restarted_services) or "nothing")
        except BadConfiguration as refusal:
            log.error("%s; the old code is still serving", error := refusal.description)
        for name in self.catalogue.sources.scripted:
            if deployment := self._current().deployments.get(name):
                deployment.last_error = error

    async def _change(self, next_settings: Callable[[Settings], Settings]) -> Reloaded:
        async with self._turn:
            container, old = self._current(), self.catalogue
            try:
                new = await _off_the_loop(
                    lambda: Catalogue.read(self._home, next_settings(old.settings), old.sources, old.used)
                )
                if new.own_settings.engine != old.own_settings.engine:
                    raise new.settings.error(
                        "container", "engine", "container.engine changes only at a start"
                    )
                self._wants_tls = await _off_the_loop(lambda: wants_tls(self._home, new.settings))
                limits.apply(limits_of(new.settings))  # The new policy file may need them.
                done = await _apply(container, new)
                self.catalogue = new
            except _REFUSALS as error:
                raise BadConfiguration(str(error)) from None
            except StoreFailed:
                raise
            except Unavailable as error:  # Only starting a service could show this.
                with contextlib.suppress(Unavailable):
                    await _apply(container, old)
                raise BadConfiguration(str(error.__cause__ or error)) from None
            finally:
                limits.apply(limits_of(self.catalogue.settings))
            return done


def _fixed_settings(settings: Settings) -> dict[str, object]:
    return {
        f"{name}.{key}": getattr(settings.table(name, cls), key) for name, cls, key in _FIXED_AT_THE_START
    }


async def _off_the_loop(read: Callable[[], T]) -> T:
    threads = Threads("loader", 1)
    try:
        return await asyncio.wait_for(asyncio.shield(await threads.start(read)), LOAD_SECONDS)
    except TimeoutError:
        raise HomeError(f"importing the services took more than {LOAD_SECONDS} seconds") from None
    finally:
        threads.close()


async def _apply(container: Container, new: Catalogue) -> Reloaded:
    deployments = container.deployments
    added = [name for name in new.classes if name not in deployments]
    removed = [name for name in deployments if name not in new.classes]
    kept = [deployments[name] for name in deployments if name in new.classes]
    unread = {table for name in removed for table in deployments[name].tables}
    unread -= {table for deployment in kept for table in deployment.tables}
    changed = new.settings.succeed(container.settings, unread)
    tables = {setting.partition(".")[0] for setting in changed}
    renewed = [one for one in kept if one.cls is not new.classes[one.name] or one.tables & tables]

    _adopt(container, new, added)
    outcomes = await asyncio.gather(
        *(deployment.renew(new.classes[deployment.name]) for deployment in renewed),
        *(deployments[name].start() for name in added if not deployments.is_stopped(name)),
        return_exceptions=True,
    )
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    for name in added:
        container.began(container.find(f"RegistryEntry/{name}"))
    for name in removed:
        await deployments[name].stop()
        entry = container.find(f"RegistryEntry/{name}")
        deployments.discard(name)
        container.ended(entry)
    return Reloaded(tuple(changed), (), tuple(added), tuple(removed), tuple(one.name for one in renewed))


def _adopt(container: Container, new: Catalogue, added: list[str]) -> None:
    """One step, with nothing started or stopped: no request can see a change that is then refused."""
    settings, contracts = container.settings, container.contracts
    try:
        container.use_contracts(new.contracts(), new.classes.values())
        container.settings = new.settings
        for name in added:
            container.deployments.add(name, new.classes[name])
        check_signature_settings(container)
        new.settings.refuse_unread_tables()
    except BaseException:
        for name in container.deployments.keys() & set(added):
            container.deployments.discard(name)
        container.settings, container.contracts = settings, contracts
        raise
