"""Asks HTCondor's own library and ours the same question."""

import math

from gridcondor.classad import ERROR, ClassAd, parse_ads, parse_expr, unparse
from tests.classad.generator import MY, TARGET
from tests.outside import need_module

classad2 = need_module("classad2")
# Loading the configuration adds HTCondor's own functions and the search of the target for bare names.
need_module("htcondor2")

_OUR_ADS = parse_ads(MY + TARGET)
_THEIR_ADS = classad2.ClassAd(MY), classad2.ClassAd(TARGET)


def ours(text):
    return comparable(parse_expr(text).evaluate(*_OUR_ADS))


def theirs(text):
    # The value comes back as text, since Python objects lose the zone of a time and the type of a duration.
    try:
        value = classad2.ExprTree(text).simplify(*_THEIR_ADS)
    except classad2.ClassAdException:
        return comparable(ERROR)
    return comparable(parse_expr(repr(value)).evaluate())


def comparable(value):
    """HTCondor keeps no order in an ad and prints 16 digits of a real."""
    if isinstance(value, ClassAd):
        return {name.lower(): comparable(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [comparable(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return f"{float(f'{value:.15E}'):.13E}"
    return unparse(value)
