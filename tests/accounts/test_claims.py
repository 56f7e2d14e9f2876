"""Starters that users make themselves, and the runner's hold on other accounts' processes."""

import psutil

from gridcondor.classad import ClassAd
from gridcondor.messages.claims import ClaimOnDemand, NotifyMatch, ReleaseClaim
from gridcondor.messages.execution import StartJob
from tests.accounts.support import ALICE, BOB
from tests.pool import eventually
from tests.services.support import Condor, creation


def start(person, claim, script, **attributes):
    person.write("job.sh", script)
    job = ClassAd({"Cmd": "/bin/sh", "Args": "job.sh", "Iwd": str(person.folder), **attributes})
    person.call(creation(StartJob(job, claim_id=claim, transfer=False)), "Startd")


def process_of(person):
    return psutil.Process(eventually(lambda: person.starts("job"))[0])


def test_each_runs_as_its_claims_user_and_one_can_suspend_the_other(new_site):
    home = Condor(
        new_site.up("--slots", 2, "--policy", new_site.write("policy", "VALID_COD_USERS = bob@example.org"))
    )
    alice, bob = new_site.person("alice", ALICE), new_site.person("bob", BOB)
    request = ClassAd({"User": "alice@example.org", "Requirements": True})
    home.call(NotifyMatch("hers", eventually(home.slots)["slot1"]["Name"], request), "Startd")
    script = "echo $$ > job.starts; exec sleep 300"
    start(alice, "hers", script, User="bob@example.org")
    hers = process_of(alice)
    bob.call(ClaimOnDemand("his"), "Startd")
    start(bob, "his", script)
    assert (hers.uids().real, process_of(bob).uids().real) == (ALICE, BOB)
    eventually(lambda: hers.status() == psutil.STATUS_STOPPED)
    bob.call(ReleaseClaim("his"), "Startd")
    eventually(lambda: hers.status() != psutil.STATUS_STOPPED)
    hog = "x=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 300"
    assert bob.held(bob.script(hog, "request_memory = 20"))["HoldReasonCode"] == 34
