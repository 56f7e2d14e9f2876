"""Allocations, and the examples that use them."""

import contextlib
import signal
import subprocess
import sys

import psutil
import pytest

import gridcontainer
from gridcondor.classad import ClassAd
from gridcondor.messages.common import Ad
from gridcondor.messages.matchmaking import (
    Advertise,
    InvalidateAds,
    QueryAds,
    RequestAllocation,
    WaitForAds,
    WaitForMatch,
)
from gridcontainer.messages import ogsi
from gridcontainer.security import account_name
from gridcontainer.soap import NotAuthorized
from tests.community.support import as_user, client_with
from tests.network.support import Cluster
from tests.pool import ROOT, Pool, eventually
from tests.services.support import Condor

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples/direct"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.closing(Pool(tmp_path_factory.mktemp("site"))) as pool:
        pool.configure(f'[accounts]\nshared = "{account_name()}"')
        yield pool.up("--slots", 2, "--service", f"{EXAMPLES}/speller.py:Speller")


def start(pool, variables, script, *arguments):
    return subprocess.Popen(
        [sys.executable, EXAMPLES / script, *arguments],
        env=pool.environment | variables,
        stdout=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return output


def ad(**attributes):
    return Ad(text=ClassAd(attributes))


def test_a_users_meta_scheduler_claims_slots_and_makes_starters(site):
    commands = [f"echo {number} $(grep '^User =' $_CONDOR_JOB_AD)" for number in range(5)]
    printed = output_of(start(site, as_user(site, "ada@example.org"), "meta_scheduler.py", *commands))
    assert printed.splitlines() == [f'{number} User = "ada@example.org"' for number in range(5)]
    assert site.json("history") == []
    assert site.json("userprio", "ada@example.org")[0]["AccumulatedUsage"] > 0


def test_clients_of_a_provider_are_matched_to_it_in_turn(site):
    clients = [start(site, as_user(site, f"{word}@example.org"), "client.py", word) for word in ("ab", "cd")]
    provider = start(site, as_user(site, "pat@example.org"), "provider.py")
    try:
        assert list(map(output_of, clients)) == ["A-B\n", "C-D\n"]
        (listed,) = site.client.call("Collector", QueryAds("Speller")).parsed()
        assert listed["AuthenticatedIdentity"] == "pat@example.org"
    finally:
        provider.send_signal(signal.SIGINT)
        output_of(provider)
    assert not site.client.call("Collector", QueryAds("Speller")).parsed()


def test_a_user_cannot_pass_for_a_daemon_or_touch_anothers_ad_or_allocation(site):
    with (
        client_with(as_user(site, "ada@example.org")) as ada,
        client_with(as_user(site, "bob@example.org")) as bob,
    ):
        ada.call("Collector", Advertise((ad(MyType="Lathe", Name="hers"),)))
        for stolen in ad(MyType="Lathe", Name="HERS"), ad(MyType="machine", Name="slot9@x"):
            with pytest.raises(NotAuthorized):
                bob.call("Collector", Advertise((stolen,)))
        assert [
            bob.call("Collector", InvalidateAds(one, (), "true")).count for one in ("Lathe", "Machine")
        ] == [0, 0]
        made = ada.call("Negotiator", RequestAllocation(ad(TargetType="Mill", User="bob@example.org")))
        with pytest.raises(NotAuthorized):
            bob.call(made.handle, WaitForMatch(0))
        ada.call("Collector", Advertise((ad(MyType="Mill", Name="m", MyAddress="urn:m", Requirements=True),)))
        assert ada.call(made.handle, WaitForMatch()).request["User"] == "ada@example.org"


def test_an_allocation_waits_through_a_restart_and_its_slot_is_kept_for_it(pool):
    condor = Condor(pool.up("--slots", 1))
    job_id = condor.gated()
    handle = condor.call(RequestAllocation(ad(RequestCpus=1)), "Negotiator").handle
    assert not condor.call(WaitForMatch(0), handle).matched
    pool.kill()
    pool.up("--slots", 1)
    with gridcontainer.connect(handle, home=pool.home.path).subscribe("Allocated") as news:
        condor.let_go()
        condor.finish(job_id)
        told = next(news).value
    assert told["resource"] == handle.replace(handle.split("/", 3)[3], "Startd")
    eventually(lambda: "Matched" in [slot["State"] for slot in condor.slots().values()])
    assert condor.call(WaitForMatch(0), handle).claim_id == told["claimId"]


def test_a_slot_is_not_kept_for_an_allocation_that_ended_as_it_was_matched(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        manager, worker = cluster.manager(), cluster.member(slots=1)
        eventually(cluster.ads)
        generation = manager.client.call("Collector", WaitForAds(0)).generation
        frozen = psutil.Process(worker.home.address().pid)
        frozen.suspend()
        try:
            handle = manager.client.call("Negotiator", RequestAllocation(ad(RequestCpus=1))).handle
            assert not manager.client.call(handle, WaitForMatch(0.5)).matched
            manager.client.call(handle, ogsi.Destroy())
        finally:
            frozen.resume()
        assert manager.client.call("Collector", WaitForAds(generation, 30)).generation != generation
        eventually(lambda: [slot["Cpus"] for slot in cluster.ads()] == [1])
