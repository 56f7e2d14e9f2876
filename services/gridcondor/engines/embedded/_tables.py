"""The queue and the history on disk."""

import heapq
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.classad.series import Series
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.row_cache import RowCache
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._stages import LATENT, WITHOUT_ATTEMPT, Stage
from gridcondor.engines.tables import AdTables
from gridcondor.messages.common import ad_to_text
from gridcondor.messages.execution import LEASE_ATTRIBUTE, Ending
from gridcondor.spool import Manifest
from gridcontainer.hosting import Store

_SCHEMA = [
    """
    CREATE TABLE {prefix}cluster_counter (last INTEGER NOT NULL);
    INSERT INTO {prefix}cluster_counter VALUES (0);
    CREATE TABLE {prefix}clusters (id INTEGER PRIMARY KEY, ad TEXT NOT NULL, inputs TEXT);
    CREATE TABLE {prefix}jobs (
        cluster INTEGER NOT NULL,
        proc INTEGER NOT NULL,
        stage TEXT NOT NULL,
        ad TEXT NOT NULL,
        attempt TEXT,
        finished INTEGER,  -- The sequence number of its last event, which orders the history.
        PRIMARY KEY (cluster, proc)
    );
    CREATE INDEX {prefix}queue ON {prefix}jobs (cluster, proc) WHERE finished IS NULL;
    CREATE INDEX {prefix}history ON {prefix}jobs (finished) WHERE finished IS NOT NULL;
    CREATE INDEX {prefix}cluster_history ON {prefix}jobs (cluster, finished) WHERE finished IS NOT NULL;
    CREATE TABLE {prefix}job_outputs (
        cluster INTEGER NOT NULL, proc INTEGER NOT NULL, files TEXT NOT NULL, PRIMARY KEY (cluster, proc)
    )
    """
]
_ROWS_PER_READ = 200
_ROWS_PER_LOAD = 2000
_BEYOND = 2**62


@dataclass(slots=True)
class Attempt:
    id: str
    startd: str
    claim_id: str
    changes: ClassAd  # What this slot makes different in the job's ad.
    stop: str | None = None
    signal: str | None = None
    factory: str | None = None  # Of its Shadow, if that is in another container.
    last_notice: int = 0
    # The rest is not stored.
    reused: bool = False  # Its claim has been used before.
    ending: Ending | None = None

    @property
    def lease(self) -> float:
        return self.changes.get_float(LEASE_ATTRIBUTE)

    def text(self) -> str:
        later = (self.stop, self.signal, self.factory, self.last_notice)
        return json.dumps([self.id, self.startd, self.claim_id, to_json_object(self.changes), *later])

    @classmethod
    def read(cls, text: str) -> "Attempt":
        attempt_id, startd, claim_id, changes, *later = json.loads(text)
        return cls(attempt_id, startd, claim_id, from_json_object(changes), *later)


@dataclass(slots=True)
class Job:
    """A queued job, less its ad."""

    id: JobId
    stage: Stage
    attempt: Attempt | None = None


class JobTables(AdTables):
    def __init__(self, store: Store, prefix: str = "") -> None:
        self.prefix = prefix
        store.migrate(f"{prefix}jobs", [step.format(prefix=prefix) for step in _SCHEMA])
        super().__init__(store)
        self._last_cluster: int = store.value(f"SELECT last FROM {self.prefix}cluster_counter")
        self.inputs = RowCache(store, 32, self._load_inputs)
        self._unwritten: dict[int, tuple[int, list[str]]] = {}  # By new cluster: its commit, and its rows.

    def _own_text(self, job_id: JobId) -> str | None:
        self._forget_written()
        _, texts = self._unwritten.get(job_id.cluster, (0, ()))
        return texts[job_id.proc] if job_id.proc < len(texts) else super()._own_text(job_id)

    def _forget_written(self) -> None:
        unwritten = self._unwritten
        while unwritten and unwritten[oldest := next(iter(unwritten))][0] <= self._store.committed_batch:
            del unwritten[oldest]

    def _load_inputs(self, cluster: int) -> Manifest:
        return Manifest.read(
            self._store.value(f"SELECT inputs FROM {self.prefix}clusters WHERE id = ?", (cluster,))
        )

    def reserve_cluster(self) -> int:
        self._last_cluster += 1
        self._store.write(f"UPDATE {self.prefix}cluster_counter SET last = ?", (self._last_cluster,))
        return self._last_cluster

    def skip_clusters(self, count: int) -> None:
        self._last_cluster += count
        self.reserve_cluster()

    def is_needed(self, job_id: JobId) -> bool:
        """A job manager may still be tidying up after it."""
        query = f"SELECT 1 FROM {self.prefix}grid_attempts WHERE cluster = ? AND proc = ?"
        return bool(self._store.value(query, job_id))

    def insert(self, cluster: StagedCluster, batches: Sequence[Batch]) -> list[str]:
        """Returns what was stored of each job's ad."""
        assert cluster.common is not None
        inputs = cluster.inputs.text() if cluster.spooled else None
        self._store.write(
            f"INSERT INTO {self.prefix}clusters VALUES (?, ?, ?)",
            (cluster.id, ad_to_text(cluster.common), inputs),
        )
        self._common[cluster.id] = cluster.common
        if cluster.spooled:
            self.inputs[cluster.id] = cluster.inputs
        rows: list[tuple[int, int, str, str]] = []
        for batch in batches:
            stage, texts = batch.stage.value, zip(batch.procs, batch.ads.texts(), strict=True)
            rows += [(cluster.id, proc, stage, text) for proc, text in texts]
        self._store.insert(f"{self.prefix}jobs (cluster, proc, stage, ad)", rows)
        self._forget_written()
        self._unwritten[cluster.id] = self._store.open_batch, [row[-1] for row in rows]
        self.ads[batches[0].first] = batches[0].ad
        return self._unwritten[cluster.id][1]

    def update(self, job: Job, ad: ClassAd, own_text: str, finished: int | None) -> None:
        self._store.write(
            f"UPDATE {self.prefix}jobs SET stage = ?, ad = ?, attempt = ?, finished = ?"
            " WHERE cluster = ? AND proc = ?",
            (job.stage.value, own_text, job.attempt and job.attempt.text(), finished, *job.id),
        )
        self.ads[job.id] = ad

    # The scans below see committed rows, and read a few at a time so that their callers can pause.

    def batches(self) -> Iterator[tuple[Batch, Attempt | None]]:
        """The whole queue. A job that has an attempt comes alone."""
        position = (0, 0)
        while rows := self._store.read(
            f"SELECT cluster, proc, stage, attempt, ad FROM {self.prefix}jobs INDEXED BY {self.prefix}queue"
            " WHERE finished IS NULL AND (cluster, proc) > (?, ?) ORDER BY cluster, proc LIMIT ?",
            (*position, _ROWS_PER_LOAD),
        ):
            position, start = rows[-1][:2], 0
            ads = json.loads(f"[{','.join([row[4] for row in rows])}]")
            # Consecutive jobs are equally far from their places in the list.
            kinds = [(row[0], row[1] - at, row[2], *ads[at]) for at, row in enumerate(rows)]
            for (cluster, offset, name, *_), group in groupby(kinds):
                stage, common, stop = Stage(name), self.common_of(cluster), start + len(list(group))
                step = stop - start if stage in WITHOUT_ATTEMPT else 1
                for at in range(start, stop, step):
                    procs, attempt = range(offset + at, offset + at + step), rows[at][3]
                    batch = Batch(cluster, procs, stage, Series.from_json(ads[at : at + step], common))
                    yield batch, Attempt.read(attempt) if attempt else None
                start = stop

    def queued(
        self,
        selection: Selection,
        after: JobId | None = None,
        *,
        latent: bool = True,
        stages: Collection[Stage] | None = None,
    ) -> Iterator[tuple[Job, str]]:
        """Each with its own part of its ad. A latent job that is named is left out only by `stages`."""
        spans = [
            *(((cluster, -1), (cluster, _BEYOND)) for cluster in selection.clusters),
            *(((cluster, proc - 1), (cluster, proc)) for cluster, proc in selection.jobs),
        ]
        chosen = f" AND stage IN ({', '.join('?' * len(stages))})" if stages else ""
        for start, last in sorted(spans) or [((0, 0), (_BEYOND, 0))]:
            position = max(start, after or start)
            while position < last and (
                rows := self._store.read(
                    f"SELECT cluster, proc, stage, attempt, ad FROM {self.prefix}jobs"
                    f" INDEXED BY {self.prefix}queue"
                    " WHERE finished IS NULL AND (cluster, proc) > (?, ?) AND (cluster, proc) <= (?, ?)"
                    f"{chosen} ORDER BY cluster, proc LIMIT ?",
                    (*position, *last, *(stage.value for stage in stages or ()), _ROWS_PER_READ),
                )
            ):
                for cluster, proc, stage, attempt, text in rows:
                    position = JobId(cluster, proc)
                    job = Job(position, Stage(stage), Attempt.read(attempt) if attempt else None)
                    if latent or job.stage not in LATENT or position in selection.jobs:
                        yield job, text

    def finished(self, selection: Selection, before: int | None) -> Iterator[tuple[int, int, str]]:
        """Newest first: each one's place in the history, its cluster and its own part of its ad."""
        filters: list[tuple[str, tuple[int, ...]]] = [
            *(("cluster = ?", (cluster,)) for cluster in selection.clusters),
            *(("cluster = ? AND proc = ?", job_id) for job_id in selection.jobs),
        ]
        scans = (self._scan_history(*one, before or _BEYOND) for one in filters or [("TRUE", ())])
        return iter(heapq.merge(*scans, reverse=True))

    def _scan_history(self, condition: str, parameters: tuple[int, ...], before: int) -> Iterator[Any]:
        while rows := self._store.read(
            f"SELECT finished, cluster, ad FROM {self.prefix}jobs WHERE {condition} AND finished < ?"
            " ORDER BY finished DESC LIMIT ?",
            (*parameters, before, _ROWS_PER_READ),
        ):
            yield from rows
            before = rows[-1][0]
