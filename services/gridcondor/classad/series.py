"""Ads that have the same attributes, as a cluster's jobs mostly do, so that most work is done once.

Private to gridcondor.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

from gridinput.limits import already_accepted

from ._ad import ClassAd
from ._forms import parse_ads
from ._json_object import EXPR_START, _decode, read_json_object
from ._values import MAX_INT, MIN_INT
from .json_text import json_of, to_json_text

_LONGEST = 500  # So that no step over one series keeps other work waiting.


class Series:
    """The first ad, and by lower-cased name the values in which the others differ from it."""

    __slots__ = ("_length", "first", "varying")

    def __init__(
        self, first: ClassAd, length: int = 1, varying: Mapping[str, Sequence[Any]] | None = None
    ) -> None:
        """Values are given as an ad holds them, and only for attributes that are the first ad's own."""
        self.first, self._length, self.varying = first, length, varying or {}

    @classmethod
    def among(cls, ads: Sequence[ClassAd]) -> Iterator["Series"]:
        """All these ads, in order."""
        for start in range(0, len(ads), _LONGEST):
            for _, group in groupby(ads[start : start + _LONGEST], _kind_of):
                alike = list(group)
                yield cls(alike[0], len(alike), _varying([ad._values for ad in alike]))

    @classmethod
    def from_json(cls, objects: Sequence[dict[str, Any]], parent: ClassAd) -> "Series":
        """For stored ads that have the same names in the same order."""
        with already_accepted():
            series = _read(objects)
        series.first.parent = parent
        return series

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[ClassAd]:
        """Copies."""
        copy, columns = self.first.copy, self.varying.items()
        for index in range(self._length):
            values = (ad := copy())._values
            for key, column in columns:
                values[key] = column[index]
            yield ad

    def __getitem__(self, places: slice) -> "Series":
        """Some of the ads, and at least one."""
        first, chosen = self.first.copy(), range(self._length)[places]
        first._values.update({key: column[chosen[0]] for key, column in self.varying.items()})
        return Series(first, len(chosen), {key: column[places] for key, column in self.varying.items()})

    @property
    def keys(self) -> tuple[str, ...]:
        """The lower-cased names of the ads' own attributes."""
        return tuple(self.first._values)

    def texts(self) -> list[str]:
        """Each ad's own attributes, in compact JSON."""
        own = self.first.own()
        if not self.varying:
            return [to_json_text(own)] * self._length
        members, columns = [], []
        for name, value in own.items():
            if column := self.varying.get(name.lower()):
                members.append(f"{quoted(name).replace('%', '%%')}:%s")
                columns.append(map(_writer_for(column), column))
            else:
                members.append(f"{quoted(name)}:{json_of(value)}".replace("%", "%%"))
        template = f"{{{','.join(members)}}}"
        return [template % row for row in zip(*columns, strict=True)]


def to_json_array(all_series: Iterable[Series]) -> str:
    return f"[{','.join(chain.from_iterable(map(Series.texts, all_series)))}]"


def parse_json_array(text: str) -> list[Series]:
    """As `parse_ads` reads it, without making each ad."""
    try:
        objects = json.loads(text)
        return [
            _read(list(group))
            for start in range(0, len(objects), _LONGEST)
            for _, group in groupby(objects[start : start + _LONGEST], tuple)
        ]
    except (ValueError, TypeError, RecursionError):
        return list(Series.among(parse_ads(text)))  # It takes more, and finds the place of an error.


def _read(objects: Sequence[dict[str, Any]]) -> Series:
    first = read_json_object(objects[0])
    if len(first._values) < len(objects[0]):
        raise ValueError("two names differ only in case")
    varying = {
        name.lower(): column if _is_plain(column) else [_decode(item, 0) for item in column]
        for name, column in _varying(objects).items()
    }
    return Series(first, len(objects), varying)


def _kind_of(ad: ClassAd) -> tuple[object, ...]:
    return id(ad.parent), *ad._names.values()


def _varying(rows: Sequence[dict[str, Any]]) -> dict[str, Sequence[Any]]:
    if len(rows) == 1:
        return {}
    columns = zip(rows[0], zip(*map(dict.values, rows), strict=True), strict=True)
    return {name: column for name, column in columns if not _is_constant(column)}


def _is_constant(column: Sequence[Any]) -> bool:
    """Python holds 1, 1.0 and True equal, and 0.0 and -0.0 too."""
    if column.count(column[0]) < len(column):
        return False
    kind = type(column[0])
    return kind is str or len(set(map(type if kind in (int, bool) else repr, column))) == 1


def _is_plain(column: Sequence[Any]) -> bool:
    """Integers, or strings, that are the same in an ad and in JSON."""
    kinds = set(map(type, column))
    if kinds == {int}:
        return min(column) >= MIN_INT and max(column) <= MAX_INT  # type: ignore[no-any-return]
    return kinds == {str} and EXPR_START not in "".join(column)


def _writer_for(column: Sequence[Any]) -> Callable[[Any], str]:
    if not _is_plain(column):
        return json_of
    return quoted if type(column[0]) is str else str
