import base64
import hashlib
import random

import pytest

from tests.birdbath.support import items, ok, refused, struct


def test_a_large_file_goes_in_any_order_and_comes_back_whole_or_in_parts(schedd):
    data, part = random.randbytes(5 * 2**20), 2 * 2**20
    job = schedd.new_job(transaction := schedd.begin())
    ok(schedd.declareFile(transaction, *job, "big", len(data), "MD5HASH", hashlib.md5(data).hexdigest()))
    for offset in 2 * part, 0, part, 0:
        ok(schedd.sendFile(transaction, *job, "big", offset, data[offset : offset + part]))
    ok(schedd.submit(transaction, *job, schedd.template(job, "/bin/cp", "big 'a copy'", Err="empty")))
    ok(schedd.commitTransaction(transaction))
    schedd.finish(job)
    assert schedd.listing(job) == {"a copy": len(data), "empty": 0}
    assert schedd.read(job, "a copy") == data
    assert schedd.read(job, "empty") == b""
    assert ok(schedd.getFile(None, *job, "a copy", len(data) - 3, 100)).data == data[-3:]
    refused(schedd.getFile(None, *job, "a copy", len(data) + 1, 1), "INVALIDOFFSET")
    refused(schedd.getFile(None, *job, "a copy", -1, 1), "INVALIDOFFSET")
    refused(schedd.getFile(None, *job, "../a copy", 0, 1), "UNKNOWNFILE")
    refused(schedd.listSpool(None, job[0], 7), "UNKNOWNJOB")


def test_jobs_of_one_cluster_have_their_own_files_of_one_name(schedd):
    transaction = schedd.begin()
    cluster = ok(schedd.newCluster(transaction)).integer
    jobs = {
        word: schedd.add(
            transaction,
            cluster,
            files={"run.sh": b"#!/bin/sh\ncat - data empty\n", "data": word, "in": b"<", "empty": b""},
            cmd="/home/on/the/client/run.sh",
            In="in",
            Out="out",
        )
        for word in (b"one", b"two")
    }
    ok(schedd.commitTransaction(transaction))
    for word, job in jobs.items():
        schedd.finish(job)
        assert schedd.read(job, "out") == b"<" + word


def test_a_commit_waits_for_missing_incomplete_and_damaged_files(schedd):
    job = schedd.new_job(transaction := schedd.begin())
    submitted = ok(schedd.submit(transaction, *job, schedd.template(job, "/bin/cat", In="in", Out="out")))
    assert items(submitted.requirements) == ["in"]
    assert "needs the file in" in refused(schedd.commitTransaction(transaction), "INCOMPLETE")
    md5 = base64.b64encode(hashlib.md5(b"abcdef").digest()).decode()
    ok(schedd.declareFile(transaction, *job, "in", 6, "MD5HASH", md5))
    ok(schedd.sendFile(transaction, *job, "in", 0, b"ab"))
    ok(schedd.sendFile(transaction, *job, "in", 4, b"ef"))
    assert "offset 2 has not been sent" in refused(schedd.commitTransaction(transaction), "INCOMPLETE")
    assert schedd.listing(job, transaction) == {"in": 2}
    ok(schedd.sendFile(transaction, *job, "in", 2, b"XX"))
    assert ok(schedd.getFile(transaction, *job, "in", 1, 4)).data == b"bXXe"
    assert "MD5" in refused(schedd.commitTransaction(transaction))
    assert schedd.state(job) is None
    ok(schedd.sendFile(transaction, *job, "in", 2, b"cd"))
    ok(schedd.commitTransaction(transaction))
    schedd.finish(job)
    assert schedd.read(job, "out") == b"abcdef"


@pytest.fixture
def declared(schedd):
    """A transaction and the ids of a job with a file of three bytes."""
    job = schedd.new_job(transaction := schedd.begin())
    ok(schedd.declareFile(transaction, *job, "file", 3, "NOHASH"))
    yield transaction, *job
    assert schedd.listing(job, transaction) == {"file": 0}
    ok(schedd.abortTransaction(transaction))


def test_bad_declarations_change_nothing(schedd, declared):
    for name in None, "", "..", "../up", "/etc/passwd", "a,b", " a", "a\nb", "x" * 256:
        refused(schedd.declareFile(*declared, name, 1, "NOHASH"))
    assert "negative" in refused(schedd.declareFile(*declared, "new", -1, "NOHASH"))
    assert "hash must be" in refused(schedd.declareFile(*declared, "new", 1, "MD5HASH", "abc"))
    refused(schedd.declareFile(*declared, "file", 3, "NOHASH"), "ALREADYEXISTS")
    refused(schedd.declareFile(*declared[:2], 1, "new", 3, "NOHASH"), "UNKNOWNJOB")


def test_data_must_fall_within_a_declared_file(schedd, declared):
    refused(schedd.sendFile(*declared, "other", 0, b"a"), "UNKNOWNFILE")
    refused(schedd.sendFile(*declared, "file", 1, b"abc"), "INVALIDOFFSET")
    refused(schedd.sendFile(*declared, "file", -1, b"a"), "INVALIDOFFSET")


def test_a_job_with_an_iwd_and_no_files_runs_there_and_needs_its_own_cluster(schedd, condor):
    ad = struct(Cmd="/bin/echo", Args="in place", Iwd=str(condor.folder), Out="in-place.out")
    spooled = schedd.add(transaction := schedd.begin())
    job = schedd.new_job(transaction, spooled[0])
    ok(schedd.submit(transaction, *job, ad))
    assert "a cluster each" in refused(schedd.commitTransaction(transaction))
    ok(schedd.remove(spooled, transaction))
    ok(schedd.commitTransaction(transaction))
    schedd.finish(job)
    assert condor.read("in-place.out") == "in place\n"
