"""Jobs that agree on all that matching reads have one shape, and are judged once."""

from collections.abc import Hashable, Iterable

from gridcondor.classad import ClassAd, Expr
from gridcondor.languages.submit import unsupported_features
from gridcondor.languages.submit._unsupported import FEATURES, URL_COMMANDS

_READ_FOR_FEATURES = frozenset(
    name.lower()
    for names in (
        ("JobUniverse", "Cmd", "ContainerImageFullPath"),
        URL_COMMANDS,
        *(feature.triggers for feature in FEATURES),
    )
    for name in names
)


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


class Shapes:
    def __init__(self, slots: Iterable[ClassAd]) -> None:
        names = {"requirements"}
        for slot in slots:
            for value in slot.values():
                if isinstance(value, Expr):
                    names |= value.target_references(slot)
        self._names = sorted(names)
        self._seen: set[tuple[str, ...]] = set()

    @property
    def attributes(self) -> frozenset[str]:
        """All that was read of the jobs so far, in lower case. A new job may add to it."""
        return _READ_FOR_FEATURES.union(self._names)

    def of(self, job: ClassAd) -> Hashable:
        values = self._values(job)
        if values not in self._seen:
            self._names += sorted(reachable(self._names, job).difference(self._names))
            values = self._values(job)
            self._seen.add(values)
        return values, repr(unsupported_features(job))

    def _values(self, job: ClassAd) -> tuple[str, ...]:
        # As text, since a nested ad has no hash and Python takes 1 for true.
        return tuple(map(repr, map(job.get, self._names)))
