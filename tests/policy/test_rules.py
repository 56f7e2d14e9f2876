"""The decisions, on a clock of the test's own."""

import math
from datetime import datetime

import pytest

from gridcondor.classad import ClassAd, parse_ads
from gridcondor.client.holds import will_be_released
from gridcondor.common.job_ids import JobId
from gridcondor.engines.embedded._idle import IdleJobs
from gridcondor.engines.embedded._leases import lease_for
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._stages import Cause, Stage, Stimulus
from gridcondor.engines.embedded._tables import Attempt
from gridcondor.languages import InputError
from gridcondor.languages.submit import NO_HOST, CronSchedule, expand_submit
from gridcondor.messages.common import InvalidJob
from gridcondor.policy import Policy
from gridcondor.scheduler._admission import check_edit

POLICY = JobPolicy(Policy())


def ad(text):
    return parse_ads(f"[{text}]")[0]


def submitted(lines):
    text = f"executable = /bin/true\n{lines}\nqueue"
    return expand_submit(text, source="test", host=NO_HOST, owner="ann", check_files=False).jobs[0]


def test_a_job_without_policy_is_never_reviewed():
    assert not POLICY.concerns(submitted(""))


@pytest.mark.parametrize(
    ("text", "again"),
    [
        ("PeriodicHold = NumJobStarts > 5; NumJobStarts = 1", math.inf),
        ("PeriodicHold = Nope > 5", math.inf),
        ("PeriodicRemove = Age < 0; Age = time() - 5; EnteredCurrentStatus = 1000", 1001),
        ("PeriodicRemove = CurrentTime < 0; EnteredCurrentStatus = 980", 1010),
        ("PeriodicRemove = CurrentTime < 0; EnteredCurrentStatus = 0", 1060),
        ("PeriodicRelease = time() < 0; EnteredCurrentStatus = 0", math.inf),
        ("AllowedJobDuration = 500; LastMatchTime = 900", 1401),
    ],
)
def test_only_what_depends_on_the_clock_is_looked_at_again(text, again):
    assert POLICY.review(Stage.RUNNING, ad(text), 1000) == (None, again)


@pytest.mark.parametrize(("holds", "pause"), [(1, 2), (2, 4), (5, 32), (6, 60), (10**6, 60)])
def test_releases_are_spaced_out(holds, pause):
    job = ad(f"PeriodicRelease = true; NumHolds = {holds}; EnteredCurrentStatus = 1000")
    assert POLICY.review(Stage.HELD, job, 1000) == (None, 1000 + pause)
    assert POLICY.review(Stage.HELD, job, 1000 + pause).stimulus.cause is Cause.RELEASE


@pytest.mark.parametrize(
    ("stage", "cause", "update", "result"),
    [
        (Stage.STARTING, Cause.EVICTED, {}, Cause.EVICTED),
        (Stage.STARTING, Cause.NOT_STARTED, {}, Cause.NOT_STARTED),
        (Stage.STARTING, Cause.EVICTED, {"OutcomeUnknown": True}, Cause.HELD_AT_EVICTION),
        (Stage.SUSPENDED, Cause.EVICTED, {}, Cause.HELD_AT_EVICTION),
        (Stage.RUNNING, Cause.NOT_STARTED, {}, Cause.HELD_AT_EVICTION),
        (Stage.RUNNING, Cause.EXITED, {}, Cause.EXITED),
        (Stage.STOPPING_TO_REMOVED, Cause.EVICTED, {"OutcomeUnknown": True}, Cause.EVICTED),
    ],
)
def test_at_most_once_holds_a_job_only_if_it_may_have_run(stage, cause, update, result):
    assert POLICY.at_end(stage, ad("AtMostOnce = true"), Stimulus(cause, "why", update), 0).cause is result


@pytest.mark.parametrize(
    ("lines", "here", "elsewhere"),
    [("", 0, 2400), ("job_lease_duration = 60", 60, 60), ("job_lease_duration = 0", 0, 20)],
)
def test_which_attempts_have_a_lease(lines, here, elsewhere):
    job, slot = submitted(lines), ad("HasReconnect = true")
    assert [lease_for(job, slot, remote=remote) for remote in (False, True)] == [here, elsewhere]
    assert lease_for(job, ClassAd(), remote=True) == 0


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("cron_minute = *", (2026, 3, 4, 12, 6)),
        ("cron_minute = 5", (2026, 3, 4, 13, 5)),
        ("cron_minute = 10-40/15, 7\ncron_hour = */5", (2026, 3, 4, 15, 7)),
        ("cron_day_of_week = 7", (2026, 3, 8, 0, 0)),
        ("cron_day_of_week = 0\ncron_day_of_month = 6", (2026, 3, 6, 0, 0)),
        ("cron_month = 2\ncron_day_of_month = 29", (2028, 2, 29, 0, 0)),
    ],
)
def test_the_next_time_of_a_cron_schedule(lines, expected):
    schedule = CronSchedule.of(submitted(lines).evaluate)
    assert schedule.next_after(datetime(2026, 3, 4, 12, 5).timestamp()) == datetime(*expected).timestamp()


@pytest.mark.parametrize("text", ["60", "5-1", "*/0", "mon", "1,,2"])
def test_a_bad_cron_field_is_refused_with_its_line(text):
    with pytest.raises(InputError, match=r"test:2: cron_minute: .* from 0 to 59"):
        submitted(f"cron_minute = {text}")


def test_a_cron_job_gets_a_new_time_once_the_last_is_used_or_missed():
    def new_time(text, now):
        stimulus = POLICY.review(
            Stage.IDLE, ad(f'CronMinute = "*"; DeferralTime = 6000; {text}'), now
        ).stimulus
        return stimulus and stimulus.attributes["DeferralTime"]

    assert new_time("", 5990) is new_time("DeferralWindow = 30", 6020) is None
    assert (
        new_time("", 6020)
        == new_time("DeferralWindow = 30; JobCurrentStartExecutingDate = 6000", 6001)
        == 6060
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PeriodicRelease = NumHolds < 3", True),
        ("PeriodicRelease = NumHolds < 2", False),
        ("PeriodicRelease = NumHolds < 3 && Wait > 3600; Wait = time() - EnteredCurrentStatus", True),
        ("PeriodicRelease = NumHolds < 2 && CurrentTime - EnteredCurrentStatus > 60", False),
        ("PeriodicRelease = true; HoldReasonCode = 1", False),
        ("PeriodicRelease = Nope", False),
    ],
)
def test_whether_a_held_job_is_worth_waiting_for(text, expected):
    assert will_be_released(ad(f"NumHolds = 2; EnteredCurrentStatus = 1000; {text}"), 1000, {}) is expected


def test_an_attempt_that_the_first_release_stored_is_read():
    attempt = Attempt.read('["1.0-ab", "gsh://a/Startd", "claim", {"ShouldTransferFiles": "NO"}, "why"]')
    assert (attempt.stop, attempt.lease, attempt.factory) == ("why", 0, None)


def test_each_submitter_has_a_turn_of_their_own():
    idle = IdleJobs()
    for cluster, user in enumerate(["ann", "bob", "ann"]):
        idle.add(JobId(cluster, 0), ClassAd({"User": f"{user}@here"}))
    mark = idle.mark(idle.shapes()[0])
    idle.discard(JobId(0, 0))
    assert idle.next_for(mark, lambda job_id: True) == JobId(2, 0)


@pytest.mark.parametrize(
    ("text", "released"),
    [
        ("NumShadowStarts = 1; HoldReasonCode = 3", False),
        ("NumShadowStarts = 1; HoldReasonCode = 47", False),
        ("NumShadowStarts = 1; HoldReasonCode = 34; ExitBySignal = true", False),
        ("NumShadowStarts = 1; HoldReasonCode = 3; ExitBySignal = false", True),
        ("NumShadowStarts = 1; HoldReasonCode = 13", True),
        ("HoldReasonCode = 3", True),
    ],
)
def test_no_rule_gives_a_second_run_to_a_job_that_is_to_run_at_most_once(text, released):
    job = ad(f"AtMostOnce = true; PeriodicRelease = true; {text}")
    assert bool(POLICY.review(Stage.HELD, job, 1000).stimulus) is will_be_released(job, 1000, {}) is released


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("CronMinute = 5; DeferralWindow = -100000", None),
        ("CronMinute = 5; DeferralWindow = -DeferralTime", None),
        ("CronMinute = random(60)", 25),
        ("CronMinute = Next; Next = (DeferralTime / 60 + 1) % 60; DeferralTime = 0", 25),
        ("CronMonth = 2; CronDayOfMonth = 30", 25),
        (f'CronMinute = "{"1," * 500}1"', 25),
    ],
    ids=range(6),
)
def test_a_cron_job_is_not_given_new_times_without_end(text, code):
    job = ad(text)
    if (stimulus := POLICY.review(Stage.IDLE, job, 6000).stimulus).cause is Cause.SCHEDULE:
        job.update(stimulus.attributes)
        stimulus = POLICY.review(Stage.IDLE, job, 6000).stimulus
    assert (stimulus and stimulus.hold_code) == code


def test_a_deferral_time_that_is_no_number_is_named():
    stimulus = POLICY.review(Stage.IDLE, ad("DeferralTime = Nope"), 6000).stimulus
    assert (stimulus.hold_code, stimulus.reason) == (20, "DeferralTime is Nope, which gives no time")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("allowed_execute_duration = -5", "sets no limit"),
        ('allowed_job_duration = "1h"', "sets no limit"),
        ('job_lease_duration = "long"', "chooses the lease"),
        ("max_retries = -1", "counts no retries"),
        ("deferral_time = 5\ncron_minute = 5", "set the job's time"),
        ("allowed_job_duration = 2 * 60\nmax_retries = 0", None),
    ],
)
def test_a_value_that_can_have_no_effect_is_warned_of(lines, expected):
    text = f"executable = /bin/true\n{lines}\nqueue"
    warnings = expand_submit(text, source="test", host=NO_HOST, owner="ann", check_files=False).warnings
    assert [expected in str(one) for one in warnings] == ([True] if expected else [])


def test_what_the_slot_provides_cannot_be_edited():
    with pytest.raises(InvalidJob, match="MemoryProvisioned is set by the scheduler"):
        check_edit(ad("MemoryProvisioned = 1000000"))
