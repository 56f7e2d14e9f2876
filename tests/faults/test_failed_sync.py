"""fsync and fdatasync return EIO to SQLite, the spool, the runner and whatever writes users' files."""

import contextlib
import hashlib
import os

import pytest

from gridcondor.messages.common import FileInfo
from gridcondor.messages.scheduler import Submit, UploadChunk
from gridcontainer.soap import Unavailable
from tests.faults.mishaps import Mishaps
from tests.faults.support import TRUE, codes_in, gated_writer, health, upload, upload_of, when_available
from tests.pool import Pool, eventually
from tests.services.support import Condor


@pytest.fixture(scope="module")
def site(tmp_path_factory, library):
    with contextlib.closing(Pool(tmp_path_factory.mktemp("syncs"))) as pool:
        pool.configure("[startd]\ncpus = 2")
        mishaps = Mishaps(pool, library)
        yield pool.up(), mishaps


@pytest.fixture
def mishaps(site):
    return site[1]


@pytest.fixture
def condor(site, tmp_path):
    yield (condor := Condor(site[0], tmp_path))
    condor.clear()
    eventually(lambda: not os.listdir(condor.pool.scratch))


def test_nothing_is_acknowledged_or_told_while_the_store_cannot_be_synced(condor, mishaps):
    running, finished = gated_writer(condor, "out", 5, "log = log"), len(condor.history())

    def submit():
        return condor.submit(TRUE, submission_id="the same")

    with mishaps.failing_syncs("*/store.sqlite*"):
        with pytest.raises(Unavailable, match="the store could not be written: disk I/O error"):
            submit()
        condor.let_go("out")
        eventually(lambda: b"only answers questions" in health(condor.pool).body)
        with pytest.raises(Unavailable, match="disk I/O error"):
            submit()
        assert when_available(lambda: condor.types(running)) == ["Submit", "Execute"]
    condor.finish(when_available(submit))
    condor.finish(running)
    assert (len(condor.history()), len(condor.starts("out"))) == (finished + 2, 1)
    assert codes_in(condor.folder / "log") == ["000", "001", "005"]


def test_content_is_not_in_the_spool_until_it_and_its_name_are_synced(condor, mishaps):
    def in_a_chunk(data):
        condor.call(UploadChunk(hashlib.sha256(data).hexdigest(), len(data), 0, data))

    def with_a_job(data):
        condor.call(Submit(f"{TRUE}queue", files=(FileInfo("in", data=data),), hold=True))

    for pattern in "*/spool/*", "*/spool":
        for send in in_a_chunk, with_a_job, lambda data: upload(condor.pool, data):
            data, queued = os.urandom(100), len(condor.queue())
            with mishaps.failing_syncs(pattern):
                for _ in range(2):  # The second must not be told that the first has arrived.
                    with pytest.raises(Unavailable, match="cannot write to the spool: Input/output error"):
                        send(data)
                assert (upload_of(condor, data).received, len(condor.queue())) == (0, queued)
            send(data)
            assert upload_of(condor, data).complete
    assert not list(condor.pool.home.path.glob("spool/*.*"))


def test_a_job_has_not_completed_until_its_outputs_are_synced(condor, mishaps):
    at_home, spooled = gated_writer(condor, "out", 5), gated_writer(condor, "kept", 7, spooled=True)
    with mishaps.failing_syncs(f"{condor.folder}/*"):
        condor.let_go("out")
        assert "Input/output error" in condor.held(at_home)["HoldReason"]
    assert not [name for name in os.listdir(condor.folder) if name == "out" or name.startswith(".")]
    with mishaps.failing_syncs("*/spool/*"):
        condor.let_go("kept")
        eventually(lambda: mishaps.failed_syncs >= 2)
        assert condor.types(spooled) == ["Submit", "Execute"]
    condor.finish(spooled)
    assert len(condor.starts("kept")) == 1
    assert b"".join(condor.pool.client.download("Scheduler", f"{spooled}/kept")) == bytes(7)


def test_a_log_entry_that_was_not_synced_is_written_again_once(condor, mishaps):
    with mishaps.failing_syncs(f"{condor.folder}/log"):
        condor.finish(condor.submit(f"{TRUE}log = log"))
    eventually(lambda: "005" in condor.read("log"))
    assert codes_in(condor.folder / "log") == ["000", "001", "005"]


def test_a_job_does_not_start_until_the_runner_has_synced_its_intent(condor, mishaps):
    condor.finish(condor.submit(TRUE))
    with mishaps.failing_syncs("*/runner/journal*"):
        job_id = condor.gated(running=False)
        eventually(lambda: mishaps.failed_syncs >= 3)
        assert (condor.starts(), condor.types(job_id)) == ([], ["Submit"])
    condor.let_go()
    condor.finish(job_id)
    assert len(condor.starts()) == 1


@pytest.mark.parametrize("synced", ["*/.gridcontainer-*", "*/store.sqlite-wal"], ids=["output", "result"])
def test_a_kill_just_after_a_sync_at_a_jobs_end_leaves_no_draft_or_scratch_folder(condor, mishaps, synced):
    job_id = gated_writer(condor, "out", 5)
    with mishaps.failing_syncs(synced, fatal=True):
        condor.let_go("out")
        eventually(lambda: not condor.pool.home.address())
    condor.pool.up()
    condor.finish(job_id)
    assert (len(condor.starts("out")), condor.read("out")) == (1, "\0" * 5)
    assert sorted(os.listdir(condor.folder)) == ["out", "out.go", "out.starts"]
