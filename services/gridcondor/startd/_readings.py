"""From what the sensors and probes say, to each slot's attributes. No I/O, and no clock."""

from collections.abc import Mapping, Sequence

from gridcondor.classad import ClassAd, Expr, Value, parse_expr, unparse
from gridcondor.common.references import reachable
from gridcondor.startd._claims import Claim, Place
from gridcondor.startd._probes import Report
from gridcondor.startd._slots import Slots


def spread(
    slots: Slots, sensed: ClassAd, reports: Sequence[Report], loads: Mapping[Place, float], now: float
) -> None:
    """`loads` are those of the jobs. A probe's word replaces a sensor's, and what follows from it."""
    machine = sensed.copy()
    for report in reports:
        if report.selector is None:
            machine.update(report.attributes)
    total, measured = machine.get_float("TotalLoadAvg"), sum(loads.values())
    scale = min(total / measured, 1.0) if measured else 0.0
    shared = ClassAd({"TotalCondorLoadAvg": round(measured * scale, 2)})
    shared.update(machine)
    if probed := sorted({name for report in reports for name in report.attributes}):
        shared["ProbedAttributes"] = ",".join(probed)  # They may change, so a mismatch is not for ever.
    owners = _owners_load(slots, max(total - shared.get_float("TotalCondorLoadAvg"), 0.0))
    for place in (*slots.all, *slots.claims.values()):
        readings = ClassAd({"CondorLoadAvg": round(loads.get(place, 0.0) * scale, 2)})
        readings.update(shared)
        for report in reports:
            if report.selector and report.selector.is_true(place.ad):
                readings.update(report.attributes)
        readings.setdefault("LoadAvg", round(readings.get_float("CondorLoadAvg") + owners.get(place, 0.0), 2))
        _set(place, readings, now)


def _owners_load(slots: Slots, load: float) -> dict[Place, float]:
    """Each CPU takes up to 1.0 of it, those with no claim first, and they share what is over."""
    places = sorted(slots.places(), key=lambda place: isinstance(place, Claim))
    cpus = {place: place.ad.get_int("Cpus") for place in places}
    each, shares = max(load / (sum(cpus.values()) or 1), 1.0), {}
    for place, count in cpus.items():
        shares[place] = min(load, count * each)
        load -= shares[place]
    return shares


def _set(place: Place, readings: ClassAd, now: float) -> None:
    busy = ClassAd(readings, parent=place.ad).get_bool("CpuBusy")
    place.busy_since = (place.busy_since or now) if busy else None
    readings.update(CpuIsBusy=busy, CpuBusyTime=int(now - (place.busy_since or now)))
    place.readings = readings
    place.touch()


def _clauses(ad: ClassAd, name: str) -> tuple[Expr, ...]:
    return value.conjuncts() if isinstance(value := ad.get(name), Expr) else ()


def changes_by_itself(ad: ClassAd, readings: ClassAd, *names: str) -> bool:
    """Whether these attributes depend on a reading, or on the clock."""
    values = {name: ad.get(name) for name in reachable(map(str.lower, names), ad)}
    return any(name in readings or (isinstance(one, Expr) and one.volatile) for name, one in values.items())


def appeal(place: Place) -> list[object]:
    """All that the readings mean to a match. While it stays the same, the Collector's ad will do."""
    ad = place.ad
    found: list[object] = []
    for clause in (*_clauses(ad, "Start"), parse_expr("Rank")):
        value: Value = clause.evaluate(ad)
        if isinstance(value, int | float):
            found.append(value)
        else:  # It depends on the job, so any change may matter.
            names = sorted(reachable(clause.references(), ad))
            found += (unparse(place.readings[name]) for name in names if name in place.readings)
    return found
