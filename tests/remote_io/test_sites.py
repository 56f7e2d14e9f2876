"""Chirp and checkpoints under a site's knobs, with many accounts, and with HTCondor's own client."""

import contextlib
import os
from pathlib import Path

import pytest
from htchirp import HTChirp

from tests.accounts.conftest import alice, bob, make_pool, site
from tests.checkpoints.support import ON_SIGNAL, Stepper, kept
from tests.htcondor.site import RELEASE
from tests.outside import missing
from tests.pool import Pool, eventually
from tests.remote_io.support import WANTS, chirping
from tests.services.support import Condor

__all__ = ["alice", "bob", "make_pool", "site"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    """A container with no TLS, whose policy names itself as the checkpoint server."""
    with contextlib.closing(Pool(tmp_path_factory.mktemp("lone"))) as pool:
        knobs = f"""
            LIMIT_DIRECTORY_ACCESS = {pool.folder}/allowed
            ENABLE_CHIRP_DELAYED = false
            CKPT_SERVER_HOST = $(FULL_HOSTNAME)
        """
        pool.configure(f"""
            [container]
            force_soap = true
            [policy]
            file = "{pool.write("site.conf", knobs)}"
        """)
        yield pool.up("--slots", 2)


def test_the_sites_knobs_bound_every_job(lone):
    (allowed := lone.folder / "allowed").mkdir()
    with chirping(Condor(lone)) as (_, chirp):
        chirp.write(b"\0\xff", "allowed/\x01", "wc")
        for call in lambda: chirp.stat("site.conf"), lambda: chirp.set_job_attr_delayed("ChirpX", "1"):
            with pytest.raises(HTChirp.NotAuthorized):
                call()
    assert (allowed / "\x01").read_bytes() == b"\0\xff"
    Condor(lone).clear()


def test_down_takes_a_checkpoint_and_keep_jobs_leaves_the_job_running(lone, tmp_path):
    job = Stepper(condor := Condor(lone, tmp_path), ON_SIGNAL)
    lone.cli("down")
    assert (len(kept(lone, "instances")), kept(lone)) == (1, [])
    assert job.after(lone.up) == 1
    lone.cli("down", "--keep-jobs")
    (flag := tmp_path / "checkpoint").touch()
    eventually(lambda: not flag.exists())
    assert job.after(lone.up) == 2
    ad = job.finish()
    assert (ad["NumCkpts"], ad["NumJobStarts"], job.remarks()) == (2, 2, [])
    assert condor.read("out") == "step 0\nstep 1\nstep 2\n"
    eventually(lambda: not kept(lone, "instances"))


def test_files_are_touched_only_as_the_jobs_owner(site, alice, bob):
    bob.write("private", "his")
    (closed := alice.folder / "closed").mkdir(0)
    (closed / "out").symlink_to(bob.folder)
    os.chown(closed, alice.uid, -1)
    with chirping(alice, f'{WANTS}+LimitDirectoryAccess = "/"') as (_, chirp):
        chirp.write(b"hers", "result", "wc", 0o444)
        assert chirp.getdir(".") == ["closed", "log", "result"]
        for call in (
            lambda: chirp.read(f"{bob.folder}/private", 9),
            lambda: chirp.write(b"again", "result"),
            lambda: chirp.chown("result", bob.uid, bob.uid),
            lambda: chirp.stat(str(site.home.path)),
            lambda: chirp.getdir("/proc/self"),
            # The job could open the folder again, so its links count even while they cannot be seen.
            lambda: chirp.link("closed/out", "soft", symbolic=True),
            lambda: chirp.rename("closed", "moved"),
        ):
            with pytest.raises(HTChirp.NotAuthorized):
                call()
    status = (alice.folder / "result").stat()
    assert (alice.read("result"), status.st_uid, status.st_mode & 0o777) == ("hers", alice.uid, 0o444)
    alice.finish(alice.script("condor_chirp fetch result -", WANTS))
    assert alice.read("out") == "hers"


def test_checkpoints_are_packed_and_restored_as_the_jobs_owner(site, alice):
    job = Stepper(alice, ON_SIGNAL)
    assert [job.checkpoint(), job.vacate(), len(kept(site))] == [1, 2, 2]
    assert Path(job.starts()[-1][1], "state/step").stat().st_uid == alice.uid
    job.finish()


def test_a_worker_whose_accounts_cannot_open_the_device_lacks_the_standard_universe(alice):
    if os.path.exists("/dev/fuse") and os.stat("/dev/fuse").st_mode & 0o006 == 0o006:
        pytest.skip("every account may use FUSE here")
    for slot in alice.slots().values():
        assert ("standard" in slot["Universes"], "HasRemoteSyscalls" in slot) == (False, False)


def test_htcondors_own_condor_chirp(condor):
    if not (program := RELEASE / "libexec/condor/condor_chirp").exists():
        missing(f"HTCondor is not in {RELEASE.parent}: run .ci/htcondor")
    condor.write("given", "0123456789")
    script = f"""
        set -e
        chirp() {{ LD_LIBRARY_PATH={RELEASE}/lib:{RELEASE}/lib/condor {program} "$@"; }}
        chirp fetch given copy
        head -c 3000000 /dev/urandom > large
        chirp put large there; chirp fetch there back; cmp large back
        chirp put -mode wa copy given
        chirp read -offset 8 given 4 || echo  # Some verbs exit with the count of bytes.
        chirp write -offset 2 given copy 3 || :
        chirp link -s given soft
        chirp truncate given 6; chirp chmod given 600; chirp stat given | grep ^size
        chirp remove there; chirp getdir . || :
        chirp set_job_attr Phrase '"two words"'; chirp get_job_attr Phrase
        chirp set_job_attr_delayed ChirpLast 7
        chirp ulog "from the real one"
        chirp put large last
    """
    state = condor.wait(job_id := condor.script(script, f'{WANTS}transfer_output_files = ""'))
    assert (state.exit_code, condor.read("err")) == (0, "")
    assert condor.read("out").split() == [
        "8901",
        "size:",
        "6",
        "given",
        "job.sh",
        "log",
        "soft",
        '"two',
        'words"',
    ]
    assert (condor.read("given"), condor.job(job_id)["ChirpLast"]) == ("010125", 7)
    assert ((condor.folder / "last").stat().st_size, "from the real one" in condor.read("log")) == (
        3_000_000,
        True,
    )
