"""An ad's Requirements, one clause at a time."""

import re
from collections.abc import Iterator, Sequence

from gridcondor.analysis._units import readable
from gridcondor.classad import UNDEFINED, ClassAd, Expr, Value, parse_again, unparse
from gridcondor.common.references import reachable

# What a machine measures about itself, and so may differ in a minute.
_MEASURED = frozenset(
    {
        *("loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg", "cpuisbusy", "cpubusytime"),
        *("keyboardidle", "consoleidle", "clockmin", "clockday"),
        *("draining", "isowner", "runningcodjob", "state", "activity"),
    }
)
_MOST_VALUES_SHOWN = 3


def clauses_of(ad: ClassAd, attribute: str = "Requirements") -> tuple[Expr, ...]:
    value = ad.get(attribute, UNDEFINED)
    return value.conjuncts() if isinstance(value, Expr) else (parse_again(unparse(value)),)


def slot_clauses(slot: ClassAd) -> Iterator[tuple[str, Expr]]:
    """Each clause with the attribute that holds it, looking inside names such as START."""
    for clause in clauses_of(slot):
        name = re.sub(r"(?i)^my\.", "", str(clause))
        if name in slot:
            yield from ((name, inner) for inner in clauses_of(slot, name))
        else:
            yield "Requirements", clause


def changes_with_time(clause: Expr, my: ClassAd, target: ClassAd) -> bool:
    names = reachable(clause.references(), my, target)
    values = (ad.get(name) for name in names for ad in (my, target))
    probed = {
        name.strip().lower() for ad in (my, target) for name in ad.get_str("ProbedAttributes").split(",")
    }
    awaited = my.get_bool("ProbesPending") or target.get_bool("ProbesPending")
    pending = tuple(
        target.get_str("PendingAttributes").lower().replace(",", " ").split()
    )  # Or their prefixes.
    return (
        clause.volatile
        or any(
            name in pending or (name.startswith(pending) and name not in my and name not in target)
            for name in names
        )
        or (awaited and any(name not in my and name not in target for name in names))
        or any(name in my or name in target for name in names & (_MEASURED | probed))
        or any(isinstance(value, Expr) and value.volatile for value in values)
    )


def may_hold(clause: Expr, job: ClassAd, slot: ClassAd) -> bool:
    return clause.is_true(job, slot) or changes_with_time(clause, job, slot)


def values_in(
    clause: Expr, pairs: Sequence[tuple[ClassAd, ClassAd]]
) -> tuple[dict[str, str], dict[str, str]]:
    """What the attributes that a clause names are worth in its own ads, and in their targets."""
    text = str(clause)
    sought = clause.target_references(pairs[0][0])
    mine, theirs = {}, {}
    for key in sorted(clause.references()):
        written = re.search(rf"(?i)\b{re.escape(key)}\b", text)
        name = written[0] if written else key
        if key not in sought or re.search(rf"(?i)\b(my|self)\.{re.escape(key)}\b", text):
            mine[name] = _summary(name, [my.evaluate(key, target) for my, target in pairs])
        if key in sought:
            theirs[name] = _summary(name, [target.evaluate(key, my) for my, target in pairs])
    for values in (mine, theirs):
        values.pop("CurrentTime", None)
    return mine, theirs


def _summary(name: str, values: Sequence[Value]) -> str:
    distinct = list(dict.fromkeys(readable(name, value) for value in values))
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    if len(distinct) > 1 and len(numbers) == len(values):
        return f"{readable(name, min(numbers))} to {readable(name, max(numbers))}"
    more = len(distinct) - _MOST_VALUES_SHOWN
    return " or ".join(distinct[:_MOST_VALUES_SHOWN]) + (f" or {more} more" if more > 0 else "")
