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
from gridcondor.messages.scheduler import Submit
from gridcontainer.client import Client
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
        pool.cli("restore", "b.zip")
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

    def gated(name, *options, once=True):
        pool.write(f"{name}.sub", f"executable = gate\narguments = {name}\nat_most_once = {once}\nqueue")
        return pool.cli("submit", f"{name}.sub", *options)

    def runs(name):
        path = pool.folder / name
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    gated("lasting"), gated("brief"), gated("late", "--hold"), gated("usual", "--hold", once=False)
    pool.write("first.sub", "executable = gate\narguments = first\nqueue")
    pool.write("next.sub", "executable = gate\narguments = next\nat_most_once = true\nqueue")
    pool.write("two.dag", "JOB A first.sub\nJOB B next.sub\nPARENT A CHILD B")
    pool.cli("submit", "two.dag")
    pool.write("idle.sub", TRUE + "at_most_once = true\nrequirements = false\nperiodic_release = true\nqueue")
    eventually(lambda: runs("lasting") and runs("brief") and runs("first"))
    begun = time.time()
    pool.cli("submit", "idle.sub")
    eventually(lambda: int(time.time()) > begun)  # A start is known to the second.
    pool.cli("backup", "b.zip")

    for name in "brief", "first":
        (pool.folder / f"{name}.go").touch()
    pool.cli("release", "3", "4")
    eventually(lambda: runs("late") and runs("usual") and runs("next") and "2.0" in ads(pool, history=True))
    assert "is up" in pool.cli("restore", "b.zip", expect=1).stderr
    pool.kill()
    replaced = pool.json("restore", "b.zip")["replaced"]
    assert {"store.sqlite", "token"} <= set(os.listdir(replaced))
    pool.up("--slots", 5)

    eventually(lambda: not any(is_alive(runs(name)[0]) for name in ("late", "usual", "next")))
    node = eventually(lambda: [job for job, ad in ads(pool).items() if ad.get("DAGNodeName") == "B"])[0]
    eventually(lambda: ads(pool)["2.0"]["JobStatus"] == 5)
    for job in "2.0", "7.0", node:
        assert "at most once" in ads(pool)[job]["HoldReason"]
    assert ads(pool)["3.0"]["MayHaveRun"] is True
    for name in "lasting", "usual", "next":
        (pool.folder / f"{name}.go").touch()
    pool.cli("release", "4", node)
    pool.cli("wait", "1", "4", "5", "--timeout", 30)
    counts = {name: len(runs(name)) for name in ("lasting", "brief", "late", "usual", "next")}
    assert counts == {"lasting": 1, "brief": 1, "late": 1, "usual": 2, "next": 2}
    assert ads(pool)["7.0"]["JobStatus"] == 5, "no rule releases it"


def test_a_fork_job_is_rejoined_with_its_output_and_a_forgotten_one_is_ended(pool):
    pool.up()
    gate = (FileInfo("gate", data=f"{GATE}echo done\n".encode(), executable=True),)

    def start(name):
        text = f"universe = grid\ngrid_resource = fork\nexecutable = gate\narguments = {pool.folder / name}\n"
        submit(pool, text + "output = out\nqueue", files=gate)
        return int(eventually(lambda: (pool.folder / name).exists() and (pool.folder / name).read_text()))

    known = start("known")
    pool.cli("backup", "b.zip")
    forgotten = start("forgotten")
    pool.kill()
    pool.cli("restore", "b.zip")
    pool.up()
    eventually(lambda: not is_alive(forgotten))
    (pool.folder / "known.go").touch()
    with PoolClient(home=pool.home.path) as client:
        client.wait(["1.0"], timeout=30)
        assert client.read("1.0", "out") == b"done\n"
    assert (pool.folder / "known").read_text() == f"{known}\n"


def test_what_is_refused_leaves_the_home_as_it_was(pool):
    assert "nothing to back up" in pool.cli("backup", "b.zip", expect=1).stderr
    finish(pool.up())
    pool.cli("down")
    (elsewhere := pool.folder / "disk").mkdir()
    (elsewhere / os.fsdecode(b"odd \xff\n")).write_text("kept")
    (elsewhere / "link").symlink_to("nowhere")
    (pool.home.path / "checkpoints").symlink_to(elsewhere)
    pool.cli("backup", good := pool.folder / "b.zip")
    assert "--force" in pool.cli("backup", good, expect=2).stderr
    assert "inside the home" in pool.cli("backup", pool.home.path / "b.zip", expect=1).stderr

    def newer_tables(manifest, members):
        (path := pool.folder / "store").write_bytes(members["home/store.sqlite"])
        store = sqlite3.connect(path, isolation_level=None)
        store.execute("UPDATE formats SET version = 99 WHERE part = 'jobs'")
        store.close()
        members["home/store.sqlite"] = content = path.read_bytes()
        (entry,) = (one for one in manifest["entries"] if one[0] == "store.sqlite")
        entry[-2:] = len(content), hashlib.sha256(content).hexdigest()

    def escaping(manifest, members):
        manifest["entries"].append(["checkpoints/link/out", *manifest["entries"][-1][1:]])

    listing, store = sorted(os.listdir(pool.home.path)), pool.home.store.read_bytes()
    for change, cause in (
        (lambda manifest, members: members.update({"home/token": b"other"}), "token does not have its"),
        (lambda manifest, members: manifest.update(format=2), "a newer gridcontainer"),
        (newer_tables, "jobs tables have format 99"),
        (escaping, "has no place in a home"),
    ):
        assert cause in pool.cli("restore", rewritten(good, change), expect=2).stderr
    (short := pool.folder / "short.zip").write_bytes(good.read_bytes()[:-100])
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
