"""When probes run, what they cost a worker that has no use for them, and what they leave behind."""

import asyncio
import os
import signal

import pytest

from gridcondor.analysis import Analyst, Verdict
from gridcondor.classad import ClassAd, parse_expr
from gridcondor.universes import Unusable, worker
from gridcondor.universes.worker import Universes
from gridcontainer.client import LONGEST_WAIT_SECONDS
from tests.accounts.conftest import make_pool, new_site  # noqa: F401
from tests.accounts.support import SETTINGS
from tests.pool import eventually
from tests.services.support import Condor

RELEASE = 'IMPLEMENTOR="Acme"\nJAVA_VERSION="1.8.0_392"\n'


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A PATH of stand-ins, which note that they were run and then fail."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("java", "podman", "apptainer"):
        (folder / name).write_text(f"#!/bin/sh\necho {name} >> {tmp_path}/ran; test -e {tmp_path}/mended")
        (folder / name).chmod(0o755)
    (tmp_path / "release").write_text(RELEASE)
    (tmp_path / "ran").touch()
    monkeypatch.setenv("PATH", str(folder))
    return tmp_path


def universes_of(site, **tables):
    return Universes(
        {"standard": False, **tables}, lambda knob: "", lambda: str(site / "probe"), lambda: None
    )


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def test_a_jvm_is_described_without_being_started(site):
    ad = (universes := universes_of(site)).attributes()
    assert (ad["JavaVendor"], ad["JavaVersion"], ad["JavaSpecificationVersion"]) == (
        "Acme",
        "1.8.0_392",
        "1.8",
    )
    assert "java" not in ad["PendingAttributes"].lower()
    assert min(universes.known(name).probe_after for name in ("java", "container", "docker")) >= 60
    (site / "release").unlink()
    assert "JavaVersion" in (universes := universes_of(site)).attributes()["PendingAttributes"]
    assert universes.known("java").probe_after == 5
    assert (site / "ran").read_text() == ""


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("SingularityVersion", Verdict.LATER),
        ("DockerVersion", Verdict.LATER),
        ("DockerMisspelt", Verdict.NEVER),
    ],
)
def test_a_job_waits_for_just_the_attributes_that_a_probe_will_give(site, name, verdict):
    slot = ClassAd({**universes_of(site).attributes(), "Requirements": True})
    job = ClassAd({"Requirements": parse_expr(f"TARGET.{name} =!= undefined")})
    assert Analyst([slot]).analyse(job).verdict is verdict


@pytest.mark.parametrize("named", [True, False])
def test_a_universe_is_probed_when_it_is_named_or_needed_and_comes_back_once_mended(site, monkeypatch, named):
    monkeypatch.setattr(worker, "_FIRST_RETRY_SECONDS", 0.02)

    async def live():
        universes = universes_of(site, **{"java": True} if named else {})
        running = asyncio.create_task(universes.run())
        if not named:
            with pytest.raises(Unusable, match="exited with 1"):
                await universes.check("java")
        await until(lambda: universes.attributes().get("OfflineUniverses") == "java")
        (site / "mended").touch()
        await until(lambda: universes.ready("java"))
        running.cancel()

    asyncio.run(live())
    assert set((site / "ran").read_text().split()) == {"java"}


@pytest.mark.slow
def test_the_folder_of_a_probe_that_was_cut_short_goes_at_the_next_start(new_site):  # noqa: F811
    pool, noted = new_site, new_site.scratch / "pid"
    program = pool.write("podman", f"#!/bin/sh\necho $$ > {noted}; exec sleep 60", executable=True)
    policy = pool.write("policy.conf", f"PODMAN = {program}")
    settings = f'{SETTINGS}[policy]\nfile = "{policy}"\n[startd.universes]\ndocker = false\n'
    pool.configure(settings + 'container.runtimes = ["podman"]')
    pool.up("--slots", 1)
    pid = int(eventually(lambda: noted.exists() and noted.read_text()))
    pool.kill()
    os.kill(pid, signal.SIGKILL)
    (left,) = pool.scratch.glob("*/proc")
    pool.configure(settings + "container = false")
    pool.up("--slots", 1)
    eventually(lambda: not left.parent.exists())


@pytest.mark.slow
def test_a_job_is_not_kept_waiting_or_blamed_for_what_a_probe_finds(pool):
    gate = f"until test -e {pool.folder}/open; do sleep 0.05; done"
    pool.configure(f"""
        [startd.universes]
        late = {{ command = ["sh"], probe = ["-c", "{gate}; echo 1.0"] }}
        broken = {{ command = ["sh"], probe = ["-c", "{gate}; exit 1"] }}
    """)
    condor = Condor(pool.up("--slots", 1))
    job_id = condor.script("true", '+UniverseName = "broken"')
    eventually(lambda: condor.job(job_id)["JobStatus"] == 2)
    pool.write("job.sub", 'shell = true\nrequirements = LateVersion == "2.0"\nqueue')
    with pool.popen("run", "job.sub") as run:
        try:
            assert any("may later" in line for line in run.stderr)
            pool.write("open", "")
            assert run.wait(LONGEST_WAIT_SECONDS * 0.75) == 1
        finally:
            run.kill()
        assert "can never match" in run.stderr.read()
    eventually(lambda: "ShadowException" in condor.types(job_id))
    assert "NumShadowExceptions" not in condor.job(job_id)
