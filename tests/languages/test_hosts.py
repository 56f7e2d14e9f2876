import io
import sys

import pytest

from gridcondor.languages.submit import job_environment
from gridcondor.local_host import LocalHost
from tests.languages.support import column, job, refusal, warnings


@pytest.fixture
def host(tmp_path):
    (tmp_path / "prog").write_text("#!/bin/sh\n")
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "data").write_bytes(bytes(3 * 1024 * 1024))
    return LocalHost(tmp_path, {"PATH": "/usr/bin:/bin"})


def test_the_executable_is_relative_to_the_submit_folder_and_the_rest_to_initialdir(host, tmp_path):
    ad = job("initialdir = run\ninput = data\noutput = out\nlog = log", host)
    assert (ad["Cmd"], ad["Iwd"]) == (f"{tmp_path}/prog", f"{tmp_path}/run")
    assert (ad["UserLog"], ad["In"], ad["Out"]) == (f"{tmp_path}/run/log", "data", "out")


def test_input_sizes_feed_the_default_disk_request(host):
    ad = job("transfer_input_files = run/", host)
    assert (ad["DiskUsage"], ad["TransferInputSizeMB"]) == (3073, 4)
    assert ad.get_int("RequestDisk") == 1024 * 1024


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("\nexecutable = gone", "gone does not exist"),
        ("\nexecutable = run", "is a folder"),
        ("\nexecutable = sh", "PATH is not searched"),
        ("\nexecutable = prog -v", "belong in `arguments`"),
        ("input = data", "data does not exist"),
        ("initialdir = prog", "is not a folder"),
        ("initialdir = ~/run", "$ENV(HOME)"),
        ("transfer_input_files = prog run", "commas separate"),
        ("transfer_input_files = $(Item)\nqueue in prog gone", "gone does not exist"),
    ],
)
def test_missing_files_are_refused_unless_checks_are_off(host, lines, cause):
    error = refusal(lines, host)
    assert error.line == 2
    assert cause in error.cause
    assert column(lines, "ProcId", host, check_files=False)[0] == 0
    assert column("skip_filechecks = true\n" + lines, "ProcId", host)[0] == 0
    assert cause in warnings("skip_filechecks = warn\n" + lines, host)[0]


@pytest.mark.parametrize(
    "lines",
    [
        "executable = gone\ntransfer_executable = false",
        "executable = gone.$$(Arch)",
        "input = gone\ntransfer_input = false",
    ],
)
def test_files_that_need_not_be_here_are_not_checked(host, lines):
    assert warnings(lines, host) == []


def test_a_script_with_windows_line_endings_is_refused(host, tmp_path):
    (tmp_path / "prog").write_bytes(b"#!/bin/sh\r\n")
    assert "CRLF" in refusal("", host).cause


def test_items_from_a_file_skip_blank_lines(host, tmp_path):
    (tmp_path / "my items").write_bytes("a,1\r\n\r\nb,2".encode("utf-16"))
    assert column("arguments = $(y) $(x)\nqueue x,y from my items", host=host) == ["1 a", "2 b"]


def test_a_command_and_standard_input_are_read_once(host, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"c\n")))
    lines = "queue arguments from sh -c 'echo >>runs; echo a; echo b' |\nqueue arguments from -"
    assert column(lines, host=host) == column(lines, host=host) == ["a", "b", "c"]
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize(
    ("patterns", "found"),
    [
        ("*", ["prog", "run/"]),
        ("files *", ["prog"]),
        ("dirs (*)", ["run/"]),
        ("[1:] r* * */d*", ["prog", "run/data"]),
        ("[pq]*", ["prog"]),
    ],
)
def test_matching(host, patterns, found):
    assert column(f"queue arguments matching {patterns}", host=host) == found


def test_a_pattern_without_matches_is_warned_of(host):
    assert warnings("queue arguments matching prog *.dat", host) == ["nothing matches *.dat"]


def test_includes(host, tmp_path):
    (tmp_path / "common").write_text("a = 1\n")
    (tmp_path / "cache").write_text("d = 4\n")
    lines = """
        name = common
        include : $(name)
        include ifexist : gone
        include command : echo b = 2
        include : echo c = 3 |
        include command into cache : false
        arguments = $(a) $(b) $(c) $(d)
    """
    assert job(lines, host)["Args"] == "1 2 3 4"


def test_an_error_in_an_included_file_is_placed_there(host, tmp_path):
    (tmp_path / "common").write_text("\n\npriority = high\n")
    assert str(refusal("include : common", host)).startswith("common:3: priority")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("include : gone", "No such file"),
        ("include : run", "Is a directory"),
        ("queue from gone", "No such file"),
        ("queue from false |", "status 1"),
        ("include command : no-such-program", "No such file"),
    ],
)
def test_what_the_host_cannot_do_is_an_input_error(host, line, cause):
    assert cause in refusal(line, host).cause


def test_includes_are_bounded(host, tmp_path):
    (tmp_path / "loop").write_text("include : loop\n")
    assert "limit of 20" in refusal("include : loop", host).cause
    for level in range(15):
        (tmp_path / f"f{level}").write_text(f"include ifexist : f{level + 1}\n" * 2)
    assert "limit of 1,000" in refusal("include : f0", host).cause


@pytest.mark.parametrize(
    "line",
    [
        "include : {folder}/file",
        "include ifexist : {folder}/file",
        "include command : touch {folder}/ran",
        "include command into {folder}/file : touch {folder}/ran",
        "include : touch {folder}/ran |",
        "queue from {folder}/file",
        "queue from touch {folder}/ran |",
        "queue from -",
        "queue matching {folder}/*",
        "arguments = $ENV(PATH)",
        "arguments = $ENV(PATH:none)",
    ],
)
def test_text_sent_to_the_service_reaches_nothing_on_it(tmp_path, line):
    (tmp_path / "file").write_text("a = 1\n")
    error = refusal(line.format(folder=tmp_path))
    assert error.line == 2
    assert "text sent to the service cannot" in error.cause
    assert not (tmp_path / "ran").exists()


def test_text_sent_to_the_service_learns_nothing_of_its_environment_or_files():
    lines = f"executable = {sys.executable}\ngetenv = true\ninput = gone"
    ad = job(lines)
    assert (job_environment(ad), ad["DiskUsage"]) == ({}, 0)
    (message,) = warnings(lines)
    assert message.startswith("getenv imports nothing")
