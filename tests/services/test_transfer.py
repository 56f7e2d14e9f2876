import asyncio
import dataclasses
import hashlib
import os
import pickle

import pytest

from gridcondor.classad import parse_ads
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import ChecksumMismatch, Chunk, FileInfo, UnknownFile
from gridcondor.transfer import OWN_ACCOUNT, Source, chunk_of, receive, verified
from gridcontainer.soap import decode, encode, parse_xml
from tests.pool import eventually, is_alive

YES = "should_transfer_files = YES\n"


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_new_and_changed_files_come_back_by_themselves(condor):
    for name in ("in/changed", "in/untouched", "in/renamed"):
        condor.write(name, "old\n")
    body = "echo new > changed; mv renamed moved; echo 1 > fresh; mkdir sub; echo 2 > sub/no; mkfifo pipe"
    job = condor.script(body, "transfer_input_files = in/")
    condor.finish(job)
    assert [name for name in tree(condor.folder) if not name.startswith("in/")] == [
        *("changed", "err", "fresh", "job.sh", "moved", "out")
    ]
    assert condor.read("changed") == "new\n"
    listed = condor.call(messages.ListJobFiles(job)).files
    assert {file.name: file.size for file in listed} == {
        "changed": 4,
        "fresh": 2,
        "moved": 4,
        "out": 0,
        "err": 0,
    }
    assert condor.call(messages.ReadJobFile(job, "changed", 1, 2)).data == b"ew"
    with pytest.raises(UnknownFile):
        condor.call(messages.ReadJobFile(job, "job.sh"))


def test_listed_outputs_are_remapped_under_initialdir(condor):
    (condor.folder / "run").mkdir()
    body = "mkdir -p res/sub deep; touch res/sub/a deep/b c unlisted; chmod +x c"
    text = f"""
        initialdir = run
        transfer_output_files = res, deep/b, c
        transfer_output_remaps = "b = renamed/b2; c = {condor.folder}/absolute"
    """
    condor.finish(condor.script(body, text))
    assert tree(condor.folder) == [
        "absolute",
        "job.sh",
        "run/err",
        "run/out",
        "run/renamed/b2",
        "run/res/sub/a",
    ]
    assert os.access(condor.folder / "absolute", os.X_OK)


@pytest.mark.parametrize("mode", ["", "should_transfer_files = NO", "universe = local"])
def test_on_a_shared_disk_the_job_runs_in_its_folder(condor, mode):
    condor.finish(condor.script("pwd; mkdir made; echo > made/here", mode))
    assert condor.read("out") == f"{condor.folder.resolve()}\n"
    assert (condor.folder / "made/here").exists()


def test_a_missing_output_holds_the_job_and_keeps_its_exit_code_and_stderr(condor):
    job = condor.script("echo oops >&2; echo > other; exit 3", "transfer_output_files = result.dat, other")
    ad = condor.held(job)
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"], ad["ExitCode"]) == (12, 2, 3)
    assert "result.dat" in ad["HoldReason"]
    assert condor.wait(job).exit_code == condor.events(job)[-1].exit_code == 3
    assert condor.call(messages.ReadJobFile(job, "err")).data == b"oops\n"
    assert tree(condor.folder) == ["err", "job.sh", "other", "out"]


@pytest.mark.parametrize(
    ("text", "code", "named"),
    [
        ("transfer_input_files = absent.dat", 13, "absent.dat"),
        ("executable = absent", 6, "absent"),
        (YES + "executable = absent", 13, "absent"),
        ("input = absent.in", 8, "absent.in"),
        ("output = absent/out", 7, "absent/out"),
        ("initialdir = absent", 14, "absent"),
        (YES + "output = job.sh/out", 12, "job.sh/out"),
        ("arguments = $$(NoSuchAttribute)", 0, "NoSuchAttribute"),
    ],
)
def test_a_job_that_cannot_run_is_held_with_htcondors_code(condor, text, code, named):
    ad = condor.held(condor.script("true", text))
    assert ad["HoldReasonCode"] == code
    assert named in ad["HoldReason"]


def test_a_job_has_a_clean_environment_and_leaves_nothing(condor):
    body = """
        env > env; cp "$_CONDOR_JOB_AD" job.ad; cp "$_CONDOR_MACHINE_AD" slot.ad
        mkdir -p locked/in; chmod 0 locked
        sleep 600 & echo $! "$@"
    """
    text = (
        YES + "request_cpus = 2\nenvironment = \"MINE='a b' TMP=/mine\"\narguments = $$(Cpus)\n+Project = 7"
    )
    job = condor.finish(condor.script(body, text))
    variables = dict(line.split("=", 1) for line in condor.read("env").splitlines())
    assert (variables["MINE"], variables["TMP"], variables["OMP_NUM_THREADS"]) == ("a b", "/mine", "2")
    assert not [name for name in variables if name.startswith(("GRIDCONTAINER", "PYTEST"))]
    assert parse_ads(condor.read("job.ad"))[0]["Project"] == 7
    assert parse_ads(condor.read("slot.ad"))[0]["Cpus"] == job["MATCH_Cpus"] == 2
    straggler, argument = condor.read("out").split()
    assert (is_alive(int(straggler)), argument, job["Args"]) == (False, "2", "$$(Cpus)")
    scratch = variables["_CONDOR_SCRATCH_DIR"]
    assert os.path.dirname(scratch) == str(condor.pool.scratch)
    eventually(lambda: not os.path.exists(scratch))


def test_an_output_that_replaces_a_private_file_stays_private(condor):
    condor.write("key", "old")
    (condor.folder / "key").chmod(0o600)
    condor.finish(condor.script("echo new > key", YES))
    assert condor.read("key") == "new\n"
    assert (condor.folder / "key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "carried",
    [
        lambda chunk: chunk,
        lambda chunk: decode(parse_xml(encode(chunk).encode()), Chunk),
        lambda chunk: pickle.loads(pickle.dumps(chunk)),
    ],
    ids=["directly", "as XML", "to a worker"],
)
def test_a_chunk_has_its_checksum_wherever_it_goes(carried):
    chunk = carried(chunk_of(b"abc", 1, 9))
    assert chunk == Chunk(b"abc", 1, 9, hashlib.sha256(b"abc").hexdigest())
    assert verified(chunk) == b"abc"
    with pytest.raises(ChecksumMismatch):
        verified(dataclasses.replace(chunk, data=b"abd"))


def test_a_chunk_that_stays_in_the_process_is_not_hashed(monkeypatch):
    monkeypatch.delattr(hashlib, "sha256")
    assert verified(chunk_of(b"abc", 0, 3)) == b"abc"


@pytest.mark.parametrize("broken", [None, 0, 2, 4])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_file_is_received_whole_or_not_at_all(tmp_path, broken, is_damaged):
    async def read(request):
        if (offset := request.offset) == broken and not is_damaged:
            raise UnknownFile("it has gone")
        chunk = chunk_of(b"abcde"[offset : offset + 2], offset, 5)
        return dataclasses.replace(chunk, data=b"xx") if offset == broken else chunk

    targets = [Source(f"{tmp_path}/file", FileInfo("file", 5))]
    problem = asyncio.run(receive(OWN_ACCOUNT, targets, read, durable=True))
    assert (problem is None) == (broken is None)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ([] if problem else [b"abcde"])
