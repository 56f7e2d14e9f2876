"""Values and clauses as people read them."""

import math
import re

from gridcondor.classad import Expr, Value, unparse
from gridinput.patterns import runs_of

_IN_MEBIBYTES = re.compile(r"(request|total|totalslot|detected)?memory|memoryusage", re.IGNORECASE)
_IN_KIBIBYTES = re.compile(r"(request|total|totalslot)?disk|diskusage|imagesize", re.IGNORECASE)
_STRING_OR_REAL = re.compile('"{}"'.format(runs_of(r'[^"\\]++|\\.')) + r"|\b(\d\.\d{15,}E[+-]\d+)")
_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB")


def readable(attribute: str, value: Value | Expr) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        if _IN_MEBIBYTES.fullmatch(attribute):
            return _size(value * 1024)
        if _IN_KIBIBYTES.fullmatch(attribute):
            return _size(value)
        return repr(value)
    return unparse(value)


def as_written(clause: Expr) -> str:
    """A clause's text, with 10.1 where the language prints 1.010000000000000E+01."""
    text = str(clause).strip()
    return _STRING_OR_REAL.sub(lambda found: repr(float(found[1])) if found[1] else found[0], text)


def _size(kibibytes: float) -> str:
    power = 0
    while kibibytes >= 1024 ** (power + 1) and power < len(_UNITS) - 1:
        power += 1
    return f"{kibibytes / 1024**power:.2f}".rstrip("0").rstrip(".") + " " + _UNITS[power]
