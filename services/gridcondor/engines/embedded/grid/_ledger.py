"""The attempts that a job manager may know of. A row is written before the first word to the manager, and
goes only when nothing is left there, which may be long after the job has left the queue."""

import json
from dataclasses import dataclass, field
from typing import Any

from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._tables import JobTables
from gridcontainer.hosting import Store

_SCHEMA = [
    """
    CREATE TABLE {prefix}grid_attempts (
        attempt TEXT PRIMARY KEY,
        cluster INTEGER NOT NULL,
        proc INTEGER NOT NULL,
        resource TEXT NOT NULL,
        remote_id TEXT,
        over INTEGER NOT NULL,
        notes TEXT NOT NULL
    )
    """,
    "CREATE INDEX {prefix}grid_attempts_by_job ON {prefix}grid_attempts (cluster, proc)",
]


@dataclass(slots=True)
class Row:
    attempt: str
    job_id: JobId
    resource: str
    remote_id: str | None = None
    over: bool = False  # The attempt cannot run any more.
    notes: dict[str, Any] = field(default_factory=dict)


class Ledger:
    def __init__(self, store: Store, tables: JobTables) -> None:
        store.migrate(f"{tables.prefix}grid", [step.format(prefix=tables.prefix) for step in _SCHEMA])
        self._store, self._table = store, f"{tables.prefix}grid_attempts"

    def attempts_of_all_queues(self) -> set[str]:
        """They share one runner."""
        tables = self._store.read("SELECT name FROM sqlite_master WHERE name GLOB '*grid_attempts'")
        return {one for (table,) in tables for (one,) in self._store.read(f"SELECT attempt FROM {table}")}

    def rows(self) -> list[Row]:
        return [
            Row(attempt, JobId(cluster, proc), resource, remote_id, bool(over), json.loads(notes))
            for attempt, cluster, proc, resource, remote_id, over, notes in self._store.read(
                f"SELECT * FROM {self._table} ORDER BY cluster, proc"
            )
        ]

    def save(self, row: Row) -> None:
        values = (row.attempt, *row.job_id, row.resource, row.remote_id, row.over, json.dumps(row.notes))
        self._store.write(f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def drop(self, row: Row) -> None:
        self._store.write(f"DELETE FROM {self._table} WHERE attempt = ?", (row.attempt,))
