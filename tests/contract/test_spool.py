"""Jobs whose files are sent to the container, and fetched from it."""

import hashlib
import os

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import ChecksumMismatch, FileInfo, InvalidJob, UnknownFile, WrongState
from gridcontainer.soap import Fault, LimitExceeded, NotFound


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def received(condor, data):
    (upload,) = condor.call(messages.CheckUploads((sha256(data),))).uploads
    return upload.received, upload.complete


def test_chunks_resume_and_may_repeat(condor):
    data = os.urandom(3000)

    def send(start, stop):
        return condor.call(messages.UploadChunk(sha256(data), len(data), start, data[start:stop]))

    send(0, 1000)
    with pytest.raises(WrongState, match="1,000 bytes are here"):
        send(2000, 3000)
    with pytest.raises(InvalidJob, match="in has not been uploaded in full"):
        condor.call(
            messages.Submit("executable = /bin/true\nqueue", files=(FileInfo("in", sha256=sha256(data)),))
        )
    send(0, 500)
    send(500, 2000)
    assert received(condor, data) == (2000, False)
    assert send(2000, 3000).complete
    assert send(0, 10).complete
    assert condor.call(messages.ReadUpload(sha256(data))).data == data


def test_damaged_content_is_refused_and_not_kept(condor):
    data = os.urandom(10)
    with pytest.raises(ChecksumMismatch):
        condor.call(messages.UploadChunk(sha256(data), 10, 0, bytes(10)))
    with pytest.raises(Fault, match="send it again"):
        condor.pool.client.upload("Scheduler", sha256(data), 10, lambda: [bytes(10)])
    files = (FileInfo("in", sha256=sha256(data), data=b"other"),)
    with pytest.raises(ChecksumMismatch):
        condor.call(messages.Submit("executable = /bin/true\nqueue", files=files))
    with pytest.raises(Fault, match="not a SHA-256"):
        condor.pool.client.upload("Scheduler", "../token", 10, lambda: [data])
    with pytest.raises(LimitExceeded):
        condor.call(messages.UploadChunk(sha256(data), 2**50, 0, data))
    assert received(condor, data) == (0, False)


def test_an_input_of_many_jobs_is_stored_once(condor):
    data, spool = os.urandom(3 * 2**20), condor.pool.home.path / "spool"
    condor.pool.client.upload("Scheduler", sha256(data), len(data), lambda: [data])
    text = "shell = cat data/*/* | wc -c\ntransfer_input_files = data\noutput = out\nqueue 3"
    files = (FileInfo("data/x/one", sha256=sha256(data)), FileInfo("data/y/two", sha256=sha256(data)))
    for job in (
        *condor.call(messages.Submit(text, files=files)).job_ids,
        *condor.call(messages.Submit(text, files=files)).job_ids,
    ):
        condor.finish(job)
        assert int(condor.call(messages.ReadJobFile(job, "out")).data) == 2 * len(data)
    assert [path.name[-64:] for path in spool.iterdir() if path.stat().st_size == len(data)] == [sha256(data)]


def test_outputs_are_fetched_by_the_names_they_would_have_at_home(condor):
    escape = condor.folder / "escape"
    text = f"""
        executable = bin/job.sh
        initialdir = run
        input = in
        output = logs/out
        log = {escape}.log
        transfer_output_files = made, empty, other
        transfer_output_remaps = "other = {escape}"
        queue
    """
    program = b"#!/bin/sh\nmkdir made; cat > made/copy; : > empty; echo > other; echo said"
    files = (FileInfo("bin/job.sh", data=program), FileInfo("run/in", data=b"input"))
    (job,) = condor.call(messages.Submit(text, files=files)).job_ids
    condor.finish(job)
    listed = {file.name: file for file in condor.call(messages.ListJobFiles(job)).files}
    assert listed.keys() == {"made", "made/copy", "empty", str(escape), "logs/out", f"{escape}.log"}
    assert (listed["made"].directory, listed["made/copy"].sha256) == (True, sha256(b"input"))
    assert b"".join(condor.pool.client.download("Scheduler", f"{job}/logs/out")) == b"said\n"
    assert b"Job terminated" in condor.call(messages.ReadJobFile(job, f"{escape}.log")).data
    assert condor.call(messages.ReadJobFile(job, "empty")).size == 0
    assert not any(condor.folder.iterdir())
    for name in ("made", "../../token", "/etc/passwd"):
        with pytest.raises(UnknownFile):
            condor.call(messages.ReadJobFile(job, name))
        with pytest.raises(NotFound):
            next(condor.pool.client.download("Scheduler", f"{job}/{name}"))


def test_a_spooled_job_waits_on_hold_with_its_files(condor):
    files = (FileInfo("in", data=b"kept\n"),)
    text = "executable = /bin/cat\ninput = in\noutput = out\nqueue"
    (job,) = condor.call(messages.Submit(text, files=files, hold=True)).job_ids
    assert condor.held(job)["HoldReasonCode"] == 15
    condor.call(messages.ReleaseJobs((job,)))
    condor.finish(job)
    assert condor.call(messages.ReadJobFile(job, "out")).data == b"kept\n"
    assert condor.types(job) == ["Submit", "Held", "Released", "Execute", "Terminated"]
    assert (condor.queue(job), len(condor.history(job))) == ([], 1)


def test_each_job_of_a_cluster_has_its_own_inputs_and_outputs(condor):
    large = os.urandom(5 * 2**20)  # More than one chunk.
    contents = {"a": b"small", "b": large}
    files = tuple(FileInfo(f"{name}/in", data=data) for name, data in contents.items())
    text = "shell = cat in in > twice\ninitialdir = $(name)\ntransfer_input_files = in\nqueue name in a b"
    jobs = condor.call(messages.Submit(text, files=files)).job_ids
    for job, data in zip(jobs, contents.values(), strict=True):
        condor.finish(job)
        assert [file.name for file in condor.call(messages.ListJobFiles(job)).files] == ["twice"]
        assert b"".join(condor.pool.client.download("Scheduler", f"{job}/twice")) == data * 2
        assert condor.types(job) == ["Submit", "Execute", "Terminated"]
