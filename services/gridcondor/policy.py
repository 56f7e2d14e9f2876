"""Knobs in HTCondor's configuration syntax, from the file that `[policy]` names.

A service reads every knob that it obeys in its constructor. A bad value then stops the start or the reload,
the service restarts when the file changes, and the knobs that nobody has read are warned of.
"""

import copy
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gridcondor.classad import ClassAd, ClassAdSyntaxError, Expr, parse_expr
from gridcondor.languages import InputError, Place, Warnings, decode_text, excerpt, with_lookalike
from gridcondor.languages.host import HostError
from gridcondor.languages.macros import MacroReader, Macros
from gridcondor.local_host import LocalHost
from gridcondor.machine import ARCH, HOST, OPSYS, detected_cpus, detected_memory_mib
from gridcontainer.hosting import Container
from gridcontainer.settings import DEFAULT, BadSetting, ReadLazily, SettingsError, nearest

T = TypeVar("T")

# What a file may build on, as in `START = $(START) && KeyboardIdle > 15 * $(MINUTE)`.
_PREDEFINED = {
    **dict.fromkeys(("START", "CONTINUE", "WANT_VACATE"), "true"),
    **dict.fromkeys(("SUSPEND", "PREEMPT", "KILL", "WANT_SUSPEND", "IS_OWNER"), "false"),
    "MINUTE": "60",
    "HOUR": "(60 * $(MINUTE))",
    "StateTimer": "(time() - EnteredCurrentState)",
    "ActivityTimer": "(time() - EnteredCurrentActivity)",
    "ActivationTimer": "ifThenElse(JobStart =!= undefined, time() - JobStart, 0)",
    "NonCondorLoadAvg": "(LoadAvg - CondorLoadAvg)",
    "BackgroundLoad": "0.3",
    "HighLoad": "0.5",
    "StartIdleTime": "15 * $(MINUTE)",
    "ContinueIdleTime": "5 * $(MINUTE)",
    **dict.fromkeys(("MaxSuspendTime", "MaxVacateTime"), "10 * $(MINUTE)"),
    "ARCH": ARCH,
    "OPSYS": OPSYS,
    "FULL_HOSTNAME": HOST,
    "HOSTNAME": HOST.partition(".")[0],
    "NUM_CPUS": "$(DETECTED_CPUS)",
}


@dataclass
class Policy(ReadLazily):
    file: str | None = None
    knobs: dict[str, str] = field(default_factory=dict, init=False)  # As written, to see a change by.

    def __post_init__(self) -> None:
        if self.file is not None and not os.path.isabs(self.file):
            raise BadSetting("file", "must be an absolute path")
        host = LocalHost(Path(self.file or "/policy").parent)
        detected = {"DETECTED_CPUS": str(detected_cpus()), "DETECTED_MEMORY": str(detected_memory_mib())}
        self._macros, self._warnings = Macros(host, _PREDEFINED | detected), Warnings()
        self._readings: dict[tuple[str, str], Callable[[Policy], object]] = {}
        self._defaults: dict[str, object] = {}  # Of the knobs that have been asked for.
        if self.file is None:
            return
        try:
            text = decode_text(host.read(self.file), self.file)
            for line in MacroReader(self._macros, self._warnings).read(text, self.file):
                cause = f"expected NAME = VALUE, not '{excerpt(line.text)}'"
                raise line.place.error(with_lookalike(cause, line.text))
        except HostError as error:
            raise BadSetting("file", f"{self.file}: {error}") from None
        except InputError as error:
            raise SettingsError(str(error)) from None
        self.knobs = {key: definition.text for key, definition in self._macros.definitions.items()}

    @staticmethod
    def of(container: Container) -> "Policy":
        return container.settings.table("policy", Policy)

    def warnings(self) -> list[str]:
        unread = [
            f"{one.place.source}:{one.place.line}: warning: {one.name} has no effect in this container"
            + nearest(one.name, self._defaults, 0.85)
            for key, one in self._macros.definitions.items()
            if key not in self._macros.used
        ]
        return [*map(str, self._warnings.in_file_order()), *unread]

    def entries(self) -> Iterator[tuple[str, object, str]]:
        found: dict[str, tuple[str, object, str]] = {
            name.lower(): (name.upper(), default, DEFAULT) for name, default in self._defaults.items()
        }
        for key, one in self._macros.definitions.items():
            found[key] = one.name.upper(), one.text.strip(), f"{one.place.source}:{one.place.line}"
        return (found[key] for key in sorted(found))

    def check_as(self, before: ReadLazily) -> None:
        assert isinstance(before, Policy)
        trial = copy.deepcopy(self)  # What it reads must not count as having an effect.
        for read in before._readings.values():
            read(trial)

    def error(self, name: str, cause: str) -> SettingsError:
        place = self._place(name)
        return SettingsError(f"{place.source}:{place.line}: {name}: {cause}")

    def _place(self, name: str) -> Place:
        definition = self._macros.definitions.get(name.lower())
        return definition.place if definition else Place(self.file or "", 1)

    def names(self, pattern: str) -> list[re.Match[str]]:
        """The knobs in the file that match, for families such as `GROUP_QUOTA_(.+)`."""
        written = (definition.name for definition in self._macros.definitions.values())
        return [found for name in written if (found := re.fullmatch(pattern, name, re.IGNORECASE))]

    def text(self, name: str) -> str:
        """Empty if the file does not set it."""
        self._defaults.setdefault(name, None)
        if name.lower() not in self.knobs:
            return ""
        try:
            return (self._macros.lookup(name.lower(), self._place(name)) or "").strip()
        except InputError as error:
            raise SettingsError(str(error)) from None

    def words(self, name: str) -> list[str]:
        return self.text(name).replace(",", " ").split()

    def expression(self, name: str) -> Expr | None:
        self._readings["expression", name] = lambda later: later.expression(name)
        text = self.text(name)
        try:
            return parse_expr(text, old_syntax=True) if text else None
        except ClassAdSyntaxError as error:
            raise self.error(name, with_lookalike(f"{error.cause}, in '{excerpt(text)}'", text)) from None

    def number(self, name: str, default: T, least: float = 0, most: float = math.inf) -> float | T:
        """As in HTCondor, it may be written as a sum."""
        self._readings["number", name] = lambda later: later.number(name, default, least, most)
        self._defaults[name] = default
        value = self._constant(name)
        if value is None:
            return default
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
            span = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
            raise self.error(name, f"must be a number {span}, not '{excerpt(self.text(name))}'")
        return value

    def flag(self, name: str, default: bool) -> bool:
        self._readings["flag", name] = lambda later: later.flag(name, default)
        self._defaults[name] = default
        value = self._constant(name)
        if value is not None and not isinstance(value, int | float):
            raise self.error(name, f"must be true or false, not '{excerpt(self.text(name))}'")
        return default if value is None else bool(value)

    def _constant(self, name: str) -> object:
        expression = self.expression(name)
        return None if expression is None else ClassAd({"value": expression}).evaluate("value")
