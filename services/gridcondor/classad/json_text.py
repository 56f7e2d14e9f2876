"""Ads as compact JSON. Private to gridcondor, and apart so that the package itself does not load `json`."""

import json
from json.encoder import encode_basestring_ascii as quoted

from ._ad import ClassAd, Value
from ._expr import Expr
from ._json_object import EXPR_START, _encode

compact_json = json.JSONEncoder(separators=(",", ":")).encode


def to_json_text(ad: ClassAd) -> str:
    """`to_json_object` as compact text. An encoder takes longer to start than a small ad does to write."""
    flat = ad._flat()
    members = [
        f"{quoted(name)}:{value if type(value) is int else json_of(value)}"
        for name, value in zip(flat._names.values(), flat._values.values(), strict=True)
    ]
    return f"{{{','.join(members)}}}"


def json_of(value: Value | Expr) -> str:
    item = value if type(value) is str and EXPR_START not in value else _encode(value)
    if type(item) is str:
        return quoted(item)
    if type(item) is bool:
        return "true" if item else "false"
    return repr(item) if type(item) in (int, float) else compact_json(item)
