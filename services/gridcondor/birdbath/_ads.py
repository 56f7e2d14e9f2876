"""ClassAds as BirdBath has them: lists of typed texts, with expressions in the old syntax."""

import math
import time

from gridcondor.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    Expr,
    Special,
    Value,
    is_attribute_name,
    parse_expr,
    parse_value,
    unparse,
)
from gridcondor.messages.birdbath import AdStruct, Attr, AttrType
from gridcontainer.soap import AnyElement, InvalidRequest, LimitExceeded, QName, encode

MAX_REPLY_CHARACTERS = 2**27

_ITEM = QName("", "item")
_TYPE_NAMES = ("mytype", "targettype")
_SECRETS = (
    "claimid",
    "claimids",
    "claimidlist",
    "childclaimids",
    "pairedclaimid",
    "capability",
    "transferkey",
)
_NOT_LISTED = frozenset((*_TYPE_NAMES, "servertime", *_SECRETS))
_SPECIALS = {AttrType.UNDEFINED: UNDEFINED, AttrType.ERROR: ERROR}


def read_ad(struct: AdStruct | None) -> ClassAd:
    """Of two attributes with one name the later counts, since clients add to a template to change it."""
    ad = ClassAd()
    for attr in filter(None, struct.items if struct else ()):
        if not is_attribute_name(attr.name):
            raise InvalidRequest(f"{attr.name[:200]!r} is not an attribute name")
        if attr.type is AttrType.STRING or attr.name.lower() in _TYPE_NAMES:
            ad[attr.name] = attr.value
        elif attr.type in _SPECIALS and not attr.value.strip():
            ad[attr.name] = _SPECIALS[attr.type]
        else:
            ad[attr.name] = read_value(attr.value, f"attribute {attr.name}")
    ad.pop("ServerTime", None)
    return ad


def read_value(text: str, place: str) -> Value | Expr:
    try:
        return parse_value(text, old_syntax=True)
    except ValueError as error:
        raise InvalidRequest(f"{place}: {error}") from None


def read_constraint(text: str | None) -> Expr:
    try:
        return parse_expr(text if text and text.strip() else "true", old_syntax=True)
    except ValueError as error:
        raise InvalidRequest(f"constraint: {error}") from None


def write_ad(ad: ClassAd) -> AdStruct:
    opening = {name: ad.get_str(name) for name in ("MyType", "TargetType")} | {"ServerTime": int(time.time())}
    rest = (
        one for one in ad.items() if one[0].lower() not in _NOT_LISTED and not isinstance(one[1], Special)
    )
    return AdStruct(tuple(Attr(name, *_typed(value)) for name, value in (*opening.items(), *rest)))


def _typed(value: Value | Expr) -> tuple[AttrType, str]:
    if isinstance(value, str):
        return AttrType.STRING, value
    if isinstance(value, bool):
        return AttrType.BOOLEAN, "TRUE" if value else "FALSE"
    if isinstance(value, int):
        return AttrType.INTEGER, str(value)
    if isinstance(value, float) and math.isfinite(value):
        return AttrType.FLOAT, text if float(text := f"{value:f}") == value else repr(value)
    return AttrType.EXPRESSION, unparse(value, old_syntax=True)


class Items:
    """Writes the members of one reply's array. The protocol has no pages, so their total is limited."""

    def __init__(self) -> None:
        self._room = MAX_REPLY_CHARACTERS

    def write(self, value: object) -> AnyElement:
        item = AnyElement(_ITEM, encode(value, _ITEM))
        self._room -= len(item.xml)
        if self._room < 0:
            raise LimitExceeded(
                f"the reply is past the limit of {MAX_REPLY_CHARACTERS:,} characters; narrow the constraint"
            )
        return item
