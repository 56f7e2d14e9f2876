"""What a configuration asks to have deployed."""

from dataclasses import dataclass
from pathlib import Path

from gridcontainer import plugins
from gridcontainer.home import MANAGER, ROLES, Home, HomeError
from gridcontainer.hosting import Service
from gridcontainer.security import AccountSettings
from gridcontainer.server._settings import ContainerSettings
from gridcontainer.server._sources import Sources, deployable
from gridcontainer.settings import BUILT_IN_ENGINE, BadSetting, Settings, SettingsError
from gridcontainer.soap.contracts import Contracts
from gridcontainer.spyne_imports import mend_spyne_imports

ALWAYS_DEPLOYED = ("Master", "Registry", "HandleResolver", "PullPointFactory")
# Unless they are asked for: loading them would slow every start.
_ONLY_WITH_TLS = ("CheckpointServer", "Delegation", "Flocking")


@dataclass(frozen=True)
class Catalogue:
    settings: Settings
    classes: dict[str, type[Service]]
    sources: Sources

    @classmethod
    def read(cls, home: Home, settings: Settings, sources: Sources) -> "Catalogue":
        """This imports other people's modules, so it may block."""
        mend_spyne_imports()
        own = settings.table("container", ContainerSettings)
        try:
            settings.table("accounts", AccountSettings).check_effect(runs_jobs=own.engine == BUILT_IN_ENGINE)
        except BadSetting as error:
            raise settings.error("accounts", error.key, f"accounts.{error.key}: {error}") from None
        tls = "tls" in settings.written or home.host_credential.exists() or bool(home.flocks())
        classes = _installed(own, _of_other_roles(home, settings), tls=tls)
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
        return cls(settings, classes, sources)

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
    if not (others := set(ROLES) - set(roles)):
        return set()
    needed = {name for role in roles for name in plugins.services_of(role)}
    return {name for role in others for name in plugins.services_of(role)} - needed


def _installed(own: ContainerSettings, unwanted: set[str], *, tls: bool) -> dict[str, type[Service]]:
    installed, chosen = plugins.services(own.engine), own.services
    if chosen is None:
        chosen = sorted(name for name in installed.keys() - unwanted if tls or name not in _ONLY_WITH_TLS)
    classes: dict[str, type[Service]] = {}
    for name in dict.fromkeys((*ALWAYS_DEPLOYED, *chosen)):
        try:
            service = deployable(loaded := installed[name].load())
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
