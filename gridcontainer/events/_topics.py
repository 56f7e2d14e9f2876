"""The topics of a service, and WS-Topics' three dialects for choosing among them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gridcontainer.hosting import Container, Service, ServiceGroup, Topic
from gridcontainer.messages import wsn
from gridcontainer.soap import WSRF_RL, WSRF_RP, WSRF_SG, QName, usual_prefixes
from gridcontainer.soap.contracts import Notify
from gridinput.text import with_lookalike

ANY_CHANGE = WSRF_RP["AnyResourcePropertyValueChange"]
TERMINATION = WSRF_RL["ResourceTermination"]
MEMBERSHIP = WSRF_SG["ServiceGroupModification"]
DIALECTS = (wsn.SIMPLE, wsn.CONCRETE, wsn.FULL)
MAX_EXPRESSION_CHARACTERS = 4096

_NAME = r"[^\W\d][\w.-]*"
_QNAME = rf"(?:{_NAME}:)?{_NAME}"
_PATH = rf"(?:{_NAME}:)?(?://)?(?:{_NAME}|\*)(?://?(?:{_QNAME}|\*|\.))*"
_GRAMMARS = {
    wsn.SIMPLE: (re.compile(_QNAME), "condor:Job"),
    wsn.CONCRETE: (re.compile(rf"{_QNAME}(?:/{_QNAME})*"), "condor:Job/Held"),
    wsn.FULL: (re.compile(rf"{_PATH}(?:\s*\|\s*{_PATH})*"), "condor:Job/Held|condor:Job/*|//*"),
}


class Pattern(NamedTuple):
    """One path of an expression. Subscriptions store these."""

    namespace: str | None  # Of the root topic. None is any.
    steps: tuple[tuple[bool, str], ...]  # Whether it may skip levels, and a name, `*` or `.`.

    @staticmethod
    def of(*topic: QName) -> "Pattern":
        return Pattern(topic[0].namespace, tuple((False, step.local) for step in topic))

    def depth(self, topic: Topic) -> int:
        """The length of the longest of the topic and its ancestors that this selects, or 0."""
        if self.namespace not in (None, topic[0].namespace):
            return 0
        reached = {0}
        for skips, name in self.steps:
            if skips and reached:
                reached = set(range(min(reached), len(topic) + 1))
            if name != ".":
                reached = {at + 1 for at in reached if at < len(topic) and name in ("*", topic[at].local)}
        return max(reached, default=0)


def parse_topics(expression: wsn.Expression) -> tuple[Pattern, ...]:
    dialect, text = expression.dialect.strip(), expression.text.strip()
    if dialect not in _GRAMMARS:
        raise wsn.TopicExpressionDialectUnknown(f"{dialect} is not one of {', '.join(DIALECTS)}")
    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise wsn.InvalidTopicExpression(
            f"the topic expression is past the limit of {MAX_EXPRESSION_CHARACTERS:,} characters"
        )
    grammar, example = _GRAMMARS[dialect]
    if not grammar.fullmatch(text):
        name = dialect.rpartition("/")[2]
        cause = f"{text!r} is not a {name} topic expression, such as {example}"
        raise wsn.InvalidTopicExpression(with_lookalike(cause, text))
    scope = usual_prefixes() | dict(expression.scope)
    return tuple(_pattern(path.strip(), scope) for path in text.split("|"))


def _pattern(path: str, scope: Mapping[str, str]) -> Pattern:
    def resolve(prefix: str) -> str:
        if prefix not in scope:
            raise wsn.InvalidTopicExpression(f"the prefix {prefix} in {path!r} is not declared")
        return scope[prefix]

    namespace, rest = (None if path[0] in "/*" else scope.get("") or None), path
    if prefixed := re.match(rf"({_NAME}):", path):
        namespace, rest = resolve(prefixed[1]), path[prefixed.end() :]
    steps = []
    for slashes, name in re.findall(r"(/*)([^/]+)", rest):
        prefix, _, local = name.rpartition(":")
        # A child here is always of its root's namespace, so a name from another is left to match nothing.
        steps.append((slashes == "//", name if prefix and resolve(prefix) != namespace else local))
    return Pattern(namespace, tuple(steps))


@lru_cache(256)
def spell_topic(topic: Topic) -> wsn.Expression:
    root = topic[0]
    prefix = "tns" if str(root) == root.tag else str(root).partition(":")[0]
    text = "/".join((f"{prefix}:{root.local}", *(child.local for child in topic[1:])))
    return wsn.Expression(text, wsn.CONCRETE if topic[1:] else wsn.SIMPLE, ((prefix, root.namespace),))


def notifiable_data(container: Container, cls: type[Service]) -> list[QName]:
    elements = container.type_of(cls).service_data
    return [name for name, element in elements.items() if element.contract.notify is not Notify.NEVER]


def topics_of(service: Service) -> list[Topic]:
    """Its own, with their ancestors, and then those that the container gives it."""
    own = [topic[:length] for topic in service.topics for length in range(1, len(topic) + 1)]
    roots = [MEMBERSHIP] if isinstance(service, ServiceGroup) else []
    roots += [*notifiable_data(service.container, type(service)), ANY_CHANGE, TERMINATION]
    return list(dict.fromkeys((*own, *((root,) for root in roots))))


def usual_topics(service: Service) -> tuple[Pattern, ...]:
    """What a subscription with no topic filter gets."""
    roots = [topic[0] for topic in service.topics]
    roots = roots or [MEMBERSHIP if isinstance(service, ServiceGroup) else ANY_CHANGE]
    return tuple(map(Pattern.of, dict.fromkeys((*roots, TERMINATION))))
