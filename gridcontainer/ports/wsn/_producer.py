"""NotificationProducer, which every instance is."""

import time

from gridcontainer.events import DIALECTS, Subscriptions, current_message, spell_topic, topics_of
from gridcontainer.hosting import Adapter, Container, Service, operation, service_data
from gridcontainer.messages import wsn
from gridcontainer.ports.wsn._membership import MembershipAnnouncer
from gridcontainer.ports.wsn._requests import prepare_subscription, select_topics
from gridcontainer.ports.wsrf import properties_document
from gridcontainer.security import Caller, Level
from gridcontainer.soap import WSNTW


class ProducerPort(Adapter[Service]):
    interfaces = (WSNTW["NotificationProducer"],)

    @classmethod
    def attach(cls, container: Container) -> None:
        container.shared(Subscriptions).read_properties = properties_document
        container.observers.append(MembershipAnnouncer(container))

    @operation(Level.WRITE)
    async def subscribe(self, request: wsn.Subscribe, caller: Caller) -> wsn.Subscribed:
        service, container = self.service, self.service.container
        terms = prepare_subscription(service, request, caller)
        subscription = container.shared(Subscriptions).add(service, terms, request.initial_termination_time)
        return wsn.Subscribed(
            container.endpoint(subscription, caller), time.time(), subscription.lifetime.before
        )

    @operation(Level.READ)
    async def get_current_message(self, request: wsn.GetCurrentMessage, caller: Caller) -> wsn.Elements:
        patterns = select_topics(self.service, request.topic)
        topics = [
            topic
            for topic in topics_of(self.service)
            if any(one.depth(topic) == len(topic) for one in patterns)
        ]
        if len(topics) > 1:
            raise wsn.MultipleTopicsSpecified(f"{request.topic.text.strip()} selects {len(topics)} topics")
        if (payload := await current_message(self.service, topics[0], caller)) is None:
            raise wsn.NoCurrentMessageOnTopic(f"there is no message on {request.topic.text.strip()}")
        return wsn.Elements((payload,))

    @service_data
    def topic_expressions(self, caller: Caller) -> tuple[wsn.Expression, ...]:
        return tuple(map(spell_topic, topics_of(self.service)))

    @service_data
    def fixed_topic_set(self, caller: Caller) -> bool:
        return True

    @service_data
    def topic_expression_dialects(self, caller: Caller) -> tuple[str, ...]:
        return DIALECTS
