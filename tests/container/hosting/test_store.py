import asyncio
import contextlib
import sqlite3
from unittest.mock import patch

import pytest

from gridcontainer.home import HomeError
from gridcontainer.hosting import Store, StoreFailed, _store

FIRST = "CREATE TABLE sheep (number INTEGER PRIMARY KEY)"
SECOND = "ALTER TABLE sheep ADD COLUMN colour TEXT DEFAULT 'white'; CREATE INDEX by_colour ON sheep (colour)"
INSERT = "INSERT INTO sheep (number) VALUES (?)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.sqlite"


def with_store(path, scenario=None, steps=(FIRST,)):
    async def run():
        store = Store(path)
        try:
            store.migrate("flock", steps)
            if scenario:
                await scenario(store)
        finally:
            await store.close()

    asyncio.run(run())


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def folder_content(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def test_concurrent_writers_share_a_commit_and_read_only_what_is_on_disk(path):
    async def scenario(store):
        async def write(number):
            store.write(INSERT, (number,))
            assert store.value("SELECT count(*) FROM sheep") == 0
            await store.committed()
            assert query(path, "SELECT count(*) FROM sheep") == [(50,)]

        await asyncio.gather(*map(write, range(50)))
        await store.committed()
        assert store.committed_batch == 1
        assert query(path, "PRAGMA journal_mode") == [("wal",)]

    with_store(path, scenario)


@pytest.mark.parametrize("count", [1, 99, 100, 101, 250])
def test_rows_that_are_inserted_together_all_arrive(path, count):
    async def scenario(store):
        store.insert("sheep (number, colour)", [(number, f"\udcff{number}") for number in range(count)])
        await store.committed()

    with_store(path, scenario, (FIRST, SECOND))
    assert query(path, "SELECT * FROM sheep") == [(number, f"\\udcff{number}") for number in range(count)]


async def until_committing(store):
    batch = store.open_batch
    while store.open_batch == batch:
        await asyncio.sleep(0)


def test_a_write_that_another_sets_off_shares_its_commit(path):
    async def scenario(store):
        async def follow():
            await written.wait()
            store.write(INSERT, (2,))

        written, follower = asyncio.Event(), asyncio.create_task(follow())
        await asyncio.sleep(0)
        store.write(INSERT, (1,))
        written.set()
        await follower
        await store.committed()
        assert (store.committed_batch, store.read("SELECT * FROM sheep")) == (1, [(1,), (2,)])

    with patch("gridcontainer.hosting._store._GATHERING_SECONDS", 60):
        with_store(path, scenario)


def test_a_write_made_during_a_commit_waits_for_the_next(path):
    async def scenario(store):
        store.write(INSERT, (1,))
        await until_committing(store)
        store.write_many(INSERT, [(2,), (3,)])
        await store.committed()
        assert (store.committed_batch, store.read("SELECT * FROM sheep")) == (2, [(1,), (2,), (3,)])

    with_store(path, scenario)


def test_a_failed_batch_is_lost_whole_and_the_one_before_is_acknowledged(path):
    async def scenario(store):
        store.write(INSERT, (1,))
        earlier = asyncio.create_task(store.committed())
        await until_committing(store)
        store.write_many(INSERT, [(2,), (1,)])
        with pytest.raises(StoreFailed, match="UNIQUE"):
            await store.committed()
        await earlier
        assert store.failed.is_set()
        for use in store.read, store.write:
            with pytest.raises(StoreFailed):
                use("SELECT 1")
        with pytest.raises(StoreFailed):
            await store.committed()

    with_store(path, scenario)
    assert query(path, "SELECT * FROM sheep") == [(1,)]


def test_closing_commits_and_acknowledges_what_is_pending(path):
    async def scenario(store):
        store.write(INSERT, (1,))
        waiter = asyncio.create_task(store.committed())
        await store.close()
        await waiter
        await store.committed()
        with pytest.raises(StoreFailed, match="stopping"):
            store.write(INSERT, (2,))

    with_store(path, scenario)
    assert query(path, "SELECT * FROM sheep") == [(1,)]


def test_migrations_run_once_and_keep_the_rows(path):
    with_store(path)
    query(path, "INSERT INTO sheep VALUES (1)")
    for _ in range(2):
        with_store(path, steps=(FIRST, SECOND))
    assert query(path, "SELECT * FROM sheep") == [(1, "white")]
    assert query(path, "SELECT * FROM formats") == [("flock", 2)]


def test_a_migration_that_fails_leaves_the_old_format(path):
    with_store(path)
    before = folder_content(path)
    with pytest.raises(HomeError, match="cannot prepare the flock tables"):
        with_store(path, steps=(FIRST, SECOND, "nonsense"))
    assert folder_content(path) == before


def test_a_newer_format_is_refused_untouched(path):
    with_store(path, steps=(FIRST, SECOND))
    before = folder_content(path)
    with pytest.raises(HomeError, match=r"newer gridcontainer: its flock tables have format 2, .* knows 1"):
        with_store(path)
    assert folder_content(path) == before


@pytest.mark.parametrize(
    "statements",
    [
        [],
        ["CREATE TABLE t (x)"],
        ["PRAGMA journal_mode = WAL", "CREATE TABLE t (x)"],
        ["PRAGMA application_id = 7"],
    ],
    ids=["text", "database", "database with a log", "empty database of another program"],
)
def test_a_foreign_file_is_refused_untouched(path, statements):
    path.write_text("" if statements else "a shopping list\n")
    for sql in statements:
        query(path, sql)
    before = folder_content(path)
    with pytest.raises(HomeError, match=r"is not a (gridcontainer store|database)") as caught:
        with_store(path)
    assert str(path) in str(caught.value)
    assert folder_content(path) == before


def test_a_damaged_table_is_reported_with_the_file(path):
    with_store(path)
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)

    async def scenario(store):
        store.read("SELECT * FROM sheep")

    with pytest.raises(HomeError, match=r"the store .*store.sqlite is damaged: "):
        with_store(path, scenario)


def test_half_a_character_in_one_row_fails_nobodys_commit(path):
    async def scenario(store):
        store.write("INSERT INTO sheep VALUES (1, ?)", ("gr\udcffy",))
        store.write("INSERT INTO sheep VALUES (2, ?)", ("écru",))
        await store.committed()
        assert store.read("SELECT number FROM sheep WHERE colour = ?", ("gr\udcffy",)) == [(1,)]

    with_store(path, scenario, (FIRST, SECOND))
    assert query(path, "SELECT colour FROM sheep") == [("gr\\udcffy",), ("écru",)]


def test_a_large_store_is_checked_while_it_is_in_use_and_wholly_after_damage(path, monkeypatch):
    monkeypatch.setattr(_store, "_CHECKED_AT_ONCE_BYTES", 0)
    with_store(path)
    path.write_bytes(damaged := path.read_bytes()[:-4096] + b"\xff" * 4096)

    async def scenario(store):
        store.check_the_rest()
        await asyncio.wait_for(store.failed.wait(), 30)

    with_store(path, scenario)
    with pytest.raises(HomeError, match="is damaged"):
        with_store(path)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("ending", ["", "-wal"])
def test_a_commit_to_a_file_that_has_been_deleted_is_not_acknowledged(path, ending):
    async def scenario(store):
        store.write(INSERT, (1,))
        await store.committed()
        path.with_name(path.name + ending).unlink()
        store.write(INSERT, (2,))
        with pytest.raises(StoreFailed):
            await store.committed()

    with_store(path, scenario)
