"""Subscribing in plain XML, as a client with no help from the container's code would."""

from xml.sax.saxutils import escape

from gridcontainer.soap import CORE
from tests.consumer import notes_in
from tests.container.sample.messages import Announce
from tests.container.wire import SOAP_11

ANONYMOUS = "http://www.w3.org/2005/08/addressing/anonymous"
DIALECTS = {
    **{
        name: f"http://docs.oasis-open.org/wsn/t-1/TopicExpression/{name}"
        for name in ("Simple", "Concrete", "Full")
    },
    "XPath": "http://www.w3.org/TR/1999/REC-xpath-19991116",
    "ClassAd": "urn:gridcontainer:condor:1:classad",
}


def expression(text, dialect="Full", element="TopicExpression"):
    return f'<wsnt:{element} Dialect="{DIALECTS.get(dialect, dialect)}">{escape(text)}</wsnt:{element}>'


def subscription_terms(address=ANONYMOUS, filters="", policies="", end="", parameters=""):
    parameters = parameters and f"<wsa:ReferenceParameters>{parameters}</wsa:ReferenceParameters>"
    return (
        f"<wsnt:ConsumerReference><wsa:Address>{escape(address)}</wsa:Address>{parameters}</wsnt:ConsumerReference>"
        + (filters and f"<wsnt:Filter>{filters}</wsnt:Filter>")
        + end
        + (policies and f"<wsnt:SubscriptionPolicy>{policies}</wsnt:SubscriptionPolicy>")
    )


def path_in(reply):
    assert reply.status == 200, reply.reason
    location = reply.texts("Address") or reply.root.xpath("//*[local-name()='address']/@location")
    return location[0].partition("/services/")[2]


def texts(notes):
    return [note.text("text") for note in notes]


class Subscriber:
    def __init__(self, wire):
        self.wire, self.made = wire, []

    def keep(self, reply):
        """Note an instance, which is ended after the test."""
        self.made.append(path_in(reply))
        return self.made[-1]

    def request(self, *terms, to="CounterFactory", version=SOAP_11, **named):
        return self.wire.send(
            f"<wsnt:Subscribe>{subscription_terms(*terms, **named)}</wsnt:Subscribe>", to, version=version
        )

    def subscribe(self, *terms, **named):
        return self.keep(self.request(*terms, **named))

    def request_ogsi(self, to, sink, *names, intervals="", end="PT1H"):
        names = "".join(f"<ogsi:name>{name}</ogsi:name>" for name in names)
        sink = sink if sink.startswith("<") or not sink else f"<ogsi:handle>{sink}</ogsi:handle>"
        return self.wire.send(
            "<ogsi:subscribe><ogsi:subscriptionExpression>"
            f"<ogsi:subscribeByServiceDataNames {intervals}>{names}"
            f"</ogsi:subscribeByServiceDataNames></ogsi:subscriptionExpression><ogsi:sink>{sink}</ogsi:sink>"
            f"<ogsi:expirationTime>{end}</ogsi:expirationTime></ogsi:subscribe>",
            to,
        )

    def subscribe_ogsi(self, *terms, **named):
        return self.keep(self.request_ogsi(*terms, **named))

    def pull_reply(self, subscription, after=None, wait=0, limit=None):
        fields = {"after": after, "wait": wait, "limit": limit}
        body = "".join(
            f"<gc:{name}>{value}</gc:{name}>" for name, value in fields.items() if value is not None
        )
        return self.wire.send(f"<gc:pullEvents>{body}</gc:pullEvents>", subscription)

    def pull(self, *arguments, **named):
        reply = self.pull_reply(*arguments, **named)
        assert reply.status == 200, reply.reason
        return notes_in(reply.payload)

    def tell(self, subscription, operation, body=""):
        return self.wire.send(f"<wsnt:{operation}>{body}</wsnt:{operation}>", subscription)

    def announce(self, *texts, on="News"):
        self.wire.call("CounterFactory", Announce(on, tuple(map(str, texts))))

    def error(self, subscription):
        return "".join(self.wire.data(subscription, CORE["deliveryError"], str))

    def pull_point(self):
        return self.keep(self.tell("PullPointFactory", "CreatePullPoint"))

    def url(self, path):
        return f"{self.wire.pool.url}/services/{path}"

    def close(self):
        for path in self.made:
            self.wire.send("<ogsi:destroy/>", path)
