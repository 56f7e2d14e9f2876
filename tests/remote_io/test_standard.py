"""The standard universe, and restarts under a job that is writing. These need /dev/fuse."""

import contextlib
import os
import sqlite3
import sys
from pathlib import Path

import psutil
import pytest

from gridcondor.messages import scheduler
from tests.checkpoints.support import ON_SIGNAL, Stepper
from tests.network.support import Cluster, until
from tests.outside import missing, need_module, need_program
from tests.remote_io.support import SPOOLED
from tests.services.support import Condor

pytestmark = pytest.mark.slow

STANDARD = "universe = standard\nlog = log\n"
WRITER = f"""\
#!{sys.executable} -S
import itertools, os
with open("written", "wb", 0) as written, open("appended", "ab", 0) as appended:
    for number in itertools.count():
        written.write(b"%d\\n" % number)
        appended.write(b"same\\n")
        os.mkdir("folder")
        os.rename("folder", "moved")
        os.rmdir("moved")
        if os.access("enough", os.F_OK):
            break
print(number + 1)
"""


@pytest.fixture(scope="module", autouse=True)
def fuse():
    need_module("mfusepy")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        missing("/dev/fuse cannot be opened")


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """A submit side, and a worker that cannot be dialled."""
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("standard"))) as cluster:
        yield cluster.manager("submit"), cluster.member(slots=2, nat=True)


@pytest.fixture
def condor(machines, tmp_path):
    (folder := tmp_path / "submit").mkdir()
    condor = Condor(machines[0], folder)
    yield condor
    condor.call(scheduler.RemoveJobs(constraint="true"))
    until(
        lambda: (
            not (condor.queue() or holders(machines[1]) or list(machines[1].scratch.glob("gridcontainer-*")))
        )
    )


def holders(worker):
    """The processes that can see a mount of this worker's."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            found += [pid] if str(worker.scratch) in Path(f"/proc/{pid}/mountinfo").read_text() else []
    return found


def test_an_unmodified_program_works_in_its_submit_folder(condor, tmp_path):
    folder = condor.folder
    (tmp_path / "outside").touch()
    condor.write(
        "tour.py", f"#!{sys.executable} -B\n" + Path(__file__).with_name("posix_tour.py").read_text(), True
    )
    condor.write("beside.py", "VALUE = 7")
    (folder / "absolute").symlink_to(condor.write("data/input", "from the submit side"))
    text = f"{STANDARD}executable = tour.py\narguments = read\ninput = beside.py\noutput = out\nerror = err"
    condor.wait(condor.submit(text))
    assert (condor.read("err"), condor.read("out")) == ("", "read VALUE = 7\n")
    assert (condor.read("copy"), condor.read("lines")) == ("mapped", "one\ntwo\n")
    assert (folder / "copy").stat().st_mtime_ns == 1_500_000_000_123_456_789
    assert (folder / "big").stat().st_mode & 0o777 == 0o444
    assert sqlite3.connect(folder / "numbers.db").execute("SELECT n FROM numbers").fetchall() == [(42,)]
    assert not list(folder.glob(".fuse*"))
    assert [os.readlink(folder / name) for name in ("escape", "a/up", "own", "down")] == [
        "only-in-jobs:/etc/passwd",
        "only-in-jobs:%2E%2E/big",
        f"only-in-jobs:{folder}/100%252E",
        "a/b",
    ]


def test_restarts_of_either_side_only_pause_a_job_that_is_writing(condor, machines):
    condor.write("writer.py", WRITER, executable=True)
    job_id = condor.submit(f"{STANDARD}executable = writer.py\noutput = out\nerror = err")
    written = condor.folder / "written"

    def until_it_grows():
        size = written.stat().st_size
        until(lambda: written.stat().st_size > size + 20)

    until(written.exists)
    for pool in machines:
        until_it_grows()
        assert os.getpid() not in holders(machines[1]) != []
        pool.kill()
        pool.up()
    until_it_grows()
    condor.write("enough", "")
    assert condor.finish(job_id)["NumJobStarts"] == 1, condor.read("err")
    count = int(condor.read("out"))
    assert condor.read("written").split() == list(map(str, range(count)))
    assert condor.read("appended") == "same\n" * count


def test_a_job_that_waits_for_its_shadow_still_ends_with_its_lease(condor, machines):
    head, worker = machines
    condor.write("writer.py", WRITER, executable=True)
    job_id = condor.submit(f"{STANDARD}executable = writer.py\n+JobLeaseDuration = 2")
    until((condor.folder / "written").exists)
    process = psutil.Process(head.home.address().pid)
    process.suspend()
    try:
        until(lambda: not holders(worker))
    finally:
        process.resume()
    assert (condor.folder / "writer.py").exists()
    condor.call(scheduler.RemoveJobs((job_id,)))


def test_a_checkpoint_in_the_submit_folder_needs_no_transfer(condor):
    job = Stepper(condor, f"universe = standard\n{ON_SIGNAL}")
    assert [job.checkpoint(), job.vacate()] == [1, 2]
    job.finish()
    assert (condor.read("state/step"), condor.read("out")) == ("2\n", "step 0\nstep 1\nstep 2\n")


def test_without_the_right_to_mount_and_with_the_other_libfuse(pool):
    """A user namespace gives that right back, as it does to every account but root."""
    if os.geteuid() == 0:
        pool.command = (need_program("setpriv"), "--bounding-set", "-sys_admin", *pool.command)
    pool.write(
        "job.sub",
        f"{STANDARD}shell = cat /proc/self/uid_map > ids\nenvironment = FUSE_LIBRARY_NAME=fuse3\nqueue",
    )
    pool.cli("run", "job.sub")
    assert (pool.folder / "ids").read_text().split()[2] == "1"


def test_a_worker_whose_mount_fails_withdraws_the_universe(pool):
    pool.environment["FUSE_LIBRARY_PATH"] = "/no/such/libfuse.so"
    condor = Condor(pool.up("--slots", 1))
    job_id = condor.submit(f"{STANDARD}shell = true")
    slot = until(
        lambda: next((one for one in condor.slots().values() if "StandardOfflineReason" in one), None)
    )
    assert "/no/such/libfuse.so" in slot["StandardOfflineReason"]
    assert ("standard" in slot["Universes"], "HasRemoteSyscalls" in slot) == (False, False)
    assert condor.job(job_id)["NumJobStarts"] == 0


def test_what_cannot_start_is_held_with_the_reason(condor):
    absent = condor.submit(f"{STANDARD}executable = /no/such/program\ntransfer_executable = false")
    fenced = condor.submit(f'{STANDARD}shell = true\n+LimitDirectoryAccess = "data"')
    spooled = condor.submit(f"{STANDARD}shell = true", files=SPOOLED)
    assert condor.held(absent)["HoldReason"] == "cannot execute /no/such/program: No such file or directory"
    assert condor.held(fenced)["HoldReasonCode"] == 14
    assert "a job that is spooled" in condor.held(spooled)["HoldReason"]
