"""Which attributes a match can depend on. Jobs that agree on them are matched, and explained, once."""

from collections.abc import Iterable

from gridcondor.classad import ClassAd, Expr


def reachable(names: Iterable[str], *ads: ClassAd) -> set[str]:
    """These lower-cased names, and all that their values in the ads refer to, at any remove."""
    found: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            for ad in ads:
                if isinstance(value := ad.get(name), Expr):
                    pending += value.references()
    return found


def depends_on_clock(expression: Expr, ad: ClassAd) -> bool:
    """Whether its value can change while the ad does not."""
    values = (expression, *map(ad.get, reachable(expression.references(), ad)))
    return any(isinstance(value, Expr) and value.volatile for value in values)


def significant_attributes(slots: Iterable[ClassAd]) -> tuple[str, ...]:
    """The job attributes that these slots look at."""
    names: set[str] = set()
    for slot in slots:
        for _, value in slot.items():
            if isinstance(value, Expr):
                names |= value.target_references(slot)
    return tuple(sorted(names))
