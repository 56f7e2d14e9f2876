"""Files from and to URLs, codebases and streams."""

import ssl
import subprocess

import pytest

from gridcondor.gram import _files
from gridcondor.gram._terms import Terms, name_of
from gridcondor.messages import gram
from gridcondor.messages.common import InvalidJob
from gridcontainer.client import Client
from gridcontainer.soap import InvalidRequest
from tests.gram.support import Desk, Files
from tests.outside import need_program
from tests.pki import Grid, secure
from tests.pool import eventually

slow = pytest.mark.slow


@pytest.mark.parametrize("name", ["a", "../a", "/a/b", "../../%2E%2E/a", "%2F", "%25/é"])
def test_any_name_of_a_submitters_is_kept_inside_and_comes_back(name):
    path = Terms("alice", (), "/root", None).kept(name).removeprefix("/root/kept/")
    assert (name_of(path), {"", ".."} & set(path.split("/"))) == (name, set())


def test_clean_up_spares_what_holds_the_home_and_follows_no_link(tmp_path):
    (home := tmp_path / "above/home").mkdir(parents=True)
    (tmp_path / "link").symlink_to(home)
    for path in f"{home}/", f"{home}/..":
        with pytest.raises(ValueError, match="that would remove"):
            _files.clean_up(path, [str(home)], {})
    _files.clean_up(f"{tmp_path}/link/", [str(home)], {})
    assert (home.exists(), (tmp_path / "link").is_symlink()) == (True, False)


@slow
def test_the_parts_of_a_request_share_a_download_and_fail_alone(desk, files):
    files.content |= {"/shared": b"shared ", **{f"/{n}": b"own %d" % n for n in range(4)}}
    part = (
        "(&(executable=/bin/sh)(arguments=-c 'cat shared {1} > out; echo spoilt > shared')"
        "(stagein={0}/shared\n{0}/{1}?key=secret-secret)(file_stage_out=(out {0}/{2}{1})))"
    )
    files.content |= {f"{path}?key=secret-secret": data for path, data in files.content.items()}
    folders = ["out", "out", "out", "readonly", "out"]
    job = desk.create("+" + "".join(part.format(files.url, n, one) for n, one in enumerate(folders)))
    assert job.failed().startswith("2 of 5 parts failed; part 3: x.rsl:5: file_stage_out: cannot upload out")
    assert [files.content.get(f"/out{n}") for n in range(3)] == [b"shared own %d" % n for n in range(3)]
    assert files.asked("/shared") == [200]
    *_, unsent, unfetched = job.parts
    assert "403 Forbidden; its files are left in /" in unsent.fault
    assert (
        unfetched.fault
        == f"x.rsl:5: stagein: cannot download {files.url}/4?...: the server answered 404 Not Found"
    )


@slow
def test_cancelling_ends_a_download(desk, files):
    files.gate("/slow")
    job = desk.create(f"&{desk.gated()}(stagein={files.url}/slow)")
    eventually(lambda: files.asked("/slow"))
    job.call(gram.CancelManagedJob("too slow"))
    assert (job.failed(), job.ads()[0]["NumJobStarts"]) == ("too slow", 0)


@slow
def test_a_stream_is_followed_from_any_offset_and_sent_as_it_grows(desk, files):
    job = desk.create(f"&{desk.gated()}(stdout={files.url}/log)", hold=True)
    stream = job.parts[0].stdout
    assert (job.read().chunk.size, job.read().ended) == (0, False)
    desk.client.call(stream, gram.StartStreaming(f"file://{desk.path}/copy", 2))
    with pytest.raises(InvalidRequest, match="not to gsiftp"):
        desk.client.call(stream, gram.StartStreaming("gsiftp://example.invalid/log"))
    job.call(gram.ReleaseManagedJob())
    piece = job.read(5, wait=30)
    assert (piece.chunk.data, piece.ended, job.read(None, length=3).chunk.data) == (b"ed\n", False, b"ed\n")
    eventually(lambda: files.content.get("/log") == b"started\n")
    eventually(lambda: (desk.path / "copy").exists() and desk.read("copy") == "arted\n")
    assert desk.client.call(stream, gram.StopStreaming(f"file://{desk.path}/copy")).url.endswith("/copy")
    desk.let_go()
    assert job.read(8, wait=30).chunk.data == b"finished\n"
    job.done()
    assert (files.content["/log"], desk.read("copy"), job.read(17).ended) == (
        b"started\nfinished\n",
        "arted\n",
        True,
    )
    late = gram.StartStreaming(f"{files.url}/readonly/log")
    desk.client.call(stream, late)
    assert "403" in eventually(lambda: desk.client.call(stream, late).fault)


@slow
def test_a_stream_is_live_though_the_job_does_not_share_this_disk(engine_pool):
    desk = Desk(engine_pool)
    job = desk.create(f"&{desk.gated()}(stdout=out)(condor_submit=(should_transfer_files YES))")
    assert job.read(wait=30).chunk.data == b"started\n"
    desk.let_go()
    job.done()
    assert (job.read(8).chunk.data, desk.read("out")) == (b"finished\n", "started\nfinished\n")


@slow
def test_folders_come_back_from_a_worker_that_does_not_share_this_disk(desk):
    desk.write("old/deep/file", "before\n")
    text = "&(executable=/bin/sh)(arguments=-c '{}')(condor_submit=(should_transfer_files YES))".format
    jobs = [
        desk.create(text("mkdir new; echo made > new/file") + "(stageout=new)"),
        desk.create(text("echo after > old/deep/file") + "(stagein=old)(stageout=old)"),
    ]
    assert [job.done().exit_code for job in jobs] == [0, 0]
    assert (desk.read("new/file"), desk.read("old/deep/file")) == ("made\n", "after\n")


@slow
def test_codebases_are_fetched_with_the_users_credential_and_cached(pool, tmp_path, monkeypatch):
    (source := tmp_path / "Main.java").write_text(
        "public class Main { public static void main(String[] a) {"
        ' System.out.println(System.getProperty("name") + a[0]); } }'
    )
    subprocess.run([need_program("javac"), "-J-XX:TieredStopAtLevel=1", source], check=True)
    subprocess.run([need_program("jar"), "cf", "classes.jar", "Main.class"], cwd=tmp_path, check=True)
    grid = Grid(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, capath=grid.folder)
    tls.verify_mode, tls.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_ALLOW_PROXY_CERTS
    tls.load_cert_chain(grid.file(grid.host()))
    secure(pool, grid).up("--slots", 1)
    alice = {
        "GRIDCONTAINER_URL": pool.url,
        "X509_CERT_DIR": str(grid.folder),
        "X509_USER_PROXY": str(grid.file(grid.proxy(grid.user("alice")))),
    }
    for name, value in alice.items():
        monkeypatch.setenv(name, value)
    credential = pool.cli("delegate", env=alice).stdout.strip()
    desk, files = Desk(pool, Client(url=pool.url)), Files(tls)
    try:
        files.content["/classes.jar"] = (tmp_path / "classes.jar").read_bytes()
        text = f'&(executable=Main)(codebases={files.url}/classes.jar)(parameters="-Dname=value")'
        text += '(arguments="!")(stdout=o)'
        with pytest.raises(InvalidJob, match="does not belong to"):
            Desk(pool).create(text, credential=credential)
        jobs = []
        for _ in range(2):
            jobs.append(job := desk.create(text, credential=credential))
            assert (job.done().exit_code, job.read().chunk.data) == (0, b"value!\n")
        assert files.asked("/classes.jar") == [200, 304]
        assert all(("commonName", "alice") in sum(issuer, ()) for issuer in files.callers)
        copies = pool.scratch.glob("gridcontainer-job-*/*/work/codebase0-classes.jar")
        assert [path.stat().st_nlink for path in copies] == [3, 3]
        assert not list(pool.scratch.glob("gridcontainer-job-*/work/*"))  # Where the proxy was.
        files.content["/classes.jar"] = b"changed"
        desk.create(text + "(hold_state=Pending)", credential=credential).until("Pending", holding=True)
        assert b"changed" in {
            path.read_bytes() for path in pool.scratch.glob("gridcontainer-job-*/*/work/code*")
        }
    finally:
        files.close()


def test_a_folder_comes_with_what_it_links_to_and_leaves_without_its_pipes(desk):
    desk.write("real/file", "linked\n")
    desk.write("in/keep", "")
    (desk.path / "in/link").symlink_to("../real")
    (desk.path / "real/round").symlink_to("../in")
    script = "mkdir out; cp in/link/file out; mkfifo out/pipe; ln -s loop out/loop"
    desk.create(f"&(executable=/bin/sh)(arguments=-c '{script}')(stagein=in)(stageout=out)").done()
    assert [(one.name, one.read_text()) for one in (desk.path / "out").iterdir()] == [("file", "linked\n")]
