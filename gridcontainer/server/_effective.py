"""Every setting that is in force, with where it came from. No secret leaves this module."""

import dataclasses
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping

from gridcontainer.messages.core import Setting
from gridcontainer.settings import COMMAND_LINE, DEFAULT, ReadLazily, Settings

HIDDEN = "(hidden)"

_SECRET_NAME = re.compile(r"(?i)passw|pass_?phrase|secret|token|credential|authorization|(^|_)key$")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")

Values = dict[str, tuple[object, str]]  # By name: the value, and its source.


def values_of(settings: Settings) -> Values:
    found: Values = {}
    for table, read in sorted(settings.known.items()):
        for field in (one for one in dataclasses.fields(read) if one.init):
            value, variable = getattr(read, field.name), field.metadata.get("environment", "")
            if f"{table}.{field.name}" in settings.overrides:
                found[f"{table}.{field.name}"] = value, _option_source(settings, table, field.name)
            elif field.name in settings.written.get(table, {}):
                for key, leaf in _leaves(field.name, value):
                    found[".".join((table, *key))] = leaf, settings.place(table, *key)
            elif variable and os.environ.get(variable):
                found[f"{table}.{field.name}"] = os.environ[variable], f"${variable}"
            else:
                found[f"{table}.{field.name}"] = (
                    settings.worked_out.get(f"{table}.{field.name}", value),
                    DEFAULT,
                )
        if isinstance(read, ReadLazily):
            found |= {f"{table}.{name}": (value, source) for name, value, source in read.entries()}
    return found


def _option_source(settings: Settings, table: str, key: str) -> str:
    """A list on the command line adds to the file's."""
    merged = settings.written[table][key] != settings.overrides[f"{table}.{key}"]
    return f"{COMMAND_LINE} and {settings.place(table, key)}" if merged else COMMAND_LINE


def _leaves(name: str, value: object) -> Iterator[tuple[tuple[str, ...], object]]:
    if not (isinstance(value, Mapping) and value):
        yield (name,), value
        return
    for key, inner in value.items():
        yield from (((name, *rest), leaf) for rest, leaf in _leaves(key, inner))


def _shown(name: str, value: object) -> str:
    """A path only says where a secret is. Any variable of a program's environment may be one."""
    _, *within = name.split(".")
    suspect = _SECRET_NAME.search(within[-1]) or "environment" in within[:-1]
    if suspect and value and not isinstance(value, bool):
        is_path = isinstance(value, str) and (name == "tls.key" or os.path.isabs(value))
        if not is_path or "environment" in within or (name.count(".") > 1 and not os.path.exists(str(value))):
            value = HIDDEN
    text = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and text.endswith("Infinity"):  # JSON has no word for it.
        text = json.dumps(str(value))
    return _LOGIN_IN_URL.sub(f"{HIDDEN}@", text)


def listed(now: Values, later: Values | None = None, fixed: Collection[str] = ()) -> tuple[Setting, ...]:
    """`later` is what the files say by now. Those that are `fixed` change only at a start."""
    later, found = now if later is None else later, []
    for name in now | later:
        (value, source), (coming, origin) = (one.get(name, (None, DEFAULT)) for one in (now, later))
        setting = Setting(name, _shown(name, value), source)
        if coming != value and {source, origin} != {DEFAULT}:
            step = "restart" if name in fixed else "reload"
            setting = Setting(name, setting.value, source, _shown(name, coming), origin, step)
        found.append(setting)
    return tuple(sorted(found, key=lambda one: one.name.partition(".")[0]))
