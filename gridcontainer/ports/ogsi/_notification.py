"""NotificationSource and NotificationSubscription (§11).

Besides its declared service data, an instance has one run-time element for each payload that it publishes,
whose value is the last one. That is how a sink follows a topic.
"""

import math
import time

from gridcontainer.events import (
    Form,
    Pattern,
    Subscription,
    Subscriptions,
    Terms,
    consumer_of,
    current_message,
    notifiable_data,
    without_credentials,
)
from gridcontainer.hosting import Adapter, Service, Topic, operation, service_data
from gridcontainer.messages import ogsi
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.ports.ogsi._common import current_termination, input_elements, open_extension
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, WSNT, AnyElement, InvalidRequest, QName, encode, instant_after
from gridcontainer.soap.wsdl import endpoint_definitions

SHORTEST_MAX_INTERVAL = 0.1


def published_data(service: Service) -> dict[QName, list[Topic]]:
    """The highest topics that carry each payload."""
    found: dict[QName, list[Topic]] = {}
    declared = service.container.type_of(type(service)).service_data
    for topic, payload in service.topics.items():
        if service.topics.get(topic[:-1]) != payload and payload not in declared:
            found.setdefault(payload, []).append(topic)
    return found


async def published_values(service: Service, name: QName, caller: Caller) -> tuple[AnyElement, ...]:
    messages = [await current_message(service, topic, caller) for topic in published_data(service)[name]]
    return tuple(message for message in messages if message and message.name == name)


class SourcePort(Adapter[Service]):
    interfaces = (OGSI["NotificationSource"],)

    @operation(Level.WRITE)
    async def subscribe(self, request: ogsi.Subscribe, caller: Caller) -> ogsi.Subscribed:
        service, subscriptions = self.service, self.service.container.shared(Subscriptions)
        wanted = open_extension(service, request.subscription_expression, [ogsi.SubscribeByServiceDataNames])
        if request.expiration_time <= time.time():
            raise InvalidRequest("the expiration time is in the past")
        shortest, longest = _intervals(wanted)
        terms = Terms(
            Form.OGSI,
            encode(_consumer(request.sink)),
            (self._patterns(wanted.names),),
            names=tuple(dict.fromkeys(wanted.names)),
            min_interval=shortest,
            max_interval=longest,
            as_given=(encode(wanted), encode(request.sink, OGSI["sinkLocator"])),
        )
        subscription = subscriptions.add(
            service, subscriptions.prepare(service, terms, caller), request.expiration_time
        )
        return ogsi.Subscribed(
            service.container.locator(subscription, caller), current_termination(subscription)
        )

    def _patterns(self, names: tuple[QName, ...]) -> tuple[Pattern, ...]:
        published, known = published_data(self.service), self._notifiable()
        if not names or (set(names) - set(known)):
            unknown = next((str(name) for name in names if name not in known), "nothing")
            raise ogsi.TargetInvalid(
                f"{self.service.path} cannot notify of {unknown}; it can of {', '.join(map(str, known))}"
            )
        return tuple(Pattern.of(*topic) for name in names for topic in published.get(name, [(name,)]))

    def _notifiable(self) -> tuple[QName, ...]:
        return (*notifiable_data(self.service.container, type(self.service)), *published_data(self.service))

    @service_data
    def notifiable_service_data_names(self, caller: Caller) -> tuple[QName, ...]:
        return self._notifiable()

    @service_data
    def subscribe_extensibility(self, caller: Caller) -> tuple[ogsi.OperationExtensibility, ...]:
        return input_elements([ogsi.SubscribeByServiceDataNames])


def _intervals(wanted: ogsi.SubscribeByServiceDataNames) -> tuple[float, float | None]:
    def seconds(duration: str | None, otherwise: float) -> float:
        now = int(time.time())
        end = instant_after(now, (duration or "").strip())
        return otherwise if end is None else round(end - now, 6)

    shortest, longest = seconds(wanted.min_interval, 0), seconds(wanted.max_interval, math.inf)
    if shortest < 0:
        raise ogsi.ExtensibilityType("minInterval is negative")
    if longest < max(shortest, SHORTEST_MAX_INTERVAL):
        raise ogsi.ExtensibilityType(
            f"maxInterval must be at least minInterval, and {SHORTEST_MAX_INTERVAL} seconds"
        )
    return shortest, None if longest == math.inf else longest


def _consumer(sink: ogsi.Locator) -> EndpointReference:
    """A handle will do without a reference if it is a URL, as Globus's were, or one of this container's."""
    handles = [handle.strip() for handle in sink.handles]
    addresses = [address for reference in sink.references if (address := reference.address)]
    addresses += sorted(handles, key=lambda handle: not handle.startswith(("http:", "https:")))
    if not addresses:
        raise InvalidRequest("the sink's locator has neither a handle nor a reference with a SOAP address")
    named = next((handle for handle in handles if handle.startswith("gsh:")), None)
    return EndpointReference.of(addresses[0], named) if named else EndpointReference(addresses[0])


class SubscriptionPort(Adapter[Subscription]):
    interfaces = (OGSI["NotificationSubscription"],)

    @service_data
    def subscription_expression(self, caller: Caller) -> ogsi.EntryContent:
        terms = self.service.terms
        given = terms.given(OGSI["subscribeByServiceDataNames"]) or terms.given(WSNT["Filter"])
        return ogsi.EntryContent((given,) if given else ())

    @service_data
    def sink_locator(self, caller: Caller) -> ogsi.Locator:
        if given := self.service.terms.given(OGSI["sinkLocator"]):
            return AnyElement(given.name, without_credentials(given.xml)).decode(ogsi.Locator)
        consumer = consumer_of(self.service.terms)
        definitions = endpoint_definitions(OGSI["NotificationSink"], without_credentials(consumer.address))
        return ogsi.Locator(consumer.handles, (ogsi.Reference(definitions),))
