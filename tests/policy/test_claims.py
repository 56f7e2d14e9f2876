"""Claims: which jobs share one, and how they pass between a Scheduler and its users."""

import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages.claims import ReleaseClaim
from gridcondor.messages.common import ClaimRefused
from gridcondor.messages.execution import GetStatus, Phase, StartJob
from gridcondor.messages.scheduler import ExportClaim, ImportClaim, ListClaims
from gridcontainer.soap import NotAuthorized
from tests.contract.support import User
from tests.policy.support import shell, story
from tests.pool import eventually
from tests.services.support import creation

WHOLE = "request_cpus = 8"


def claims(condor):
    return condor.call(ListClaims()).claims


@pytest.mark.parametrize(
    ("line", "shared"),
    [("+Other = 1", True), ("concurrency_limits = db", False), ("accounting_group = g", False)],
)
def test_a_claim_passes_only_between_jobs_that_are_charged_alike(condor, line, shared):
    condor.gated("first", WHOLE)
    (before,) = claims(condor)
    second = condor.gated("second", f"{WHOLE}\n{line}", running=False)
    condor.let_go("first")
    condor.until_started(second, "second")
    assert (claims(condor)[0].claim_id == before.claim_id) == shared


def test_a_claim_is_handed_out_after_its_job_and_taken_in_again(condor):
    with User(condor.pool, "ann") as ann, User(condor.pool, "bob") as bob:
        first = ann.gated(text=WHOLE)
        second = ann.submit(shell("true", WHOLE))
        (claim,) = claims(ann)
        assert (claim.job_id, claim.state, claim.slot["Cpus"]) == (first, "Held", 8)
        assert (claims(bob), claims(condor)[0].claim_id) == ((), claim.claim_id)
        with pytest.raises(ClaimRefused):
            bob.call(ExportClaim(claim.claim_id, 0))

        assert ann.call(ExportClaim(claim.claim_id, 0)).state == "Leaving"
        ann.let_go()
        assert ann.call(ExportClaim(claim.claim_id)).state == "HandedOut"
        assert (story(ann, first), story(ann, second)) == ("Submit Execute Terminated", "Submit")

        own = StartJob(ClassAd({"Cmd": "/bin/true", "TransferExecutable": False}), claim_id=claim.claim_id)
        starter = ann.call(creation(own), "Startd").locator.handles[0]
        eventually(lambda: ann.call(GetStatus(), starter).phase is Phase.ENDED)

        with pytest.raises((NotAuthorized, ClaimRefused)):
            bob.call(ImportClaim(claim.claim_id, claim.startd))
        assert ann.call(ImportClaim(claim.claim_id, claim.startd)).state == "Held"
        assert ann.finish(second)["LastRemoteHost"] == claim.slot_name
        eventually(lambda: not claims(ann))
        with pytest.raises(ClaimRefused):
            ann.call(ImportClaim("invented", claim.startd))


def handed_out_and_taken_in(condor):
    """An unused claim on the whole machine."""
    condor.gated(text=WHOLE)
    (claim,) = claims(condor)
    condor.call(ExportClaim(claim.claim_id, 0))
    condor.let_go()
    condor.call(ExportClaim(claim.claim_id))
    condor.call(ImportClaim(claim.claim_id, claim.startd))
    return claim


def test_a_claim_taken_in_waits_for_a_smaller_job_too(condor):
    handed_out_and_taken_in(condor)
    assert condor.finish(condor.submit(shell("true")))["CpusProvisioned"] == 8


def test_a_claim_that_is_refused_for_a_second_job_costs_that_job_nothing(condor):
    claim = handed_out_and_taken_in(condor)
    job_id = condor.submit(shell("true", WHOLE, "hold = true"))
    condor.call(ReleaseClaim(claim.claim_id), "Startd")
    condor.pool.cli("release", job_id)
    assert "NumShadowExceptions" not in condor.finish(job_id)
    assert story(condor, job_id) == "Submit Held Released Execute Terminated"
