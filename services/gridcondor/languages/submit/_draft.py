"""A job ad in the making, as the steps that fill it in see it.

A *step* is a function that reads commands and earlier attributes from the draft, and sets attributes. The
first step to set an attribute wins, so `+Attr` lines come early and defaults come late. The draft notes what
each step touches, which lets a plan run only the steps that can differ from one job to the next.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from gridcondor.classad import ClassAdSyntaxError, Expr, Value, parse_value

from .._errors import InputError, Place, Warnings, excerpt
from .._text import BLANKS, with_lookalike
from .._values import as_boolean, as_integer
from ..macros import Macros

Stored: TypeAlias = Value | Expr
Step: TypeAlias = Callable[["Draft"], None]
Entry: TypeAlias = tuple[str, Stored, int, "Setting | None"]
"""An attribute's name and value, the number of the step that set it, and the command that it came from."""


def parse(text: str) -> Stored:
    """Submit files use the old syntax, in which a backslash in a string is itself."""
    return parse_value(text, old_syntax=True)


@dataclass(slots=True)
class Setting:
    """A command with a value that is expanded and not empty."""

    name: str
    text: str
    place: Place

    def error(self, cause: str) -> InputError:
        if re.search(r"\s#", self.text):
            cause += "; a comment needs a line of its own"
        return self.place.error(with_lookalike(f"{self.label}: {cause}", self.text))

    def is_not(self, wanted: str) -> InputError:
        return self.error(f"'{excerpt(self.text)}' is not {wanted}")

    @property
    def label(self) -> str:
        return "+" + self.name[3:] if self.name[:3].lower() == "my." else self.name

    def boolean(self) -> bool:
        value = as_boolean(self.text)
        if value is None:
            raise self.is_not("true or false")
        return value

    def integer(self) -> int:
        value = as_integer(self.text)
        if value is None:
            raise self.is_not("an integer")
        return value

    def expression(self, wanted: str = "an expression", advice: str = "") -> Stored:
        try:
            return parse(self.text)
        except ClassAdSyntaxError as error:
            raise self.is_not(f"{wanted} ({error.cause}){advice and '; ' + advice}") from None

    def choice(self, *choices: str) -> str:
        for choice in choices:
            if choice.lower() == self.text.lower():
                return choice
        raise self.is_not("one of " + ", ".join(choices))


class Draft:
    def __init__(
        self,
        macros: Macros,
        warnings: Warnings,
        is_command: Callable[[str], bool] = bool,
        *,
        owner: str,
        check_files: bool,
        site_universes: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._is_command = is_command
        self._commands: list[str] = []
        self._definitions_seen = 0
        self.site_universes = site_universes
        self.macros = macros
        self.host = macros.host
        self.owner = owner
        self.check_files = check_files and bool(self.host.cwd)
        self.warnings = warnings
        self.place = Place("", 0)
        """The queue statement."""
        self.step = 0
        self.shared: dict[str, Entry] = {}
        """What the steps that are not being run gave before, by lower-case name."""
        self.own: dict[str, Entry] = {}
        self.touched: set[str] | None = None
        """While recording: the attributes that the step looked at or tried to set."""
        self.read: dict[str, str] | None = None
        """While recording: the commands that the step found, with their values."""
        self.asked: set[str] = set()
        """The usual name of every command that a step has looked for."""

    def setting(self, *names: str) -> Setting | None:
        """Find a command by any of its lower-case names. The first wins, unless another is pinned."""
        macros = self.macros
        if self.read is not None:
            self.asked.add(names[0])
        if macros.pinned and not macros.pinned.isdisjoint(names):
            macros.used.update(names)
            names = tuple(macros.pinned.intersection(names))
        for key in names:
            if key in macros.live:
                name, place = key, self.place
            elif definition := macros.definitions.get(key):
                name, place = definition.name, definition.place
            else:
                continue
            text = macros.lookup(key, place) or ""
            if self.read is not None:
                self.read[key] = text
            text = text.strip(BLANKS)
            return Setting(name, text, place) if text else None
        return None

    def flag(self, *names: str, default: bool = False) -> bool:
        setting = self.setting(*names)
        return setting.boolean() if setting else default

    def command_keys(self) -> list[str]:
        """Those that `is_command` takes. Each is judged once, since a file may define one for every job."""
        definitions = self.macros.definitions
        new = list(islice(reversed(definitions), len(definitions) - self._definitions_seen))
        self._commands += filter(self._is_command, reversed(new))
        self._definitions_seen = len(definitions)
        return list(dict.fromkeys((*self._commands, *self.macros.live)))

    def set(self, name: str, value: Stored, origin: Setting | None = None) -> Stored:
        """Set the attribute unless it is set already, and return the value that it then has."""
        key = name.lower()
        if earlier := self._entry(key):
            return earlier[1]
        self.own[key] = (name, value, self.step, origin)
        return value

    def get(self, name: str) -> Stored | None:
        entry = self._entry(name.lower())
        return entry[1] if entry else None

    def has(self, name: str) -> bool:
        return self._entry(name.lower()) is not None

    def may_have(self, keys: frozenset[str]) -> frozenset[str]:
        """Some of these lower-cased names. It spares a step from asking for each of many rare attributes."""
        if self.touched is not None:
            self.touched |= keys
        return keys.intersection(self.own) | keys.intersection(self.shared)

    def string(self, name: str) -> str:
        value = self.get(name)
        return value if isinstance(value, str) else ""

    def origin(self, name: str) -> Setting | None:
        entry = self._entry(name.lower())
        return entry[3] if entry else None

    def names_starting(self, prefix: str) -> Iterator[str]:
        """The attributes with a prefix, which must come from commands with that prefix or from +Attr."""
        if self.touched is not None:
            # One that this job lacks may turn up in a later job.
            commands = (key for key in self.command_keys() if key.startswith(prefix))
            self.touched.update(key.replace(prefix + "_", prefix, 1) for key in commands)
        for key, entry in sorted((self.shared | self.own).items()):
            if key.startswith(prefix) and entry[2] < self.step:
                yield entry[0]

    def compose(self, text: str) -> Stored:
        """Parse an expression built from parts that each parsed, but that together may pass a limit."""
        try:
            return parse(text)
        except ClassAdSyntaxError as error:
            raise self.place.error(f"cannot build the expression {excerpt(text)}: {error.cause}") from None

    def warn(self, setting: Setting | None, message: str, *, limitation: bool = False) -> None:
        self.warnings.add(
            setting.place if setting else self.place, f"step {self.step}", message, limitation=limitation
        )

    def _entry(self, key: str) -> Entry | None:
        if self.touched is not None:
            self.touched.add(key)
        entry = self.own.get(key) or self.shared.get(key)
        return entry if entry and entry[2] <= self.step else None
