"""Universes and URLs on a joined worker, with HTCondor's plug-in."""

import contextlib

import pytest

from tests.htcondor.site import RELEASE
from tests.network.support import Cluster, until
from tests.outside import missing
from tests.services.support import Condor
from tests.universes.support import run

pytestmark = pytest.mark.slow


def test_a_job_goes_to_the_one_worker_that_has_its_universe_and_its_plugin(tmp_path, web):
    if not (plugin := RELEASE / "libexec/condor/curl_plugin").exists():
        missing(f"there is no {plugin}")
    (policy := tmp_path / "policy.conf").write_text(f"FILETRANSFER_PLUGINS = {plugin}")
    config = f'[policy]\nfile = "{policy}"\n[startd.universes.shell]\ncommand = ["sh"]\nprobe = []'
    web.files["/in"] = b"data"
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        head = cluster.manager("submit", "execute", slots=1)
        far = cluster.member(slots=1, nat=True, config=config)
        until(lambda: len(cluster.machines()) == 2)
        condor = Condor(head)
        condor.write("script", "cat in; cp in copy")
        text = f"universe = shell\nexecutable = script\noutput = out\ntransfer_input_files = {web.url}/in\n"
        run(condor, f"{text}output_destination = {web.url}")
        assert (condor.read("out"), web.files["/copy"]) == ("data", b"data")
        assert condor.history()[0]["LastRemoteHost"].endswith(far.name)
        assert any("ftp" in slot["HasFileTransferPluginMethods"] for slot in cluster.ads())
        text = f'+UniverseName = "shell"\ninput = {web.url}/missing?key=0123456789'
        job = condor.held(condor.script("cat", text))
        assert "404" in job["HoldReason"]
        assert "0123456789" not in job["HoldReason"]
