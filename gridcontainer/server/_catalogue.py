"""What a configuration asks to have deployed."""

from dataclasses import dataclass, field, replace
from importlib.metadata import EntryPoint
from pathlib import Path

from gridcontainer import plugins
from gridcontainer.home import MANAGER, ROLES, Home, HomeError
from gridcontainer.hosting import InstanceSettings, Service
from gridcontainer.security import AccountSettings
from gridcontainer.server._settings import ContainerSettings, limits_of
from gridcontainer.server._sources import Sources, deployable
from gridcontainer.settings import BUILT_IN_ENGINE, BadSetting, Settings, SettingsError
from gridcontainer.soap.contracts import Contracts
from gridcontainer.spyne_imports import mend_spyne_imports

ALWAYS_DEPLOYED = ("Master", "Registry", "HandleResolver", "PullPointFactory")
# Loading these would slow every start. Unless they are asked for, a container without TLS leaves out the
# first kind, and loads the second, which import spyne, when they are first used.
_ONLY_WITH_TLS = ("Flocking",)
_ON_FIRST_USE = ("CheckpointServer", "Delegation")


@dataclass(frozen=True)
class Catalogue:
    settings: Settings
    classes: dict[str, type[Service]]
    sources: Sources
    waiting: dict[str, EntryPoint] = field(default_factory=dict)  # By their names, and their instances' type.
    used: frozenset[str] = frozenset()  # Those that wait no longer.

    @classmethod
    def read(
        cls, home: Home, settings: Settings, sources: Sources, used: frozenset[str] = frozenset()
    ) -> "Catalogue":
        """This imports other people's modules, so it may block."""
        mend_spyne_imports()
        plugins.look_again()
        own = settings.table("container", ContainerSettings)
        limits_of(settings)
        try:
            settings.table("accounts", AccountSettings).check_effect(
                runs_jobs=settings.engine == BUILT_IN_ENGINE
            )
        except BadSetting as error:
            raise settings.error("accounts", error.key, f"accounts.{error.key}: {error}") from None
        tls = "tls" in settings.written or home.host_credential.exists() or bool(home.flocks())
        chosen = _chosen(own, _of_other_roles(home, settings), tls=tls)
        # Only an authored service reads `[instances]`, and a table that nothing reads is refused.
        at_once = tls or own.services is not None or "instances" in settings.written
        later = [] if at_once else [one for one in chosen if one.name in {*_ON_FIRST_USE} - used]
        if later:
            settings.table("instances", InstanceSettings)  # They will read it.
        classes = _loaded([one for one in chosen if one not in later])
        try:
            for service in sources.load(
                own.extra_services, settings.file.parent if settings.file else Path()
            ):
                # A subclass of the same name takes the place of what it extends.
                if not issubclass(service, classes.get(service.__name__, service)):
                    raise BadSetting("extra_services", f"two services would be named {service.__name__}")
                classes[service.__name__] = service
        except BadSetting as error:
            raise settings.error("container", error.key, str(error)) from None
        waiting = {name: one for one in later if one.name not in classes for name in (one.name, one.attr)}
        settings.worked_out["container.services"] = [
            one.name for one in chosen if one.name not in ALWAYS_DEPLOYED
        ]
        return cls(settings, classes, sources, waiting, used)

    def including(self, entry: EntryPoint) -> "Catalogue":
        """With a service that was waiting for its first use. This imports it, so it may block."""
        waiting = {name: one for name, one in self.waiting.items() if one is not entry}
        return replace(
            self, classes=self.classes | _loaded([entry]), waiting=waiting, used=self.used | {entry.name}
        )

    @property
    def own_settings(self) -> ContainerSettings:
        return self.settings.table("container", ContainerSettings)

    def contracts(self) -> Contracts:
        return Contracts(cls.contracts for cls in self.classes.values() if cls.contracts)


def _of_other_roles(home: Home, settings: Settings) -> set[str]:
    joined = home.membership()
    allowed = joined.roles if joined else ROLES
    roles = settings.table("container", ContainerSettings).roles or allowed
    if excess := set(roles) - set(allowed):
        cause = f"this member was not invited for the {min(excess)} role, but for {' and '.join(allowed)}"
        raise settings.error("container", "roles", f"container.roles: {cause}")
    if not joined and MANAGER not in roles:
        cause = "a pool needs a manager, so add that role, or `gridcontainer join` a pool that has one"
        raise settings.error("container", "roles", f"container.roles: {cause}")
    settings.worked_out["container.roles"] = list(roles)
    if not (others := set(ROLES) - set(roles)):
        return set()
    needed = {name for role in roles for name in plugins.services_of(role)}
    return {name for role in others for name in plugins.services_of(role)} - needed


def _chosen(own: ContainerSettings, unwanted: set[str], *, tls: bool) -> list[EntryPoint]:
    installed, chosen = plugins.services(own.engine), own.services
    if chosen is None:
        chosen = sorted(name for name in installed.keys() - unwanted if tls or name not in _ONLY_WITH_TLS)
    names = dict.fromkeys((*ALWAYS_DEPLOYED, *chosen))
    if absent := [name for name in names if name not in installed]:
        raise HomeError(f"the service {absent[0]} is not installed; leave it out with container.services")
    return [installed[name] for name in names]


def _loaded(entries: list[EntryPoint]) -> dict[str, type[Service]]:
    classes: dict[str, type[Service]] = {}
    for entry in entries:
        name = entry.name
        try:
            service = deployable(loaded := entry.load())
        except Exception as error:
            cause = str(error) if isinstance(error, SettingsError) else repr(error)
            raise HomeError(
                f"the service {name} cannot be loaded ({cause}); leave it out with container.services"
            ) from error
        # An authored service is deployed as its factory, whatever its entry point is called.
        deployed_as = name if service is loaded else service.__name__
        if classes.setdefault(deployed_as, service) is not service:
            raise HomeError(f"two services are named {deployed_as}; leave one out with container.services")
    return classes
