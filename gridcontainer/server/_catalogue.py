"""What a configuration asks to have deployed."""

from collections.abc import Sequence
from dataclasses import dataclass

from gridcontainer import plugins
from gridcontainer.home import HomeError
from gridcontainer.hosting import Service
from gridcontainer.server._settings import ContainerSettings
from gridcontainer.settings import Settings
from gridcontainer.soap.contracts import Contracts

ALWAYS_DEPLOYED = ("Master", "Registry", "HandleResolver", "PullPointFactory")


@dataclass(frozen=True)
class Catalogue:
    settings: Settings
    classes: dict[str, type[Service]]

    @classmethod
    def read(cls, settings: Settings) -> "Catalogue":
        return cls(settings, _installed(settings.table("container", ContainerSettings).services))

    @property
    def own_settings(self) -> ContainerSettings:
        return self.settings.table("container", ContainerSettings)

    def contracts(self) -> Contracts:
        return Contracts(cls.contracts for cls in self.classes.values() if cls.contracts)


def _installed(chosen: Sequence[str] | None) -> dict[str, type[Service]]:
    installed = plugins.installed("services")
    classes = {}
    for name in dict.fromkeys((*ALWAYS_DEPLOYED, *(sorted(installed) if chosen is None else chosen))):
        try:
            classes[name] = installed[name].load()
        except Exception as error:
            raise HomeError(
                f"the service {name} cannot be loaded ({error!r}); leave it out with container.services"
            ) from error
    return classes
