"""Configuration: TOML tables, each read into a dataclass by the part that owns it. Private."""

import contextlib
import dataclasses
import difflib
import math
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from gridcontainer import plugins
from gridinput.text import NotText, text_of, with_lookalike

T = TypeVar("T")

DEFAULT, COMMAND_LINE = "default", "command line"  # Where a setting may come from, besides a file.
BUILT_IN_ENGINE = "embedded"
BATCH_ENGINES = ("slurm", "pbs", "lsf")  # The built-in one, with its jobs sent to that system.

_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    str: "a string",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_STRING_OR_COMMENT = re.compile(r"""#.*|(?:"(?:\\.|[^"\\\n])*"|'[^'\n]*')(?P<key>[ \t]*[=.])?""")


class SettingsError(Exception):
    pass


class BadSetting(ValueError):
    """Raised by a settings class for a value of the right type that it cannot use."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class ReadLazily(ABC):
    """A settings class whose values are checked only as they are read, so that some may have no effect."""

    @abstractmethod
    def check_as(self, before: "ReadLazily") -> None:
        """Read what was read of the one before, so that a reload is refused before any service restarts."""

    @abstractmethod
    def warnings(self) -> list[str]: ...

    @abstractmethod
    def entries(self) -> Iterable[tuple[str, object, str]]:
        """The name, value and source of all that is set or has been asked for."""


class Settings:
    def __init__(self, path: Path | None = None, overrides: Mapping[str, object] | None = None) -> None:
        """`overrides` come from the command line, keyed `table.key`. A list adds to the file's."""
        self._path = path
        self.file = path.absolute() if path else None
        self._text = ""
        self._overrides = dict(overrides or {})
        self._tables: dict[str, Any] = self._read(path) if path else {}
        self._known: dict[str, Any] = {}  # Each table that has been asked for, as its dataclass.
        self._asked: list[set[str]] = []
        self.worked_out: dict[str, object] = {}  # By `table.key`: what a default of None has come to.
        for name, table in self._tables.items():
            if not isinstance(table, dict):
                owner = next(iter(_tables_with(name)), "container")
                raise self.error("", name, f"{name} must be inside a table such as [{owner}]")
        for dotted, value in self._overrides.items():
            name, key = dotted.split(".")
            table = self._tables.setdefault(name, {})
            if isinstance(value, list) and isinstance(table.get(key), list):
                value = table[key] + value
            table[key] = value

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            self._text = text_of(path.read_bytes())
        except OSError as error:
            raise SettingsError(f"{path}: {error.strerror}") from None
        except NotText as error:
            raise SettingsError(f"{path}:{error.line}: {error}") from None
        try:
            tables = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            place = re.search(r" \(at (?:line (\d+).*|end of document)\)$", str(error))
            lines = self._text.rstrip("\n").split("\n")
            line = min(int(place[1]), len(lines)) if place and place[1] else len(lines)
            cause = str(error)[: place.start() if place else None]
            # Quoted, so that a character that only looks like a space shows.
            cause = with_lookalike(f"{cause}, in {lines[line - 1][:80]!r}", lines[line - 1])
            raise SettingsError(f"{path}:{line}: {cause}") from None
        except (ValueError, RecursionError):
            line = max(enumerate(self._text.split("\n"), 1), key=lambda item: len(item[1]))[0]
            raise SettingsError(f"{path}:{line}: a value is too long or too deeply nested") from None
        return {
            name: self._lower(name, table) if isinstance(table, dict) else table
            for name, table in self._lower("", tables).items()
        }

    def _lower(self, table: str, values: dict[str, Any]) -> dict[str, Any]:
        lowered = {}
        for key, value in values.items():
            if key.lower() in lowered:
                raise self.error(table, key, f"{key} is given twice; names are not case-sensitive")
            lowered[key.lower()] = value
        return lowered

    def table(self, name: str, cls: type[T]) -> T:
        if self._asked:
            self._asked[-1].add(name)
        if name not in self._known:
            self._known[name] = self._parse(name, cls)
        table: T = self._known[name]
        return table

    @contextlib.contextmanager
    def noting_tables(self) -> Iterator[set[str]]:
        """Gathers the tables that are asked for meanwhile, less those that an inner use gathers."""
        self._asked.append(set())
        try:
            yield self._asked[-1]
        finally:
            self._asked.pop()

    def _parse(self, name: str, cls: type[T]) -> T:
        values = self._tables.get(name, {})
        hints = get_type_hints(cls)
        keys = _keys_of(cls)
        for key, value in values.items():
            if key not in keys:
                raise self.error(name, key, f"[{name}] has no setting {key}{_advice(key, value, keys)}")
            if not _conforms(value, hints[key]):
                raise self.error(name, key, f"{name}.{key} must be {_describe(hints[key])}, not {value!r}")
        try:
            return cls(**values)
        except BadSetting as error:
            raise self.error(name, error.key, f"{name}.{error.key}: {error}") from None

    @property
    def written(self) -> Mapping[str, Mapping[str, object]]:
        """The tables as they were given, unchecked."""
        return self._tables

    @property
    def known(self) -> Mapping[str, Any]:
        """The tables that have been asked for, each as its dataclass."""
        return dict(self._known)

    @property
    def overrides(self) -> Mapping[str, object]:
        return self._overrides

    def place(self, *names: str) -> str:
        """`FILE:LINE` of a key that the file sets."""
        return f"{self.file}:{_line_of(self._text, list(names))}"

    @property
    def engine(self) -> str:
        return BUILT_IN_ENGINE if self.batch_engine else self._engine_named

    @property
    def batch_engine(self) -> str:
        return self._engine_named if self._engine_named in BATCH_ENGINES else ""

    @property
    def _engine_named(self) -> str:
        return str(self._tables.get("container", {}).get("engine", BUILT_IN_ENGINE))

    def read_again(self, file: Path | None) -> "Settings":
        return Settings(file, self._overrides)

    def succeed(self, old: "Settings", except_tables: Collection[str]) -> list[str]:
        """Check the tables that were read from `old`, and name the settings that now differ."""
        changed = []
        self.worked_out = old.worked_out | self.worked_out  # Most services will not be made again.
        for name, before in list(old._known.items()):
            if name not in except_tables:
                was, now = dataclasses.asdict(before), dataclasses.asdict(self.table(name, type(before)))
                changed += [f"{name}.{key}" for key, value in now.items() if value != was[key]]
                if isinstance(before, ReadLazily):
                    self._known[name].check_as(before)
                    if now == was:  # It knows what was asked of it, and nobody will ask again.
                        self._known[name] = before
        return changed

    def warnings(self) -> list[str]:
        """Once every service has read its settings."""
        tables = (table for table in self._known.values() if isinstance(table, ReadLazily))
        return [warning for table in tables for warning in table.warnings()]

    def refuse_unread_tables(self) -> None:
        for name in (name for name in self._tables if name not in self._known):
            installed = plugins.installed("settings")
            owners = [] if name in installed else _tables_with(name)
            advice = f"; did you mean [{owners[0]}.{name}]?" if owners else ""
            if name not in installed:
                advice = advice or nearest(name, {*self._known, *installed})
            raise self.error(name, "", f"no deployed service reads [{name}]{advice}")

    def error(self, table: str, key: str, cause: str) -> SettingsError:
        if f"{table}.{key}" in self._overrides or not self._path:
            return SettingsError(cause)
        line = _line_of(self._text, [name for name in (table, *key.split(".")) if name])
        return SettingsError(f"{self._path}:{line}: {cause}")


def _line_of(text: str, names: list[str]) -> int:
    """Where a table, or a key in it, is set. tomllib keeps no positions, so this looks for the names."""
    # Blank out comments and string values, which may hold the same words. A quoted key stays.
    text = _STRING_OR_COMMENT.sub(lambda match: match[0] if match["key"] else "", text)
    position = 0
    for name in names:
        pattern = rf"""(?<![\w-]){re.escape(name)}["']?[ \t]*[=.\]]"""
        as_written, any_case = re.compile(pattern), re.compile(pattern, re.IGNORECASE)
        if found := as_written.search(text, position) or any_case.search(text, position):
            position = found.start()
    return text.count("\n", 0, position) + 1


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """For the end of a refusal."""
    spelt = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spelt, n=1, cutoff=cutoff)
    return f"; did you mean {spelt[close[0]]}?" if close else ""


def _keys_of(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.init]


def _every_key() -> dict[str, list[str]]:
    """By table, deployed or not. This imports much, so it is only for explaining a mistake."""
    found = {}
    for name, entry in plugins.installed("settings").items():
        with contextlib.suppress(Exception):
            found[name] = _keys_of(entry.load())
    return found


def _tables_with(key: str) -> list[str]:
    return [name for name, keys in _every_key().items() if key in keys]


def _advice(key: str, value: object, keys: list[str]) -> str:
    if close := nearest(key, keys, 0.8):
        return close
    every = _every_key()
    if owners := [name for name in every if key in every[name]]:
        return f"; it belongs in {' or '.join(f'[{name}]' for name in owners)}"
    if isinstance(value, dict) and key in every:
        return f"; [{key}] is a table of its own"
    elsewhere = {one: name for name in every for one in every[name]}
    if not (close := nearest(key, keys)) and (found := difflib.get_close_matches(key, elsewhere, 1, 0.8)):
        return f"; did you mean {found[0]}, in [{elsewhere[found[0]]}]?"
    return close or f"; it has {', '.join(keys)}"


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_conforms(value, option) for option in arguments)
    if origin in (list, dict):
        return type(value) is origin and all(
            _conforms(item, arguments[-1]) for item in (value.values() if origin is dict else value)
        )
    if hint is float:
        return type(value) is int or (type(value) is float and not math.isnan(value))
    return type(value) is hint


def _describe(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return " or ".join(_describe(option) for option in arguments if option is not type(None))
    return f"{_TYPE_NAMES[origin]}, each item {_describe(arguments[-1])}" if origin else _TYPE_NAMES[hint]
