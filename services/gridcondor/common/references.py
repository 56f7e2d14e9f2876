"""Which attributes a match can depend on. Jobs that agree on them are matched, and explained, once."""

from collections.abc import Iterable, Iterator

from gridcondor.classad import ClassAd, Expr
from gridcondor.classad.series import Series

MAY_REFER = (Expr, ClassAd, tuple)


def reachable(names: Iterable[str], *ads: ClassAd) -> set[str]:
    """These lower-cased names, and all that their values in the ads refer to, at any remove."""
    found: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            for ad in ads:
                if isinstance(value := ad.get(name), MAY_REFER):
                    for expression in expressions_in(value):
                        pending += expression.references()
    return found


def expressions_in(value: object) -> Iterator[Expr]:
    """A nested ad's expressions may refer to the ad around it."""
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from expressions_in(item)
    elif isinstance(value, ClassAd):
        for _, item in value.items():
            yield from expressions_in(item)


def are_volatile(names: Iterable[str], *ads: ClassAd) -> bool:
    """Whether the value of one of these attributes can depend on more than `reachable` shows."""
    return any(one.volatile for one in expressions_in(tuple([ad.get(name) for name in names for ad in ads])))


def depends_on_clock(expression: Expr, ad: ClassAd) -> bool:
    """Whether its value can change while the ad does not."""
    return expression.volatile or are_volatile(reachable(expression.references(), ad), ad)


def agree_on(ads: Series, keys: Iterable[str]) -> bool:
    """Whether these lower-cased attributes are sure to have the same values in all the ads."""
    if len(ads) == 1:
        return True
    names = reachable(keys, ads.first)
    return names.isdisjoint(ads.varying) and not are_volatile(names, ads.first)


def significant_attributes(slots: Iterable[ClassAd]) -> tuple[str, ...]:
    """The job attributes that these slots look at."""
    names: set[str] = set()
    for slot in slots:
        for _, value in slot.items():
            if isinstance(value, Expr):
                names |= value.target_references(slot)
    return tuple(sorted(names))
