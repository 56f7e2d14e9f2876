"""The topic condor:Slot: slots joining the pool, changing hands and leaving."""

import json
import time
from collections.abc import Callable, Sequence

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.common.event_ads import chosen_attributes
from gridcondor.messages.common import CONDOR, Ad
from gridcondor.messages.matchmaking import SlotEvent
from gridcontainer.events import Event, EventLog, Payloads
from gridcontainer.hosting import Container, topic_of
from gridcontainer.soap import AnyElement, element_name

_ROOT = CONDOR["Slot"]
TOPICS = {
    topic_of(_ROOT, *child): element_name(SlotEvent) for child in ((), ["Added"], ["Changed"], ["Removed"])
}
# An ad is renewed every few minutes. That is news only if one of these differs.
_NEWSWORTHY = ("State", "Activity", "JobId", "Cpus", "Memory")


class SlotEvents:
    def __init__(self, container: Container, source: str) -> None:
        self._log, self._source = container.shared(EventLog), source
        self.keeps_whole_ads: Callable[[], bool] = lambda: True
        container.shared(Payloads).writers[source, _ROOT.tag] = _payload

    def note(self, before: ClassAd | None, after: ClassAd | None) -> None:
        ad = before if after is None else after
        if ad is None or ad.get_str("MyType").lower() != "machine":
            return
        if before is None or after is None:
            kind = "Added" if before is None else "Removed"
        elif any(before.get(name) != after.get(name) for name in _NEWSWORTHY):
            kind = "Changed"
        else:
            return
        details = {name: ad.get_str(name) for name in ("Name", "State", "Activity")}
        kept = to_json_object(ad, None if self.keeps_whole_ads() else ("Name", *_NEWSWORTHY))
        snapshot = json.dumps(kept, separators=(",", ":"))
        self._log.append(self._source, _ROOT.tag, "", kind, time.time(), details, snapshot)


def _payload(event: Event, projection: Sequence[str]) -> AnyElement:
    ad = from_json_object(json.loads(event.snapshot or "{}")) if projection else ClassAd()
    name, state, activity = event.details["Name"], event.details["State"], event.details["Activity"]
    attributes = Ad.typed(chosen_attributes(ad, projection)).attributes
    return AnyElement.of(SlotEvent(event.sequence, name, event.type, event.time, state, activity, attributes))
