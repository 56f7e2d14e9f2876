from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Fault, Namespace, Request, message

SAMPLE = Namespace("s", "urn:example:sample")


@message(SAMPLE)
class CounterParameters:
    start: int = 0
    name: str | None = None
    pinned: bool = False  # It refuses to end.


@message(SAMPLE)
class Count:
    value: int
    direct: bool  # The request came as an object, not as XML.


@message(SAMPLE)
class Increment(Request[Count]):
    by: int


@message(SAMPLE)
class Relay(Request[Count]):
    handle: str
    by: int


@message(SAMPLE)
class Texts:
    texts: tuple[str, ...]


@message(SAMPLE)
class Echo(Request[Texts]):
    texts: tuple[str, ...]


@message(SAMPLE)
class Populate(Request[Done]):
    texts: tuple[str, ...]  # The names of counters to make.


@message(SAMPLE)
class News:
    text: str


@message(SAMPLE)
class Announce(Request[Done]):
    topic: str
    texts: tuple[str, ...]


@message(SAMPLE)
class Crash(Request[Done]):
    pass


@message(SAMPLE)
class Badge:
    rank: int


@message(SAMPLE)
class Motto:
    pass


class BelowZero(Fault, namespace=SAMPLE):
    blames_sender = True
