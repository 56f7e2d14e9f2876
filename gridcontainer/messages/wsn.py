"""WS-BaseNotification 1.3 (`wsdl/wsn-b.xsd`)."""

from dataclasses import field
from typing import Annotated

from gridcontainer.messages.ogsi import Done
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import (
    WSNT,
    WSTOP,
    AnyElement,
    Attribute,
    Expiry,
    Fault,
    Instant,
    QName,
    Request,
    Scope,
    Text,
    message,
)

SIMPLE, CONCRETE, FULL = (f"{WSTOP.uri}/TopicExpression/{name}" for name in ("Simple", "Concrete", "Full"))


@message(WSNT, "TopicExpression")
class Expression:
    """A topic expression or a query."""

    text: Text[str]
    dialect: Attribute[str]
    scope: Scope = field(default=(), compare=False)  # It grows with each document that it is put in.


@message(WSNT)
class Elements:
    """A filter, a policy or the current message."""

    values: tuple[AnyElement, ...] = ()


@message(WSNT)
class Payload:
    value: AnyElement


@message(WSNT)
class NotificationMessage:
    subscription_reference: EndpointReference | None
    topic: Expression | None
    producer_reference: EndpointReference | None
    message: Payload


@message(WSNT)
class Notify(Request[None]):
    notification_messages: tuple[NotificationMessage, ...]


# NotificationProducer


@message(WSNT)
class Subscribed:
    subscription_reference: EndpointReference
    current_time: Instant | None = None
    termination_time: Expiry | None = None
    audited = ("subscription_reference",)


@message(WSNT)
class Subscribe(Request[Subscribed]):
    consumer_reference: EndpointReference
    filter: Elements | None = None
    initial_termination_time: Expiry | None = None
    subscription_policy: Elements | None = None


@message(WSNT)
class GetCurrentMessage(Request[Elements]):
    topic: Expression


# PausableSubscriptionManager


@message(WSNT)
class Renewed:
    termination_time: Expiry
    current_time: Instant | None = None


@message(WSNT)
class Renew(Request[Renewed]):
    termination_time: Expiry | None = None


@message(WSNT)
class Unsubscribe(Request[Done]):
    pass


@message(WSNT)
class PauseSubscription(Request[Done]):
    pass


@message(WSNT)
class ResumeSubscription(Request[Done]):
    pass


# Pull points


@message(WSNT)
class PullPointCreated:
    pull_point: EndpointReference
    audited = ("pull_point",)


@message(WSNT)
class CreatePullPoint(Request[PullPointCreated]):
    pass


@message(WSNT)
class Messages:
    notification_messages: tuple[NotificationMessage, ...] = ()


@message(WSNT)
class GetMessages(Request[Messages]):
    maximum_number: int | None = None


@message(WSNT)
class DestroyPullPoint(Request[Done]):
    pass


# Faults


@message(WSNT)
class UnknownFilters:
    unknown_filters: tuple[QName, ...]


@message(WSNT)
class UnrecognizedPolicies:
    names: Annotated[tuple[QName, ...], WSNT["UnrecognizedPolicy"]]


@message(WSNT)
class UnsupportedPolicies:
    names: Annotated[tuple[QName, ...], WSNT["UnsupportedPolicy"]]


@message(WSNT)
class AcceptableTimes:
    minimum_time: Instant


class _SenderFault(Fault):
    blames_sender = True


class SubscribeCreationFailed(_SenderFault, namespace=WSNT):
    pass


class InvalidFilter(_SenderFault, namespace=WSNT):
    extension_type = UnknownFilters


class TopicExpressionDialectUnknown(_SenderFault, namespace=WSNT):
    pass


class InvalidTopicExpression(_SenderFault, namespace=WSNT):
    pass


class TopicNotSupported(_SenderFault, namespace=WSNT):
    pass


class MultipleTopicsSpecified(_SenderFault, namespace=WSNT):
    pass


class NoCurrentMessageOnTopic(_SenderFault, namespace=WSNT):
    pass


class InvalidProducerPropertiesExpression(_SenderFault, namespace=WSNT):
    pass


class InvalidMessageContentExpression(_SenderFault, namespace=WSNT):
    pass


class UnrecognizedPolicyRequest(_SenderFault, namespace=WSNT):
    extension_type = UnrecognizedPolicies


class UnsupportedPolicyRequest(_SenderFault, namespace=WSNT):
    extension_type = UnsupportedPolicies


class NotifyMessageNotSupported(_SenderFault, namespace=WSNT):
    pass


class UnacceptableInitialTerminationTime(_SenderFault, namespace=WSNT):
    extension_type = AcceptableTimes


class UnacceptableTerminationTime(_SenderFault, namespace=WSNT):
    extension_type = AcceptableTimes


class UnableToDestroySubscription(_SenderFault, namespace=WSNT):
    pass


class PauseFailed(_SenderFault, namespace=WSNT):
    pass


class ResumeFailed(_SenderFault, namespace=WSNT):
    pass


class UnableToCreatePullPoint(_SenderFault, namespace=WSNT):
    pass


class UnableToGetMessages(_SenderFault, namespace=WSNT):
    pass


class UnableToDestroyPullPoint(_SenderFault, namespace=WSNT):
    pass
