"""The Collector, Negotiator, Accountant and Startds, in front of a real pool."""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from gridcondor.classad import ERROR, ClassAd, parse_expr
from gridcondor.messages.accounting import QueryPriorities, ResetUsage, SetPriorityFactor, UnknownUser
from gridcondor.messages.common import CONDOR, Ad, AdFormat
from gridcondor.messages.matchmaking import Advertise, InvalidateAds, Negotiate, QueryAds, WaitForAds
from gridcondor.site import read_ad
from gridcontainer.messages import ogsi
from gridcontainer.messages.core import ListServices
from gridcontainer.soap import Fault, InvalidRequest, LimitExceeded, NotAuthorized, Unavailable
from tests.container.notification.support import Subscriber, expression
from tests.container.wire import Wire
from tests.htcondor.front import Front
from tests.htcondor.site import SERVICE, Site
from tests.htcondor.unsupported import assert_refuses_what_it_lists
from tests.pool import eventually
from tests.security.support import User
from tests.services.support import attributes

SLOTS = [f"slot{number}@node.pool.test" for number in (1, 2, 3)]
STARTD = "MachineStartd/node.pool.test"


@pytest.fixture(scope="module")
def site():
    settings = """
        NEGOTIATOR_UPDATE_INTERVAL = 1
        # Two cycles in one second would be counted as one.
        NEGOTIATOR_MIN_INTERVAL = 1
        COLLECTOR_REQUIREMENTS = MY.Unwelcome =!= true && TARGET.Unwelcome =!= true
    """
    with Site(settings, slots=len(SLOTS)) as site:
        yield site


def serving(site, **keys):
    front = Front(site, poll=0.2, **keys)
    try:
        front.wire = Wire(front.up())
        eventually(lambda: len(names(front, "Machine")) == len(SLOTS))
        yield front
    finally:
        front.close()


@pytest.fixture(scope="module")
def front(site):
    """With the usual token, which can only read and write."""
    yield from serving(site)


@pytest.fixture(scope="module")
def trusted(site):
    yield from serving(site, token=str(site.token_for(SERVICE)))


def ads(front, *query):
    return front.client.call("Collector", QueryAds(*query, format=AdFormat.JSON)).parsed()


def names(front, ad_type, constraint=None):
    return [ad["Name"] for ad in ads(front, ad_type, constraint, ("Name",))]


def advertise(front, *sent):
    return front.client.call("Collector", Advertise(tuple(Ad(text=ClassAd(ad)) for ad in sent)))


def slots_of(front, path):
    return [ad.parsed()["Name"] for ad in front.wire.data(path, CONDOR["slot"], Ad)]


def startds(front):
    return [one.name for one in front.client.call("Registry", ListServices(CONDOR["Startd"])).services]


def account(front, name):
    return front.client.call("Accountant", QueryPriorities(f'Name == "{name}"')).parsed()


def test_the_ads_are_the_real_pools(front, site):
    (theirs,) = json.loads(site.run("condor_status", "-json", SLOTS[1]).stdout)
    (ours,) = ads(front, "machine", "SlotID == 2")
    assert [ours[name] for name in ("Name", "Memory", "MyAddress")] == [SLOTS[1], 1024, theirs["MyAddress"]]
    assert ours["Requirements"] == parse_expr(theirs["Requirements"][len("/Expr(") : -len(")/")])
    assert ads(front, "Machine", "SlotID > 2", ("cpus", "Absent")) == [{"Cpus": 1}]
    eventually(lambda: {"Scheduler", "Negotiator", "DaemonMaster"} <= {ad["MyType"] for ad in ads(front)})
    with pytest.raises(InvalidRequest, match="constraint: "):
        ads(front, "Machine", "Cpus >")


def test_pages_follow_each_other(front):
    query = QueryAds("Machine", projections=("Name",), limit=2)
    first = front.client.call("Collector", query)
    second = front.client.call("Collector", replace(query, cursor=first.next))
    assert ([ad["Name"] for ad in first.parsed() + second.parsed()], second.next) == (SLOTS, None)


def test_a_claim_is_told_and_its_id_is_not(trusted, site):
    subscriber = Subscriber(trusted.wire)
    subscription = subscriber.subscribe(to="Collector", filters=expression("condor:Slot/Changed"))
    (job_id,) = site.submit("executable = /bin/sleep\narguments = 100\nrequirements = SlotID == 3\nqueue")
    note = eventually(lambda: subscriber.pull(subscription, wait=5))[0]
    assert (note.text("name"), note.text("state"), attributes(note)) == (SLOTS[2], "Claimed", {})
    eventually(lambda: job_id in trusted.cli("status", "slot3").stdout)
    assert "3 slots: 1 claimed, 2 unclaimed" in trusted.cli("status").stdout
    assert eventually(lambda: names(trusted, "Submitter")) == ["htcalice@pool.test"]
    assert names(trusted, None, "ClaimId =!= undefined || Capability =!= undefined") == []
    assert names(trusted, "MachinePrivate") == []
    assert eventually(lambda: account(trusted, "htcalice@pool.test"))[0]["PriorityFactor"] == 1000
    eventually(lambda: trusted.wire.data("Negotiator", CONDOR["matchCount"], int) == [1])
    site.run("condor_rm", job_id)


def test_secrets_and_what_cannot_be_read_spoil_only_themselves():
    sent = {"Name": "a", "claimid": "secret", "_condor_privKey": "secret", "Odd": "/Expr(1 +)/"}
    assert read_ad(json.dumps(sent)) == {"Name": "a", "Odd": ERROR}


def test_clients_do_not_reach_the_collector(front, site):
    collector = site.daemon("collector")
    collector.suspend()
    try:
        with ThreadPoolExecutor(4) as clients:
            found = clients.map(
                lambda least: front.wire.call(
                    "Collector", QueryAds("Machine", f"Memory > {least}", ("Name",))
                ),
                range(100),
            )
            assert {len(page.ads) for page in found} == {len(SLOTS)}
    finally:
        collector.resume()


def test_a_refused_write_is_told(front, trusted):
    with pytest.raises(Fault, match="the collector refuses UPDATE_AD_GENERIC") as refusal:
        advertise(front, {"MyType": "Licence", "Name": "refused"})
    assert not isinstance(refusal.value, Unavailable)
    with pytest.raises(Fault, match="the collector refuses INVALIDATE_STARTD_ADS"):
        front.client.call("Collector", InvalidateAds("Machine", (SLOTS[0],)))
    with pytest.raises(Fault, match="did not store every ad"):
        advertise(trusted, {"MyType": "Licence", "Name": "refused", "Unwelcome": True})
    with pytest.raises(LimitExceeded, match="65,536 characters"):
        advertise(trusted, {"MyType": "Licence", "Name": "large", "Text": "x" * 70_000})
    assert (names(trusted, "Licence"), names(trusted, "Machine")) == ([], SLOTS)


def test_writes_reach_the_real_collector(trusted, site):
    def theirs():
        return site.run("condor_status", "-any", "-constraint", 'MyType == "Tape"', "-af", "Name").stdout

    odd = 'b" || true || "\\é'
    before = trusted.client.call("Collector", WaitForAds(0)).generation
    advertise(
        trusted, *({"MyType": "Tape", "Name": name, "Free": n} for n, name in enumerate(("a", odd, "c")))
    )
    assert names(trusted, "Tape") == sorted(theirs().splitlines()) == ["a", odd, "c"]
    assert trusted.client.call("Collector", WaitForAds(before, 0)).generation != before
    advertise(trusted, {"MyType": "Tape", "Name": "a", "Free": 7})
    assert names(trusted, "Tape", "Free == 7") == ["a"]
    assert trusted.client.call("Collector", InvalidateAds("tape", (odd, "absent"))).count == 1
    assert trusted.client.call("Collector", InvalidateAds("Tape", constraint="Free > 5")).count == 1
    assert names(trusted, "Tape") == theirs().split() == ["c"]


def test_more_ads_than_one_batch_all_arrive(front, trusted):
    for rack in "ab":
        advertise(trusted, *({"MyType": "Shelf", "Name": f"{rack}{n}"} for n in range(1000)))
    assert (len(names(trusted, "Shelf", 'Name < "b"')), len(names(trusted, "Shelf", 'Name > "b"'))) == (
        1000,
        1000,
    )
    with pytest.raises(LimitExceeded, match="2,000 ads are past the limit of 1,000"):
        trusted.client.call("Collector", InvalidateAds("Shelf", constraint="true"))
    for rack in 'Name < "b"', "true":
        assert trusted.client.call("Collector", InvalidateAds("Shelf", constraint=rack)).count == 1000
    eventually(lambda: not names(front, "Shelf"))


def test_startds_come_and_go_with_the_pool(front, trusted):
    eventually(lambda: slots_of(front, "Startd") == SLOTS)
    assert (startds(front), slots_of(front, STARTD)) == ([STARTD, "Startd"], SLOTS)
    entries = front.wire.data("Collector", ogsi.OGSI["entry"], ogsi.Entry)
    members = [handle for entry in entries for handle in entry.member_service_locator.handles]
    assert [handle.split("/", 3)[3] for handle in members] == [STARTD] * len(SLOTS)

    subscriber, other = Subscriber(front.wire), "MachineStartd/second~40far.pool.test"
    subscription = subscriber.subscribe(to="Collector", filters=expression("condor:Slot/Removed"))
    slot = {"MyType": "Machine", "Name": "slot1@second@far.pool.test", "MyAddress": "<127.0.0.1:1>"}
    advertise(trusted, {**slot, "State": "Owner"})
    eventually(lambda: other in startds(front))
    assert (slots_of(front, other), slots_of(front, "Startd")) == ([slot["Name"]], SLOTS)
    assert User(front, "reader", front.user("reader@pool.test", "read")).wire.data(other, CONDOR["slot"], Ad)
    with pytest.raises(Fault, match="lasts as long as"):
        front.client.call(other, ogsi.Destroy())
    trusted.client.call("Collector", InvalidateAds("Machine", (slot["Name"],)))
    eventually(lambda: other not in startds(front))
    assert [note.text("name") for note in subscriber.pull(subscription, wait=5)] == [slot["Name"]]


def test_no_job_is_run_by_the_container(front):
    helpers = psutil.Process(front.home.address().pid).children(recursive=True)
    assert not (front.home.path / "runner").exists()
    assert not any("gridcondor.runner" in helper.cmdline() for helper in helpers)


def test_the_embedded_engine_loads_none_of_this():
    program = """if True:
        import sys, gridcondor.collector, gridcondor.negotiator, gridcondor.shadow, gridcondor.startd
        print([name for name in sys.modules if name.startswith(("gridcondor.site", "gridcondor.bindings"))])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_negotiate_brings_a_cycle(front):
    (before,) = front.wire.data("Negotiator", CONDOR["cycleCount"], int)
    assert front.client.call("Negotiator", Negotiate()).offered == 0
    eventually(lambda: front.wire.data("Negotiator", CONDOR["cycleCount"], int)[0] > before)
    assert front.wire.data("Negotiator", CONDOR["lastCycleDuration"], float)[0] >= 0


def test_priorities_are_read_and_set(trusted, site):
    site.run("condor_userprio", "-setaccum", "carol@pool.test", 7200)
    eventually(
        lambda: [ad["WeightedAccumulatedUsage"] for ad in account(trusted, "carol@pool.test")] == [7200]
    )
    shown = trusted.cli("userprio", "carol@pool.test", "--set-factor", "2.5", "--reset-usage").stdout
    assert shown.split()[5:] == ["carol@pool.test", "1.25", "2.50", "0", "0.00"]
    (carol,) = account(trusted, "carol@pool.test")
    assert (carol["PriorityFactor"], carol["WeightedAccumulatedUsage"]) == (2.5, 0)
    assert trusted.json("userprio")[0]["Name"] == "carol@pool.test"
    first = trusted.client.call("Accountant", QueryPriorities(limit=1))
    second = trusted.client.call("Accountant", QueryPriorities(limit=1, cursor=first.next))
    assert [page.parsed()[0]["Name"] for page in (first, second)] == ["<none>", "carol@pool.test"]


def test_a_change_of_priority_that_cannot_be_made_is_told(front, trusted):
    trusted.client.call("Accountant", SetPriorityFactor("dave@pool.test", 3))
    writer = User(trusted, "dave", trusted.user("dave@pool.test"))
    for request in SetPriorityFactor("dave@pool.test", 1), ResetUsage("dave@pool.test"):
        with pytest.raises(Fault, match="needs ADMINISTRATOR"):
            front.client.call("Accountant", request)
        with pytest.raises(NotAuthorized):
            writer.call(request, "Accountant")
    for user, factor in ("dave", 2), ("dave@pool.test", 0.5), ("dave@pool.test", math.inf):
        with pytest.raises(InvalidRequest, match=r"user: |factor must be"):
            trusted.client.call("Accountant", SetPriorityFactor(user, factor))
    with pytest.raises(UnknownUser):
        trusted.client.call("Accountant", ResetUsage("nobody@pool.test"))
    assert account(writer, "dave@pool.test")[0]["PriorityFactor"] == 3


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("Collector", 3),
        ("Negotiator", 1),
        ("Accountant", 1),
        ("SchedulerFactory", 1),
        ("Startd", 8),
        (STARTD, 8),
        ("ShadowFactory", 1),
    ],
)
def test_what_is_listed_as_unsupported_is_refused(front, path, count):
    eventually(lambda: STARTD in startds(front))
    assert_refuses_what_it_lists(front.wire, path, count)


def test_a_collector_that_is_down_is_unavailable_until_it_is_back(front, site):
    def answers(service, request):
        try:
            return bool(front.wire.call(service, request).parsed())
        except Unavailable:
            return None

    site.run("condor_off", "-fast", "-daemon", "collector")
    eventually(lambda: answers("Collector", QueryAds("Machine")) is None)
    eventually(lambda: answers("Accountant", QueryPriorities()) is None)
    with pytest.raises(Unavailable):
        advertise(front, {"MyType": "Tape", "Name": "late"})
    site.run("condor_on", "-daemon", "collector")
    eventually(lambda: answers("Collector", QueryAds("Machine")))
    eventually(lambda: answers("Accountant", QueryPriorities()))
