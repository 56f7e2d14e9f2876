"""Chirp, through the htchirp client from PyPI."""

import os
import socket
import sys

import pytest
from htchirp import HTChirp

from gridcondor.chirp import protocol
from gridcondor.classad import ClassAd
from gridcondor.common.job_ads import PROTECTED
from gridcondor.common.job_attributes import refusal
from tests.pool import eventually
from tests.remote_io.support import SPOOLED, WANTS, chirping, config_of


def test_a_job_reads_and_writes_its_submit_folder_its_ad_and_its_log(condor):
    condor.write("in put", "seven")
    condor.write(
        "job.py",
        """
        import os
        from htchirp import HTChirp

        assert not os.path.exists("in put")
        with HTChirp() as chirp:
            chirp.write(chirp.read("in put", 100).upper(), "result", "wct")
            chirp.set_job_attr("Seen", chirp.get_job_attr("Colour"))
            chirp.ulog("half way")
            chirp.set_job_attr_delayed("ChirpProgress", "99")
        """,
    )
    job_id = condor.submit(
        f"executable = {sys.executable}\ntransfer_executable = false\narguments = job.py\n"
        f'transfer_input_files = job.py\nerror = err\n+Colour = "dark red"\n{WANTS}'
    )
    job = condor.finish(job_id)
    assert (condor.read("result"), job["Seen"], job["ChirpProgress"]) == ("SEVEN", "dark red", 99)
    assert condor.types(job_id) == ["Submit", "Execute", "Edited", "Generic", "Edited", "Terminated"]
    assert sorted(os.listdir(condor.folder)) == ["err", "in put", "job.py", "log", "result"]
    assert [line[:3] for line in condor.read("log").splitlines() if line.endswith(" half way")] == ["008"]


def test_each_file_command(condor, tmp_path):
    folder, big = condor.folder, os.urandom(2 * protocol.PIECE_BYTES + 5)
    with chirping(condor) as (_, chirp):
        for content in big, b"":
            (tmp_path / "local").write_bytes(content)
            assert chirp.put(str(tmp_path / "local"), "big") == len(content)
            assert (folder / "big").read_bytes() == content
            chirp.fetch("big", str(tmp_path / "back"))
            assert (tmp_path / "back").read_bytes() == content

        chirp.mkdir("a\\ b", 0o750)
        chirp.write(b"0123456789", name := "a\\ b/\u00e9\tf", "wcx", 0o600)
        chirp.write(b"ab", name, "wa")
        chirp.write(b"X", name, offset=1)
        chirp.write(b"YYZZ", name, offset=4, stride_length=2, stride_skip=4)
        assert (folder / name).read_bytes() == b"0X23YY67ZZab" == chirp.read(name, 99)
        assert chirp.read(name, 3, 10) == b"ab"
        assert chirp.read(name, 3, 50) == b""
        assert chirp.read(name, 99, 1, 2, 5) == b"X267b"

        descriptor = chirp._open(name, "rw")
        chirp.rename("a\\ b", "sub")
        assert chirp._lseek(descriptor, -4, os.SEEK_END) == 8
        assert [chirp._read(descriptor, 3), chirp._read(descriptor, 3)] == [b"ZZa", b"b"]
        chirp._close(descriptor)
        with pytest.raises(HTChirp.BadFD):
            chirp._write(descriptor, b"stat x\n", 7)

        chirp.rename("sub/\u00e9\tf", "sub/f")
        chirp.link("sub/f", "hard")
        chirp.link("sub/f", "soft", symbolic=True)
        chirp.truncate("soft", 4)
        chirp.chmod("hard", 0o4640)
        chirp.chown("hard", os.getuid(), os.getgid())
        chirp.utime("hard", 1000, 2000)
        status = chirp.stat("soft")
        assert [status[one] for one in ("size", "nlink", "mode", "mtime")] == [4, 2, 0o100640, 2000]
        assert (chirp.readlink("soft"), chirp.lstat("soft")["size"]) == (b"sub/f", 5)
        assert chirp.getdir(".") == ["big", "hard", "log", "soft", "sub"]
        assert chirp.getlongdir(str(folder / "sub"))["f"]["inode"] == (folder / "hard").stat().st_ino
        assert chirp.statfs(".")["f_blocks"] == os.statvfs(folder).f_blocks
        chirp.access("hard", "rw")
        assert "@" in chirp.whoami()

        os.mkfifo(folder / "pipe")
        for error, call in [
            (HTChirp.DoesntExist, lambda: chirp.read("absent", 1)),
            (HTChirp.AlreadyExists, lambda: chirp.write(b"", "hard", "wcx")),
            (HTChirp.IsDir, lambda: chirp.read("sub", 1)),
            (HTChirp.NotDir, lambda: chirp.getdir("hard/x")),
            (HTChirp.NotEmpty, lambda: chirp.rmdir("sub")),
            (HTChirp.NotAuthorized, lambda: chirp.access("hard", "x")),
            (HTChirp.InvalidRequest, lambda: chirp.read("pipe", 1)),
            (HTChirp.InvalidRequest, lambda: chirp.read("hard", -1)),
            (HTChirp.InvalidRequest, lambda: chirp.truncate("hard", 2**70)),
            (HTChirp.InvalidRequest, lambda: chirp.stat("a\0b")),
            (HTChirp.InvalidRequest, lambda: chirp._simple_command("dance\n")),
        ]:
            with pytest.raises(error):
                call()
        chirp.rmdir("sub", recursive=True)
        chirp.remove("soft")
        assert sorted(os.listdir(folder)) == ["big", "hard", "log", "pipe"]


def test_nothing_leads_out_of_the_jobs_folder(condor, tmp_path):
    (outside := tmp_path / "outside").write_text("private")
    (condor.folder / "out").symlink_to(outside)
    (condor.folder / "up").symlink_to("..")
    (condor.folder / "dangling").symlink_to(tmp_path / "new")
    (tmp_path / "submit2").mkdir()
    with chirping(condor) as (_, chirp):
        for call in [
            *(
                lambda path=path: chirp.read(path, 9)
                for path in ("../outside", str(outside), "out", "up/outside")
            ),
            lambda: chirp.write(b"x", "dangling", "wc"),
            lambda: chirp.mkdir("../submit2/x"),
            lambda: chirp.getdir("up"),
            lambda: chirp.truncate("out", 0),
            lambda: chirp.chmod("out", 0o777),
            lambda: chirp.link("../outside", "hard"),
            lambda: chirp.rename("log", "../log"),
            lambda: chirp.rmdir(".", recursive=True),
            # Output transfer would write through these.
            lambda: chirp.link(str(outside), "result", symbolic=True),
            lambda: chirp.link("a/../../outside", "result", symbolic=True),
            lambda: chirp.link("up/outside", "result", symbolic=True),
            lambda: chirp.rename("out", "result"),
        ]:
            with pytest.raises(HTChirp.NotAuthorized):
                call()
        assert chirp.readlink("up") == b".."
        assert chirp.stat("up/submit/log")["size"]
    assert (outside.read_text(), sorted(os.listdir(tmp_path))) == (
        "private",
        ["outside", "submit", "submit2"],
    )
    eventually(lambda: "Remote I/O refused: ../outside is outside the job's folders" in condor.read("log"))


def test_the_owners_outward_links_get_no_other_names(condor, tmp_path):
    folder = condor.folder
    for link, target in ("a/b/out", tmp_path / "outside"), ("c/d/up", "../../log"), ("e/f/near", "../g"):
        (folder / link).parent.mkdir(parents=True)
        (folder / link).symlink_to(target)
    with chirping(condor) as (_, chirp):
        chirp.link("alias/b/out", "result", symbolic=True)  # It leads nowhere, so far.
        chirp.link("a", "e/alias", symbolic=True)
        for call in [
            lambda: chirp.rename("a", "alias"),
            lambda: chirp.link("a", "alias", symbolic=True),
            lambda: chirp.link(".", "alias", symbolic=True),
            lambda: chirp.rename("e/alias", "alias"),
            lambda: chirp.link("e/alias", "alias"),
            lambda: chirp.rename("c/d", "d"),
            lambda: chirp.rename("e/f", "f"),
        ]:
            with pytest.raises(HTChirp.NotAuthorized):
                call()
        chirp.rename("e", "moved")
        chirp.link("moved", "latest", symbolic=True)
    assert sorted(os.listdir(folder)) == ["a", "c", "latest", "log", "moved", "result"]
    eventually(lambda: "a cannot be moved or linked to, since the link a/b/out leads" in condor.read("log"))


def test_the_home_is_out_of_reach_even_inside_a_listed_folder(condor, tmp_path):
    home = condor.pool.home.path
    (shared := tmp_path / "shared").mkdir()
    (condor.folder / "data").symlink_to(shared)
    with chirping(condor, f'{WANTS}+LimitDirectoryAccess = "., data, {home.parent}"') as (_, chirp):
        chirp.write(b"x", "data/file", "wc")
        assert home.name in chirp.getdir(str(home.parent))
        for call in [
            lambda: chirp.read(f"{home}/token", 9),
            lambda: chirp.getdir(f"{home.parent}/work/../{home.name}"),
            lambda: chirp.rename(str(home), f"{home}2"),
            lambda: chirp.chmod(str(home.parent), 0o700),
            lambda: chirp.remove("data"),  # Whatever took its place would be one of the job's folders.
        ]:
            with pytest.raises(HTChirp.NotAuthorized):
                call()
    assert (shared / "file").exists()


def test_a_job_cannot_set_what_the_pool_acts_on(condor):
    text = f'{WANTS}+Where = "."\n+LimitDirectoryAccess = Where\nperiodic_hold = Progress > 5'
    with chirping(condor, text) as (job_id, chirp):
        names = "LimitDirectoryAccess iwd Where Owner JobStatus Cmd Out UserLog TransferOutputRemaps HostedBy"
        for name in names.split():
            with pytest.raises(HTChirp.NotAuthorized):
                chirp.set_job_attr(name, '"/"')
        with pytest.raises(HTChirp.NotAuthorized):
            chirp.set_job_attr_delayed("Progress", "1")
        with pytest.raises(HTChirp.InvalidRequest):
            chirp.set_job_attr("Progress", "1 +")
        with pytest.raises(HTChirp.DoesntExist):
            chirp.get_job_attr("Progress")
        chirp.set_job_attr_delayed("ChirpStep", "1")
        assert chirp.get_job_attr_delayed("chirpstep") == "1"
        chirp.set_job_attr("Progress", "2 * 2")
        assert (chirp.get_job_attr("progress"), chirp.get_job_attr("JobStatus")) == ("2 * 2", "2")
        chirp.set_job_attr("Progress", "6")
    assert "Progress > 5" in condor.held(job_id)["HoldReason"]
    job = ClassAd({"WantIOProxy": True})
    assert [name for name in PROTECTED if not refusal(job, ClassAd({name: 1}))] == []


def test_a_job_gets_only_what_it_asked_for_and_only_with_its_cookie(condor):
    with chirping(condor, "+WantRemoteUpdates = true") as (job_id, chirp):
        chirp.ulog("allowed")
        with pytest.raises(HTChirp.NotAuthorized):
            chirp.stat(".")
        assert config_of(condor, job_id).stat().st_mode & 0o077 == 0
        with pytest.raises(HTChirp.NotAuthenticated):
            HTChirp(chirp.host, chirp.port, cookie="guess")
        with socket.create_connection((chirp.host, chirp.port)) as stranger:
            stranger.sendall(b"ulog hello\n")
            assert stranger.makefile().read() == "-1\n"
    condor.clear()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((chirp.host, chirp.port))


def test_a_shell_script_has_condor_chirp(condor):
    condor.write("numbers", "1\n")
    script = """
        set -e
        condor_chirp fetch numbers - | tr 1 2 | condor_chirp put -mode wa - numbers
        condor_chirp set_job_attr Answer "$(condor_chirp get_job_attr ProcId) + 42"
        ! condor_chirp remove absent
    """
    job = condor.finish(condor.script(script, WANTS))
    assert (condor.read("numbers"), job.evaluate("Answer")) == ("1\n2\n", 42)
    assert condor.read("err") == "condor_chirp remove: absent: No such file or directory\n"


def test_a_job_that_runs_in_its_submit_folder_does_not_copy_a_file_over_itself(condor):
    condor.write("data", text := "x" * (protocol.PIECE_BYTES + 1))
    script = "condor_chirp put data data && condor_chirp fetch data data && condor_chirp ulog --done--"
    condor.finish(job_id := condor.script(script, "want_io_proxy = true"))
    assert condor.read("data") == text
    assert [one.reason for one in condor.events(job_id) if one.type == "Generic"] == ["--done--"]


def test_putting_a_file_replaces_it_whatever_its_size_and_keeps_one_that_is_put_onto_itself(condor, tmp_path):
    data, other = condor.folder / "data", tmp_path / "other"
    with chirping(condor, "want_io_proxy = true") as (_, chirp):
        data.write_bytes(content := os.urandom(2 * protocol.PIECE_BYTES + 5))
        assert (chirp.put(str(data), "data"), data.read_bytes()) == (len(content), content)
        for content in b"shorter", b"as long", b"a little longer", b"":
            other.write_bytes(content)
            assert (chirp.put(str(other), "data"), data.read_bytes()) == (len(content), content)
        data.write_bytes(content := os.urandom(protocol.PIECE_BYTES))
        assert (chirp.fetch("data", str(data)), data.read_bytes()) == (len(content), content)


def test_a_spooled_job_is_told_that_it_has_no_folder(condor):
    condor.write("secret", "x")
    text = "shell = condor_chirp ulog hello && ! condor_chirp fetch secret -\n" + WANTS
    condor.finish(job_id := condor.submit(text, files=SPOOLED))
    assert [one.reason for one in condor.events(job_id) if one.type == "Generic"] == [
        "hello",
        "Remote I/O refused: a spooled job has no folder on the submit side",
    ]
