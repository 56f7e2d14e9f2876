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
from gridcontainer.soap import Element, Fault, parse_xml

_MAX_FILE_BYTES = 64 * 2**20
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
            raise ValueError(f"the value of {name} is not JSON: {error}") from None
    return positional, {name: values if values[1:] else values[0] for name, values in named.items()}


def read_request(path: str) -> Element | dict[str, Any]:
    """A file with a JSON object of arguments, or with the request's XML element."""
    source = "<stdin>" if path == "-" else path
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {_MAX_FILE_BYTES:,} bytes")
        if data.lstrip(b"\xef\xbb\xbf\xfe\xff\x00 \t\r\n").startswith(b"<"):
            return parse_xml(data.lstrip(b" \t\r\n"))
        if not isinstance(arguments := json.loads(data), dict):
            raise ValueError("it must hold a JSON object or an XML element")
        return arguments
    except OSError as error:
        raise BadFile(f"{source}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise BadFile(f"{source}:{error.lineno}: {error.msg}, at column {error.colno}") from None
    except (Fault, ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        raise BadFile(f"{source}:{line[1] if line else 1}: {error}") from None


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
