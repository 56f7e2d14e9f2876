"""Backups and restores, through the command and real containers."""

import hashlib
import os
import shutil
import sqlite3
import threading
import time

import pytest

from gridcondor import PoolClient
from gridcondor.messages.common import FileInfo
from gridcondor.messages.scheduler import ReleaseJobs, Submit
from gridcontainer.backup import BadBackup, back_up, restore
from gridcontainer.client import Client
from gridcontainer.home import HomeError
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
from tests.keeping.support import TRUE, ads, cluster_of, events, finish, move_to, rewritten, rows, submit
from tests.pool import eventually, is_alive

pytestmark = pytest.mark.slow

CAT = "executable = /bin/cat\ntransfer_executable = false\ninput = in\noutput = out\nqueue"
# It notes its process, and runs until there is a file named as it is, with `.go`.
GATE = '#!/bin/sh\necho $$ >> "$1"\nuntil [ -e "$1.go" ]; do sleep 0.05; done\n'


def test_a_backup_under_load_is_restored_twice_after_the_home_is_lost(pool, consumer):
    pool.up("--slots", 2)
    private = pool.cli("private", "scheduler").stdout.strip()
    Subscriber(Wire(pool)).subscribe(consumer.url, to="Scheduler")
    acknowledged, stop = {}, threading.Event()

    def load():
        client = Client(home=pool.home)
        for number in range(2000):
            files = (FileInfo("in", data=(text := f"input {number}".encode())),)
            acknowledged[client.call("Scheduler", Submit(CAT, files=files)).job_ids[0]] = text
            if stop.wait(0.02):
                break
        client.close()

    (thread := threading.Thread(target=load)).start()
    try:
        eventually(lambda: len(acknowledged) > 5)
        before = dict(acknowledged)
        pool.cli("backup", "b.zip")
    finally:
        stop.set()
        thread.join()
    assert (pool.folder / "b.zip").stat().st_mode & 0o777 == 0o600
    assert os.listdir(pool.folder) == ["b.zip"]
    assert "is sound" in pool.cli("backup", "--verify", "b.zip").stdout
    token, url = pool.token, pool.url

    for round, name in enumerate(("second", "third")):
        last = submit(pool, hold=True)
        last_private = submit(pool, to=private, hold=True)
        eventually(lambda: last.job_ids[0] in str([one.texts("jobId") for one in consumer.notes]))  # noqa: B023
        pool.cli("down")
        heard = len(consumer.notes)
        newest = max(note.sequence for note in consumer.notes)
        shutil.rmtree(pool.home.path)
        move_to(pool, name)
        restore(pool.home, pool.folder / "b.zip")
        pool.up("--slots", 2)
        assert (pool.token, pool.url) == (token, url)
        assert cluster_of(fresh := submit(pool, hold=True)) > cluster_of(last)
        assert cluster_of(submit(pool, to=private, hold=True)) > cluster_of(last_private)
        assert fresh.sequence > newest
        # A client that had read further than the backup goes, and the subscriber, are both told.
        assert events(pool, newest)[0].type == "Gap"
        gap = eventually(lambda: next((one for one in consumer.notes[heard:] if one.name == "Gap"), None))  # noqa: B023
        assert "restored from a backup" in gap.text("reason")
        assert gap.sequence > newest
        if round == 0:
            with PoolClient(home=pool.home.path) as client:
                client.wait(list(before), timeout=60)
                assert {job: client.read(job, "out") for job in before} == before
            assert events(pool)[0].type == "Submit", "the jump in numbers is not taken for a full log"


def test_jobs_that_ran_around_the_backup_when_the_runner_has_stayed(pool):
    pool.up("--slots", 5)
    pool.write("gate", GATE, executable=True)

    def queue(name, text):
        with PoolClient(home=pool.home.path) as client:
            client.submit(pool.write(name, text), folder=pool.folder)

    def gated(name, *, hold=False, once=True):
        queue(
            f"{name}.sub",
            f"executable = gate\narguments = {name}\nhold = {hold}\nat_most_once = {once}\nqueue",
        )

    def runs(name):
        path = pool.folder / name
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    def forked(name):
        text = f"universe = grid\ngrid_resource = fork\nexecutable = gate\narguments = {pool.folder / name}\n"
        gate = FileInfo("gate", data=f"{GATE}echo done\n".encode(), executable=True)
        (job_id,) = submit(pool, text + "output = out\nqueue", files=(gate,)).job_ids
        eventually(lambda: runs(name))
        return job_id

    gated("lasting"), gated("brief"), gated("late", hold=True), gated("usual", hold=True, once=False)
    pool.write("first.sub", "executable = gate\narguments = first\nqueue")
    pool.write("next.sub", "executable = gate\narguments = next\nat_most_once = true\nqueue")
    queue("two.dag", "JOB A first.sub\nJOB B next.sub\nPARENT A CHILD B")
    eventually(lambda: runs("lasting") and runs("brief") and runs("first"))
    begun = time.time()
    queue("idle.sub", TRUE + "at_most_once = true\nrequirements = false\nperiodic_release = true\nqueue")
    known = forked("known")
    eventually(lambda: int(time.time()) > begun)  # A start is known to the second.
    back_up(pool.home, backup := pool.folder / "b.zip")
    forked("forgotten")

    for name in "brief", "first":
        (pool.folder / f"{name}.go").touch()
    pool.client.call("Scheduler", ReleaseJobs(("3", "4")))
    eventually(lambda: runs("late") and runs("usual") and runs("next") and "2.0" in ads(pool, history=True))
    with pytest.raises(HomeError, match="is up"):
        restore(pool.home, backup)
    pool.kill()
    replaced = restore(pool.home, backup).replaced
    assert {"store.sqlite", "token"} <= set(os.listdir(replaced))
    pool.up("--slots", 5)

    eventually(lambda: not any(is_alive(runs(name)[0]) for name in ("late", "usual", "next", "forgotten")))
    node = eventually(lambda: [job for job, ad in ads(pool).items() if ad.get("DAGNodeName") == "B"])[0]
    eventually(lambda: ads(pool)["2.0"]["JobStatus"] == 5)
    for job in "2.0", "7.0", node:
        assert "at most once" in ads(pool)[job]["HoldReason"]
    assert ads(pool)["3.0"]["MayHaveRun"] is True
    for name in "lasting", "usual", "next", "known":
        (pool.folder / f"{name}.go").touch()
    pool.client.call("Scheduler", ReleaseJobs(("4", node)))
    with PoolClient(home=pool.home.path) as client:
        client.wait(["1.0", "4.0", "5.0", known], timeout=30)
        assert (client.read(known, "out"), len(runs("known"))) == (b"done\n", 1)
    assert [ads(pool, history=True)[job]["ExitCode"] for job in ("1.0", "4.0", "5.0")] == [0, 0, 0]
    counts = {name: len(runs(name)) for name in ("lasting", "brief", "late", "usual", "next")}
    assert counts == {"lasting": 1, "brief": 1, "late": 1, "usual": 2, "next": 2}
    assert ads(pool)["7.0"]["JobStatus"] == 5, "no rule releases it"


def test_what_is_refused_leaves_the_home_as_it_was(pool):
    def refusal(target=pool.folder / "b.zip"):
        with pytest.raises(HomeError) as refused:
            back_up(pool.home, target)
        return str(refused.value)

    assert "nothing to back up" in pool.cli("backup", "b.zip", expect=1).stderr
    finish(pool.up())
    pool.cli("down")
    (pool.home.path / "checkpoints").symlink_to(elsewhere := pool.folder / "disk")
    assert "which is not there" in refusal()
    elsewhere.mkdir()
    assert "inside the home by way of" in refusal(elsewhere / "b.zip")
    (elsewhere / os.fsdecode(b"odd \xff\n")).write_text("kept")
    (elsewhere / "link").symlink_to("nowhere")
    back_up(pool.home, good := pool.folder / "b.zip")
    assert "--force" in pool.cli("backup", good, expect=2).stderr
    assert "inside the home" in refusal(pool.home.path / "b.zip")

    def newer_tables(manifest, members):
        (path := pool.folder / "store").write_bytes(members["home/store.sqlite"])
        store = sqlite3.connect(path, isolation_level=None)
        store.execute("UPDATE formats SET version = 99 WHERE part = 'jobs'")
        store.close()
        members["home/store.sqlite"] = content = path.read_bytes()
        (entry,) = (one for one in manifest["entries"] if one[0] == "store.sqlite")
        entry[-2:] = len(content), hashlib.sha256(content).hexdigest()

    def with_link(path, target="x", modified=0):
        return lambda manifest, _: manifest["entries"].append(
            [path, "link", 0, 0, 0, modified, target, 0, ""]
        )

    listing, store = sorted(os.listdir(pool.home.path)), pool.home.store.read_bytes()
    for change, cause in (
        (lambda manifest, members: members.update({"home/token": b"other"}), "token does not have its"),
        (lambda manifest, members: manifest.update(format=2), "a newer gridcontainer"),
        (newer_tables, "jobs tables have format 99"),
        *(
            (with_link(path), "has no place in a home")
            for path in ("checkpoints/link/out", "../x", "/x", "runner")
        ),
        *(
            (with_link(*odd), "manifest cannot be read")
            for odd in (["\ud800"], ["x", "\0"], ["x", "x", 10**30])
        ),
    ):
        with pytest.raises(BadBackup, match=cause):
            restore(pool.home, rewritten(good, change))
    (short := pool.folder / "short.zip").write_bytes(good.read_bytes()[:-100])
    assert "cut short" in pool.cli("restore", short, expect=2).stderr
    assert "cut short" in pool.cli("backup", "--verify", short, expect=2).stderr
    assert (sorted(os.listdir(pool.home.path)), pool.home.store.read_bytes()) == (listing, store)

    # As if a restore had been killed half way, over a store that is beyond repair.
    pool.home.restoring.mkdir()
    pool.home.store.write_bytes(b"rubbish" * 1000)
    assert "unfinished" in pool.cli("up", "--detach", expect=1).stderr
    replaced = pool.json("restore", good)["replaced"]
    assert (pool.home.path / replaced / "store.sqlite").read_bytes() == b"rubbish" * 1000
    assert (pool.home.path / "checkpoints" / os.fsdecode(b"odd \xff\n")).read_text() == "kept"
    assert os.readlink(pool.home.path / "checkpoints/link") == "nowhere"
    assert rows(pool, "SELECT count(*) FROM jobs") == [(1,)]


def test_a_restore_waits_for_the_lock_of_a_container_that_is_dying(pool, monkeypatch):
    back_up(pool.up().home, backup := pool.folder / "b.zip")
    pool.kill()
    with pool.home.take_lock() as lock:
        # Its address has gone, and its lock goes only once the restore has found that out.
        monkeypatch.setattr(pool.home, "address", lambda **_: lock.close())
        assert restore(pool.home, backup).replaced
        assert lock.closed
