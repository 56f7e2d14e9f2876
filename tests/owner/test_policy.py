"""The owner's expressions, on real processes."""

import os
import time

import pytest

from gridcondor.classad import parse_ads
from gridcondor.messages.claims import CancelDrain, DrainJobs
from gridcondor.messages.common import CONDOR, Ad, ClaimRefused
from gridcondor.messages.execution import Ending, VacateWithSignal
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
from tests.owner.support import FAMILY, STUBBORN
from tests.pool import eventually, is_alive
from tests.services.support import GATED


def test_a_slot_has_the_owners_attributes_and_the_machines_readings(machine):
    os.utime(machine.folder / "keyboard", (time.time() - 500, 0))
    machine.turn(TotalLoadAvg=3.5, Temperature=71)
    slot = machine.slots()["slot1"]
    assert (slot["Cpus"], slot["Memory"], slot["Room"], slot.evaluate("SlotWeight")) == (4, 4000, "attic", 8)
    assert (slot["Temperature"], slot["LoadAvg"], slot["CondorLoadAvg"]) == (71, 3.5, 0)
    assert slot["CpuIsBusy"] is slot.evaluate("CpuBusy") is True
    assert 500 <= slot["ConsoleIdle"] < 600
    assert slot["KeyboardIdle"] <= slot["ConsoleIdle"]
    assert slot["ClockDay"] in range(7)
    assert slot["ClockMin"] in range(24 * 60)
    assert "SUSPEND" not in slot
    assert "no effect" not in machine.warnings


@pytest.mark.parametrize(("dial", "state"), [("OwnerIsHere", "Owner"), ("Closed", "Unclaimed")])
def test_a_job_waits_until_the_owner_allows_it(machine, dial, state):
    machine.turn(**{dial: True})
    assert machine.slots()["slot1"]["State"] == state
    with pytest.raises(ClaimRefused):
        machine.start()
    job_id = machine.script("true")
    assert machine.types(job_id) == ["Submit"]
    machine.turn(**{dial: False})
    machine.finish(job_id)


def test_suspension_stops_every_process_and_subscribers_hear_why(machine):
    job, other = machine.start(FAMILY, Pausable=True), machine.start()
    subscriber = Subscriber(Wire(machine.pool))
    subscription = subscriber.subscribe(to=job.path)
    machine.turn(Hot=True)
    job.until("Claimed", "Suspended")
    eventually(lambda: job.stopped() == {True})
    assert other.stopped() == {False}
    eventually(
        lambda: any("SUSPEND" in "".join(one.texts("reason")) for one in subscriber.pull(subscription))
    )
    subscriber.close()
    machine.turn(Hot=False, Cool=False)
    assert job.stopped() == {True}
    machine.turn(Cool=True)
    eventually(lambda: job.stopped() == {False})
    eventually(lambda: job.told() == ["PolicyViolation", "Suspended", "Unsuspended"])


def test_a_job_can_read_its_policy(machine):
    job = machine.start('cp "$_CONDOR_MACHINE_AD" ad')
    assert job.outcome().ending is Ending.EXITED
    (ad,) = parse_ads(job.read("ad"))
    assert (str(ad["SUSPEND"]), str(ad["PREEMPT"]), ad["MachineMaxVacateTime"]) == ("Hot", "Leave", 60)
    assert str(machine.data("Startd", "policy", Ad)[0].parsed()["KILL"]) == "Now"
    live = machine.pool.client.service_data(machine.start().path, CONDOR["machineAd"])[0].decode(Ad).parsed()
    assert (str(live["CONTINUE"]), live["Activity"]) == ("Cool", "Busy")


def test_revocation_is_a_soft_signal_then_grace_then_a_kill(machine):
    patient, brief = machine.start(STUBBORN), machine.start(STUBBORN, JobMaxVacateTime=1)
    rude = machine.start(STUBBORN, Rude=True)
    machine.turn(Leave=True)
    assert "PREEMPT expression" in brief.outcome().reason
    assert (rude.outcome().ending, rude.read("signals")) == (Ending.EVICTED, "")
    patient.until("Preempting", "Vacating")
    assert patient.read("signals") == brief.read("signals") == "TERM\n"
    assert is_alive(patient.pids[0])
    machine.turn(Now=True)
    assert patient.outcome().ending is Ending.EVICTED
    assert patient.told() == ["PolicyViolation"]


def test_a_suspended_job_is_woken_to_hear_its_signal(machine):
    job = machine.start(STUBBORN, Pausable=True)
    machine.turn(Leave=True)
    job.until("Claimed", "Busy")  # WANT_SUSPEND comes first.
    machine.turn(Hot=True, Leave=True)
    eventually(lambda: job.read("signals") == "TERM\n")


def test_a_job_retires_for_as_long_as_it_and_the_machine_agree(machine):
    long, modest = machine.start(Pension=600), machine.start(Pension=600, MaxJobRetirementTime=0)
    short = machine.start(Pension=3, JobMaxVacateTime=1)
    machine.turn(Leave=True)
    machine.turn(Leave=False)  # It cannot be taken back.
    assert modest.outcome().ending is Ending.EVICTED
    assert short.outcome().update["RemoteWallClockTime"] > 1
    long.until("Claimed", "Retiring")


def test_want_hold_judges_a_job_by_its_measured_use(machine):
    script = 'head -c 300000 /dev/urandom > "$TMPDIR/big"; exec sleep 300'
    outcome = machine.start(script, DiskAllowed=200).outcome()
    assert (outcome.hold_code, outcome.hold_subcode, outcome.reason) == (21, 7, "too much disk")
    assert 290 < outcome.update["DiskUsage"] < 400


def test_a_vacate_can_name_its_signal(machine):
    job = machine.start("trap 'echo USR1 > signals; exit' USR1; echo $$ >> pids; sleep 300 & wait")
    job.call(VacateWithSignal("removed", "SIGUSR1"))
    assert (job.outcome().reason, job.read("signals")) == ("removed", "USR1\n")


def test_a_queued_jobs_subscribers_and_log_hear_of_a_violation(machine):
    job_id = machine.gated("heard", "+Pausable = true\nlog = heard.log")
    machine.turn(Hot=True)
    eventually(lambda: "Suspended" in machine.types(job_id))
    machine.turn(Cool=True)
    eventually(lambda: machine.types(job_id)[2:] == ["PolicyViolation", "Suspended", "Unsuspended"])
    assert "SUSPEND expression" in machine.events(job_id)[2].reason
    assert "Job was suspended" in machine.read("heard.log")


@pytest.mark.slow
def test_run_waits_for_a_closed_machine_and_why_says_what_closed_it(machine):
    def why():
        return machine.pool.cli("why").stdout

    machine.startd(DrainJobs())
    machine.write("gated.sh", GATED, executable=True)
    machine.write(
        "closed.sub", f"executable = gated.sh\narguments = {machine.folder}/closed\n+Pausable = true\nqueue"
    )
    with machine.pool.popen("run", "closed.sub") as run:
        try:
            eventually(machine.queue)
            assert "clause !Draining rejects 1 of 1 slot" in why()
            machine.turn(Closed=True)
            machine.startd(CancelDrain())
            assert "Closed is true" in why()
            machine.turn(OwnerIsHere=True)
            assert "IsOwner is true" in why()
            machine.turn(Hot=True)
            eventually(lambda: "is suspended" in why())
            machine.let_go("closed")
            machine.turn(Cool=True)
            assert run.wait(30) == 0
        finally:
            run.kill()


@pytest.mark.slow
def test_a_stream_of_jobs_on_one_claim_ends_when_the_owner_is_back(own_machine):
    machine = own_machine.up("IS_OWNER = Here =?= True", "--slots", 1)
    machine.write("gated.sh", GATED, executable=True)
    first, *rest = machine.submit_all(f"executable = gated.sh\narguments = {machine.folder}/gate\nqueue 3")
    machine.until_started(first)
    machine.turn(Here=True)
    machine.let_go()
    eventually(lambda: list(machine.slots()) == ["slot1"])
    assert [machine.types(one) for one in rest] == [["Submit"]] * 2
