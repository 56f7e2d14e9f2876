"""Each kind of job policy, in a real container."""

import time

import pytest

from gridcondor.messages.scheduler import HoldJobs, QueryJobs, ReleaseJobs, RemoveJobs, VacateJobs
from tests.policy.support import NOWHERE, edit, hold_of, logged, shell, story, until_story
from tests.pool import eventually, is_alive
from tests.services.support import attributes

RAN = "Submit Execute Terminated"


@pytest.mark.parametrize(
    ("lines", "runs", "code"),
    [
        ("max_retries = 2", 3, 3),
        ("max_retries = 9\nsuccess_exit_code = 2", 2, 2),
        ("max_retries = 9\nretry_until = ExitCode > 3", 4, 4),
        ("on_exit_remove = NumJobCompletions == 2", 2, 2),
        ("on_exit_remove = Nope\non_exit_hold = Nope\nperiodic_hold = Nope", 1, 1),
    ],
)
def test_a_job_runs_again_until_its_exit_is_accepted(condor, lines, runs, code):
    job_id = condor.submit(shell("echo >> runs; exit `wc -l < runs`", "log = log", lines))
    job = until_story(condor, job_id, f"Submit {'Execute Evicted ' * (runs - 1)}Execute Terminated")
    assert (job["ExitCode"], job["NumJobCompletions"], job["NumJobStarts"]) == (code, runs, runs)
    assert condor.read("log").count("Job terminated and was requeued") == runs - 1


def test_a_job_held_at_its_exit_has_its_outputs_and_is_released_by_its_policy(condor):
    lines = """
        output = out
        should_transfer_files = YES
        on_exit_hold = ExitCode != 0
        on_exit_hold_reason = strcat("code ", ExitCode)
        on_exit_hold_subcode = ExitCode + 4
        periodic_release = NumHolds < 2
    """
    job_id = condor.submit(shell("echo said; exit 3", lines))
    job = until_story(condor, job_id, "Submit Execute Held Released Execute Held")
    assert (hold_of(job), job["ExitCode"], condor.read("out")) == ((3, 7, "code 3"), 3, "said\n")
    assert (
        job["LastReleaseReason"]
        == "The job attribute PeriodicRelease expression 'NumHolds < 2' evaluated to TRUE"
    )


def test_periodic_expressions_act_on_a_running_job_and_at_its_exit(condor):
    after_a_while = "JobStatus == 2 && time() > JobStartDate"
    held = condor.gated("held", f"periodic_hold = {after_a_while}\nperiodic_hold_subcode = 9", running=False)
    removed = condor.gated("removed", f"periodic_remove = {after_a_while}", running=False)
    vacated = condor.gated("vacated", "periodic_vacate = NumJobStarts == 1", running=False)
    at_exit = condor.submit(shell("exit 3", "periodic_remove = ExitCode =?= 3", "max_retries = 5"))
    reason = f"The job attribute PeriodicHold expression '{after_a_while}' evaluated to TRUE"
    assert hold_of(until_story(condor, held, "Submit Execute Held")) == (3, 9, reason)
    assert "PeriodicRemove" in until_story(condor, removed, "Submit Execute Aborted")["RemoveReason"]
    assert "PeriodicVacate" in until_story(condor, vacated, "Submit Execute Evicted Execute")["VacateReason"]
    assert until_story(condor, at_exit, "Submit Execute Aborted")["ExitCode"] == 3
    eventually(lambda: not any(map(is_alive, condor.starts("held") + condor.starts("removed"))))


def test_a_users_hold_is_not_undone_by_policy(condor):
    by_user = condor.submit(NOWHERE + "periodic_release = true")
    condor.call(HoldJobs((by_user,)))
    at_submit = condor.submit(NOWHERE + "periodic_release = true\nhold = true")
    until_story(condor, at_submit, "Submit Held Released")
    assert story(condor, by_user) == "Submit Held"


def test_the_sites_rules_follow_each_edit(condor):
    job_id = condor.submit(NOWHERE + "+Size = 11")
    assert hold_of(condor.held(job_id)) == (26, 4, "size 11")
    edit(condor, job_id, Size=10)
    job = until_story(condor, job_id, "Submit Held Edited Released")
    assert job["ReleaseReason"].startswith("The system macro SYSTEM_PERIODIC_RELEASE expression")
    edit(condor, job_id, Size=101)
    until_story(condor, job_id, "Submit Held Edited Released Edited Held Aborted")


def test_allowed_durations(condor):
    jobs = {kind: condor.gated(kind, f"allowed_{kind}_duration = 3") for kind in ("job", "execute")}
    for (kind, job_id), code in zip(jobs.items(), (46, 47), strict=True):
        job = until_story(condor, job_id, "Submit Execute Held")
        assert hold_of(job) == (code, 0, f"The job exceeded allowed {kind} duration of 00:03")


def test_usage_is_in_the_ad_of_a_running_job_for_its_policy_to_see(condor):
    job_id = condor.gated()
    eventually(lambda: condor.job(job_id).get_int("ResidentSetSize") > 0)
    assert condor.queue(job_id, constraint="NumPids > 0 && MemoryUsage > 0")
    assert story(condor, job_id) == "Submit Execute"
    hungry = condor.gated("hungry", "periodic_hold = JobStatus == 2 && ResidentSetSize > 0", running=False)
    assert condor.held(hungry)["ResidentSetSize"] > 0


def test_suspension_is_told_and_counted(condor, subscriber):
    subscription = subscriber.subscribe(policies="<gc:projection>JobStatus</gc:projection>", to="Scheduler")
    job_id = condor.gated(text="+Naps = true\nlog = log", running=False)
    eventually(lambda: "Suspended" in condor.types(job_id))
    first_releases = ("ClusterId", "ProcId", "JobStatus", "Iwd", "Spooled", "UserLog")
    pages = (
        condor.call(QueryJobs((job_id,), projections=names)) for names in (("JobStatus",), first_releases)
    )
    assert [page.parsed()[0]["JobStatus"] for page in pages] == [7, 2]
    eventually(lambda: "Unsuspended" in condor.types(job_id))
    condor.let_go()
    job = condor.finish(job_id)
    assert story(condor, job_id) == "Submit Execute PolicyViolation Suspended Unsuspended Terminated"
    assert (job["TotalSuspensions"], job["LastSuspensionTime"]) == (1, 0)
    assert job["CumulativeSuspensionTime"] >= 0
    assert logged(condor) == [0, 1, 21, 10, 11, 5]
    notes = subscriber.pull(subscription)
    assert [attributes(note)["JobStatus"] for note in notes] == list("122724")
    assert "SUSPEND" in notes[2].texts("reason")[0]


@pytest.mark.parametrize(("order", "signal"), [(HoldJobs, "USR1"), (RemoveJobs, "USR2"), (VacateJobs, "HUP")])
def test_each_way_of_stopping_has_its_signal(condor, order, signal):
    traps = "; ".join(f"trap 'echo {name} >> got; exit' {name}" for name in ("USR1", "USR2", "HUP"))
    lines = "hold_kill_sig = SIGUSR1\nremove_kill_sig = 12\nkill_sig = HUP"
    job_id = condor.script(f"{traps}; touch ready; sleep 60 & wait", lines)
    eventually((condor.folder / "ready").exists)
    condor.call(order((job_id,)))
    assert eventually(lambda: (condor.folder / "got").exists() and condor.read("got")) == f"{signal}\n"


def test_an_evicted_job_that_is_to_run_at_most_once_waits_for_its_user(condor):
    job_id = condor.gated(text="at_most_once = true")
    condor.call(VacateJobs((job_id,), reason="make room"))
    job = until_story(condor, job_id, "Submit Execute Evicted Held")
    assert hold_of(job) == (3, 0, "The job is to run at most once, and may have run: make room")
    condor.let_go()
    condor.call(ReleaseJobs((job_id,)))
    assert condor.finish(job_id)["NumJobStarts"] == 2


def test_a_job_of_higher_priority_runs_first(condor):
    whole = "request_cpus = 8"
    condor.gated(text=whole)
    jobs = [condor.submit(shell(f"echo {one} >> order", whole, f"priority = {one}")) for one in (1, 3, 2)]
    edit(condor, jobs[0], JobPrio=4)
    condor.let_go()
    for job_id in jobs:
        condor.finish(job_id)
    assert condor.read("order").split() == ["1", "3", "2"]


def test_deferral(condor):
    def claimed():
        return [slot for slot in condor.slots().values() if slot["State"] == "Claimed"]

    now = int(time.time())
    condor.submit(shell("true", f"deferral_time = {now + 3600}"))
    waiting = condor.submit(shell("true", f"deferral_time = {now + 200}"))
    eventually(claimed)
    assert (len(claimed()), condor.job(waiting)["JobStatus"]) == (1, 1)
    condor.call(RemoveJobs((waiting,)))
    eventually(lambda: not claimed())

    start = int(time.time()) + 2
    fixed = condor.submit(shell("date +%s > fixed", f"deferral_time = {start}", "deferral_window = 60"))
    relative = condor.submit(shell("date +%s > relative", "deferral_time = time() + 2"))
    late = condor.submit(shell("true", f"deferral_time = {now - 50}", "deferral_window = 600"))
    missed = condor.submit(shell("true", f"deferral_time = {now - 50}"))
    for job_id in (fixed, relative, late):
        until_story(condor, job_id, RAN)
    assert min(int(condor.read("fixed")), int(condor.read("relative"))) >= start
    assert condor.held(missed)["HoldReasonCode"] == 20


def test_a_cron_job_runs_at_its_time_and_is_given_the_next(condor):
    job_id = condor.submit(
        shell("true", "cron_minute = *", "cron_window = 600", "on_exit_remove = false", "hold = true")
    )
    last_minute = int(time.time()) // 60 * 60
    edit(condor, job_id, DeferralTime=last_minute)
    condor.call(ReleaseJobs((job_id,)))
    eventually(lambda: condor.job(job_id).get_int("NumJobCompletions"))
    next_time = eventually(lambda: (one := condor.job(job_id)["DeferralTime"]) > last_minute and one)
    assert next_time % 60 == 0
    never = condor.submit(shell("true", "cron_month = 2", "cron_day_of_month = 30"))
    assert condor.held(never)["HoldReasonCode"] == 25
