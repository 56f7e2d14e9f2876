"""Plain values on the command line: read from arguments and files, and printed as JSON."""

import base64
import datetime
import decimal
import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from gridcontainer.client import BadFile
from gridcontainer.limits import MESSAGE_BYTES
from gridcontainer.soap import Element, Fault, parse_xml
from gridinput.limits import read_up_to
from gridinput.text import NotText, text_of, with_lookalike

_NAMES_ITS_ENCODING = re.compile(rb"""\s*<\?xml[^>]{,40}encoding=["'](?!(?i:utf))""")
_ASSIGNMENT = re.compile(r"((?:\{[^}]*\})?[\w.:-]+?)(:?=)(.*)", re.DOTALL)


def parse_arguments(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """`VALUE`, `NAME=TEXT` and `NAME:=JSON`. A name that is repeated has a list."""
    positional, named = [], dict[str, list[Any]]()
    for word in words:
        if not (parts := _ASSIGNMENT.fullmatch(word)):
            positional.append(word)
            continue
        name, sign, text = parts.groups()
        try:
            named.setdefault(name, []).append(text if sign == "=" else json.loads(text))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(with_lookalike(f"the value of {name} is not JSON: {error}", text)) from None
    return positional, {name: values if values[1:] else values[0] for name, values in named.items()}


def read_request(path: str) -> Element | dict[str, Any]:
    """A file with a JSON object of arguments, or with the request's XML element."""
    source, text = "<stdin>" if path == "-" else path, ""
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            data = read_up_to(file, MESSAGE_BYTES.value + 1)
        if len(data) > MESSAGE_BYTES.value:
            raise ValueError(f"it is larger than {MESSAGE_BYTES}")
        text = text_of(data)
        if _NAMES_ITS_ENCODING.match(data):
            return parse_xml(data.lstrip())
        if text.lstrip().startswith("<"):
            return parse_xml(text.lstrip().encode(), "utf-8")
        if not isinstance(arguments := json.loads(text), dict):
            raise ValueError("it must hold a JSON object or an XML element")
        return arguments
    except OSError as error:
        raise BadFile(f"{source}: {error.strerror}") from None
    except NotText as error:
        line, cause = error.line, error.cause
    except json.JSONDecodeError as error:
        line, cause = error.lineno, f"{error.msg}, at column {error.colno}"
    except (Fault, ValueError, RecursionError) as error:
        found = re.search(r"line (\d+)", cause := str(error))
        line = int(found[1]) if found else 1
    shown = "".join(text.split("\n")[line - 1 : line])
    raise BadFile(f"{source}:{line}: {with_lookalike(cause, shown)}")


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(_jsonable(value), indent=indent)


def to_text(value: object, indent: int | None = None) -> str:
    """For people: a string goes without its quotes."""
    value = _jsonable(value)
    return value if isinstance(value, str) else json.dumps(value, indent=indent, ensure_ascii=False)


def _jsonable(value: object) -> Any:
    """What JSON has no form for is spelt as in XML, which is also how an argument is given."""
    match value:
        case dict():
            return {name: _jsonable(item) for name, item in value.items()}
        case list():
            return list(map(_jsonable, value))
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat().replace("+00:00", "Z")
        case datetime.timedelta():
            return f"{'-' if value.days < 0 else ''}PT{abs(value.total_seconds()):f}S"
        case decimal.Decimal():
            return f"{value:f}"
        case float() if not math.isfinite(value):
            return {"inf": "INF", "-inf": "-INF"}.get(str(value), "NaN")
    return value
