"""One job's attributes once its variables are filled in, whichever language they came from."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridcondor.limits import RSL_CHARACTERS

from .._errors import InputError, Place, Warnings, excerpt
from .._text import BLANKS, with_lookalike

_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}


class Group(NamedTuple):
    values: tuple["str | Group", ...]
    line: int


def key_of(name: str) -> str:
    return name.lower().replace("_", "")


def spelled(values: Iterable[str | Group]) -> str:
    """As RSL."""
    return " ".join(
        f"({spelled(one.values)})" if isinstance(one, Group) else '"' + one.replace('"', '""') + '"'
        for one in values
    )


class Attribute(NamedTuple):
    name: str
    values: tuple[str | Group, ...]
    place: Place
    operator: str = "="
    alternatives: tuple["Attribute", ...] = ()  # Any of which would do instead.

    def error(self, cause: str) -> InputError:
        return self.place.error(f"{excerpt(self.name)}: {cause}")

    def is_not(self, wanted: str) -> InputError:
        return self.error(with_lookalike(f"'{excerpt(self.text)}' is not {wanted}", self.text))

    @property
    def words(self) -> tuple[str, ...]:
        words = tuple(one for one in self.values if isinstance(one, str))
        if len(words) < len(self.values):
            raise self.error("its values take no parentheses; is a ) missing after them?")
        return words

    @property
    def text(self) -> str:
        if len(words := self.words) != 1:
            cause = f"it takes one value, and has {len(words)}; put one that holds spaces in quotes"
            raise self.error(with_lookalike(cause, "".join(words)))
        return words[0]

    def groups(self, form: str, *, more: bool = False) -> Iterator[tuple[tuple[str, ...], Place]]:
        """Pairs, or with `more` longer groups too."""
        for group in self.values:
            place = self.place._replace(line=group.line) if isinstance(group, Group) else self.place
            inner = self._replace(values=group.values if isinstance(group, Group) else (), place=place)
            if len(inner.words) < 2 or (len(inner.words) > 2 and not more):
                raise inner.error(f"each entry is {form}, and {excerpt(spelled([group]))} is not")
            yield inner.words, place

    def whole(self, lowest: int = 1, highest: int = 10**9) -> int:
        text = self.text.strip(BLANKS)
        if not re.fullmatch(r"[0-9]{1,18}", text) or not lowest <= int(text) <= highest:
            raise self.is_not(f"a whole number from {lowest:,} to {highest:,}")
        return int(text)

    @property
    def truth(self) -> bool:
        if (truth := _TRUTHS.get(self.text.strip(BLANKS).lower())) is None:
            raise self.is_not("yes or no")
        return truth

    def choice(self, *choices: str) -> str:
        for choice in choices:
            if key_of(choice) == key_of(self.text.strip(BLANKS)):
                return choice
        raise self.is_not(f"one of {', '.join(choices)}")


class Attributes:
    """What is never asked for is left over, for the job manager."""

    def __init__(self, attributes: Iterable[Attribute], place: Place, warnings: Warnings) -> None:
        self.place, self._warnings = place, warnings
        self._unread: dict[str, list[Attribute]] = {}
        self.asked_for: set[str] = set()
        for attribute in attributes:
            self._unread.setdefault(key_of(attribute.name), []).append(attribute)
        self._given = frozenset(self._unread)

    def has(self, *names: str) -> bool:
        return not self._given.isdisjoint(map(key_of, names))

    def every(self, *names: str, operators: tuple[str, ...] = ("=",)) -> list[Attribute]:
        self.asked_for.update(names)
        found = [one for name in names for one in self._unread.pop(key_of(name), ())]
        for attribute in found:
            for one in (attribute, *attribute.alternatives):
                if one.operator not in operators:
                    raise one.error(f"it takes {' or '.join(operators)}, and not {one.operator}")
        return found

    def one(self, *names: str, operators: tuple[str, ...] = ("=",)) -> Attribute | None:
        """The names are spellings of one attribute."""
        first, *rest = sorted(self.every(*names, operators=operators), key=_line) or (None,)
        if first and (other := next((one for one in rest if one and one.values != first.values), None)):
            raise other.error(f"it contradicts {excerpt(first.name)} on line {first.place.line}")
        return first

    def text(self, *names: str) -> str | None:
        return (found.text or None) if (found := self.one(*names)) else None

    def unread(self) -> list[Attribute]:
        return [one for group in self._unread.values() for one in group]

    @property
    def warnings_are_full(self) -> bool:
        return self._warnings.full

    def warn(self, attribute: Attribute, message: str) -> None:
        self._warnings.add(attribute.place, attribute.name, f"{excerpt(attribute.name)}: {message}")


def _line(attribute: Attribute) -> int:
    return attribute.place.line


class Budget:
    """Variables can double a text at each step, and a multi-request repeats what its jobs share."""

    def __init__(self) -> None:
        self._left = 8 * RSL_CHARACTERS.allowed

    def spend(self, text: str, place: Place) -> str:
        self._left -= len(text) + 8
        if self._left < 0:
            raise place.error(f"the request grows as it is filled in, past eight times {RSL_CHARACTERS}")
        return text
