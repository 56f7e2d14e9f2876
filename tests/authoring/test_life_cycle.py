"""Hooks, memory, limits, and code that blocks."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from spyne import Integer, Unicode, rpc

from gridcontainer.authoring import Fault, GridService, ServiceData, State, Topic
from tests.authoring.support import fault, status
from tests.pool import eventually


class Bench:
    """What a test shares with the service."""

    def __init__(self):
        self.hooks, self.objects = [], weakref.WeakSet()
        self.entered, self.gate = threading.Semaphore(0), threading.Event()


@pytest.fixture(autouse=True)
def bench():
    Probe.bench = bench = Bench()
    yield bench
    bench.gate.set()


class Probe(GridService, lifetime=1000):
    value = ServiceData(Integer, default=0, modifiable=True)
    pinned = State(Integer, default=0)
    notes = State(Unicode)
    ticked = Topic(Integer)

    @rpc(Integer)
    def on_create(self, pinned=0):
        self.pinned = pinned
        self.bench.hooks.append("create")

    def on_activate(self):
        self._calls = 0
        self.bench.objects.add(self)
        self.bench.hooks.append("activate")

    def on_deactivate(self):
        self.bench.hooks.append("deactivate")

    def on_destroy(self):
        if self.pinned:
            raise Fault("it is pinned")
        self.bench.hooks.append("destroy")
        self.ticked.publish(-1)

    @rpc(_returns=(Integer, Integer), _out_variable_names=("value", "calls"))
    def tick(self):
        self._calls += 1
        self.value += 1
        return self.value, self._calls

    @rpc(_returns=Integer)
    def block(self):
        self.value += 1
        self.ticked.publish(self.value)
        self.bench.entered.release()
        self.bench.gate.wait(60)
        return self.value

    @rpc(Integer, Integer)
    def swell(self, characters, messages):
        self.notes = "x" * characters
        for number in range(messages):
            self.ticked.publish(number)


@pytest.fixture
def probes(sandbox):
    return sandbox.deploy(Probe)


@pytest.fixture
def callers(bench):
    with ThreadPoolExecutor(8) as callers:
        yield callers
        bench.gate.set()


def blocked(callers, probe):
    call = callers.submit(probe.block)
    assert Probe.bench.entered.acquire(timeout=30)
    return call


def test_an_idle_instance_leaves_memory_and_returns_for_its_next_call(sandbox, probes, bench):
    probe = probes.create()
    sandbox.advance(200)
    assert probe.tick() == {"value": 1, "calls": 1}
    sandbox.advance(200)
    assert bench.hooks == ["create", "activate"]
    sandbox.advance(101)
    gc.collect()
    assert (len(bench.objects), status(sandbox, "ProbeFactory")["instancesInMemory"]) == (0, 0)
    assert probe.service_data("value") == 1
    assert bench.hooks == ["create", "activate", "deactivate"]
    assert probe.tick() == {"value": 2, "calls": 1}

    master, path = sandbox.connect("Master"), probe.handle.split("/", 3)[3]
    master.deactivateService(path)
    master.activateService(path)
    sandbox.restart()
    news = sandbox.capture(probe)
    probe.destroy()
    assert bench.hooks[3:] == [*["activate", "deactivate"] * 2, "activate", "destroy", "deactivate"]
    assert [one.name for one in news.pull()] == ["ticked", "TerminationNotification"]


def test_on_destroy_can_refuse_a_client_but_not_the_clock(sandbox, probes, bench):
    pinned, plain = probes.create(pinned=1), probes.create()
    with fault("ServiceNotDestroyed", "it is pinned"):
        pinned.destroy()
    assert pinned.tick()["value"] == 1
    sandbox.restart(down_for=1000)
    for probe in pinned, plain:
        with fault("ServiceHasTerminated"):
            probe.tick()
    assert bench.hooks.count("destroy") == 1


def test_a_blocked_call_holds_up_its_own_instance_alone_and_shows_nothing(sandbox, probes, bench, callers):
    probe, other = probes.create(), probes.create()
    news = sandbox.capture(probe, "ticked", "value")
    first = blocked(callers, probe)
    second = callers.submit(probe.tick)
    assert other.tick()["value"] == 1
    assert (probe.service_data("value"), news.pull(), second.done()) == (0, [], False)
    bench.gate.set()
    assert (first.result(), second.result()["value"]) == (1, 2)
    assert [one.topic.partition(":")[2] for one in news.pull()] == ["ticked", "value", "value"]


def test_no_update_is_lost_among_many_callers_and_a_set_waits_its_turn(probes, bench, callers):
    probe = probes.create()
    assert sorted(callers.map(lambda _: probe.tick()["value"], range(100))) == list(range(1, 101))
    call = blocked(callers, probe)
    setting = callers.submit(probe.set_service_data, value=-5)
    assert probe.service_data("value") == 100
    bench.gate.set()
    assert (call.result(), setting.result(), probe.service_data("value")) == (101, None, -5)


def test_a_hung_call_is_given_up_on_and_keeps_one_thread(sandbox, probes, bench, callers):
    sandbox.configure("[instances]\nthreads = 2\ncall_seconds = 50")
    probe, other, third = (probes.create() for _ in range(3))
    call = blocked(callers, probe)
    sandbox.advance(50)
    with fault("LimitExceeded", r"Probe.block ran past the limit of 50 s"):
        call.result()
    with fault("Unavailable", "still running a call that took too long"):
        probe.tick()
    assert other.tick()["value"] == 1

    blocked(callers, other)
    starved = callers.submit(third.tick)
    eventually(lambda: sandbox.advance(2) or starved.done())
    with fault("Unavailable", "all 2 threads of Probe are busy"):
        starved.result()

    bench.gate.set()
    assert eventually(lambda: not callers.submit(probe.tick).exception())
    assert probe.service_data("value") == 1


def test_a_hung_call_does_not_hold_up_a_restart(sandbox, probes, callers):
    probe = probes.create()
    call = blocked(callers, probe)
    sandbox.restart()
    with fault("Unavailable", "the container is stopping"):
        call.result()
    assert probe.tick()["value"] == 1


def test_a_call_under_way_is_finished_before_its_service_stops(sandbox, probes, bench, callers, monkeypatch):
    monkeypatch.setattr("gridcontainer.hosting._deployment.GRACE_SECONDS", 60)
    probe, master = probes.create(), sandbox.connect("Master")
    call = blocked(callers, probe)
    stopping = callers.submit(master.stopService, "ProbeFactory")
    eventually(lambda: status(sandbox, "ProbeFactory")["state"] == "stopped")
    bench.gate.set()
    assert (call.result(), stopping.result()["state"], bench.hooks[-1]) == (1, "stopped", "deactivate")


def test_limits_on_size_and_count(sandbox, probes, bench):
    sandbox.configure("[instances]\nmax_count = 3\nmax_in_memory = 2\nmax_state_bytes = 200_000")
    first, *_ = (probes.create() for _ in range(3))
    with fault("LimitExceeded", "at its limit of 3 instances"):
        probes.create()
    eventually(lambda: bench.hooks.count("deactivate") == 1)
    assert status(sandbox, "ProbeFactory")["instancesInMemory"] == 2

    first.swell(199_000, 1000)
    with fault("LimitExceeded", "past the limit of 200,000"):
        first.swell(200_000, 0)
    with fault("LimitExceeded", "one call may publish 1,000 messages"):
        first.swell(0, 1001)
    first.destroy()
    probes.create()
    with pytest.raises(ValueError, match=r"config.toml:2: instances.threads: must be above 0"):
        sandbox.configure("[instances]\nthreads = 0")


def test_the_clock_moves_only_forwards(sandbox):
    for move in lambda: sandbox.advance(float("inf")), lambda: sandbox.restart(down_for=-1):
        with pytest.raises(ValueError, match="only forwards"):
            move()
