"""A real disk, of 32 MiB, that somebody else fills."""

import contextlib
import json
import os
import re

import pytest

from gridcondor import PoolClient
from gridcondor.messages.scheduler import ReleaseJobs, RemoveJobs
from gridcontainer.client import Client
from gridcontainer.home import Home
from gridcontainer.soap import Unavailable
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
from tests.faults.mishaps import SmallDisk
from tests.faults.support import (
    TRANSFERRED,
    TRUE,
    codes_in,
    gated_writer,
    health,
    upload,
    upload_of,
    when_available,
)
from tests.pool import Pool, eventually
from tests.services.support import GATED, Condor

LARGE = 6 * 2**20  # More than the reserve frees.


@pytest.fixture
def disk(tmp_path):
    with contextlib.closing(SmallDisk(tmp_path / "disk", 32)) as disk:
        yield disk


@pytest.fixture
def condor(disk, tmp_path):
    with contextlib.closing(Pool(tmp_path)) as pool:
        disk.host(pool)
        pool.configure("[startd]\ncpus = 4")
        yield Condor(pool)


@pytest.fixture
def cramped(condor, disk):
    """Its home is on the disk, and its container is up."""
    pool = condor.pool
    pool.home, pool.environment["GRIDCONTAINER_HOME"] = Home(disk.path / "home"), str(disk.inside / "home")
    pool.client = Client(home=pool.home)
    pool.up("--slots", 4)
    eventually(pool.home.reserve.exists)
    return condor


def output_of(condor, job_id, name):
    return b"".join(condor.pool.client.download("Scheduler", f"{job_id}/{name}"))


def test_new_work_is_refused_while_the_old_is_finished(cramped, disk):
    pool, subscriber = cramped.pool, Subscriber(Wire(cramped.pool))
    small, large = (gated_writer(cramped, *job, spooled=True) for job in [("small", 9), ("large", LARGE)])
    disk.fill(leaving=3 * 2**20)

    for work in (lambda: cramped.submit(TRUE)), (lambda: upload(pool, b"new")):
        with pytest.raises(Unavailable, match=r"the disk of .*home is full \([\d.]+ MiB free.*no new work"):
            work()
    assert "is full" in subscriber.request(to="Scheduler").reason
    pool.write("job.sub", f"{TRUE}queue")
    waiting = pool.popen("submit", "job.sub")
    assert re.match(
        r"The container is unavailable \(the disk .* is full .* Trying", waiting.stderr.readline()
    )

    cramped.let_go("small")
    cramped.let_go("large")
    cramped.finish(small)
    assert output_of(cramped, small, "small") == bytes(9)
    (remark,) = eventually(lambda: [one.reason for one in cramped.events(large) if one.type == "Generic"])
    assert "its outputs wait for room" in remark

    disk.clear()
    cramped.finish(large)
    assert (output_of(cramped, large, "large"), len(cramped.starts("large"))) == (bytes(LARGE), 1)
    waiting.communicate(timeout=30)
    eventually(lambda: len(cramped.history()) == 3)
    assert (waiting.returncode, cramped.queue()) == (0, [])


def test_queued_jobs_still_start_and_a_dag_waits_to_submit_its_next_node(cramped, disk):
    pool = cramped.pool
    queued = cramped.submit(f"{TRUE}{TRANSFERRED}", hold=True)
    cramped.write("gated.sh", GATED, executable=True)
    node = "JOB {0} {{\nexecutable = gated.sh\narguments = {0}\n}}\n"
    dag = cramped.write("two.dag", f"{node.format('a')}{node.format('b')}PARENT a CHILD b\n")
    with PoolClient(home=pool.home.path) as client:
        (dag_id,) = client.submit(dag, folder=cramped.folder).job_ids
    eventually(lambda: cramped.starts("a"))
    disk.fill(leaving=3 * 2**20)
    cramped.let_go("a")
    cramped.let_go("b")
    eventually(cramped.history)
    cramped.call(ReleaseJobs((queued,)))
    cramped.finish(queued)
    assert cramped.starts("b") == []
    disk.clear()
    cramped.finish(dag_id)
    assert (len(cramped.starts("a")), len(cramped.starts("b"))) == (1, 1)


def test_with_no_byte_free_questions_are_answered_even_after_a_kill_and_no_result_is_lost(cramped, disk):
    pool = cramped.pool
    cramped.finish(finished := cramped.submit(TRUE))
    held = cramped.submit(TRUE, hold=True)
    running = gated_writer(cramped, "out", 5, "log = log")

    def is_stuck():
        disk.fill()  # Again, when the reserve has been given up.
        with contextlib.suppress(Unavailable):
            cramped.pool.user("someone@example.org")  # Any write would do.
        return b"only answers questions" in health(pool).body

    def check_reading():
        assert len(when_available(cramped.queue)) == 2
        assert (cramped.types(finished)[-1], len(cramped.history())) == ("Terminated", 1)
        with pytest.raises(Unavailable, match="is full"):
            cramped.call(RemoveJobs((held,)))
        assert health(pool).status == 503

    eventually(is_stuck)
    check_reading()
    pool.kill()
    cramped.let_go("out")
    disk.fill()
    pool.up("--slots", 4)
    check_reading()

    disk.clear()
    when_available(lambda: cramped.finish(running))
    assert (cramped.read("out"), len(cramped.starts("out"))) == ("\0" * 5, 1)
    assert codes_in(cramped.folder / "log") == ["000", "001", "005"]
    assert cramped.types(held) == ["Submit", "Held"]
    eventually(pool.home.reserve.exists)
    assert (health(pool).status, os.listdir(pool.scratch)) == (200, [])
    for log in pool.home.log, pool.home.path / "audit.log":
        assert all(map(json.loads, log.read_text().splitlines()))


def test_an_upload_that_would_fill_the_disk_is_refused_and_leaves_nothing(cramped):
    with pytest.raises(Unavailable, match="is full"):
        upload(cramped.pool, data := bytes(30 * 2**20))
    assert (upload_of(cramped, data).received, os.listdir(cramped.pool.home.path / "spool")) == (0, [])
    cramped.finish(cramped.submit(TRUE))


def test_outputs_and_log_entries_wait_for_room_in_their_owners_folder_even_through_a_kill(condor, disk):
    pool, log = condor.pool.up(), disk.path / "log"
    log.write_text("." * 3900 + "\n")  # The entries will cross into a page that there is no room for.
    job_id = gated_writer(condor, "out", 5, f"initialdir = {disk.inside}\nlog = log")
    disk.fill()
    condor.let_go("out")
    eventually(lambda: "Generic" in condor.types(job_id))
    pool.kill()
    pool.up()
    disk.clear()
    condor.finish(job_id)
    assert ((disk.path / "out").read_bytes(), len(condor.starts("out"))) == (bytes(5), 1)
    eventually(lambda: "005" in log.read_text())
    remarks = ["008"] * condor.types(job_id).count("Generic")
    assert codes_in(log) == ["000", "001", *remarks, "005"]
    assert sorted(os.listdir(disk.path)) == ["log", "out"]


def test_a_job_that_finds_no_room_for_its_scratch_folder_or_its_inputs_runs_when_there_is(condor, disk):
    condor.pool.environment["TMPDIR"] = str(disk.inside)
    log = condor.pool.up().home.log
    (condor.folder / "in").write_bytes(bytes(2**21))
    for turn, room in enumerate((0, 2**20), 1):
        disk.fill(leaving=room)
        job_id = condor.submit(f"{TRUE}{TRANSFERRED}transfer_input_files = in")
        eventually(lambda turn=turn: log.read_text().count("waits for its disk") == turn)
        disk.clear()
        condor.finish(job_id)
        assert condor.types(job_id) == ["Submit", "Execute", "Terminated"]
        eventually(lambda: not os.listdir(disk.path))
