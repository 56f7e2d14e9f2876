import math
import time

import pytest

from gridcontainer.messages import ogsi
from gridcontainer.messages.ogsi import RequestTerminationAfter as After
from gridcontainer.messages.ogsi import RequestTerminationBefore as Before
from gridcontainer.soap import OGSI
from tests.container.sample.counters import Counter
from tests.container.wire import date_time, from_now, path_of, seconds
from tests.pool import eventually


def planned(wire, path):
    (times,) = wire.data(path, OGSI["terminationTime"], ogsi.TerminationTime)
    return times.after, times.before


def ask(wire, path, request):
    started = time.time()
    granted = wire.call(path, request).current_termination_time
    assert started - 0.001 <= granted.timestamp <= time.time()
    return granted.after, granted.before


def granted_in(reply):
    (element,) = reply.root.iter("{*}currentTerminationTime")
    return {name.rpartition("}")[2]: seconds(text) for name, text in element.items()}


def test_each_bound_moves_either_way_and_pushes_the_other(wire):
    now = from_now(0)
    path = path_of(wire.counter(ogsi.TerminationTime(now + 100, now + 200)))
    for request, expected in [
        (After(now + 150), (now + 150, now + 200)),
        (After(now + 300), (now + 300, now + 300)),
        (After(now + 100), (now + 100, now + 300)),
        (Before(now + 400), (now + 100, now + 400)),
        (Before(now + 50), (now + 50, now + 50)),
        (After(now - 50), (now - 50, now + 50)),
    ]:
        assert ask(wire, path, request) == planned(wire, path) == expected


def test_infinity_is_cut_to_the_longest_lease_of_the_type(wire):
    path = path_of(wire.counter())
    longest = pytest.approx(time.time() + Counter.longest_lease, abs=30)
    after = planned(wire, path)[0]
    assert ask(wire, path, Before(math.inf)) == (after, longest)
    assert ask(wire, path, After(math.inf)) == (longest, longest)


def test_a_past_upper_bound_ends_the_instance_before_the_reply(wire):
    path = path_of(wire.counter())
    assert ask(wire, path, Before(86400.0)) == (86400, 86400)
    with pytest.raises(ogsi.ServiceHasTerminated):
        planned(wire, path)


def test_an_instance_ends_by_itself_unless_it_is_kept_alive(wire):
    kept, left = path_of(wire.counter()), path_of(wire.counter())
    end = time.time() + 1
    ask(wire, kept, Before(end))
    ask(wire, kept, After(from_now(100)))
    ask(wire, left, Before(end))
    eventually(lambda: not wire.exists(left))
    assert time.time() >= end - 0.001
    assert wire.exists(kept)


def test_destroy(wire):
    path = path_of(wire.counter())
    assert wire.call(path, ogsi.Destroy()) == ogsi.Done()
    with pytest.raises(ogsi.ServiceHasTerminated):
        wire.call(path, ogsi.Destroy())


def test_a_persistent_service_cannot_be_ended(wire):
    assert wire.send("<ogsi:destroy/>", "Registry").fault == "serviceNotDestroyedFault"
    for moment in 0.0, from_now(60):
        with pytest.raises(ogsi.TerminationTimeUnchanged):
            ask(wire, "Registry", Before(moment))
    forever = (math.inf, math.inf)
    assert ask(wire, "Registry", After(from_now(60))) == ask(wire, "Registry", Before(math.inf)) == forever
    assert planned(wire, "Registry") == forever


def test_an_entry_of_a_service_here_cannot_outlast_it(wire, counter):
    entry = f"RegistryEntry/{counter.replace('/', '~')}"
    with pytest.raises(ogsi.TerminationTimeUnchanged):
        ask(wire, entry, After(math.inf))
    assert planned(wire, entry) == planned(wire, counter)


def test_an_instance_that_refuses_to_end_keeps_its_lifetime(wire):
    path = path_of(wire.counter(pinned=True))
    before = planned(wire, path)
    with pytest.raises(ogsi.ServiceNotDestroyed, match="pinned"):
        wire.call(path, ogsi.Destroy())
    with pytest.raises(ogsi.TerminationTimeUnchanged, match="pinned"):
        ask(wire, path, Before(0.0))
    assert planned(wire, path) == before
    ask(wire, path, Before(time.time() + 0.5))
    eventually(lambda: f"{path} outlives its termination time" in wire.pool.home.log.read_text())


SPELLINGS = {
    "Z": lambda moment: (f"{date_time(moment)}Z", moment),
    "+00:00": lambda moment: (f"{date_time(moment)}+00:00", moment),
    "-05:30": lambda moment: (f"{date_time(moment - 19800)}-05:30", moment),
    "no zone": lambda moment: (date_time(moment), moment),
    "fraction": lambda moment: (f"{date_time(moment)}.250000000Z", moment + 0.25),
    "padded": lambda moment: (f"\n  {date_time(moment)}Z\n", moment),
    "24:00": lambda moment: (f"{date_time(moment)[:10]}T24:00:00Z", (moment // 86400 + 1) * 86400),
    "PT60S": lambda moment: ("PT60S", pytest.approx(time.time() + 60, abs=20)),
    "P1D": lambda moment: ("P1D", pytest.approx(time.time() + 86400, abs=20)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_a_termination_time(wire, spelling):
    text, expected = SPELLINGS[spelling](from_now(7200))
    path = path_of(wire.counter())
    for operation, bound in ("requestTerminationAfter", "after"), ("requestTerminationBefore", "before"):
        body = f"<ogsi:{operation}><ogsi:terminationTime>{text}</ogsi:terminationTime></ogsi:{operation}>"
        granted = granted_in(wire.send(body, path))
        assert (granted[bound], granted["timestamp"]) == (expected, pytest.approx(time.time(), abs=20))
    for prefix in "ogsi:", "":
        window = f'<ogsi:terminationTime {prefix}after="{text}" {prefix}before="{text}"/>'
        granted = granted_in(wire.send(f"<ogsi:createService>{window}</ogsi:createService>"))
        assert granted["after"] == granted["before"] == expected


@pytest.mark.parametrize(
    "element",
    ['xsi:nil="true">', ">infinity", ">12000-01-01T00:00:00Z", ">P1Y2M", f">P{'9' * 400}Y"],
    ids=range(5),
)
def test_spellings_of_a_very_long_time(wire, element):
    moment = f"<ogsi:terminationTime {element}</ogsi:terminationTime>"
    body = f"<ogsi:requestTerminationAfter>{moment}</ogsi:requestTerminationAfter>"
    granted = granted_in(wire.send(body, path_of(wire.counter())))
    assert granted["after"] == pytest.approx(time.time() + Counter.longest_lease, abs=20)


@pytest.mark.parametrize("element", ["", "<ogsi:terminationTime/>", '<ogsi:terminationTime xsi:nil="1"/>'])
def test_a_new_instance_with_no_time_asked_gets_the_default(wire, element):
    granted = granted_in(wire.send(f"<ogsi:createService>{element}</ogsi:createService>"))
    assert granted["before"] == pytest.approx(time.time() + 3600, abs=20)


@pytest.mark.parametrize(
    "text", ["", "tomorrow", "60", "P", "PT", "P1S", "2031-02-30T00:00:00Z", "2031-02-03"]
)
def test_what_is_not_a_time_ends_nothing(wire, text):
    path = path_of(wire.counter())
    moment = f"<ogsi:terminationTime>{text}</ogsi:terminationTime>"
    reply = wire.send(f"<ogsi:requestTerminationBefore>{moment}</ogsi:requestTerminationBefore>", path)
    assert reply.reason.startswith("ogsi:requestTerminationBefore/terminationTime breaks its schema")
    assert wire.exists(path)
