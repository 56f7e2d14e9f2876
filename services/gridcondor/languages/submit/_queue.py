"""The queue statement: `queue [count] [variables] [in|from|matching [options] [slice] items]`."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._errors import Place, Warnings, excerpt
from .._text import BLANKS, decode_text, name_lookalike, with_lookalike
from .._values import as_boolean, as_integer
from ..host import Host, HostError
from ..macros import Macros, Statement, canonical_name

_QUEUE = re.compile(r"queue(?:\s+(.*))?", re.ASCII | re.IGNORECASE)
_KEYWORD = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])", re.ASCII | re.IGNORECASE)
_QUALIFIER = re.compile(r"(files|dirs|any)(?![^\s(\[])|table(?:\(([^)]*)\)|(?=\s))", re.ASCII | re.IGNORECASE)
_BOUND = r" *+(-?\d{1,9})? *+"
_SLICE = re.compile(rf"\[{_BOUND}(?::{_BOUND}(?::{_BOUND})?)?\]", re.ASCII)
_WORD = re.compile(r"[^\s,]+", re.ASCII)
_VARIABLE = re.compile(r"\+?[A-Za-z_][\w.]*", re.ASCII)
_COMMA_OR_SPACE = re.compile(r"[ \t]*+,[ \t]*+|[ \t]++")
# Programs that write item lists put the ASCII unit separator between fields that hold commas or spaces.
_UNIT_SEPARATOR = "\x1f"


@dataclass
class Queue:
    count: int = 1
    variables: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=lambda: [""])
    selection: slice = field(default_factory=lambda: slice(None))
    separator: str | None = None
    """None for the usual comma or white space."""

    @property
    def rows(self) -> range:
        return range(len(self.items))[self.selection]

    @property
    def size(self) -> int:
        return self.count * len(self.rows)

    def fields(self, row: int) -> Iterator[tuple[str, str]]:
        """Pair each variable with its part of an item. The last takes all that is left."""
        values = self.split(self.items[row], len(self.variables) - 1) if self.variables else []
        return itertools.zip_longest(self.variables, values, fillvalue="")

    def split(self, item: str, splits: int) -> list[str]:
        if not splits:
            return [item]
        separator = self.separator or (_UNIT_SEPARATOR if _UNIT_SEPARATOR in item else None)
        if separator:
            return [value.strip(BLANKS) for value in item.split(separator, splits)]
        return _COMMA_OR_SPACE.split(item, max(splits, 0))


def is_queue(statement: Statement) -> bool:
    return bool(_QUEUE.fullmatch(statement.text))


def read_queue(statement: Statement, macros: Macros, warnings: Warnings) -> Queue:
    place = statement.place
    text = macros.expand(statement.text[len("queue") :], place).strip(BLANKS)
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Queue(_count(text, place))
    count, variables = _split_head(text[: keyword.start()])
    queue = Queue(_count(count, place), _variable_keys(variables or ["Item"], place))
    mode = keyword[1].lower()
    rest, kind, table = _read_options(text[keyword.end() :], mode, queue, place)
    try:
        queue.items = _read_items(rest, mode, statement, macros.host)
        if mode == "matching":
            queue.items = _matches(queue.items, kind, macros.host, place, warnings)
    except HostError as error:
        raise place.error(f"queue {mode} {excerpt(rest)}: {error}") from None
    if mode != "matching" and (odd := next(filter(name_lookalike, queue.items), None)):
        warnings.add_lookalike(place, odd, f"in the item '{excerpt(odd)}', ")
    if table is not None:
        _read_table(table, queue, place)
    macros.spend(sum(map(len, queue.items)), place)
    return queue


def _split_head(head: str) -> tuple[str, list[str]]:
    """The variables are the names at the end; the count is whatever comes before them."""
    words = list(_WORD.finditer(head))
    variables = []
    while words and _VARIABLE.fullmatch(words[-1][0]):
        variables.append(words.pop()[0])
    return head[: words[-1].end()] if words else "", variables[::-1]


def _variable_keys(names: list[str], place: Place) -> list[str]:
    return [canonical_name(name, place).lower() for name in names]


def _count(text: str, place: Place) -> int:
    count = as_integer(text) if text else 1
    if count is None or count < 0:
        cause = (
            f"'{excerpt(text)}' is not a number of jobs; write `queue 5`, or "
            "`queue [COUNT] [NAMES] in|from|matching ...`"
        )
        if "#" in text:
            cause += "; a comment needs a line of its own"
        raise place.error(with_lookalike(cause, text))
    return count


def _read_options(text: str, mode: str, queue: Queue, place: Place) -> tuple[str, str, str | None]:
    """Take the slice, `files`, `dirs` and `table(...)` off the front of the text."""
    kind, table = "any", None
    for _ in range(3):
        text = text.lstrip(BLANKS)
        if found := _SLICE.match(text):
            # A glob such as [0-9]* does not look like a slice, but [1]* does.
            if mode == "matching" and text[found.end() : found.end() + 1] not in BLANKS + "(":
                break
            start, stop, stride = (None if bound is None else int(bound) for bound in found.groups())
            if stride is not None and stride < 1:
                raise place.error("the step of a slice must be 1 or more")
            queue.selection = slice(start, stop, stride)
        elif text.startswith("[") and mode != "matching":
            raise place.error("a slice is [START:END:STEP], with whole numbers that may each be left out")
        elif (found := _QUALIFIER.match(text)) and found[1] and mode == "matching":
            kind = found[1].lower()
        elif found and not found[1] and mode == "from":
            table = found[2] or ""
        else:
            break
        text = text[found.end() :]
    return text.strip(BLANKS), kind, table


def _read_items(text: str, mode: str, statement: Statement, host: Host) -> list[str]:
    if text.startswith("("):
        lines = [text[1:-1]] if text.endswith(")") else [text[1:], *_lines_to_parenthesis(statement)]
    elif mode != "from":
        lines = [text]
    elif not text:
        raise statement.place.error("`queue from` needs a file, a command that ends in |, or a list in ( )")
    elif text == "-":
        lines = decode_text(host.read_stdin(), "standard input").split("\n")
    else:
        data = host.run(text[:-1]) if text.endswith("|") else host.read(text)
        lines = decode_text(data, text).split("\n")
    if mode == "from":
        return [item for line in lines if (item := line.strip(BLANKS))]
    return [word for line in lines for word in _WORD.findall(line)]


def _lines_to_parenthesis(statement: Statement) -> Iterator[str]:
    for _, line in statement.following:
        if line.startswith(")"):
            return
        yield line
    raise statement.place.error("the list that starts here needs a closing ) on a line of its own")


def _matches(patterns: list[str], kind: str, host: Host, place: Place, warnings: Warnings) -> list[str]:
    matches: dict[str, None] = {}
    for pattern in patterns:
        found = [
            path for path in host.glob(pattern) if kind == "any" or path.endswith("/") == (kind == "dirs")
        ]
        if not found:
            warnings.add(place, pattern, f"nothing matches {excerpt(pattern)}")
        matches.update(dict.fromkeys(found))
    return list(matches)


def _read_table(options: str, queue: Queue, place: Place) -> None:
    """Apply `table(...)`, which by default splits at commas and names the variables from the first row."""
    header: int | None = 0
    skip = 0
    queue.separator = ","
    for option in filter(None, options.split(",")):
        name, _, value = (part.strip(BLANKS) for part in option.partition("="))
        name, number = name.lower(), as_integer(value)
        if name in ("csv", "standard"):
            header, queue.separator = None, "," if name == "csv" else None
        elif name == "header" and (number is not None or value.lower() == "none"):
            header = number if number is not None and number >= 0 else None
        elif name == "skip" and number is not None and number >= 0:
            skip = number
        elif name == "sep" and value:
            queue.separator = value[0]
        elif name != "trim" or not as_boolean(value):
            raise place.error(f"'{excerpt(option)}' is not one of csv, standard, header=N, skip=N and sep=C")
    if header is not None:
        if header >= len(queue.items):
            raise place.error("the table has no header row")
        queue.variables = _variable_keys(queue.split(queue.items[header], -1), place)
        skip += header + 1
    del queue.items[:skip]
