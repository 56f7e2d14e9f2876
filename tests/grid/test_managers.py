"""The grid manager, with `fork` and with a job manager from another package."""

import re
import textwrap

import pytest

from gridcondor.messages import gram
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import CONDOR, Ad
from gridcondor.messages.execution import Tail
from gridcontainer.messages import ogsi
from tests.pool import ROOT, Pool, eventually, is_alive
from tests.services.support import Condor

FORK = "universe = grid\ngrid_resource = fork\n"
# The manual's example, but for a folder that can be away.
FLAKY = """
class Flaky(Dropbox):
    async def submit(self, job):
        if job.ad.get_bool("Unfit"):
            raise Refused("the job is unfit", 6, 9)
        return await super().submit(job)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pool = Pool(root := tmp_path_factory.mktemp("managers"))
    (package := root / "site" / "dropbox-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: dropbox\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[gridcontainer.jobmanagers]\ndropbox = dropbox:Flaky")
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/job-managers.md").read_text())[1]
    (package.parent / "dropbox.py").write_text(example + textwrap.dedent(FLAKY))
    pool.environment["PYTHONPATH"] = str(package.parent)
    pool.write(package.parent / "podman", "#!/bin/sh\nexit 1\n", executable=True)
    pool.environment["PATH"] = f"{package.parent}:{pool.environment['PATH']}"
    pool.configure("[grid]\npoll_interval = 0.1\nmax_jobs = 2\nmanagers.lsf = false")
    yield pool.up("--slots", 1)
    pool.close()


@pytest.fixture
def condor(site, tmp_path):
    yield (condor := Condor(site, tmp_path))
    condor.clear()


def dropped(condor, text=""):
    return condor.submit(
        f"universe = grid\ngrid_resource = dropbox {condor.folder}/box\nexecutable = x\n{text}"
    )


def test_fork_does_not_advertise_a_container_runtime_that_nothing_has_tried(site):
    listed = (
        one.decode(gram.JobManagerInfo)
        for one in site.client.service_data(gram.FACTORY, CONDOR["jobManager"])
    )
    (kinds,) = (one.job_types for one in listed if one.name == "fork")
    assert {"single", "container", "docker"}.intersection(kinds) == {"single"}


def test_fork_needs_no_slot_and_the_queue_keeps_files_log_and_retries(condor):
    condor.write("in", "given\n")
    job_id = condor.script(
        f'cat in; pwd > made; [ -e "{condor.folder}/again" ] || ! touch "{condor.folder}/again"',
        FORK + 'transfer_input_files = in\ntransfer_output_remaps = "made = kept"\n'
        "request_cpus = 99\nmax_retries = 1\nlog = log",
    )
    job = condor.finish(job_id)
    assert (condor.read("out"), job["NumJobStarts"], job["GridJobId"][:5]) == ("given\n", 2, "fork ")
    assert re.findall(r"(?m)^\d+", condor.read("log")) == ["000", "027", "001", "004", "027", "001", "005"]
    scratch = condor.folder.joinpath(condor.read("kept").strip())
    eventually(lambda: not scratch.parent.exists())


def test_a_plug_in_is_waited_for_through_an_outage_and_gets_unknown_attributes(condor):
    job_id = dropped(condor, '+GridAttributes = [colour = "a $(DOLLAR)b"]')
    eventually(lambda: "GridResourceUnavailableTime" in condor.job(job_id))
    (box := condor.folder / "box").mkdir()
    order = eventually(lambda: next(box.glob("*.job"), None))
    eventually(lambda: condor.job(job_id).get("GridJobStatus") == "PENDING")
    assert (condor.job(job_id)["JobStatus"], 'colour = "a $b"' in order.read_text()) == (1, True)
    (draft := box / "draft").write_text("0")
    draft.rename(order.with_suffix(".exit"))
    assert "GridResourceUnavailableTime" not in condor.finish(job_id)
    assert condor.types(job_id)[1:] == [
        "GridResourceDown",
        "GridSubmit",
        "GridResourceUp",
        "Execute",
        "Terminated",
    ]
    eventually(lambda: not any(box.iterdir()))


@pytest.mark.parametrize(
    ("text", "words", "code"),
    [
        ("grid_resource = dropbox /\n+Unfit = true", "the job is unfit", 6),
        ("grid_resource = dropbox", "name one folder", 0),
        ("grid_resource = batch sge", "no job manager 'sge' here; there are", 0),
        ("grid_resource = lsf", "turned off", 0),
        ("grid_resource = fork\ngrid_job_type = cobol", "cannot run a job of type cobol; it has single", 0),
        ("grid_resource = fork", "cannot execute", 6),
    ],
)
def test_a_refusal_holds_the_job(condor, text, words, code):
    job = condor.held(condor.submit(f"universe = grid\nexecutable = absent\n{text}"))
    assert (words in job["HoldReason"], job["HoldReasonCode"], job["NumSystemHolds"]) == (True, code, 1)


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("batch_queue = q\ngrid_shell = true\nrank = Mips", ["batch_queue", "grid_shell"]),
        (f"{FORK}batch_project = p\nrequirements = Mips > 1", ["batch_project", "requirements"]),
        (f"{FORK}request_cpus = 2\nrequest_disk = 1G\nkill_sig = 3", ["request_disk"]),
        ("universe = grid\ngrid_resource = batch pbs\nbatch_queue = q\nkill_sig = 3", ["kill_sig"]),
        ("universe = grid\ngrid_resource = batch pbs", []),
    ],
)
def test_a_command_that_the_jobs_place_ignores_is_pointed_out(condor, text, commands):
    ads = tuple(Ad(text=ad) for ad in condor.ads_of(f"executable = x\n{text}\nqueue 2"))
    warnings = condor.call(messages.Submit(jobs=ads, hold=True)).warnings
    assert [warning.split()[1] for warning in warnings] == commands


@pytest.mark.slow
def test_a_dry_run_points_them_out_too(condor):
    file = condor.write("job.sub", f"{FORK}executable = x\nrank = Mips\nqueue 2")
    said = condor.pool.cli("submit", "--dry-run", file).stderr
    assert said == "warning: rank has no effect on a job that goes to fork\n"


def test_fork_stops_a_job_with_the_signal_for_the_occasion(condor):
    body = "trap 'echo asked; exit' USR1; touch began; while :; do sleep 0.02; done"
    job_id = condor.script(body, f"{FORK}remove_kill_sig = SIGUSR1")
    eventually((condor.folder / "began").exists)
    condor.call(messages.RemoveJobs((job_id,)))
    condor.until_gone(job_id)
    assert condor.read("out") == "asked\n"


@pytest.mark.slow
def test_jobs_past_the_limit_wait_by_priority_and_are_steered_like_any(condor):
    first, second = (condor.gated(name, FORK + "output = out") for name in "ab")
    low, high = (
        condor.gated(name, f"{FORK}priority = {rank}", running=False) for rank, name in enumerate("cd")
    )
    assert "grid.max_jobs" in condor.pool.cli("why", low).stdout
    assert condor.call(messages.TailJob(first, wait=10)).data == b"waiting\n"
    condor.call(messages.HoldJobs((first,)))
    condor.until_started(high, "d")
    assert (is_alive(condor.starts("a")[0]), condor.starts("c")) == (False, [])
    assert "NumSystemHolds" not in condor.held(first)
    condor.call(messages.RemoveJobs((second, low, high)))
    condor.call(messages.ReleaseJobs((first,)))
    condor.until_started(first, "a", times=2)


@pytest.mark.slow
def test_fork_jobs_outlive_a_kill_and_down_vacates_them_but_not_those_elsewhere(condor):
    (box := condor.folder / "box").mkdir()
    away, ended, going = dropped(condor), condor.gated("a", FORK), condor.gated("b", FORK)
    removed = dropped(condor)
    eventually(lambda: all("GridJobId" in condor.job(one) for one in (away, removed)))
    box.rename(elsewhere := condor.folder / "elsewhere")
    condor.call(messages.RemoveJobs((removed,)))
    condor.until_gone(removed)
    condor.pool.kill()
    condor.let_go("a")
    condor.pool.up("--slots", 1)
    assert (condor.finish(ended)["NumJobStarts"], len(condor.starts("a"))) == (1, 1)
    condor.pool.cli("down")
    assert not is_alive(condor.starts("b")[0])
    elsewhere.rename(box)
    condor.pool.up("--slots", 1)
    condor.until_started(going, "b", times=2)
    eventually(lambda: [path.name.partition("-")[0] for path in box.iterdir()] == [away])
    assert condor.types(away).count("GridSubmit") == 1


@pytest.mark.slow
def test_a_private_scheduler_has_grid_jobs_of_its_own(condor):
    private = Condor(condor.pool, condor.folder)
    handle = condor.call(ogsi.CreateService(), "SchedulerFactory").locator.handles[0]
    private.call = lambda request, service=handle: condor.call(request, service)
    job_id = private.gated("gate", FORK + "grid_shell = true\noutput = out")
    assert condor.call(Tail(wait=10), private.job(job_id)["StarterHandle"]).data == b"waiting\n"
    private.call(ogsi.Destroy())
    assert not is_alive(private.starts()[0])
    assert [path.name for path in condor.pool.home.path.glob("grid-*/*")] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("[grid]\nmanagers.slurm.queue = 1", "config.toml:2: grid.managers.slurm: it has no setting queue"),
        ('[container]\nengine = "lsf"', "config.toml:2: container.engine: lsf's commands are not on PATH"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(pool, settings, words):
    pool.configure(settings)
    assert words in pool.cli("up", "--detach", expect=2).stderr
