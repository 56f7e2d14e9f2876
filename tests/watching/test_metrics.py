import re

import pytest

import gridcontainer
from gridcondor.messages.scheduler import HoldJobs, QueryJobs
from gridcontainer.client import Client
from gridcontainer.hosting import MAX_SERIES
from gridcontainer.hosting._metrics import Calls
from gridcontainer.messages.core import ListSettings, StartService, StopService
from gridcontainer.soap import Fault, NotAuthorized
from tests.cli.support import Case
from tests.pool import ROOT, eventually
from tests.watching.support import scrape


def test_a_reader_may_scrape_and_a_stranger_may_not(shared_pool):
    with pytest.raises(NotAuthorized):
        scrape(Client(url=shared_pool.url, token="wrong"))
    metrics = scrape(Client(url=shared_pool.url, token=shared_pool.user("watcher@example.org", "read")))
    assert metrics("info", engine="embedded") == 1
    assert metrics("process_resident_memory_bytes") > 2**20
    assert metrics("store_bytes", file="database") > 0
    assert metrics("commit_seconds_count") == metrics("commit_seconds_bucket", le="+Inf") > 0


def test_calls_and_faults_are_counted_under_names_that_no_caller_chooses(shared_pool):
    client = shared_pool.client
    before = scrape(client)
    client.call("Scheduler", QueryJobs())
    for service, request in (("Scheduler", HoldJobs(constraint="(")), ("Invented", QueryJobs())):
        with pytest.raises(Fault):
            client.call(service, request)
    with pytest.raises(NotAuthorized):
        Client(url=shared_pool.url, token=shared_pool.user("a@example.org")).call("Master", ListSettings())
    after = scrape(client)

    def rise(name, **labels):
        return after(name, **labels) - before(name, **labels)

    query = {"service": "Scheduler", "operation": "queryJobs", "origin": "outside"}
    assert (rise("calls_total", **query), rise("call_seconds_count", **query)) == (1, 1)
    assert (rise("faults_total", **query), rise("faults_total", operation="holdJobs")) == (0, 1)
    assert rise("faults_total", operation="listSettings", fault="NotAuthorized") == 1
    assert rise("rejected_requests_total", fault="NoSuchServiceStarted") == 1
    assert after("calls_total", origin="inside") > 0
    assert "Invented" not in after.text


def test_series_are_bounded():
    calls = Calls()
    for number in range(MAX_SERIES + 10):
        with calls.timing(f"Type{number}/id", "look", "outside"):
            pass
    assert len(calls.durations) == MAX_SERIES + 1
    assert sum(calls.durations["other", "other", "other"].counts) == 10


def test_the_queue_and_the_slots_on_each_engine(engine_pool):
    case = Case(engine_pool)
    case.folder.chmod(0o777)
    held = scrape(engine_pool.client)("jobs", status="held")
    case.job("true", queue="queue 2")
    cluster = case.submit("--hold", "--spool")
    try:
        eventually(lambda: scrape(engine_pool.client)("jobs", status="held") == held + 2)
        eventually(lambda: scrape(engine_pool.client)("slot_cpus") >= 1)
        assert scrape(engine_pool.client)("scrape_failed") == 0
    finally:
        case.cli("rm", cluster)


def test_lag_is_of_the_subscriber_furthest_behind(case):
    client = case.pool.client
    with (
        gridcontainer.connect("Scheduler", home=case.pool.home.path) as scheduler,
        scheduler.subscribe("condor:Job") as events,
    ):
        case.job("true", queue="queue 3")
        case.submit("--hold")
        metrics = scrape(client)
        assert metrics("subscriptions", mode="pull") == 1
        assert metrics("delivery_backlog_events", mode="pull") >= 3
        assert metrics("delivery_lag_seconds", mode="pull") > 0
        while events.pull():
            pass
        assert scrape(client)("delivery_lag_seconds") == 0


def test_a_stopped_service_is_shown_and_not_woken(shared_pool):
    client = shared_pool.client
    client.call("Master", StopService("Negotiator"))
    try:
        metrics = scrape(client)
    finally:
        client.call("Master", StartService("Negotiator"))
    assert metrics("service_state", service="Negotiator", state="stopped") == 1
    assert "gridcontainer_matches_total" not in metrics.text


def test_the_manual_names_every_metric_and_no_other(shared_pool):
    served = set(re.findall(r"(?m)^# TYPE gridcontainer_(\w+)", scrape(shared_pool.client).text))
    served.add("certificate_expiry_timestamp_seconds")  # Only with TLS.
    manual = (ROOT / "docs/operations.md").read_text()
    rows = re.findall(r"(?m)^\| (`.*?) \|", manual.partition("## Metrics")[2].partition("\n## ")[0])
    assert {name for row in rows for name in re.findall(r"`(\w+)`", row)} == served
    assert {name.removesuffix("_bucket") for name in re.findall(r"gridcontainer_(\w+)", manual)} <= served
