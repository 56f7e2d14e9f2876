import os
import re
from dataclasses import dataclass, field

from gridcondor.classad import ClassAdSyntaxError, is_attribute_name, parse_expr
from gridcondor.common.resources import STANDARD
from gridcondor.universes.worker import check_tables
from gridcontainer.settings import BadSetting

MAX_CPUS = 65_536
MAX_DEVICES = 1024
LARGEST_AMOUNT = 2**40


@dataclass(frozen=True)
class StartdSettings:
    cpus: int | None = None  # None here and below: what the machine has.
    memory_mib: int | None = None
    disk_mib: int | None = None
    static_slots: int | None = None  # None: one partitionable slot.
    resources: dict[str, int | list[str]] = field(default_factory=dict)  # A count, or the devices' ids.
    start: str = "true"
    rank: str = "0"
    attributes: dict[str, str | bool | int | float] = field(default_factory=dict)
    scratch: str | None = field(default=None, metadata={"environment": "TMPDIR"})
    collector: str = "Collector"  # At the manager. A glide-in may have a private one.
    universes: dict[str, bool | dict[str, str | int | float | bool | list[str] | dict[str, str]]] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        for key in ("cpus", "memory_mib", "disk_mib", "static_slots"):
            most = LARGEST_AMOUNT if key.endswith("_mib") else MAX_CPUS
            if (amount := getattr(self, key)) is not None and not 1 <= amount <= most:
                raise BadSetting(key, f"must be from 1 to {most:,}")
        if self.cpus and (self.static_slots or 0) > self.cpus:
            raise BadSetting("static_slots", f"each slot needs a CPU, and there are {self.cpus}")
        for key in ("start", "rank"):
            try:
                parse_expr(getattr(self, key))
            except ClassAdSyntaxError as error:
                raise BadSetting(key, error.cause) from None
        if self.scratch is not None and not (os.path.isabs(self.scratch) and os.path.isdir(self.scratch)):
            raise BadSetting("scratch", "must be the absolute path of a folder that exists")
        if not re.fullmatch(r"Collector|PrivateCollector/[0-9a-f]{32}", self.collector):
            raise BadSetting("collector", "must be Collector, or the name of a private one")
        self._check_resources()
        check_tables(self.universes)
        for name, value in self.attributes.items():
            if not is_attribute_name(name) or (isinstance(value, int) and abs(value) >= 2**63):
                raise BadSetting("attributes", f"{name} = {value!r} cannot be an attribute of an ad")

    def _check_resources(self) -> None:
        taken = {name.lower() for name in STANDARD}
        for name, amount in self.resources.items():
            if not (name.isascii() and name.isidentifier() and is_attribute_name(name)):
                raise BadSetting("resources", f"{name!r} is not a name that request_NAME could use")
            if name.lower() in taken:
                raise BadSetting("resources", f"{name} is a resource already")
            taken.add(name.lower())
            most = MAX_DEVICES if isinstance(amount, list) or name.lower() == "gpus" else LARGEST_AMOUNT
            if not 0 <= (len(amount) if isinstance(amount, list) else amount) <= most:
                raise BadSetting("resources", f"the number of {name} must be from 0 to {most:,}")
            if isinstance(amount, list) and (
                len(set(amount)) < len(amount) or any("," in id for id in amount)
            ):
                raise BadSetting("resources", f"the ids of {name} must all differ and hold no comma")
