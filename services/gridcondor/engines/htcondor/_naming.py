"""A cluster's two ids. A request that names it by the provisional one is answered with that one."""

from collections.abc import Iterable

from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.renumbering import PROVISIONAL_IDS
from gridcondor.engines.htcondor._tables import SiteTables


class Naming:
    def __init__(self, tables: SiteTables, job_ids: Iterable[str] = ()) -> None:
        self._tables = tables
        self.provisional: dict[int, int] = {}  # By the schedd's id.
        self.job_ids = tuple(map(self._translated, job_ids))
        self.selection = Selection(self.job_ids)

    def final(self, cluster: int) -> int:
        if cluster in PROVISIONAL_IDS and (final := self._tables.aliases[cluster]):
            self.provisional[final] = cluster
            return final
        return cluster

    def _translated(self, text: str) -> str:
        cluster, proc = JobId.parse(text)
        return f"{self.final(cluster)}.{proc}" if "." in text else str(self.final(cluster))

    def shown(self, text: str) -> str:
        cluster, point, proc = text.partition(".")
        return f"{self.provisional.get(int(cluster), cluster)}{point}{proc}"
