"""Reads a Subscribe request into terms, or refuses it with the standard's fault."""

import time
from collections.abc import Sequence
from typing import TypeVar

from gridcontainer.events import (
    Form,
    Pattern,
    Payloads,
    QuerySource,
    Subscriptions,
    Terms,
    parse_topics,
    topics_of,
    usual_topics,
)
from gridcontainer.hosting import Service
from gridcontainer.messages import wsa, wsn
from gridcontainer.messages.notification import PROJECTION, SIGNED, START_AFTER
from gridcontainer.queries import BadQuery, UnknownDialect, compile_query
from gridcontainer.security import Caller
from gridcontainer.soap import WSNT, AnyElement, Fault, InvalidRequest, LimitExceeded, QName, encode

T = TypeVar("T")

MAX_FILTERS = 16
MAX_PROJECTION = 200

_TOPICS, _CONTENT, _PROPERTIES = WSNT["TopicExpression"], WSNT["MessageContent"], WSNT["ProducerProperties"]
_RAW = WSNT["UseRaw"]


def prepare_subscription(service: Service, request: wsn.Subscribe, caller: Caller) -> Terms:
    if (end := request.initial_termination_time) is not None and end <= time.time():
        raise wsn.UnacceptableInitialTerminationTime(
            "the termination time is not in the future", wsn.AcceptableTimes(time.time() + 1)
        )
    filters = request.filter.values if request.filter else ()
    policies = request.subscription_policy.values if request.subscription_policy else ()
    if len(filters) > MAX_FILTERS:
        raise wsn.SubscribeCreationFailed(f"the filter is past the limit of {MAX_FILTERS} expressions")
    if unknown := _others(filters, _TOPICS, _CONTENT, _PROPERTIES):
        raise wsn.InvalidFilter(
            f"{unknown[0]} is not one of {_TOPICS}, {_CONTENT} and {_PROPERTIES}", wsn.UnknownFilters(unknown)
        )
    if unknown := _others(policies, _RAW, START_AFTER, PROJECTION, SIGNED):
        raise wsn.UnrecognizedPolicyRequest(
            f"{unknown[0]} is not one of {_RAW}, {START_AFTER}, {PROJECTION} and {SIGNED}",
            wsn.UnrecognizedPolicies(unknown),
        )
    topics = tuple(
        select_topics(service, expression)
        for expression in _opened(filters, _TOPICS, wsn.Expression, wsn.InvalidTopicExpression)
    )
    given = ((request.filter, "Filter"), (request.subscription_policy, "SubscriptionPolicy"))
    terms = Terms(
        _form(request.consumer_reference, policies),
        encode(request.consumer_reference),
        topics or (usual_topics(service),),
        content=_queries(service, filters, _CONTENT, wsn.InvalidMessageContentExpression),
        properties=_queries(service, filters, _PROPERTIES, wsn.InvalidProducerPropertiesExpression),
        projection=_projection(service, policies),
        start_after=max(_opened(policies, START_AFTER, int, wsn.SubscribeCreationFailed), default=None),
        as_given=tuple(encode(value, WSNT[name]) for value, name in given if value),
        signed=any(_opened(policies, SIGNED, bool, wsn.SubscribeCreationFailed)),
    )
    if terms.signed and (problem := _why_unsigned(service, terms)):
        raise wsn.UnsupportedPolicyRequest(problem, wsn.UnsupportedPolicies((SIGNED,)))
    if not any(map(terms.selected, topics_of(service))):
        raise wsn.TopicNotSupported("no topic matches all of the topic expressions; join alternatives with |")
    try:
        return service.container.shared(Subscriptions).prepare(service, terms, caller)
    except (InvalidRequest, LimitExceeded) as refusal:
        raise wsn.SubscribeCreationFailed(refusal.description) from None


def select_topics(service: Service, expression: wsn.Expression) -> tuple[Pattern, ...]:
    """The set of topics is fixed, so a path that selects none of them is a mistake."""
    patterns, known = parse_topics(expression), topics_of(service)
    for pattern, path in zip(patterns, expression.text.split("|"), strict=True):
        if not any(map(pattern.depth, known)):
            names = ", ".join("/".join(map(str, topic)) for topic in known)
            raise wsn.TopicNotSupported(f"{service.path} has no topic {path.strip()}; it has {names}")
    return patterns


def _others(elements: Sequence[AnyElement], *known: QName) -> tuple[QName, ...]:
    return tuple(dict.fromkeys(element.name for element in elements if element.name not in known))


def _opened(elements: Sequence[AnyElement], name: QName, cls: type[T], refusal: type[Fault]) -> list[T]:
    try:
        return [element.decode(cls) for element in elements if element.name == name]
    except InvalidRequest as error:
        raise refusal(error.description) from None


def _queries(
    service: Service, filters: Sequence[AnyElement], name: QName, refusal: type[Fault]
) -> tuple[QuerySource, ...]:
    expressions = _opened(filters, name, wsn.Expression, refusal)
    sources = tuple(QuerySource(one.dialect, one.text, dict(one.scope)) for one in expressions)
    for source in sources:
        try:
            compile_query(service.container, *source)
        except (UnknownDialect, BadQuery) as error:
            raise refusal(f"{name}: {error}") from None
    return sources


def _form(consumer: wsa.EndpointReference, policies: Sequence[AnyElement]) -> Form:
    raw = any(policy.name == _RAW for policy in policies)
    if consumer.address.strip() not in (wsa.ANONYMOUS, wsa.NONE):
        return Form.RAW if raw else Form.NOTIFY
    if raw:
        raise wsn.UnsupportedPolicyRequest("pulled messages cannot be raw", wsn.UnsupportedPolicies((_RAW,)))
    return Form.PULL


def _why_unsigned(service: Service, terms: Terms) -> str | None:
    if terms.form is Form.PULL:
        return "pulled messages come in replies, which are signed if the request is"
    return (
        None if service.container.process.certificates.host() else "there is no host certificate to sign with"
    )


def _projection(service: Service, policies: Sequence[AnyElement]) -> tuple[str, ...]:
    texts = _opened(policies, PROJECTION, str, wsn.SubscribeCreationFailed)
    names = tuple(name for text in texts for name in text.replace(",", " ").split())
    problem = (
        f"the projection is past the limit of {MAX_PROJECTION} names" if names[MAX_PROJECTION:] else None
    )
    writers = service.container.shared(Payloads).writers
    if names and not any((service.path, topic[0].tag) in writers for topic in service.topics):
        problem = f"the events of {service.path} have no ad to choose attributes from"
    if problem:
        raise wsn.UnsupportedPolicyRequest(problem, wsn.UnsupportedPolicies((PROJECTION,)))
    return names
