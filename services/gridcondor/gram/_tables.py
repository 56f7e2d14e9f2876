"""ManagedJobs on disk."""

import json
from collections import defaultdict
from collections.abc import Iterator

from gridcondor.gram._states import Delivery, Part
from gridcondor.gram._terms import Order, Receipt, Terms
from gridcondor.messages.gram import GramState
from gridcontainer.hosting import Store

_SCHEMA = [
    """
    CREATE TABLE managed_jobs (id TEXT PRIMARY KEY, terms TEXT NOT NULL, receipt TEXT NOT NULL, request TEXT);
    CREATE TABLE managed_parts (
        job TEXT NOT NULL, number INTEGER NOT NULL, part TEXT NOT NULL, PRIMARY KEY (job, number)
    ) WITHOUT ROWID
    """
]


def text_of(part: Part) -> str:
    deliveries = list(map(vars, part.deliveries))
    return json.dumps({**vars(part), "state": part.state.value, "deliveries": deliveries})


def _part_from(text: str) -> Part:
    fields = json.loads(text)
    fields.update(
        state=GramState(fields["state"]), deliveries=[Delivery(**one) for one in fields["deliveries"]]
    )
    return Part(**fields)


class GramTables:
    def __init__(self, store: Store) -> None:
        store.migrate("managed jobs", _SCHEMA)
        self._store = store

    def jobs(self) -> Iterator[tuple[str, Terms, list[Part]]]:
        parts = defaultdict(list)
        for job, text in self._store.read("SELECT job, part FROM managed_parts ORDER BY job, number"):
            parts[job].append(_part_from(text))
        for job, terms in self._store.read("SELECT id, terms FROM managed_jobs ORDER BY rowid"):
            yield job, Terms(**json.loads(terms)), parts[job]

    def add(self, job: str, terms: Terms, receipt: Receipt, order: Order) -> None:
        texts = (json.dumps(vars(one)) for one in (terms, receipt, order))
        self._store.write("INSERT INTO managed_jobs VALUES (?, ?, ?, ?)", (job, *texts))

    def order(self, job: str) -> Order:
        return Order(**json.loads(self._store.value("SELECT request FROM managed_jobs WHERE id = ?", (job,))))

    def receipt(self, job: str) -> Receipt:
        text = self._store.value("SELECT receipt FROM managed_jobs WHERE id = ?", (job,))
        return Receipt(**json.loads(text)) if text else Receipt([], [])

    def set_receipt(self, job: str, receipt: Receipt) -> None:
        self._store.write(
            "UPDATE managed_jobs SET receipt = ? WHERE id = ?", (json.dumps(vars(receipt)), job)
        )

    def set_part(self, job: str, number: int, text: str) -> None:
        self._store.write("INSERT OR REPLACE INTO managed_parts VALUES (?, ?, ?)", (job, number, text))

    def close(self, job: str) -> None:
        self._store.write("UPDATE managed_jobs SET request = NULL WHERE id = ?", (job,))

    def remove(self, job: str) -> None:
        self._store.write("DELETE FROM managed_jobs WHERE id = ?", (job,))
        self._store.write("DELETE FROM managed_parts WHERE job = ?", (job,))
