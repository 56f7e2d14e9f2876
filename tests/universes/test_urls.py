"""Inputs and outputs at URLs, through the built-in plug-in and through outside programs."""

import base64
import contextlib
import sys

import pytest

from gridcondor.messages.scheduler import VacateJobs
from tests.pki import Grid
from tests.pool import eventually, is_alive
from tests.universes.support import Web, run, started

# Version 1 of the protocol: one file at a time.
SINGLE = """\
#!/bin/sh
case $1 in
  -classad) printf 'SupportedMethods = "one"\\nStartdAttrs = "OneEdition"\\nOneEdition = 3\\n';;
  one://hang/*) echo $$ > "/${1#one://hang/}"; exec sleep 60;;
  one://bad/*) echo "no $1" >&2; exit 3;;
  one://*) echo "$1" > "$2";;
  *) cp "$1" "${2#one://}";;
esac
"""
MANY = f"""\
#!{sys.executable} -S
import re, sys
asked, told = (sys.argv[sys.argv.index(name) + 1] for name in ("-infile", "-outfile"))
with open(told, "r+") as answer:
    for line in open(asked):
        url, path = (re.search(name + ' = "(.*?)"', line)[1] for name in ("Url", "LocalFileName"))
        if "silent" not in url:
            open(path, "w").write("mine")
            print(f'[ TransferURL = "{{url}}"; TransferSuccess = true ]', file=answer)
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    (plugin := (root := tmp_path_factory.mktemp("urls")) / "single").write_text(SINGLE)
    plugin.chmod(0o755)
    with started(root, knobs=f"FILETRANSFER_PLUGINS = {plugin}") as pool:
        yield pool


def hold_of(job):
    return job["HoldReasonCode"], job["HoldReasonSubCode"], job["HoldReason"]


def test_inputs_come_from_urls_and_are_not_sent_back(condor, web, tmp_path_factory):
    web.files = {"/data/a.txt": b"a\n", "/stdin": b"in\n", "/big": b"x" * 3_000_000}
    (far := tmp_path_factory.mktemp("far") / "b.txt").write_text("b\n")
    condor.write("near", "near\n")
    inputs = f"transfer_input_files = {web.url}/data/a.txt?v=1, near, file://{far}, {web.url}/big"
    job = condor.finish(
        condor.script("cat - a.txt b.txt near; wc -c < big", f"{inputs}\ninput = {web.url}/stdin")
    )
    assert condor.read("out").split() == ["in", "a", "b", "near", "3000000"]
    assert {path.name for path in condor.folder.iterdir()} == {"job.sh", "near", "out", "err"}
    assert job["BytesRecvd"] > 3_000_000


def test_outputs_go_where_their_remaps_say(condor, web, tmp_path):
    text = f"""
        transfer_output_files = a, b, c, folder
        transfer_output_remaps = "a = {web.url}/up/A; b = file://{tmp_path}/far/B; folder = {web.url}/up/"
        error = {web.url}/up/err
    """
    condor.finish(
        condor.script(
            "mkdir folder; for f in a b c 'folder/d #1'; do echo $f > \"$f\"; done; echo e >&2", text
        )
    )
    assert web.files == {"/up/A": b"a\n", "/up/folder/d%20%231": b"folder/d #1\n", "/up/err": b"e\n"}
    assert (condor.read("far/B"), condor.read("c")) == ("b\n", "c\n")
    assert {path.name for path in condor.folder.iterdir()} == {"job.sh", "out", "c", "far"}


def test_a_spooled_job_sends_all_but_its_streams_to_its_destination(condor, web):
    web.files["/in"] = b"data"
    text = f"shell = cp in copy; echo said\noutput = out\ntransfer_input_files = {web.url}/in\n"
    run(condor, f"{text}output_destination = {web.url}/results?key=1", "--spool")
    assert web.requests[-1][:2] == ("PUT", "/results/copy?key=1")
    assert (web.files["/results/copy"], condor.read("out")) == (b"data", "said\n")
    assert not (condor.folder / "copy").exists()


def test_a_failed_download_holds_the_job_and_keeps_the_secrets(condor, web):
    url = f"http://ada:hunter22@{web.host}/missing?signature=0123456789"
    job = condor.held(condor.script("true", f"transfer_input_files = {url}\nlog = log"))
    shown = f"cannot download http://...@{web.host}/missing?...: the server answered 404 Not Found"
    assert hold_of(job) == (13, 256, shown)
    assert web.requests[0][2] == "Basic " + base64.b64encode(b"ada:hunter22").decode()
    assert "hunter22" not in condor.read("log") + condor.pool.home.log.read_text()
    assert not job.get("NumJobStarts")


def test_a_failed_upload_holds_the_job_with_its_exit_code_and_other_outputs(condor, web):
    web.answers["/a"] = [lambda handler: handler.reply(403)]
    job = condor.held(condor.script("touch a b; echo said; exit 4", f"output_destination = {web.url}"))
    assert hold_of(job) == (12, 256, f"cannot upload a to {web.url}/a: the server answered 403 Forbidden")
    assert (job["ExitCode"], condor.read("out"), list(web.files)) == (4, "said\n", ["/b"])


def test_passing_faults_are_tried_again_and_a_password_stays_with_its_server(condor, web):
    with contextlib.closing(Web()) as other:
        other.files["/moved"], web.files["/short"] = b"moved ", b"whole"
        web.answers = {
            "/a": [lambda handler: handler.reply(302, Location=f"{other.url}/moved")],
            "/short": [lambda handler: handler.reply(200, b"wh", Content_Length=5)],
            "/up": [lambda handler: handler.reply(307, Location=f"{other.url}/up")],
        }
        inputs = f"transfer_input_files = http://ada:x@{web.host}/a, {web.url}/short"
        condor.finish(condor.script("cat a short", f"{inputs}\noutput = {web.url}/up"))
        assert other.files["/up"] == b"moved whole"
        assert other.requests[0] == ("GET", "/moved", None)


def test_https_checks_the_server_against_what_the_job_trusts(condor, tmp_path_factory):
    grid = Grid(tmp_path_factory.mktemp("grid"))
    with contextlib.closing(Web(grid.file(grid.host()))) as web:
        web.files["/a"] = b"safe"
        text = f"input = {web.url}/a\n"
        assert "certificate verify failed" in condor.held(condor.script("cat", text))["HoldReason"]
        condor.finish(condor.script("cat", f"{text}environment = SSL_CERT_DIR={grid.folder}"))
    assert condor.read("out") == "safe"


def test_a_sites_plugin_is_advertised_and_used_both_ways(condor):
    text = f'input = one://a/b\ntransfer_output_remaps = "made = one://{condor.folder}/sent"'
    condor.finish(condor.script("cat > made", text))
    assert condor.read("sent") == "one://a/b\n"
    slot = condor.slots()["slot1"]
    assert (slot["HasFileTransferPluginMethods"], slot["OneEdition"]) == ("file,http,https,one", 3)
    job = condor.held(condor.script("true", "input = one://bad/a?token=0123456789"))
    assert hold_of(job) == (13, 3 << 8, "cannot download one://bad/a?...: no one://bad/a?...")


def test_a_job_brings_its_own_plugin(condor):
    condor.write("many.py", MANY)
    text = "transfer_plugins = mine, one = many.py\ntransfer_input_files = mine://x/a, one://x/b"
    condor.finish(condor.script("cat a b", text))
    assert condor.read("out") == "minemine"
    job = condor.held(condor.script("true", f"{text}, mine://x/silent"))
    assert job["HoldReason"] == "cannot download mine://x/silent: the plug-in gave no result for it"


def test_removing_a_job_ends_its_download(condor):
    condor.script("true", f"input = one://hang{condor.folder}/pid")
    pid = int(eventually(lambda: (condor.folder / "pid").exists() and condor.read("pid")))
    condor.clear()
    eventually(lambda: not is_alive(pid))


def test_a_job_that_is_vacated_while_it_uploads_runs_again(condor, web):
    web.answers["/out"] = [web.stall]
    job_id = condor.script("echo said", f"output = {web.url}/out")
    eventually(lambda: web.requests)
    condor.call(VacateJobs((job_id,)))
    assert condor.finish(job_id)["NumJobStarts"] == 2
    assert web.files == {"/out": b"said\n"}


def test_an_executable_at_a_url_is_refused_with_the_way_round(condor, web):
    assert "it cannot be a URL" in run(condor, f"executable = {web.url}/a", verb="submit", expect=2)


def test_a_scheme_that_no_worker_has_is_explained_before_the_job_runs(condor):
    said = run(condor, "shell = touch ran\noutput = gopher://a/b", expect=1)
    assert "output: no worker has a transfer plug-in for gopher:// URLs" in said
    assert not (condor.folder / "ran").exists()


@pytest.mark.slow
def test_an_upload_is_done_again_after_a_kill_and_the_job_is_not(condor, web):
    web.answers["/out"] = [web.stall]
    job_id = condor.script("echo said", f"output = {web.url}/out")
    eventually(lambda: web.requests)
    condor.pool.kill()
    condor.pool.up("--slots", 4)
    assert condor.finish(job_id)["NumJobStarts"] == 1
    assert web.files == {"/out": b"said\n"}
