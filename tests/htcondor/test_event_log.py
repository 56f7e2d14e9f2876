"""No event is lost or told twice while the EVENT_LOG has it. Otherwise a Gap says so."""

import pytest

from gridcondor.messages import scheduler as messages
from tests.contract.support import Submitter
from tests.htcondor.support import retried, stories
from tests.pool import eventually, is_alive

NEVER = "executable = /bin/true\nrequirements = false\n"
RAN = ["Submit", "Execute", "Terminated"]
STEERED = ["Submit", "Held", "Released", "Aborted"]
CODES = {"condor_hold": "012", "condor_release": "013", "condor_rm": "009"}


def steer(site, jobs, *commands):
    """The schedd logs a change a little later, and not at all if another has overtaken it."""
    cluster = int(jobs[0].partition(".")[0])
    for command in commands:
        site.run(command, cluster)
        line = f"\n{CODES[command]} ({cluster:03}."
        eventually(lambda line=line: site.event_log.read_text().count(line) == len(jobs))


def steered(site, count):
    """Jobs that come and go without the container, and write four events each."""
    jobs = site.submit(f"{NEVER}queue {count}")
    steer(site, jobs, *CODES)
    eventually(lambda: not site.queue())
    return jobs


def rotated(site):
    """The stories of jobs that fill the log and have it rotated, which only a running job's shadow does."""
    jobs, log = steered(site, 30), site.event_log.stat().st_ino
    (job,) = site.submit("executable = /bin/true\nqueue")
    eventually(lambda: not site.queue())
    assert site.event_log.stat().st_ino != log
    return dict.fromkeys(jobs, STEERED) | {job: RAN}


def until_told(condor, jobs, last):
    eventually(lambda: {event.job_id for event in condor.events() if event.type == last}.issuperset(jobs))


def test_kills_of_the_container_and_rotations_lose_and_repeat_nothing(alone):
    condor = alone(rotate_at=10_000)
    pool, site = condor.pool.up(), condor.pool.site
    expected = rotated(site)
    until_told(condor, list(expected)[-1:], "Terminated")
    before = condor.events()

    pool.kill()
    expected |= rotated(site) | rotated(site)
    pool.up()
    # This kill comes while it reads.
    jobs = site.submit(f"{NEVER}queue 150")
    eventually(lambda: jobs[0] in stories(condor))
    steer(site, jobs, "condor_hold")
    pool.kill()
    steer(site, jobs, "condor_release", "condor_rm")
    pool.up()

    until_told(condor, jobs, "Aborted")
    assert stories(condor) == expected | dict.fromkeys(jobs, STEERED)
    assert condor.events()[: len(before)] == before


def test_restarts_of_the_schedd_lose_and_repeat_nothing(alone):
    condor = alone()
    site = condor.pool.up().site
    running, waiting = condor.gated(), condor.submit(NEVER)
    condor.call(messages.HoldJobs((waiting,)))
    site.kill_schedd()
    retried(lambda: condor.call(messages.ReleaseJobs((waiting,))))
    condor.let_go()
    retried(lambda: condor.finish(running))
    site.stop_schedd()
    site.start_schedd()
    retried(lambda: condor.call(messages.RemoveJobs((waiting,))))
    until_told(condor, [waiting], "Aborted")
    assert stories(condor) == {running: RAN, waiting: STEERED}
    assert len(condor.starts()) == 1


def test_events_that_were_rotated_away_give_a_gap(alone):
    condor = alone("EVENT_LOG_MAX_ROTATIONS = 1\nHISTORY =", rotate_at=10_000)
    pool, site = condor.pool.up(), condor.pool.site
    ended = condor.submit(NEVER)
    until_told(condor, [ended], "Submit")
    pool.kill()
    site.run("condor_rm", ended)
    for _ in range(2):
        rotated(site)
    pool.up()
    eventually(lambda: "Gap" in [event.type for event in condor.events()])
    assert condor.wait(ended).state.value == "Removed"
    assert (last := condor.job(ended))["EnteredCurrentStatus"] >= last["QDate"]
    later = steered(site, 1)
    until_told(condor, later, "Aborted")
    assert stories(condor)[later[0]] == STEERED


def test_without_an_event_log_queries_stand_in_and_a_gap_follows_a_restart(alone):
    condor = alone(event_log=False, keys={"poll": 0.2})
    pool = condor.pool.up()
    seen, unseen = condor.gated("seen", running=False), condor.gated("unseen", running=False)
    condor.until_started(seen, "seen")
    condor.let_go("seen")
    condor.finish(seen)
    assert stories(condor)[seen] == RAN
    condor.until_started(unseen, "unseen")
    after = condor.events()[-1].sequence

    pool.kill()
    condor.let_go("unseen")
    eventually(lambda: not is_alive(condor.starts("unseen")[0]) and not pool.site.queue())
    pool.up()
    condor.finish(unseen)
    assert "Gap" in [event.type for event in condor.call(messages.GetEvents(after)).events]
    assert stories(condor)[unseen] == RAN


@pytest.mark.parametrize("name", ["EventLgo", "SchedLog"])
def test_a_wrong_path_for_the_log_is_told_and_queries_stand_in(shared, fronts, name):
    site = shared.pool.site
    condor = Submitter(fronts(site, event_log=str(site.folder / "log" / name), poll=0.2).up())
    job = condor.submit(NEVER)
    eventually(lambda: any(name in one for one in condor.data("Scheduler", "unsupported", str)))
    condor.call(messages.HoldJobs((job,)))
    assert condor.wait(job).state.value == "Held"
    assert "Gap" in [event.type for event in condor.events()]
