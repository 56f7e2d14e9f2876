"""Subscribers to a service that has both values and topics, and whose class changes."""

from spyne import Integer, rpc

from gridcontainer.authoring import GridService, ServiceData, Topic
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire


def gauge(**more):
    def step(self):
        self.level += 1
        self.stepped.publish(self.level)
        for name in more:
            setattr(self, name, self.level)

    body = {"level": ServiceData(Integer, default=0), "stepped": Topic(Integer), "step": rpc()(step), **more}
    return type(GridService)("Gauge", (GridService,), body, namespace="urn:example:sample")


def test_a_sink_that_is_behind_never_sees_values_go_back(sandbox, consumer):
    instance, subscriber = sandbox.deploy(gauge()).create(), Subscriber(Wire(sandbox))
    consumer._validate = lambda element: None
    path = "Gauge/" + instance.handle.rpartition("/")[2]
    subscription = subscriber.subscribe_ogsi(path, consumer.url, "s:level", "s:stepped")
    subscriber.tell(subscription, "PauseSubscription")
    for _ in range(3):
        instance.step()
    subscriber.tell(subscription, "ResumeSubscription")
    assert "".join(note.text("level") for note in consumer.wait(6)) == "112233"


def test_a_subscriber_to_all_changes_hears_of_service_data_that_a_reload_adds(sandbox):
    instance = sandbox.deploy(gauge()).create()
    news = sandbox.capture(instance, "wsrf-rp:AnyResourcePropertyValueChange")
    sandbox.deploy(gauge(peak=ServiceData(Integer, default=0)))
    instance.step()
    assert len(news.pull()) == 2
