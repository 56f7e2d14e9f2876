"""A job's ad in JSON, joined from its cluster's and its own as they are stored. No I/O."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from gridcondor.classad import ClassAd, to_json_object
from gridcondor.messages.common import compact_json

_MOST_REMEMBERED = 64  # Ways to join: the jobs of a cluster mostly have the same attributes of their own.

_Join = Callable[[dict[str, Any], str], str]


class Splicer:
    def __init__(self, common_of: Callable[[int], ClassAd], projection: Sequence[str]) -> None:
        self._common_of, self._projection = common_of, projection
        self._joins: dict[tuple[int | str, ...], _Join] = {}

    def text_of(self, cluster: int, own_text: str) -> str:
        own = json.loads(own_text)
        if (join := self._joins.get(key := (cluster, *own))) is None:
            if len(self._joins) == _MOST_REMEMBERED:
                self._joins.clear()
            join = self._joins[key] = self._join_for(self._common_of(cluster), own)
        return join(own, own_text)

    def _join_for(self, common: ClassAd, example: dict[str, Any]) -> _Join:
        masked = ClassAd(dict.fromkeys(example, 0), parent=common)
        shared = to_json_object(masked, self._projection or None)
        if self._projection:
            names = shared.keys() & example.keys()
            return lambda own, _: compact_json(shared | {name: own[name] for name in names})
        start = compact_json({name: value for name, value in shared.items() if name not in example})[:-1]
        start += "," if example and start != "{" else ""
        return lambda _, own_text: start + own_text[1:]
