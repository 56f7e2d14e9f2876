"""What is kept of a ManagedJob until it is destroyed, and how that is told."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from gridcondor.gram._states import STREAMS, Part, furthest_behind
from gridcondor.gram._tables import GramTables, text_of
from gridcondor.gram._terms import Terms
from gridcondor.messages.common import CONDOR
from gridcondor.messages.gram import GramState, ManagedJobStatus, PartStatus, SurveyedJob
from gridcontainer.hosting import Pulse, Service, topic_of
from gridcontainer.soap import AnyElement, element_name

_JOB, _PART = CONDOR["ManagedJob"], CONDOR["JobPart"]

TOPICS = {
    topic_of(root, *name): element_name(payload)
    for root, payload in ((_JOB, ManagedJobStatus), (_PART, PartStatus))
    for name in ((), *((state.value,) for state in GramState))
}


class Record:
    def __init__(
        self, service: Service, tables: GramTables, terms: Terms, parts: list[Part], saved: Callable[[], None]
    ) -> None:
        self.id = service.path.partition("/")[2]
        self.service, self.tables, self.terms, self.parts = service, tables, terms, parts
        self.container, self._saved = service.container, saved
        self.version = max(part.version for part in parts)
        self.discarded = False
        self.changed = Pulse()
        self.part_changed = defaultdict[int, Pulse](
            Pulse
        )  # One for all would wake each part for every other.
        self._stored: dict[int, str] = {}
        self._told = [(part.state, part.holding) for part in parts]
        self._counts = Counter(self._told)
        self.state, self.holding = furthest_behind(self._counts)

    @property
    def is_admitted(self) -> bool:
        return self.state is not GramState.UNSUBMITTED

    def stream_id(self, part: Part, stream: str) -> str:
        return f"{self.id}-{part.number}-{stream}"

    def status(self) -> ManagedJobStatus:
        parts = self.parts
        codes = [part.exit_code for part in parts if part.exit_code is not None]
        faults = [part for part in parts if part.fault]
        fault = faults[0].fault if faults else None
        if faults and parts[1:]:
            fault = f"{len(faults):,} of {len(parts):,} parts failed; part {faults[0].number}: {fault}"
        code = next(filter(None, codes), 0 if len(codes) == len(parts) else None)
        return ManagedJobStatus(self.state, self.holding, code, fault, len(parts))

    def surveyed(self) -> SurveyedJob:
        detail = next(filter(None, (part.detail for part in self.parts)), None)
        return SurveyedJob(self.service.handle, self.state, self.version, detail)

    def status_of(self, part: Part) -> PartStatus:
        stdout, stderr = (
            self.container.handle(f"FileStream/{self.stream_id(part, one)}") if one in part.streams else None
            for one in STREAMS
        )
        return PartStatus(
            part.number,
            part.state,
            part.holding,
            part.manager,
            part.cluster,
            part.count,
            part.name,
            part.exit_code,
            part.fault,
            part.detail,
            part.restarts,
            stdout,
            stderr,
        )

    def save(self, part: Part) -> None:
        """Store and tell what has changed, if anything has. Call it in the same step as the change."""
        if self.discarded or text_of(part) == self._stored.get(part.number):
            return
        self.version = part.version = self.version + 1
        text = self._stored[part.number] = text_of(part)
        self.tables.set_part(self.id, part.number, text)
        if (now := (part.state, part.holding)) != (before := self._told[part.number]):
            self._told[part.number] = now
            self._counts.update({before: -1, now: 1})
            self.service.publish(topic_of(_PART, part.state.value), AnyElement.of(self.status_of(part)))
            self._tell_state()
        self.service.changed(CONDOR["jobPart"])
        self.part_changed[part.number].fire()
        self.changed.fire()
        self._saved()

    def _tell_state(self) -> None:
        if (now := furthest_behind(self._counts)) != (self.state, self.holding):
            self.state, self.holding = now
            self.service.publish(topic_of(_JOB, self.state.value), AnyElement.of(self.status()))
            if self.state.has_ended:
                self.tables.close(self.id)
                self._stored.clear()

    def cancel(self, reason: str, parts: Sequence[Part] = ()) -> None:
        for part in parts or self.parts:
            part.cancel(reason)
            self.save(part)
