"""Universes and URLs on joined workers, under accounts, across restarts, and with HTCondor's plug-in."""

import contextlib

import pytest

from tests.accounts.conftest import make_pool  # noqa: F401
from tests.accounts.support import ALICE, BOB
from tests.htcondor.site import RELEASE
from tests.network.support import Cluster, until
from tests.outside import missing
from tests.pool import eventually
from tests.services.support import Condor
from tests.universes.support import run, started

pytestmark = pytest.mark.slow


def test_a_job_goes_to_the_one_worker_that_has_its_universe(tmp_path, web):
    web.files["/in"] = b"data"
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        head = cluster.manager("submit", "execute", slots=1)
        far = cluster.member(
            slots=1, nat=True, config='[startd.universes.shell]\ncommand = ["sh"]\nprobe = []'
        )
        until(lambda: len(cluster.machines()) == 2)
        condor = Condor(head)
        condor.write("script", "cat in; cp in copy")
        text = f"universe = shell\nexecutable = script\noutput = out\ntransfer_input_files = {web.url}/in\n"
        run(condor, f"{text}output_destination = {web.url}")
        assert (condor.read("out"), web.files["/copy"]) == ("data", b"data")
        assert condor.history()[0]["LastRemoteHost"].endswith(far.name)


def test_plugins_have_only_the_jobs_account(make_pool, web):  # noqa: F811
    web.files["/in"] = b"data"
    with contextlib.closing(make_pool()) as site:
        site.up("--slots", 2)
        alice, bob = site.person("alice", ALICE), site.person("bob", BOB)
        alice.write("job.pl", 'print "$<\\n"; print((stat "in")[4]); `cp in copy`')
        text = f"universe = perl\nexecutable = job.pl\noutput = out\ntransfer_input_files = {web.url}/in\n"
        alice.finish(alice.submit(f"{text}output_destination = file://{alice.folder}/far"))
        assert alice.read("out").split() == [str(ALICE)] * 2
        assert (alice.folder / "far/copy").stat().st_uid == ALICE
        job = bob.held(bob.script("cat", f"input = file://{alice.folder}/far/copy"))
        assert job["HoldReason"].endswith("far/copy: Permission denied")


def test_an_upload_is_done_again_after_a_kill_and_the_job_is_not(pool, web):
    condor, web.answers["/out"] = Condor(pool.up("--slots", 1)), [web.stall]
    job_id = condor.script("echo said", f"output = {web.url}/out")
    eventually(lambda: web.requests)
    pool.kill()
    pool.up("--slots", 1)
    assert condor.finish(job_id)["NumJobStarts"] == 1
    assert web.files == {"/out": b"said\n"}


def test_htcondors_own_plugin_works(tmp_path, web):
    if not (plugin := RELEASE / "libexec/condor/curl_plugin").exists():
        missing(f"there is no {plugin}")
    web.files["/in"] = b"data"
    with started(tmp_path, knobs=f"FILETRANSFER_PLUGINS = {plugin}") as pool:
        condor = Condor(pool)
        condor.finish(condor.script("cat", f"input = {web.url}/in\noutput = {web.url}/out"))
        assert web.files["/out"] == b"data"
        assert "ftp" in condor.slots()["slot1"]["HasFileTransferPluginMethods"]
        job = condor.held(condor.script("cat", f"input = {web.url}/missing?key=0123456789"))
        assert "404" in job["HoldReason"]
        assert "0123456789" not in job["HoldReason"]
