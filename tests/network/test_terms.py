"""Flocking's decisions, with no pool."""

from collections import Counter
from unittest.mock import Mock

import pytest

from gridcondor.classad import ClassAd, parse_ads, parse_expr, symmetric_match
from gridcondor.flocking._border import GuestClaims
from gridcondor.flocking._terms import Backlog, confined, for_export, is_guests, is_unwanted
from gridcondor.messages.claims import RequestClaim
from gridcondor.messages.common import ClaimRefused, InvalidJob
from gridcondor.messages.execution import StartJob
from gridcondor.messages.matchmaking import ResourceRequest
from gridcontainer.hosting import Peer
from gridcontainer.hosting._peers import Peers
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, NotAuthorized

JOB = ClassAd({"User": "ada@a.example", "Requirements": True})
SLOTS = [ClassAd({"Name": f"slot{size}", "Memory": size, "Requirements": True}) for size in (1, 2, 3)]


def request(**attributes):
    return ResourceRequest(1, 1, ClassAd(attributes, parent=JOB))


def test_a_request_goes_abroad_once_it_has_waited():
    backlog = Backlog()
    backlog.update({("s", 1): request(), ("s", 2): request(JobUniverse=12)}, now=10)
    backlog.update({("s", 1): request(), ("t", 1): request()}, now=20)
    assert [
        [backlog.sources()[one.request_id] for one in backlog.since(moment)] for moment in (9, 10, 20)
    ] == [
        [],
        [("s", 1)],
        [("s", 1), ("t", 1)],
    ]
    backlog.update({}, now=30)
    backlog.update({("s", 1): request()}, now=40)
    assert backlog.since(39) == []


def test_a_borrowed_slot_passes_both_policies_and_no_local_job_wants_it():
    exported = for_export(request(Environment="secret"), parse_expr("TARGET.Memory > 1"))
    assert "Environment" not in exported.job

    def matched(spare, lend):
        narrowed = confined(exported, spare, parse_expr(lend))
        return [slot["Memory"] for slot in SLOTS if narrowed and symmetric_match(narrowed.job, slot)]

    assert matched(SLOTS, "true") == [2, 3]
    assert matched(SLOTS, "MY.Memory < 3") == [2]
    assert matched(SLOTS, "TARGET.Missing") == []
    own = [request(Requirements=parse_expr("Memory == 2"))]
    assert matched([slot for slot in SLOTS if is_unwanted(slot, own)], "true") == [3]


@pytest.mark.parametrize(
    ("ad", "expected"),
    [
        ('[User = "ada@a.example"; Owner = "ada"]', True),
        ('[User = "ada@b.example"]', False),
        ('[User = "bob@b.example@a.example"]', False),
        ('[User = "ada@a.example"; Owner = "root"]', False),
        ('[User = TARGET.Name ?: "ada@a.example"]', False),
        ("[ProcId = 0]", False),
    ],
)
def test_a_guest_brings_only_the_users_that_it_was_invited_for(ad, expected):
    assert is_guests(parse_ads(ad)[0], ["*@a.example"]) == expected


@pytest.mark.parametrize("role", ["flock", "gateway"])
def test_an_offer_is_good_for_one_claim_and_a_gateways_claim_for_one_job(role):
    claims, guest = GuestClaims(), Peer("/CN=a", "a", "id", roles=(role,), users=("*@a.example",))
    offered = Counter([("startd", "slot1")])

    def start(attempt, shadow="theirs", **attributes):
        job = ClassAd(attributes, parent=JOB)
        order = ogsi.Extensibility(AnyElement.of(StartJob(job, attempt, "first", shadow)))
        claims.check_start(guest, ogsi.CreateService(creation_parameters=order), "theirs".__eq__)

    claims.check_claim(guest, "startd", RequestClaim("first", "slot1", JOB), offered)
    for _ in range(2):  # A claim may be renewed, and a start repeated.
        claims.check_claim(guest, "startd", RequestClaim("first", "", JOB), offered)
        start("a", DelegatedCredential="theirs")
    for startd, claim_id in ("startd", "second"), ("startd", "first"), ("another", "first"):
        with pytest.raises(ClaimRefused, match="has not been offered"):
            claims.check_claim(guest, startd, RequestClaim(claim_id, "slot1", JOB), offered)
    for credential in "ours", parse_expr('time() % 2 == 0 ? "ours" : "theirs"'):
        with pytest.raises(InvalidJob, match="must be a handle in the pool of a"):
            start("a", DelegatedCredential=credential)
    with pytest.raises(NotAuthorized, match="is not in the pool of a"):
        start("a", shadow="ours")
    if role == "gateway":
        with pytest.raises(ClaimRefused, match="one job at a time"):
            start("b")
    else:
        start("b")


def test_a_partner_cannot_take_the_calls_for_a_member_or_another_partner():
    container = Mock(id="own")
    container.store.read.return_value = container.home.flocks.return_value = []
    container.home.membership.return_value = None
    gateway, guest, other, member = (
        Peer(f"/CN={name}", name, name, roles=(role,))
        for name, role in [
            ("gateway", "gateway"),
            ("guest", "flock"),
            ("other", "flock"),
            ("member", "execute"),
        ]
    )
    (peers := Peers(container)).remember(gateway, guest, other, member)
    for partner in gateway, guest:
        peers.take_foreign(partner, ["own", "member", "other", "far"])
    leads = {one: peers.partners_for(one) for one in ("own", "member", "other", "far")}
    assert leads == {"own": [], "member": [], "other": [other, gateway], "far": [gateway]}
