"""Matches, preemption, drains and work on demand."""

import uuid

import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages.claims import (
    CancelDrain,
    ClaimOnDemand,
    DrainJobs,
    DrainSpeed,
    NotifyMatch,
    PreemptClaim,
    Preemption,
    ReleaseClaim,
    RequestClaim,
)
from gridcondor.messages.common import CONDOR, Ad, ClaimRefused, InvalidJob
from gridcondor.messages.execution import Ending, StartJob
from gridcondor.messages.scheduler import RemoveJobs
from gridcontainer.client import Client
from gridcontainer.soap import NotAuthorized
from tests.owner.support import FAMILY, STUBBORN, UNTIL_TOLD
from tests.pool import eventually
from tests.services.support import creation


@pytest.fixture(scope="module")
def users(shared_machine):
    pool = shared_machine.pool
    clients = [Client(url=pool.url, token=pool.user(f"{name}@example.org")) for name in ("alice", "bob")]
    yield clients
    for client in clients:
        client.close()


def request(**attributes):
    return ClassAd({"User": "alice@example.org", "Requirements": True, **attributes})


def test_a_matched_slot_serves_its_user_and_no_other(machine, users):
    (alice, bob), claim = users, uuid.uuid4().hex
    name = machine.slots()["slot1"]["Name"]
    machine.startd(NotifyMatch(claim, name, request(AccountingGroup="lab.alice", ConcurrencyLimits="db")))
    slot = machine.slots()["slot1_1"]
    assert (slot["State"], slot["Memory"], slot["ConcurrencyLimits"]) == ("Matched", 128, "db")
    assert (slot["RemoteUser"], slot["AccountingGroup"]) == ("alice@example.org", "lab.alice@example.org")
    job = ClassAd({"Cmd": "/bin/true"})
    for order in RequestClaim(claim, name, job), ReleaseClaim(claim), creation(StartJob(job, claim_id=claim)):
        with pytest.raises(NotAuthorized):
            bob.call("Startd", order)
    for order, fault in (
        (creation(), NotAuthorized),
        (creation(StartJob(job)), NotAuthorized),
        (NotifyMatch("mine", name, request()), NotAuthorized),
        (RequestClaim("mine", name, request()), ClaimRefused),
        (creation(StartJob(job, claim_id=claim, shadow="gsh://a/Shadow/b")), InvalidJob),
    ):
        with pytest.raises(fault):
            alice.call("Startd", order)
    assert alice.call("Startd", RequestClaim(claim, "", job)).slot["State"] == "Claimed"
    started = machine.start(claim=claim, by=alice, User="bob@example.org", AccountingGroup="other")
    ad = alice.service_data(started.path, CONDOR["jobAd"])[0].decode(Ad).parsed()
    assert (ad["User"], ad["AccountingGroup"]) == ("alice@example.org", "lab.alice")
    alice.call("Startd", ReleaseClaim(claim))
    assert started.outcome().reason == "the claim was released"


def test_a_claim_past_its_work_life_takes_no_second_job(machine):
    machine.startd(
        RequestClaim("once", machine.slots()["slot1"]["Name"], request(RequestMemory=128, RequestDisk=2**20))
    )
    assert machine.start("true", claim="once").outcome().ending is Ending.EXITED
    with pytest.raises(ClaimRefused):
        machine.start(claim="once")


def test_the_slots_rank_has_the_last_word_on_preemption(machine):
    job = machine.start(STUBBORN, Favour=5)
    assert eventually(lambda: job.slot.get("CurrentRank")) == 5
    for favour, reason in (5, Preemption.RANK), (4, Preemption.PRIORITY):
        with pytest.raises(ClaimRefused):
            machine.startd(PreemptClaim(job.slot_name, request(Favour=favour), reason))
    for reason in Preemption.RANK, Preemption.RANK, Preemption.YIELD:
        machine.startd(PreemptClaim(job.slot_name, request(Favour=6), reason))
    slot = job.slot
    assert (slot["State"], slot["PreemptingUser"]) == ("Preempting", "alice@example.org")
    assert slot["PreemptingReason"] == "Rank"
    assert eventually(lambda: job.read("signals")) == "TERM\n"
    assert job.told() == []


def test_a_job_that_yields_finishes_undisturbed(machine):
    job = machine.start(UNTIL_TOLD)
    machine.startd(PreemptClaim(job.slot_name, request(), Preemption.YIELD))
    assert (job.slot["Activity"], job.slot["PreemptingReason"]) == ("Busy", "Yield")
    (job.folder / "go").touch()
    assert job.outcome().ending is Ending.EXITED


def test_a_retiring_job_is_spared_once_the_job_that_preempted_it_has_gone(machine):
    job = machine.start(UNTIL_TOLD, Pension=600, User="alice@example.org", RequestCpus=4)
    rival = machine.gated("rival", "+Favour = 1", running=False)
    job.until("Claimed", "Retiring")
    machine.call(RemoveJobs((rival,)))
    job.until("Claimed", "Busy")
    assert job.slot["PreemptingReason"] == "Yield"


def test_a_drain_can_be_cancelled_and_hastened(machine, users):
    job = machine.start(STUBBORN, Pension=600)
    with pytest.raises(NotAuthorized):
        users[0].call("Startd", DrainJobs())
    machine.pool.cli("drain", job.slot_name.partition("@")[2], "--reason", "new disks")
    free = machine.slots()["slot1"]
    assert (free["State"], free["Activity"], free["DrainReason"]) == ("Drained", "Retiring", "new disks")
    assert job.slot["Activity"] == "Retiring"
    with pytest.raises(ClaimRefused):
        machine.start()
    machine.startd(CancelDrain())
    assert (job.slot["Activity"], machine.slots()["slot1"]["State"]) == ("Busy", "Unclaimed")
    machine.startd(DrainJobs(DrainSpeed.QUICK, reason="fire"))
    assert eventually(lambda: job.read("signals")) == "TERM\n"
    machine.startd(DrainJobs(DrainSpeed.FAST))
    assert job.outcome().reason == "the machine is being drained: fire"
    eventually(lambda: machine.slots()["slot1"]["Activity"] == "Idle")
    assert machine.slots()["slot1"]["State"] == "Drained"
    machine.pool.cli("drain", "--cancel")


def test_a_drained_job_runs_again_when_the_machine_resumes(machine):
    job_id = machine.gated("drained")
    machine.startd(DrainJobs(resume_on_completion=True))
    machine.until_started(job_id, "drained", times=2)
    assert "Evicted" in machine.types(job_id)


def test_work_on_demand_suspends_the_batch_job_until_it_ends(machine, users):
    (alice, bob), batch, other = users, machine.start(FAMILY), machine.start()
    with pytest.raises(NotAuthorized, match="VALID_COD_USERS"):
        bob.call("Startd", ClaimOnDemand("urgent"))
    alice.call("Startd", ClaimOnDemand("urgent", batch.slot_name))
    assert eventually(lambda: batch.slot.get("NumCODClaims")) == 1
    assert batch.stopped() == {False}
    for _ in range(2):
        urgent = machine.start(UNTIL_TOLD, claim="urgent", by=alice)
        eventually(lambda: batch.stopped() == {True})
        assert urgent.stopped() == other.stopped() == {False}
        with pytest.raises(ClaimRefused):
            machine.start()
        (urgent.folder / "go").touch()
        assert urgent.outcome().ending is Ending.EXITED
        eventually(lambda: batch.stopped() == {False})
    eventually(lambda: batch.told() == ["Suspended", "Unsuspended"] * 2)
    alice.call("Startd", ReleaseClaim("urgent"))
    eventually(lambda: "NumCODClaims" not in batch.slot)
