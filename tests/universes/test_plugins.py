"""Universes from settings and from packages: found, advertised, matched on, probed and withdrawn."""

import sys
import textwrap

import pytest

from gridcondor.messages.scheduler import Submit
from gridcondor.startd._settings import StartdSettings
from gridcontainer.settings import Settings, SettingsError
from tests.outside import need_program
from tests.pool import eventually
from tests.universes.support import run, started

PACKAGE = """
    from dataclasses import replace

    from gridcondor.universes import Broken, Command, Hold, Result, Universe, output_of

    class Timed(Universe):
        options = ("folder",)
        reports = ("verdict",)

        def __init__(self, setup):
            super().__init__(setup)
            self.folder, self.unit = setup.options["folder"], setup.knob("TIMED_UNIT")

        async def probe(self):
            await output_of("/bin/sh", "-c", f"! cat {self.folder}/trouble 2>/dev/null")
            return {"TimedUnit": self.unit}

        def launch(self, launch):
            if launch.job.get_bool("Unfit"):
                raise ValueError("the job is unfit")
            return replace(
                launch,
                argv=("/bin/sh", f"{launch.private}/wrapper", *launch.argv),
                environment={**launch.environment, "VERDICT": f"{launch.private}/verdict"},
                files={"wrapper": b'echo wrapped; exec "$@"'},
            )

        def judge(self, end):
            verdicts = {"broken\\n": Broken(end.summary), "hold\\n": Hold(end.summary, 6, 9)}
            return verdicts.get(end.reports.get("verdict"), Result(exit_code=0))

        def cleanup(self, job, attempt):
            return [Command(("/bin/sh", "-c", f"echo $JOB >> {self.folder}/cleaned"), {"JOB": attempt})]
"""
TIMED = '+UniverseName = "timed"\n'


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    root = tmp_path_factory.mktemp("plugins")
    (package := root / "site" / "timed-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: timed\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[gridcontainer.universes]\ntimed = timed:Timed\nlost = lost:Lost"
    )
    (package.parent / "timed.py").write_text(textwrap.dedent(PACKAGE))
    settings = f"""
        [startd.universes]
        container = false
        docker = false
        java = false
        python.command = ["{sys.executable}", "-S"]
        timed.folder = "{root}"
        julia.command = ["no-such-julia"]
        [startd.universes.Shell]
        command = ["sh", "-e"]
        probe = ["-c", "echo version $EDITION"]
        environment = {{ EDITION = "1.2" }}
    """
    with started(root, settings, "TIMED_UNIT = ms", {"PYTHONPATH": str(package.parent)}) as pool:
        yield pool


def test_a_slot_lists_what_it_has_and_why_it_lacks_the_rest(condor):
    slot = eventually(condor.slots)["slot1"]
    offered = set(slot["Universes"].split(","))
    assert offered >= {"vanilla", "local", "scheduler", "parallel", "python", "shell", "timed"}
    assert offered.isdisjoint({"java", "docker", "julia", "lost"})
    assert "HasJava" not in slot
    assert slot["JuliaOfflineReason"] == "there is no program no-such-julia"
    assert "No module named 'lost'" in slot["LostOfflineReason"]


@pytest.mark.parametrize(
    ("universe", "script"),
    [("python", "import sys; print(sys.argv[1]); sys.exit(3)"), ("perl", 'print "$ARGV[0]\\n"; exit 3')],
)
@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_a_script_needs_neither_a_first_line_nor_a_mode(condor, universe, script, transfer):
    need_program("perl")
    condor.write("script", script)
    text = f"universe = {universe}\nexecutable = script\narguments = word\noutput = out\n"
    assert condor.wait(condor.submit(f"{text}should_transfer_files = {transfer}")).exit_code == 3
    assert condor.read("out") == "word\n"
    assert eventually(lambda: condor.slots()["slot1"].get(f"{universe}Version"))[0] in "35"


def test_a_sites_own_universe_needs_no_python(condor):
    condor.write("script", 'echo "$EDITION $1"; false; echo "not with -e"')
    said = run(condor, "universe = shell\nexecutable = script\narguments = a\noutput = out", expect=1)
    assert "exited with code 1" in said
    assert condor.read("out") == "1.2 a\n"
    eventually(lambda: condor.slots()["slot1"].get("ShellVersion") == "1.2")
    text = "universe = Shell\nexecutable = /dev/null\nrequirements = HasShell"
    condor.finish(*condor.call(Submit(submit_text=text)).job_ids)


def test_a_job_is_told_that_no_worker_has_its_universe(condor):
    text, words = (
        "universe = julia\nexecutable = /bin/true",
        "universe = julia: no worker has the julia universe (",
    )
    assert "there is no program no-such-julia); the job will wait" in run(condor, text, verb="submit")
    said = condor.pool.cli("why").stdout
    assert "can never match" in said
    assert words in said
    assert "rejects" not in said


def test_a_dry_run_knows_the_universes_of_a_home_that_has_no_container(pool):
    pool.configure('[startd.universes.R]\ncommand = ["Rscript"]')
    pool.write("job.sub", "universe = $(u)\nexecutable = a.R\nqueue")
    (ad,) = pool.json("submit", "job.sub", "u=R", "--dry-run")
    assert (ad["JobUniverse"], ad["UniverseName"]) == (5, "r")
    said = pool.cli("submit", "job.sub", "u=jaba", "--dry-run", expect=2).stderr
    assert said.startswith("job.sub:1: universe: 'jaba' is not one of")
    assert "did you mean java?" in said


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("R = {}", "it needs command"),
        ("perl.comand = []", "has no setting comand"),
        ("vanilla = false", "every worker has it"),
    ],
)
def test_a_bad_description_is_refused_with_its_line(tmp_path, table, cause):
    (path := tmp_path / "config.toml").write_text(f"[startd.universes]\n{table}")
    with pytest.raises(SettingsError, match=rf"config.toml:2: startd.universes.\w+: .*{cause}"):
        Settings(path).table("startd", StartdSettings)


def test_a_package_starts_and_judges_its_jobs(condor):
    assert condor.finish(condor.script("exit 7", TIMED + "should_transfer_files = YES"))
    assert condor.read("out") == "wrapped\n"
    assert {path.name for path in condor.folder.iterdir()} == {"job.sh", "out", "err"}
    eventually(lambda: condor.slots()["slot1"].get("TimedUnit") == "ms")

    held = condor.held(condor.script("echo hold > $VERDICT; echo why >&2; exit 2", TIMED))
    assert (held["HoldReason"], held["HoldReasonCode"], held["HoldReasonSubCode"]) == (
        "exited with 2: why",
        6,
        9,
    )
    assert condor.held(condor.script("true", TIMED + "+Unfit = true"))["HoldReason"] == "the job is unfit"


def test_a_package_cleans_up_after_a_job_that_is_removed(condor):
    job_id = condor.gated(text=TIMED)
    condor.clear()
    assert f"{job_id}-" in (condor.pool.folder.parent / "cleaned").read_text()


def test_a_job_that_may_have_run_is_not_repeated_if_it_is_to_run_at_most_once(condor):
    held = condor.held(condor.script("echo broken > $VERDICT", TIMED + "at_most_once = true"))
    assert (held["NumJobStarts"], held["HoldReasonCode"]) == (1, 3)


def test_a_universe_that_breaks_is_withdrawn_and_the_job_has_no_result(condor):
    """Last, since the universe stays withdrawn."""
    trouble = condor.pool.folder.parent / "trouble"
    condor.write("job.sh", f"#!/bin/sh\necho broken > $VERDICT; echo no licence > {trouble}", executable=True)
    said = run(condor, "universe = timed\nexecutable = job.sh", expect=1)
    assert "the timed universe failed on this worker" in said
    assert "no worker has the timed universe" in said
    assert condor.slots()["slot1"]["TimedOfflineReason"].endswith("exited with 1: no licence")
    assert "ExitCode" not in condor.history(limit=1)[0]
