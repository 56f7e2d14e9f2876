"""A container refuses to start on what it cannot trust, says what to do, and changes nothing."""

import contextlib
import os
import re
import shlex
import shutil
import sqlite3

import pytest

from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.hosting import Store, StoreDamaged
from gridcontainer.soap import Unavailable
from tests.faults.support import TRUE
from tests.keeping.support import ads, submit
from tests.pool import Pool, eventually, is_alive

PAGE = 4096


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A home with a backup of one job, and a second job that is only in the WAL."""
    with contextlib.closing(Pool(tmp_path_factory.mktemp("killed"))) as pool:
        submit(pool.up(), hold=True)
        pool.cli("backup", backup := pool.folder / "last night.zip")
        submit(pool, hold=True)
        pool.kill()
        yield pool.home, backup


@pytest.fixture
def home(pool, killed):
    shutil.copytree(killed[0].path, pool.home.path, ignore=shutil.ignore_patterns("runner", "reserve"))
    return pool.home


def wal_of(home):
    return home.store.with_name("store.sqlite-wal")


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), data, offset)


def ruin_table(home, name):
    with contextlib.closing(sqlite3.connect(home.store)) as store:
        (page,) = store.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    overwrite(home.store, (page - 1) * PAGE, b"\xff" * PAGE)


def content(home):
    """The WAL's index is no more than a cache."""
    files = set(home.path.glob("store.sqlite*")) - {home.path / "store.sqlite-shm"}
    return {path.name: path.read_bytes() for path in files}


DAMAGES = {
    "header": (lambda home: overwrite(home.store, 0, bytes(100)), "is damaged"),
    "table": (lambda home: ruin_table(home, "jobs"), "is damaged"),
    "cut short": (lambda home: os.truncate(home.store, home.store.stat().st_size // 2), "is damaged"),
    "emptied": (lambda home: os.truncate(home.store, 0), "is empty"),
    "deleted": (lambda home: home.store.unlink(), "is missing"),
    "WAL deleted": (lambda home: wal_of(home).unlink(), r"lacks its last \d+ commits"),
    "WAL's frame": (lambda home: overwrite(wal_of(home), 100, b"odd"), r"lacks its last \d+ commits"),
}


@pytest.mark.parametrize("kind", DAMAGES)
def test_each_kind_of_damage_is_found_with_nothing_touched(home, kind):
    damage, verdict = DAMAGES[kind]
    damage(home)
    before = content(home)
    with pytest.raises(StoreDamaged, match=f"the store {home.store} {verdict}"):
        Store(home.store, used=home.has_been_up)
    assert content(home) == before


def test_a_start_is_refused_and_names_the_backup_which_brings_the_home_back(pool, home, killed):
    wal_of(home).unlink()
    before, remedy = content(home), shlex.join(["gridcontainer", "restore", str(killed[1])])
    refusal = pool.cli("up", "--detach", expect=1).stderr
    assert re.search(f"lacks its last .* It is left as it is.* `{remedy}`", refusal), refusal
    assert (content(home) == before, home.address()) == (True, None)

    backup = killed[1].read_bytes()
    assert "no backup was made" in pool.cli("backup", "--force", killed[1], expect=1).stderr
    assert killed[1].read_bytes() == backup
    pool.cli("restore", killed[1])
    assert list(ads(pool.up())) == ["1.0"]
    assert list(home.path.glob("replaced-*/store.sqlite"))


def test_damage_that_is_met_in_use_stops_the_container(pool, home):
    assert len(ads(pool.up())) == 2
    submit(pool, f"{TRUE}queue 3000", hold=True)
    pid = home.address().pid
    ruin_table(home, "events")

    def has_stopped():
        with contextlib.suppress(Unavailable):
            submit(pool, hold=True)
            pool.client.call("Scheduler", QueryJobs(limit=1))
        return not is_alive(pid)

    eventually(has_stopped)
    assert re.search("is damaged.*gridcontainer restore", home.log.read_text().splitlines()[-1])


def test_a_second_container_is_refused_even_if_the_firsts_lock_and_address_have_been_deleted(pool, home):
    pid = pool.up().home.address().pid
    (home.path / "container.lock").unlink()
    assert "already up" in pool.cli("up", expect=1).stderr
    (address := home.path / "address.json").rename(aside := pool.folder / "address")
    try:
        assert "another container is using the store" in pool.cli("up", "--port", 0, expect=1).stderr
    finally:
        aside.rename(address)
    submit(pool, hold=True)
    assert (home.address().pid, len(ads(pool))) == (pid, 3)
