import math
import time

import pytest
import zeep

from gridcontainer.messages import ogsi
from gridcontainer.messages.core import ListServices
from gridcontainer.soap import OGSI, InvalidRequest
from tests.container.sample.messages import SAMPLE, Increment
from tests.container.wire import date_time, from_now, path_of, seconds


def test_with_no_parameters_it_makes_a_new_instance_with_its_defaults(wire):
    first, second = (wire.call("CounterFactory", ogsi.CreateService()) for _ in range(2))
    assert first.locator.handles != second.locator.handles
    assert first.locator.interfaces[:2] == (SAMPLE["Counter"], OGSI["GridService"])
    assert first.locator.references[0].address == f"{wire.pool.url}/services/{path_of(first.locator)}"
    assert first.current_termination_time.before == pytest.approx(time.time() + 3600, abs=20)
    assert wire.call(path_of(first.locator), Increment(5)).value == 5
    assert wire.call(path_of(second.locator), Increment(1)).value == 1


def test_it_says_what_it_takes_and_makes(wire):
    made = wire.counter().interfaces
    assert wire.data(
        "CounterFactory", OGSI["createServiceExtensibility"], ogsi.CreateServiceExtensibility
    ) == [
        ogsi.CreateServiceExtensibility(made, None),
        ogsi.CreateServiceExtensibility(made, SAMPLE["counterParameters"]),
    ]


def test_a_name_that_is_taken_gives_the_existing_instance(wire):
    existing = wire.counter(name="occupied")
    with pytest.raises(ogsi.ServiceAlreadyExists) as caught:
        wire.counter(name="occupied")
    assert caught.value.extension.existing_service.handles == existing.handles


@pytest.mark.parametrize(
    ("parameters", "fault"),
    [
        ("<s:badge/>", "extensibilityNotSupportedFault"),
        ("<s:counterParameters><s:start>x</s:start></s:counterParameters>", "extensibilityTypeFault"),
    ],
)
def test_bad_parameters(wire, parameters, fault):
    content = f"<ogsi:creationParameters>{parameters}</ogsi:creationParameters>"
    assert wire.send(f"<ogsi:createService>{content}</ogsi:createService>").fault == fault


@pytest.mark.parametrize(
    ("after", "before", "cause"),
    [(None, -5, "in the past"), (200, 100, "`after` is later"), (math.inf, None, "604,800 seconds")],
)
def test_a_window_that_cannot_be_met_makes_nothing(wire, after, before, cause):
    window = ogsi.TerminationTime(*(offset and time.time() + offset for offset in (after, before)))
    with pytest.raises(InvalidRequest, match=cause):
        wire.counter(window, name="never")
    assert "Counter/never" not in {item.name for item in wire.call("Registry", ListServices()).services}


def test_zeep_follows_an_instance_from_birth_to_death(wire):
    factory = wire.zeep("CounterFactory")
    declared = factory.get_element(SAMPLE["counterParameters"].tag)
    end = from_now(120)
    created = factory.service.createService(
        {"before": f"{date_time(end)}Z"}, {"_value_1": zeep.xsd.AnyObject(declared, declared(start=3))}
    )
    assert seconds(created.currentTerminationTime.before) == end
    located = wire.zeep("HandleResolver").service.findByHandle({"handle": created.locator.handle})
    counter = wire.zeep(located.reference[0]._value_1.find(".//{*}address").get("location")).service
    assert counter.increment(1).value == 4
    assert seconds(counter.requestTerminationAfter(f"{date_time(end + 60)}Z").after) == end + 60
    assert seconds(counter.requestTerminationBefore(f"{date_time(end - 60)}Z").before) == end - 60
    counter.destroy()
    with pytest.raises(zeep.exceptions.Fault, match="has ended"):
        counter.increment(1)
