"""The container's own limits on input, and the table `[limits]`, which has every layer's. Private."""

import contextlib
import dataclasses
import functools
from typing import Any

from gridcontainer import plugins
from gridcontainer.home import Home, HomeError
from gridcontainer.settings import BadSetting, Settings
from gridinput import limits
from gridinput.limits import Limit
from gridinput.text import NotText, text_of

# The least holds a chunk of a file.
MESSAGE_BYTES = Limit("message_bytes", 64 * 2**20, "bytes", 8 * 2**20, 2**40)
INFLATED_BYTES = Limit("inflated_bytes", MESSAGE_BYTES.default, "bytes", 1024, MESSAGE_BYTES.most)
# What a request stores comes back a few levels deeper, and stock parsers stop at 256.
XML_DEPTH = Limit("xml_depth", 100, "levels", 20, 200)
# A tree takes up to forty times the memory of its text.
XML_NODES = Limit("xml_nodes", 4_000_000, "tags or attributes", 10_000, 10**9)
# Text in other languages takes a hundred times its size once it is read.
MESSAGE_TOKENS = Limit("message_tokens", 4_000_000, "tokens", 100_000, 10**10)
QUERY_CHARACTERS = Limit("query_characters", 16_384, "characters", 100, 2**20)
QUERY_MILLISECONDS = Limit("query_milliseconds", 2000, "ms of processor time", 100, 60_000)
QUERY_MEMORY_BYTES = Limit("query_memory_bytes", 2**30, "bytes of memory", 2**27, 2**40)

_has_its_own = False


def declared() -> dict[str, Limit]:
    """These, and those in the modules that the entry points `gridcontainer.limits` name."""
    modules = [globals(), *(vars(entry.load()) for entry in plugins.installed("limits").values())]
    return {one.key: one for module in modules for one in module.values() if isinstance(one, Limit)}


@functools.cache
def _table() -> type[Any]:
    known = declared()

    def check(table: Any) -> None:
        for key, limit in known.items():
            if not limit.least <= getattr(table, key) <= limit.most:
                raise BadSetting(key, f"must be from {limit.least:,} to {limit.most:,}")

    fields = [(key, int, limit.default) for key, limit in known.items()]
    return dataclasses.make_dataclass("Limits", fields, namespace={"__post_init__": check}, frozen=True)


def __getattr__(name: str) -> type[Any]:
    """Made on first use, since most commands never need it."""
    if name != "LimitSettings":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _table()


def limits_in(settings: Settings) -> dict[str, int]:
    """Those that are set, checked. An older key, in `[container]`, is left for that table to check."""
    table = settings.table("limits", _table())
    values = {key: getattr(table, key) for key in settings.written.get("limits", {})}
    older = settings.written.get("container", {}).get("max_message_bytes")
    if type(older) is int and values.setdefault(MESSAGE_BYTES.key, older) != older:
        cause = "limits.message_bytes and container.max_message_bytes are one limit; set only the first"
        raise settings.error("limits", MESSAGE_BYTES.key, cause)
    size = values.get(MESSAGE_BYTES.key, MESSAGE_BYTES.default)
    if values.get(INFLATED_BYTES.key, size) > size:
        cause = f"limits.inflated_bytes: must be at most limits.message_bytes, which is {size:,}"
        raise settings.error("limits", INFLATED_BYTES.key, cause)
    if MESSAGE_BYTES.key in values:
        values.setdefault(INFLATED_BYTES.key, size)
    settings.worked_out |= dict.fromkeys(("limits.message_bytes", "container.max_message_bytes"), size)
    settings.worked_out["limits.inflated_bytes"] = values.get(INFLATED_BYTES.key, size)
    return values


def set_own_limits(values: dict[str, int]) -> None:
    """For a container, in which a service may use a client of another home."""
    global _has_its_own
    _has_its_own = True
    limits.apply(values)


def take_limits_of(home: Home | None) -> None:
    """For a client that reads input itself: those of the home's container, or of the one that would start."""
    if _has_its_own:
        return None
    home, text = home or Home.default(), ""
    with contextlib.suppress(HomeError, OSError, NotText):  # Whoever needs the file says what is wrong.
        if address := home.address():
            return limits.apply(address.limits)
        text = text_of(home.config.read_bytes())
    settings = Settings(home.config) if "limits" in text.lower() else Settings()
    if "limits" not in settings.written:
        return limits.apply({})
    return limits.apply(limits_in(settings))
