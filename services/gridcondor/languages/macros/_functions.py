"""The macro functions: $INT(), $CHOICE(), $Fnx() and the rest."""

import posixpath
import random
import re
from collections.abc import Callable
from typing import Protocol

from gridcondor.classad import unparse

from .._errors import excerpt
from .._text import BLANKS
from .._values import as_integer, as_number, evaluate_text, unquote
from ..host import Host, HostError
from ._template import MacroError

_CONVERSION = re.compile(r"%%|%(?:([-+ #0]{0,5}[0-9]{0,3}(?:\.[0-9]{0,3})?)[hl]{0,2}([a-zA-Z]))?")


class Scope(Protocol):
    host: Host
    varying_reads: int

    def value(self, name: str) -> str | None: ...


def call(function: str, body: str, scope: Scope) -> str:
    try:
        if function.startswith("F"):
            return _file_name(function[1:].lower(), body, scope)
        return _FUNCTIONS[function](body, scope)
    except (MacroError, HostError) as error:
        raise MacroError(f"${function}({excerpt(body)}): {error}") from None


def _items(text: str) -> list[str]:
    return [item.strip(BLANKS) for item in text.split(",")]


def _argument(text: str, scope: Scope) -> str:
    """An argument is the name of a macro if there is one, and else stands for itself."""
    text = text.strip(BLANKS)
    value = scope.value(text)
    text = text if value is None else value
    if "random(" in text.lower():
        scope.varying_reads += 1
    return text


def _integer_argument(text: str, scope: Scope) -> int:
    text = _argument(text, scope)
    number = as_integer(text)
    if number is None:
        raise MacroError(f"'{excerpt(text)}' is not an integer")
    return number


def _split_format(body: str) -> tuple[str, str]:
    """Split `value,format` at the first comma that is outside brackets and strings."""
    depth = 0
    for found in re.finditer(r'"[^"]*"|[(){},]', body):
        depth += (found[0] in "({") - (found[0] in ")}")
        if found[0] == "," and not depth:
            return body[: found.start()], body[found.end() :].lstrip(BLANKS)
    return body, ""


def _printf(pattern: str, value: int | float | str, conversions: str) -> str:
    found = [match for match in _CONVERSION.finditer(pattern) if match[0] != "%%"]
    if len(found) != 1 or not found[0][2] or found[0][2] not in conversions:
        raise MacroError(f"the format needs exactly one conversion, such as %{conversions[0]}")
    return _CONVERSION.sub(lambda match: f"%{match[1]}{match[2]}" % value if match[2] else "%", pattern)


def _environment(body: str, scope: Scope) -> str:
    name, colon, default = body.partition(":")
    value = scope.host.environment().get(name)
    return value or (default if colon or value is not None else "UNDEFINED")


def _int(body: str, scope: Scope) -> str:
    argument, pattern = _split_format(body)
    number = _integer_argument(argument, scope)
    return _printf(pattern, number, "diuxXo") if pattern else str(number)


def _real(body: str, scope: Scope) -> str:
    argument, pattern = _split_format(body)
    text = _argument(argument, scope)
    number = as_number(text)
    if number is None:
        raise MacroError(f"'{excerpt(text)}' is not a number")
    result = _printf(pattern or "%.16G", float(number), "fFeEgG")
    return result + ".0" if pattern and "." not in result else result


def _string(body: str, scope: Scope) -> str:
    argument, pattern = _split_format(body)
    text = _argument(argument, scope)
    value = evaluate_text(text)
    return _printf(pattern or "%s", value if isinstance(value, str) else text, "s")


def _eval(body: str, scope: Scope) -> str:
    text = _argument(body, scope)
    value = evaluate_text(text)
    if value is None:
        return text
    return value if isinstance(value, str) else unparse(value)


def _substring(body: str, scope: Scope) -> str:
    name, *bounds = _items(body)
    if len(bounds) not in (1, 2):
        raise MacroError("write $SUBSTR(name, start) or $SUBSTR(name, start, length)")
    rest = _argument(name, scope)[_integer_argument(bounds[0], scope) :]
    return rest[: _integer_argument(bounds[1], scope)] if bounds[1:] else rest


def _choice(body: str, scope: Scope) -> str:
    selector, *items = _items(body)
    if len(items) == 1:
        listed = scope.value(items[0])
        if listed is None:
            raise MacroError(f"there is no list named {excerpt(items[0])}")
        items = _items(listed)
    index = _integer_argument(selector, scope)
    if not 0 <= index < len(items):
        raise MacroError(f"index {index} is outside the list of {len(items)} items, which starts at 0")
    return items[index]


def _random_choice(body: str, scope: Scope) -> str:
    if not body:
        raise MacroError("the list is empty")
    return random.choice(_items(body if "," in body else _argument(body, scope)))


def _random_integer(body: str, scope: Scope) -> str:
    numbers = [_integer_argument(item, scope) for item in _items(body)]
    if len(numbers) not in (2, 3) or numbers[0] > numbers[1] or min(numbers[2:], default=1) < 1:
        raise MacroError("write $RANDOM_INTEGER(min, max) or (min, max, step), with min <= max and step >= 1")
    return str(random.randrange(numbers[0], numbers[1] + 1, *numbers[2:]))


def _base_name(body: str, scope: Scope) -> str:
    name, _, suffix = body.partition(",")
    return _file_name("nx", name, scope).removesuffix(suffix.strip(BLANKS))


def _file_name(options: str, name: str, scope: Scope) -> str:
    path = unquote(_argument(name, scope))
    if "f" in options:
        path = posixpath.join(scope.host.cwd, path.removeprefix("./"))
    if "w" in options:
        path = path.replace("/", "\\")
    elif "u" in options:
        path = path.replace("\\", "/")
    if any(part in options for part in "pdnx"):
        path = _path_parts(options, path)
    quote = "" if "q" not in options else "'" if "a" in options else '"'
    return quote + path + quote


def _path_parts(options: str, path: str) -> str:
    folders = [piece + "/" for piece in path.split("/")]
    file_name = folders.pop()[:-1]
    dot = file_name.rfind(".")
    stem, extension = (file_name[:dot], file_name[dot:]) if dot > 0 else (file_name, "")
    folder = ""
    if "d" in options:
        folder = "".join(folders[-options.count("d") :])
    elif "p" in options:
        folder = "".join(folders)
    if "n" in options or ("x" in options and folder):
        return folder + stem + (extension if "x" in options else "")
    if "x" in options:
        return extension[1:] if "b" in options else extension
    return folder[:-1] if "b" in options else folder


_FUNCTIONS: dict[str, Callable[[str, Scope], str]] = {
    "BASENAME": _base_name,
    "CHOICE": _choice,
    "DIRNAME": lambda body, scope: _file_name("p", body, scope),
    "ENV": _environment,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substring,
}
