"""What has been told of the schedd's jobs, the place in its log, and commits whose outcome is not known."""

import json
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.renumbering import PROVISIONAL_IDS
from gridcondor.common.row_cache import RowCache
from gridcondor.engines.htcondor._story import Details, Stage
from gridcondor.engines.tables import AdTables
from gridcondor.messages.common import ad_to_text
from gridcontainer.hosting import Store

_SCHEMA = [
    """
    CREATE TABLE htcondor_notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE htcondor_commits (id TEXT PRIMARY KEY, plan TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE htcondor_clusters (
        id INTEGER PRIMARY KEY,
        ad TEXT NOT NULL,
        provisional INTEGER,  -- This and the rest are only for a cluster that came through the container.
        user TEXT,
        owner TEXT,
        spooled INTEGER
    );
    CREATE INDEX htcondor_aliases ON htcondor_clusters (provisional) WHERE provisional IS NOT NULL;
    CREATE TABLE htcondor_jobs (
        cluster INTEGER NOT NULL,
        proc INTEGER NOT NULL,
        stage TEXT NOT NULL,
        ending TEXT,  -- Set once the job is known to be leaving, until that has been told.
        ad TEXT NOT NULL,
        finished REAL,
        lingers INTEGER NOT NULL DEFAULT 0,  -- Its outputs are here, and the schedd has yet to let it go.
        PRIMARY KEY (cluster, proc)
    );
    CREATE INDEX htcondor_queue ON htcondor_jobs (cluster, proc) WHERE finished IS NULL;
    CREATE INDEX htcondor_finished ON htcondor_jobs (finished) WHERE finished IS NOT NULL;
    CREATE INDEX htcondor_lingering ON htcondor_jobs (finished) WHERE lingers;
    CREATE TABLE htcondor_job_outputs (
        cluster INTEGER NOT NULL, proc INTEGER NOT NULL, files TEXT NOT NULL, PRIMARY KEY (cluster, proc)
    )
    """
]
FOREIGN_JOB_SECONDS = 86_400  # After that, only HTCondor's history has a job that did not come through here.


class Origin(NamedTuple):
    """Of a cluster that came through the container. An ad could not be trusted to say this."""

    provisional: int
    user: str
    owner: str | None  # As it was submitted; None for the home's own user.
    spooled: bool


@dataclass(slots=True)
class Job:
    id: JobId
    stage: Stage
    leaving: bool = False
    ending: tuple[str, Details] | None = None  # As the log had it.


class SiteTables(AdTables):
    prefix = "htcondor_"
    least_kept_seconds = FOREIGN_JOB_SECONDS  # Late news of a job must not be taken for a new one's.

    def __init__(self, store: Store) -> None:
        store.migrate("htcondor", _SCHEMA)
        super().__init__(store)
        self._notes = {name: json.loads(text) for name, text in store.read("SELECT * FROM htcondor_notes")}
        self.origins = RowCache(store, 50_000, self._load_origin)
        self.aliases = RowCache(store, 1000, self._load_alias)
        self._listed = RowCache(store, 1000, self._load_listed)

    def note(self, name: str) -> Any:
        return self._notes.get(name)

    def set_note(self, name: str, value: object) -> None:
        if self._notes.get(name) != value:
            self._notes[name] = value
            self._store.write(
                "INSERT OR REPLACE INTO htcondor_notes VALUES (?, ?)", (name, json.dumps(value))
            )

    def reserve_cluster(self) -> int:
        self.set_note("reserved", count := (self.note("reserved") or 0) + 1)
        return PROVISIONAL_IDS[(count - 1) % len(PROVISIONAL_IDS)]

    # Commits

    def commits(self) -> list[tuple[str, str]]:
        return self._store.read("SELECT * FROM htcondor_commits")

    def add_commit(self, commit_id: str, plan: str) -> None:
        self._store.write("INSERT INTO htcondor_commits VALUES (?, ?)", (commit_id, plan))

    def drop_commit(self, commit_id: str) -> None:
        self._store.write("DELETE FROM htcondor_commits WHERE id = ?", (commit_id,))

    # Clusters

    def _load_origin(self, cluster: int) -> Origin | None:
        query = f"SELECT {', '.join(Origin._fields)} FROM htcondor_clusters WHERE id = ? AND user IS NOT NULL"
        return next((Origin(*row) for row in self._store.read(query, (cluster,))), None)

    def _load_alias(self, provisional: int) -> int | None:
        query = "SELECT max(id) FROM htcondor_clusters WHERE provisional = ?"
        cluster: int | None = self._store.value(query, (provisional,))
        return cluster

    def _load_listed(self, cluster: int) -> bool:
        return bool(self._store.value("SELECT 1 FROM htcondor_clusters WHERE id = ?", (cluster,)))

    def has_cluster(self, cluster: int) -> bool:
        return self._listed[cluster]

    def add_cluster(self, cluster: int, common: ClassAd, origin: Origin | None) -> None:
        row = (cluster, ad_to_text(common), *(origin or (None,) * len(Origin._fields)))
        self._store.write("INSERT OR REPLACE INTO htcondor_clusters VALUES (?, ?, ?, ?, ?, ?)", row)
        self._common[cluster], self.origins[cluster], self._listed[cluster] = common, origin, True
        if origin:
            self.aliases[origin.provisional] = cluster

    def drop_cluster(self, cluster: int) -> None:
        if origin := self.origins[cluster]:
            self.aliases[origin.provisional] = None
        for table in ("htcondor_jobs", "htcondor_job_outputs"):
            self._store.write(f"DELETE FROM {table} WHERE cluster = ?", (cluster,))
        self._store.write("DELETE FROM htcondor_clusters WHERE id = ?", (cluster,))
        self.origins[cluster], self._listed[cluster] = None, False
        for cache in (self.ads, self.outputs):
            cache.forget(lambda job_id: job_id.cluster == cluster)

    def drop_clusters(self, clusters: Collection[int]) -> None:
        for cluster in clusters:
            self.drop_cluster(cluster)

    # Jobs

    def is_needed(self, job_id: JobId) -> bool:
        query = "SELECT lingers FROM htcondor_jobs WHERE cluster = ? AND proc = ?"
        return bool(self._store.value(query, job_id))

    def finished_before(self, job_id: JobId, moment: float) -> bool:
        query = "SELECT finished < ? FROM htcondor_jobs WHERE cluster = ? AND proc = ?"
        return bool(self._store.value(query, (moment, *job_id)))

    def share(self, job_id: JobId, ad: ClassAd) -> ClassAd:
        """The same ad, chained to its cluster's."""
        if ad.parent is not (common := self._common[job_id.cluster]):
            ad = ad.difference(common)
            ad.parent = common
        return ad

    def save(self, job: Job, ad: ClassAd, text: str, *, lingers: bool = False) -> None:
        finished = time.time() if job.stage in (Stage.COMPLETED, Stage.REMOVED) else None
        ending = json.dumps(job.ending) if job.leaving else None
        row = (*job.id, job.stage.value, ending, text, finished, lingers)
        self._store.write("INSERT OR REPLACE INTO htcondor_jobs VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self.ads[job.id] = ad

    def queued(self) -> Iterator[Job]:
        query = "SELECT cluster, proc, stage, ending FROM htcondor_jobs WHERE finished IS NULL"
        for cluster, proc, stage, ending in self._store.read(query):
            logged = json.loads(ending or "null")
            yield Job(JobId(cluster, proc), Stage(stage), bool(ending), tuple(logged) if logged else None)

    def finished(self, selection: Selection, most: int) -> list[JobId]:
        """Newest first."""
        clusters = [*selection.clusters, *(job_id.cluster for job_id in selection.jobs)]
        among = "TRUE OR ?" if selection.everything else "cluster IN (SELECT value FROM json_each(?))"
        rows = self._store.read(
            f"SELECT cluster, proc FROM htcondor_jobs WHERE finished IS NOT NULL AND ({among})"
            " ORDER BY finished DESC LIMIT ?",
            (json.dumps(clusters), most),
        )
        return [job_id for job_id in map(JobId._make, rows) if job_id in selection]

    def lingering(self) -> list[JobId]:
        query = "SELECT cluster, proc FROM htcondor_jobs WHERE lingers ORDER BY finished"
        return [JobId(*row) for row in self._store.read(query)]

    def stop_lingering(self, job_ids: list[JobId]) -> None:
        self._store.write_many("UPDATE htcondor_jobs SET lingers = 0 WHERE cluster = ? AND proc = ?", job_ids)

    def drop_old_foreign_jobs(self) -> None:
        """Their clusters stay, since stored events need them."""
        now = time.time()
        self._store.write(
            "DELETE FROM htcondor_jobs WHERE finished BETWEEN ? AND ?"
            " AND (SELECT user FROM htcondor_clusters WHERE id = cluster) IS NULL",
            (self.note("pruned") or 0, now - FOREIGN_JOB_SECONDS),
        )
        self.has_dropped = True
        self.set_note("pruned", now - FOREIGN_JOB_SECONDS)
