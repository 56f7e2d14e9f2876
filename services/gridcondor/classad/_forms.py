"""Files of ads: the long, new, JSON and XML forms."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from gridinput.patterns import runs_of
from gridinput.text import name_lookalike

from ._ad import ClassAd, from_record, parse_value, unparse
from ._errors import ClassAdSyntaxError, excerpt
from ._expr import Expr
from ._json_object import EXPR_END, is_marked_expr, read_json_object, to_json_object
from ._literals import spell_name, unescape
from ._parser import parse_records

_LONGEST_USUAL_LINE, _MOST_USUAL_LINES = 500, 2000
_LEADING_COMMENTS = "(?s)" + runs_of(r"\s++|(?:#|//)[^\n]*+|/\*.*?\*/")
_IN_STRING = runs_of(r'[^"\\]++|\\.')
_IN_NAME = runs_of(r"[^'\\]++|\\.")
_JSON_START = r'\[\s*(?:\{|\]\s*\Z)|\{\s*"'
_LONG_LINE = rf"\s*(?:([A-Za-z_][\w.]*)|'(?!')({_IN_NAME})')\s*=(?!=|[?!]=)\s*"
_UNSAFE_IN_JSON = "[\x7f-\x9f\ud800-\udfff]"
# What HTCondor's tools print between ads, besides blank lines.
_BANNERS = ("***", "---", "-- ")


def parse_ads(text: str) -> list[ClassAd]:
    """Read ads in any of the four forms, telling which from the content."""
    if text.startswith('{"'):  # As messages carry them, thousands at a time.
        try:
            data, end = _json_decoder()(text)
            if end == len(text):
                return [read_json_object(data)]
        except (ValueError, RecursionError):
            pass  # The long way finds the place of an error.
    if "\0" in text[:4]:
        raise ClassAdSyntaxError("this looks like UTF-16 or binary data; save it as UTF-8")
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return _parse_any_form(text)
    except ClassAdSyntaxError as error:
        lookalike = name_lookalike("".join(text.split("\n", error.line)[error.line - 1 : error.line]))
        if not lookalike or "curly" in error.cause or lookalike in error.cause:
            raise
        raise ClassAdSyntaxError(f"{error.cause}; {lookalike}", error.line, error.column) from None


@functools.cache
def _json_decoder() -> Callable[[str], tuple[Any, int]]:
    import json

    return json.JSONDecoder().raw_decode


def _parse_any_form(text: str) -> list[ClassAd]:
    comments = re.match(_LEADING_COMMENTS, text)
    start = comments.end() if comments else 0
    body = text[start:]
    # Blanks stand in for the comments, so that errors give true positions.
    padded = "\n" * text.count("\n", 0, start) + " " * (start - text.rfind("\n", 0, start) - 1) + body
    if body.startswith("<"):
        from ._xml import parse_xml

        return parse_xml(body, first_line=text.count("\n", 0, start) + 1)
    if re.match(_JSON_START, body):
        return list(_parse_json(_without_comment_lines(padded)))
    if body.startswith(("[", "{")):
        return [from_record(record) for record in parse_records(_without_comment_lines(padded))]
    return list(_parse_long(padded))


def format_ads(ads: Iterable[ClassAd], form: Literal["long", "new", "json", "xml"]) -> str:
    if form == "long":
        return "\n".join(map(_format_long, ads))
    if form == "new":
        return "".join(map(_format_new, ads))
    if form == "json":
        objects = [_format_json(to_json_object(ad), "") + "\n" for ad in ads]
        return "[\n" + ",\n".join(objects) + "]\n"
    if form == "xml":
        from ._xml import format_xml

        return format_xml(ads)
    raise ValueError(f"{form!r} is not one of long, new, json and xml")


def _without_comment_lines(text: str) -> str:
    """Blank the lines that start with #, unless they are inside a string or a comment."""
    if "#" not in text:
        return text
    kept = rf""""{_IN_STRING}"?|'{_IN_NAME}'?|//[^\n]*|/\*.*?(?:\*/|\Z)"""
    return re.sub(rf"(?ms)({kept})|^[ \t]*#[^\n]*", r"\1", text)


def _parse_long(text: str) -> Iterator[ClassAd]:
    assignment = re.compile(_LONG_LINE, re.ASCII)
    ad = ClassAd()
    for number, line in enumerate(text.split("\n"), 1):
        content = line.strip()
        if found := assignment.match(line):
            try:
                name = found[1] or unescape(found[2])
                ad[name] = parse_value(line[found.end() :].rstrip(), old_syntax=True)
            except ClassAdSyntaxError as error:
                cause = f"in {excerpt(name)}: {error.cause}"
                raise ClassAdSyntaxError(cause, number, found.end() + error.column) from None
            except ValueError as problem:
                raise ClassAdSyntaxError(str(problem), number) from None
        elif not content or content.startswith(_BANNERS):
            if ad:
                yield ad
                ad = ClassAd()
        elif not content.startswith(("#", "//")):
            raise ClassAdSyntaxError(f"expected Name = value but found {excerpt(content)}", number)
    if ad:
        yield ad


def _parse_json(text: str) -> Iterator[ClassAd]:
    """Read objects, or arrays of objects, one after another."""
    import json

    decoder = json.JSONDecoder(strict=False)
    content = re.compile(r"\S")
    end = 0
    while found := content.search(text, end):
        try:
            data, end = decoder.raw_decode(text, found.start())
            yield from _read_json_array(data) if isinstance(data, list) else [read_json_object(data)]
        except json.JSONDecodeError as error:
            raise ClassAdSyntaxError(f"bad JSON: {error.msg}", error.lineno, error.colno) from None
        except ClassAdSyntaxError as error:
            raise ClassAdSyntaxError.at(text, found.start(), error.cause) from None
        except RecursionError:
            raise ClassAdSyntaxError.at(text, found.start(), "the JSON is nested too deep") from None
        except ValueError:
            raise ClassAdSyntaxError.at(text, found.start(), "an integer does not fit in 64 bits") from None


def _read_json_array(items: list[Any]) -> Iterator[ClassAd]:
    for number, item in enumerate(items, 1):
        try:
            yield read_json_object(item)
        except ClassAdSyntaxError as error:
            place = f"ad {number:,} of {len(items):,}: " if len(items) > 1 else ""
            raise ClassAdSyntaxError(place + error.cause) from None


def _format_long(ad: ClassAd) -> str:
    flat = ad._flat()
    names, values = flat._names.values(), flat._values.values()
    try:
        return "".join(map(_usual_lines.__getitem__, zip(names, map(type, values), values, strict=True)))
    except TypeError:  # A nested ad has no hash.
        return "".join(map(_line, names, values))


def _line(name: str, value: Any) -> str:
    return f"{spell_name(name)} = {unparse(value, old_syntax=True)}\n"


class _UsualLines(dict[tuple[str, type, Any], str]):
    """Each job is given its own ad and its slot's, and most of their lines are those of the job before."""

    def __missing__(self, key: tuple[str, type, Any]) -> str:
        name, kind, value = key
        line = _line(name, value)
        # Of other kinds, equal values may be written differently, as 0.0 and -0.0 are.
        if kind in (int, bool, str, Expr) and len(line) <= _LONGEST_USUAL_LINE:
            if len(self) >= _MOST_USUAL_LINES:
                self.clear()
            self[key] = line
        return line


_usual_lines = _UsualLines()


def _format_new(ad: ClassAd) -> str:
    return (
        "[\n" + "".join(f"  {spell_name(name)} = {unparse(value)};\n" for name, value in ad.items()) + "]\n"
    )


def _format_json(data: Any, indent: str) -> str:
    inner = indent + "  "
    if type(data) is dict and data:
        lines = [f"{inner}{_json_scalar(name)}: {_format_json(item, inner)}" for name, item in data.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if type(data) is list and data:
        return "[\n" + ",\n".join([inner + _format_json(item, inner) for item in data]) + f"\n{indent}]"
    if type(data) is str and is_marked_expr(data):
        # HTCondor knows an expression by these escaped slashes.
        return '"\\' + _json_scalar(data).removesuffix(EXPR_END + '"')[1:] + ')\\/"'
    return _json_scalar(data)


def _json_scalar(data: object) -> str:
    import json

    # HTCondor misreads \u escapes above 127, so they are kept for what UTF-8 or a terminal cannot take.
    text = json.dumps(data, ensure_ascii=False)
    return text if text.isprintable() else re.sub(_UNSAFE_IN_JSON, lambda one: f"\\u{ord(one[0]):04x}", text)
