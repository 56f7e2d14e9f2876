"""Spooling, `fetch` and `tail`."""

import hashlib
import os
import shutil

import pytest

from gridcondor.classad import ClassAd
from gridcondor.client.fetcher import Fetcher, as_submitted, inside
from gridcondor.client.pool import Pool
from gridcondor.client.spool import upload_inputs
from gridcondor.messages.scheduler import VacateJobs
from gridcondor.transfer import TransferError
from gridcontainer.client import Client
from tests.cli.support import cluster_in, read_until
from tests.pool import eventually


def test_a_remote_run_sends_its_inputs_and_brings_its_outputs_back(case):
    data = os.urandom(5 * 2**20)
    case.write("in/tree/deep/a b.txt", "nested\n")
    (case.folder / "in/data").write_bytes(data)
    case.job(
        'mkdir -p made/empty; cp data made/copy; : > nothing; cat "tree/deep/a b.txt" -',
        "initialdir = in",
        "input = tree/deep/a b.txt",
        "output = ../$(Process).out",
        "log = job.log",
        "transfer_input_files = data, tree",
        "transfer_output_files = made, nothing",
        f'transfer_output_remaps = "nothing = {case.folder}/elsewhere/$(Process)"',
        queue="queue 2",
    )
    case.cli("run", "job.sub", env=case.remote)
    assert case.read("0.out") == case.read("1.out") == "nested\nnested\n"
    assert (case.folder / "in/made/copy").read_bytes() == data
    assert (case.folder / "in/made/empty").is_dir()
    assert case.read("elsewhere/1") == ""
    assert case.read("in/job.log").count("Job terminated.") == 2
    assert not (case.folder / "no-home").exists()


def test_each_content_is_uploaded_once(case, monkeypatch):
    for name in ("a", "twin-of-a"):
        case.write(name, case.name)
    sent, upload = [], Client.upload
    monkeypatch.setattr(Client, "upload", lambda *arguments: (sent.append(arguments[2]), upload(*arguments)))
    job = ClassAd({"Iwd": str(case.folder), "TransferInput": "a,twin-of-a", "TransferExecutable": False})
    for _ in range(2):
        files = upload_inputs(Pool(case.pool.client), [job, job], lambda: None)
    assert sent == [hashlib.sha256(case.name.encode()).hexdigest()]
    assert [file.name for file in files] == [f"{case.folder}/a", f"{case.folder}/twin-of-a"]


def test_a_spooled_job_needs_nothing_here_until_it_is_fetched(case):
    for name in "ab":
        case.write(f"{name}/input", name)
    case.job(
        "cat input > result; chmod +x result; echo said",
        "initialdir = $(name)",
        "transfer_input_files = input",
        "output = out",
        queue="queue name in a b",
    )
    cluster = case.submit("--spool", "--hold")
    (case.folder / "job.sh").unlink()
    shutil.rmtree(case.folder / "b")
    case.cli("release", cluster)
    case.cli("wait", cluster)
    assert os.listdir(case.folder / "a") == ["input"]

    case.cli("fetch", cluster, "--to", "results", env=case.remote)
    assert [case.read(f"results/{name}") for name in ("a/result", "b/result", "b/out")] == [
        "a",
        "b",
        "said\n",
    ]
    assert os.access(case.folder / "results/a/result", os.X_OK)
    case.cli("fetch", f"{cluster}.0")
    assert case.read("a/result") == "a"


JOB = ClassAd({"Iwd": "/home/ada/run", "Out": "../out", "TransferOutputRemaps": "plots = /data/plots"})


@pytest.mark.parametrize(
    ("name", "fetched", "run"),
    [
        ("sub/result", "/to/sub/result", "/home/ada/run/sub/result"),
        ("/home/ada/run/log", "/to/log", "/home/ada/run/log"),
        ("../out", "/to/out", "/home/ada/run/../out"),
        ("/data/plots/a.png", "/to/a.png", "/data/plots/a.png"),
        ("../.profile", "/to/.profile", "/home/ada/run/.profile"),
        ("/data/plots/../other", "/to/other", "/home/ada/run/other"),
    ],
)
def test_a_name_leaves_the_folder_only_where_the_submit_file_said(name, fetched, run):
    assert inside("/to", JOB)(name) == fetched
    assert as_submitted(JOB)(name) == run


@pytest.mark.parametrize("name", ["..", "a/../..", "", "/", "a\0b"])
def test_a_name_that_is_no_file_has_no_place(name):
    with pytest.raises(TransferError):
        inside("/to", JOB)(name)


def test_tail_follows_a_job_from_before_its_start_through_a_restart_to_its_end(case):
    case.job(
        f"echo trouble >&2; echo one; {case.pause}; echo two",
        "output = out",
        "error = err",
        "should_transfer_files = YES",
        "requirements = MY.Ready",
    )
    cluster = case.submit()
    with case.popen("tail", "-f", cluster) as following:
        assert "has not started" in case.cli("tail", cluster, expect=1).stderr
        case.cli("edit", cluster, "Ready=true")
        assert read_until(following.stdout, "one") == "one\n"
        assert case.cli("tail", cluster, "--stderr").stdout == "trouble\n"
        assert "has not finished" in case.cli("fetch", cluster, expect=1).stderr
        case.pool.client.call("Scheduler", VacateJobs((cluster,)))
        assert read_until(following.stdout, "one") == "one\n"
        case.go()
        assert following.stdout.read() == "two\n"
        assert following.wait() == 0
        assert following.stderr.read() == f"Job {cluster}.0 started again.\n"


def test_the_files_of_a_job_that_ran_in_place_can_be_read_from_afar(case):
    case.job("echo one; echo two", "output = $$(OpSys).out", "should_transfer_files = NO")
    assert "job.sub: " in case.cli("run", "job.sub", env=case.remote, expect=2).stderr
    cluster = cluster_in(case.cli("run", "job.sub", "--no-spool", env=case.remote).stdout)
    assert case.cli("tail", cluster, "--bytes", "6").stdout == "e\ntwo\n"
    assert "`error = FILE`" in case.cli("tail", cluster, "--stderr", expect=1).stderr
    case.cli("fetch", cluster, "--to", "copy", env=case.remote)
    assert [path.read_text() for path in (case.folder / "copy").iterdir()] == ["one\ntwo\n"]


def test_a_damaged_download_replaces_nothing(case, monkeypatch):
    case.job("echo good", "output = out")
    cluster = case.submit("--spool")
    (job,) = eventually(lambda: case.finished(cluster))
    case.write("kept/out", "older")
    monkeypatch.setattr(Client, "download", lambda *_: iter([b"bent\n"]))
    fetcher = Fetcher(Pool(case.pool.client))
    fetcher.fetch(job, inside(str(case.folder / "kept"), job))
    assert ["does not match its checksum" in failure for failure in fetcher.failures] == [True]
    assert [path.read_text() for path in (case.folder / "kept").iterdir()] == ["older"]


def test_names_that_xml_cannot_hold_travel_both_ways(case):
    names = [os.fsdecode(b"a\xfe"), os.fsdecode(b"a\xff"), "a\x01", "a\r\n", "a\ufffd0001"]
    (case.folder / "in").mkdir()
    for number, name in enumerate(names):
        (case.folder / "in" / name).write_text(str(number))
    case.job("cp -r in back", "transfer_input_files = in", "transfer_output_files = back")
    case.cli("run", "job.sub", env=case.remote)
    back = {path.name: path.read_text() for path in (case.folder / "back").iterdir()}
    assert back == {name: str(number) for number, name in enumerate(names)}


def test_a_command_is_listed_as_a_shell_would_take_it(case):
    case.write("job.sub", "shell = echo a b\nhold = true\nqueue\n")
    case.cli("submit", "job.sub")
    assert "sh -c 'echo a b'" in case.cli("q").stdout
