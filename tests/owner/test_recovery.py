"""Leases, and what outlasts a container's death."""

import os
import signal
import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages.claims import ClaimOnDemand, DrainJobs, NotifyMatch
from gridcondor.messages.common import FileInfo
from gridcondor.messages.execution import (
    LEASE_ATTRIBUTE,
    Ending,
    FollowJob,
    GetStatus,
    NoticeType,
    Phase,
    Progress,
    StartJob,
    Vacate,
)
from gridcondor.starter import Starter
from gridcondor.starter._lease import Lease
from gridcontainer.messages import ogsi
from gridcontainer.soap import OGSI
from tests.owner.support import FAMILY, UNTIL_TOLD
from tests.pool import eventually, is_alive
from tests.services.support import creation

pytestmark = pytest.mark.slow


def leased(machine, seconds, script=FAMILY):
    return machine.start(script, running=False, **{LEASE_ATTRIBUTE: seconds})


def follow(job, until):
    progress = job.call(FollowJob())
    while not until(progress):
        progress = job.call(FollowJob(progress.status.phase, 60, stamp=progress.stamp))
    return progress


def test_a_leased_job_that_no_one_follows_never_starts(machine):
    job = leased(machine, 0.5)
    job.call(FollowJob(stamp=1e18))
    assert (job.outcome().ending, job.outcome().update["LeaseExpired"]) == (Ending.EVICTED, True)
    assert job.pids == []


def test_the_stamp_that_comes_with_a_new_starter_starts_its_job(machine):
    job = ClassAd({"Cmd": "/bin/true", "Iwd": str(machine.pool.folder), LEASE_ATTRIBUTE: 60})
    first = machine.startd(creation(StartJob(job, "stamped", transfer=False))).extensibility_output
    progress = first.value.decode(Progress)
    assert progress.status.phase is Phase.STAGING_IN
    machine.call(FollowJob(stamp=progress.stamp), "Starter/stamped")
    outcome = eventually(lambda: machine.call(GetStatus(), "Starter/stamped").outcome)
    machine.call(ogsi.Destroy(), "Starter/stamped")
    assert outcome.ending is Ending.EXITED


def test_a_long_lease_waits_only_a_minute_for_its_first_echo():
    lease = Lease.of(ClassAd({LEASE_ATTRIBUTE: 2400}), now=100)
    assert lease.ends == 160
    assert (lease.renew(101, now=102), lease.ends) == (True, 2501)


def test_late_copies_of_its_calls_do_not_run_an_attempt_again(machine):
    runs = machine.pool.folder / "runs"
    job = {"Cmd": "/bin/sh", "Args": "runs.sh", "Iwd": str(machine.pool.folder), LEASE_ATTRIBUTE: 3}
    machine.pool.write("runs.sh", "echo ran >> runs")
    order = creation(StartJob(ClassAd(job), "copied", transfer=False))
    starter = SimpleNamespace(call=lambda request: machine.call(request, "Starter/copied"))
    machine.startd(order)
    stamp = follow(starter, lambda progress: progress.status.outcome).stamp
    starter.call(ogsi.Destroy())

    machine.startd(order)
    starter.call(FollowJob(stamp=stamp))
    outcome = eventually(lambda: starter.call(GetStatus(Phase.STAGING_IN, 30)).outcome)
    starter.call(ogsi.Destroy())
    assert (outcome.ending, runs.read_text()) == (Ending.EVICTED, "ran\n")


def test_a_late_copy_of_an_order_with_no_lease_is_refused(machine):
    machine.pool.write("once.sh", "echo ran >> once")
    job = {"Cmd": "/bin/sh", "Args": "once.sh", "Iwd": str(machine.pool.folder)}
    order = creation(StartJob(ClassAd(job), "unleased", transfer=False))
    machine.startd(order)
    eventually(lambda: machine.call(GetStatus(Phase.RUNNING, 30), "Starter/unleased").outcome)
    machine.call(ogsi.Destroy(), "Starter/unleased")
    with pytest.raises(ogsi.ServiceHasTerminated, match="the attempt unleased has ended"):
        machine.startd(order)
    assert (machine.pool.folder / "once").read_text() == "ran\n"


def test_a_starter_that_takes_over_accepts_the_stamps_of_the_last():
    lease = Lease.of(ClassAd({LEASE_ATTRIBUTE: 2400}), now=100, taken_over=True)
    assert (lease.renew(90, now=102), lease.ends) == (True, 2490)


@pytest.mark.parametrize(("lease", "kept"), [(20, 2400), (7200, 7200)])
def test_a_result_is_kept_for_a_whole_lease(machine, lease, kept):
    job = leased(machine, lease, "exit 3")
    began = time.time()
    follow(job, lambda progress: progress.status.outcome)
    (ends,) = machine.pool.client.service_data(job.path, OGSI["terminationTime"])
    assert began - 1 <= ends.decode(ogsi.TerminationTime).before - kept <= time.time() + 1


def test_notices_are_numbered_upwards_across_a_restart_with_the_clock_set_back(monkeypatch):
    now, numbers = time.time(), []
    for moment in (now, now - 86_400):
        monkeypatch.setattr(time, "time", lambda moment=moment: moment)
        monkeypatch.setattr(time, "time_ns", lambda moment=moment: int(moment * 1e9))
        starter = Starter(MagicMock(), "attempt")
        starter._started = ClassAd({"JobCurrentStartDate": int(now)})
        starter.tell(NoticeType.SUSPENDED)
        numbers += [notice.number for notice in starter._notices]
    assert now * 1e6 < numbers[0] < numbers[1]


def test_a_starter_that_waits_for_a_silent_shadow_can_still_be_vacated(machine):
    shadow = machine.slots()["slot1"]["MyAddress"].replace("Startd", "Shadow/silent")
    order = StartJob(ClassAd({"Cmd": "/bin/true"}), "waiter", shadow=shadow, inputs=(FileInfo("input", 1),))
    machine.pool.cli("master", "stop", "ShadowFactory")
    try:
        machine.startd(creation(order))
        assert machine.call(GetStatus(Phase.STAGING_IN, 0.3), "Starter/waiter").phase is Phase.STAGING_IN
        machine.call(Vacate("enough"), "Starter/waiter")
        assert machine.call(GetStatus(Phase.STAGING_IN, 30), "Starter/waiter").outcome.reason == "enough"
    finally:
        machine.pool.cli("master", "start", "ShadowFactory")


def test_a_result_outlasts_its_lease_and_old_stamps_renew_nothing(machine):
    done, job = leased(machine, 2, "exit 3"), leased(machine, 2)
    follow(done, lambda progress: progress.status.outcome)
    last = follow(job, lambda progress: progress.status.phase is Phase.RUNNING)
    assert eventually(lambda: job.call(FollowJob(Phase.RUNNING, 1, stamp=last.stamp)).status.outcome)
    assert done.outcome().update["ExitCode"] == 3


def test_a_lease_lasts_while_renewed_and_ends_though_the_container_is_frozen(machine):
    job = leased(machine, 2)
    began = job.call(FollowJob()).stamp
    assert follow(job, lambda progress: progress.stamp > began + 3).status.phase is Phase.RUNNING
    os.kill(container := machine.pool.home.address().pid, signal.SIGSTOP)
    try:
        eventually(lambda: not any(map(is_alive, job.pids)))
    finally:
        os.kill(container, signal.SIGCONT)
    assert job.outcome().update["LeaseExpired"] is True


def test_suspensions_work_on_demand_and_a_drain_outlast_the_container(own_machine):
    policy = """
        WANT_SUSPEND = True
        SUSPEND = Hot && TARGET.Pausable
        CONTINUE = Cool
        MAXJOBRETIREMENTTIME = $(HOUR)
        MATCH_TIMEOUT = 1
    """
    machine = own_machine.up(policy, "--slots", 3)
    paused, displaced = machine.start(FAMILY, Pausable=True), machine.start()
    machine.turn(Hot=True)
    machine.startd(NotifyMatch("idle", machine.slots()["slot1"]["Name"], ClassAd({"Requirements": True})))
    eventually(lambda: len(machine.own_slots()) == 3)  # Nobody came for it.
    machine.startd(ClaimOnDemand("urgent", displaced.slot_name))
    urgent = machine.start(UNTIL_TOLD, claim="urgent")
    eventually(lambda: paused.stopped() == displaced.stopped() == {True})
    machine.startd(DrainJobs())
    before = eventually(lambda: paused.notices()[1:])[0]
    machine.pool.kill()
    machine.restart()
    machine.turn(Hot=False)
    assert machine.slots()["slot1"]["State"] == "Drained"
    assert paused.slot["Activity"] == displaced.slot["Activity"] == "Suspended"
    assert paused.stopped() == displaced.stopped() == {True}
    (urgent.folder / "go").touch()
    eventually(lambda: displaced.stopped() == {False})
    machine.turn(Cool=True)
    paused.until("Claimed", "Retiring")
    eventually(lambda: paused.stopped() == {False} and paused.told() == ["Suspended", "Unsuspended"])
    assert paused.notices()[0].number > before.number
    assert paused.call(FollowJob()).usage["TotalSuspensions"] == 1

    before = paused.notices()[-1]
    machine.pool.kill()  # Perhaps before any follower has heard that the job goes on.
    machine.restart()
    assert [(one.type, one.number > before.number) for one in paused.notices()] == [("Unsuspended", True)]
