"""Jobs that agree on all that matching reads have one shape, and are judged once."""

from collections.abc import Hashable, Iterable

from gridcondor.classad import ClassAd
from gridcondor.common.references import reachable, significant_attributes
from gridcondor.languages.submit import FEATURE_ATTRIBUTES, needs_of, unsupported_features


class Shapes:
    def __init__(self, slots: Iterable[ClassAd]) -> None:
        self._names = ["requirements", "jobuniverse", "routedto", *significant_attributes(slots)]
        self._seen: set[tuple[str, ...]] = set()

    @property
    def attributes(self) -> frozenset[str]:
        """All that was read of the jobs so far, in lower case. A new job may add to it."""
        return FEATURE_ATTRIBUTES.union(self._names)

    def of(self, job: ClassAd) -> Hashable:
        values = self._values(job)
        if values not in self._seen:
            self._names += sorted(reachable(self._names, job).difference(self._names))
            values = self._values(job)
            self._seen.add(values)
        return values, repr(unsupported_features(job)), repr(needs_of(job))

    def _values(self, job: ClassAd) -> tuple[str, ...]:
        # As text, since a nested ad has no hash and Python takes 1 for true.
        return tuple(map(repr, map(job.get, self._names)))
