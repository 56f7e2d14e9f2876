import pytest
from counter import Counter

from gridcontainer import ServiceFault


def test_it_counts_and_survives_a_restart(gridcontainer_sandbox):
    counter = gridcontainer_sandbox.deploy(Counter).create(start=2)
    assert counter.add(3) == 5
    gridcontainer_sandbox.restart()
    assert counter.service_data("value") == 5


def test_a_refusal_changes_nothing(gridcontainer_sandbox):
    counter = gridcontainer_sandbox.deploy(Counter).create(start=2)
    with pytest.raises(ServiceFault, match="BelowZero") as refusal:
        counter.add(-5)
    assert refusal.value.detail["shortfall"] == 3
    assert counter.service_data("value") == 2


def test_subscribers_hear_of_changes_and_of_the_end(gridcontainer_sandbox):
    counter = gridcontainer_sandbox.deploy(Counter).create(start=2)
    news = gridcontainer_sandbox.capture(counter)
    counter.add(-2)
    assert [(one.name, one.value) for one in news.pull()] == [("emptied", 2)]

    gridcontainer_sandbox.advance(3600)
    assert [one.name for one in news.pull()] == ["TerminationNotification"]
    with pytest.raises(ServiceFault, match="ServiceHasTerminated"):
        counter.add(1)
