"""Ads and file lists on disk. A cluster's jobs share one stored ad, and each row has only what is its own."""

import json
from collections.abc import Collection

from gridcondor.classad import ClassAd, from_json_object
from gridcondor.common.job_ids import JobId
from gridcondor.common.row_cache import RowCache
from gridcondor.messages.common import UnknownJob
from gridcondor.spool import Manifest
from gridcontainer.hosting import Store


class AdTables:
    """Each engine numbers its own jobs, so it has tables of its own, named with its prefix."""

    prefix = ""
    least_kept_seconds = 0
    has_dropped = False  # Jobs, since anyone last looked for clusters with none.

    def __init__(self, store: Store) -> None:
        self._store = store
        self._common = RowCache(store, 1000, self._load_common)
        self.ads = RowCache(store, 10_000, self._load_ad)
        self.outputs = RowCache(store, 32, self._load_outputs)

    def _load_common(self, cluster: int) -> ClassAd:
        text = self._store.value(f"SELECT ad FROM {self.prefix}clusters WHERE id = ?", (cluster,))
        return from_json_object(json.loads(text or "{}"))

    def _own_text(self, job_id: JobId) -> str | None:
        query = f"SELECT ad FROM {self.prefix}jobs WHERE cluster = ? AND proc = ?"
        text: str | None = self._store.value(query, job_id)
        return text

    def _load_ad(self, job_id: JobId) -> ClassAd:
        if (text := self._own_text(job_id)) is None:
            raise UnknownJob(f"there is no job {job_id} in the queue or the history")
        return self.ad_from(job_id.cluster, text)

    def _load_outputs(self, job_id: JobId) -> Manifest:
        query = f"SELECT files FROM {self.prefix}job_outputs WHERE cluster = ? AND proc = ?"
        return Manifest.read(self._store.value(query, job_id))

    def common_of(self, cluster: int) -> ClassAd:
        return self._common[cluster]

    def ad_from(self, cluster: int, text: str) -> ClassAd:
        return from_json_object(json.loads(text), parent=self._common[cluster])

    def is_needed(self, job_id: JobId) -> bool:
        """Whether the engine has more to do for a job that has finished."""
        return False

    def drop_job(self, job_id: JobId) -> None:
        for table in ("jobs", "job_outputs"):
            self._store.write(f"DELETE FROM {self.prefix}{table} WHERE cluster = ? AND proc = ?", job_id)
        self.ads.discard(job_id)
        self.outputs.discard(job_id)
        self.has_dropped = True

    def drop_clusters(self, clusters: Collection[int]) -> None:
        self._store.write_many(f"DELETE FROM {self.prefix}clusters WHERE id = ?", zip(clusters))

    def set_outputs(self, job_id: JobId, outputs: Manifest) -> None:
        row = (*job_id, outputs.text())
        self._store.write(f"INSERT OR REPLACE INTO {self.prefix}job_outputs VALUES (?, ?, ?)", row)
        self.outputs[job_id] = outputs
