from collections.abc import Iterator
from typing import NamedTuple

from gridcontainer.hosting import Store

_SCHEMA = [
    """
    CREATE TABLE authored_instances (type TEXT, id TEXT, state TEXT NOT NULL, PRIMARY KEY (type, id));
    CREATE TABLE authored_types (
        type TEXT PRIMARY KEY,
        version INTEGER NOT NULL,
        namespace TEXT NOT NULL,
        fingerprint TEXT NOT NULL
    )
    """
]
_PAGE = 100


class Shape(NamedTuple):
    """What the rows of a type were last written to fit."""

    version: int
    namespace: str
    fingerprint: str


class Table:
    """The stored instances of one authored service."""

    def __init__(self, store: Store, name: str) -> None:
        store.migrate("authored", _SCHEMA)
        self._store, self._name = store, name

    def ids(self) -> set[str]:
        return {
            row[0]
            for row in self._store.read("SELECT id FROM authored_instances WHERE type = ?", (self._name,))
        }

    def row(self, instance_id: str) -> str | None:
        query = "SELECT state FROM authored_instances WHERE type = ? AND id = ?"
        row: str | None = self._store.value(query, (self._name, instance_id))
        return row

    def pages(self) -> Iterator[list[tuple[str, str]]]:
        query = "SELECT id, state FROM authored_instances WHERE type = ? AND id > ? ORDER BY id LIMIT ?"
        last = ""
        while page := self._store.read(query, (self._name, last, _PAGE)):
            yield page
            last = page[-1][0]

    def save(self, instance_id: str, row: str) -> None:
        self._store.write(
            "INSERT INTO authored_instances VALUES (?, ?, ?)"
            " ON CONFLICT (type, id) DO UPDATE SET state = excluded.state",
            (self._name, instance_id, row),
        )

    def delete(self, instance_id: str) -> None:
        self._store.write(
            "DELETE FROM authored_instances WHERE type = ? AND id = ?", (self._name, instance_id)
        )

    def shape(self) -> Shape | None:
        query = "SELECT version, namespace, fingerprint FROM authored_types WHERE type = ?"
        return next((Shape(*row) for row in self._store.read(query, (self._name,))), None)

    def set_shape(self, shape: Shape) -> None:
        self._store.write("INSERT OR REPLACE INTO authored_types VALUES (?, ?, ?, ?)", (self._name, *shape))
