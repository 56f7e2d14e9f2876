"""The table of macros, and their expansion.

A name is looked up among the *live* values, which change from job to job, then among the definitions, then
among the built-in defaults. Definitions are expanded when used, not when made. A result that involved no
live value and no random choice is remembered until the next definition, and one that only joins live values
with fixed text is remembered as a pattern for the % operator.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from gridcondor.limits import EXPANDED_CHARACTERS, MACRO_CHARACTERS, MACRO_DEPTH, MACRO_REFERENCES

from .._errors import Place, excerpt
from ..host import Host
from . import _functions
from ._template import (
    Call,
    MacroError,
    Reference,
    Template,
    closing_parentheses,
    parse_template,
)

# What a reference or a call counts for towards the total, so that empty results are not free.
_REFERENCE_COST = 20
_CALL_COST = 100
# A pattern is filled in before its length can be checked.
_MAX_PATTERN_LENGTH = 10_000
_MAX_PATTERN_FIELDS = 16

_REFERENCE_START = re.compile(r"(?<!\$)\$\(([\w./]+)([:)])", re.ASCII)
_NAME = re.compile(r"[\w./]+", re.ASCII)
# Where a file's own value goes when the name is pinned. A file cannot define names that start with a dot.
_OVERRIDDEN = ".overridden."
_BUILT_IN = Place("", 0)


@dataclass(frozen=True)
class Definition:
    name: str
    text: str
    place: Place

    @cached_property
    def template(self) -> Template:
        return parse_template(self.text)


@lru_cache(256)
def _built_in(key: str, text: str) -> Definition:
    return Definition(key, text, _BUILT_IN)


class Macros:
    """Names ignore case; a *key* is a name in lower case."""

    def __init__(self, host: Host, defaults: Mapping[str, str] | None = None) -> None:
        self.host = host
        self.definitions: dict[str, Definition] = {}
        self.pinned: set[str] = set()
        self.live: dict[str, str] = {}
        self.used: set[str] = set()
        self.undefined: dict[str, Place] = {}
        """The keys that were referred to with no definition and no default, and where first."""
        self.varying_reads = 0
        """Rises whenever an expansion uses something that may differ for the next job."""
        self._defaults = {name.lower(): text for name, text in (defaults or {}).items()}
        self._constants: dict[str, str] = {}
        self._patterns: dict[str, str | None] = {}
        self._expanding: list[str] = []
        self._place = _BUILT_IN
        self._depth = 0
        self._references = 0
        self._spent = 0
        self._most_depth, self._most_references = MACRO_DEPTH.allowed, MACRO_REFERENCES.allowed
        self._most_length, self._most_spent = MACRO_CHARACTERS.allowed, EXPANDED_CHARACTERS.allowed

    def define(self, name: str, text: str, place: Place) -> None:
        """Set a macro. Within the text, its own name means the value that it had before."""
        key = name.lower()
        if "$(" in text:
            text = self._replace_own_name(key, text, self.unexpanded(name), place)
        self.spend(len(text), place)
        self.definitions[_OVERRIDDEN + key if key in self.pinned else key] = Definition(name, text, place)
        self._forget()

    def pin(self, name: str, text: str, place: Place) -> None:
        """Set a macro for good. Within the text, its own name means the value that it overrides."""
        key = name.lower()
        if key in self.definitions:
            self.definitions[_OVERRIDDEN + key] = self.definitions[key]
        text = self._replace_own_name(key, text, f"$({_OVERRIDDEN}{key}:)", place)
        self.definitions[key] = Definition(name, text, place)
        self.pinned.add(key)
        self._forget()

    def unexpanded(self, name: str) -> str:
        """The text that a new definition of the name would replace."""
        key = name.lower()
        definition = self.definitions.get(_OVERRIDDEN + key if key in self.pinned else key)
        if definition:
            return definition.text
        return self._defaults[key] if key in self._defaults and self.lookup(key, self._place) else ""

    def set_live(self, values: dict[str, str]) -> None:
        """Choose the live keys. Their values may then be changed in `live` directly."""
        self.live = values
        self._forget()

    def known_keys(self) -> Iterator[str]:
        return (key for key in (*self.live, *self.definitions, *self._defaults) if not key.startswith("."))

    def expand(self, text: str, place: Place) -> str:
        if "$" not in text:
            return text
        self._place, self._references = place, 0
        try:
            return self._render(parse_template(text))
        except MacroError as error:
            raise place.error(str(error)) from None

    def lookup(self, key: str, place: Place) -> str | None:
        """The expanded value of a macro, or None if there is none."""
        if pattern := self._patterns.get(key):
            text = pattern % self.live
            # A $ may be a macro within a live value, which only the long way expands.
            if "$" not in text and len(text) <= self._most_length:
                self.varying_reads += 1
                self.spend(len(text) + _REFERENCE_COST, place)
                return text
        self._place, self._references = place, 0
        try:
            value = self._value(key)
        except MacroError as error:
            raise place.error(str(error)) from None
        self.spend(len(value or ""), place)
        return value

    def value(self, name: str) -> str | None:
        """As `lookup`, from within an expansion."""
        return self._value(name.lower())

    def spend(self, length: int, place: Place) -> None:
        """Count work against the limit for the whole file."""
        self._spent += length
        if self._spent > self._most_spent:
            raise place.error(f"the file expands past {EXPANDED_CHARACTERS}")

    def _value(self, key: str) -> str | None:
        text = self.live.get(key)
        if text is not None:
            self.varying_reads += 1
            self.used.add(key)
            return self._expand_definition(key, Definition(key, text, self._place)) if "$" in text else text
        text = self._constants.get(key)
        if text is not None:
            return text
        if (definition := self.definitions.get(key)) is None:
            if key not in self._defaults:
                return "$" if key == "dollar" else None
            definition = _built_in(key, self._defaults[key])
        self.used.add(key)
        reads_before = self.varying_reads
        text = self._expand_definition(key, definition)
        if self.varying_reads == reads_before:
            self._constants[key] = text
        elif key not in self._patterns:
            self._patterns[key] = self._as_pattern(definition.template)
        return text

    def _as_pattern(self, template: Template) -> str | None:
        """Call just after rendering the template, when all that it refers to has been remembered."""
        pattern = ""
        for part in template:
            if isinstance(part, str):
                pattern += part.replace("%", "%%")
            elif isinstance(part, Call) or part.default is not None:
                return None
            elif part.key in self.live:
                pattern += f"%({part.key})s"
            elif part.key in self._constants:
                pattern += self._constants[part.key].replace("%", "%%")
            elif inner := self._patterns.get(part.key):
                pattern += inner
            else:
                return None
            if len(pattern) > _MAX_PATTERN_LENGTH:
                return None
        return pattern if pattern.count("%(") <= _MAX_PATTERN_FIELDS else None

    def _forget(self) -> None:
        self._constants.clear()
        self._patterns.clear()

    def _expand_definition(self, key: str, definition: Definition) -> str:
        if key in self._expanding:
            loop = " -> ".join([*self._expanding[self._expanding.index(key) :], key])
            raise MacroError(f"macros refer to each other in a loop: {excerpt(loop)}")
        outer_place = self._place
        if definition.place is not _BUILT_IN:
            self._place = definition.place
        self._expanding.append(key)
        try:
            return self._render(definition.template)
        except MacroError as error:
            raise self._place.error(str(error)) from None
        finally:
            self._expanding.pop()
            self._place = outer_place

    def _render(self, template: Template) -> str:
        if self._depth > self._most_depth:
            raise MacroError(f"macros nest deeper than {MACRO_DEPTH}")
        self._references += len(template)
        if self._references > self._most_references:
            raise MacroError(f"one value takes more than {MACRO_REFERENCES}")
        result = ""
        self._depth += 1
        try:
            for part in template:
                if isinstance(part, str):
                    result += part
                elif isinstance(part, Reference):
                    result += self._value(part.key) or self._default_of(part)
                else:
                    result += self._call(part)
                if len(result) > self._most_length:
                    raise MacroError(f"a value expands past {MACRO_CHARACTERS}")
        finally:
            self._depth -= 1
        self.spend(len(result) + _REFERENCE_COST * len(template), self._place)
        return result

    def _default_of(self, reference: Reference) -> str:
        if reference.default is not None:
            return self._render(reference.default)
        if reference.key not in self.used:
            self.undefined.setdefault(reference.key, self._place)
        return ""

    def _call(self, call: Call) -> str:
        body = self._render(call.body)
        self.spend(_CALL_COST, self._place)
        if not call.function:
            name, _, default = body.partition(":")
            return (self.value(name) or default) if _NAME.fullmatch(name) else f"$({body})"
        if call.function.startswith("RANDOM"):
            self.varying_reads += 1
        return _functions.call(call.function, body, self)

    def _replace_own_name(self, key: str, text: str, earlier: str, place: Place) -> str:
        result, position = "", 0
        closing = closing_parentheses(text)
        for found in _REFERENCE_START.finditer(text):
            close = closing.get(found.start() + 1)
            if found[1].lower() == key and close is not None and found.start() >= position:
                result += text[position : found.start()] + (earlier or text[found.end() : close])
                position = close + 1
                if len(result) > self._most_length:
                    raise place.error(f"a value expands past {MACRO_CHARACTERS}")
        return result + text[position:]
