"""A service that uses most of spyne's kinds of type, and each way of declaring an operation."""

from decimal import Decimal as Amount

from gridcontainer.authoring import Fault, GridService, ServiceData, State, Topic, requires

# isort: split
import spyne
from spyne import (
    AnyXml,
    Array,
    Boolean,
    ByteArray,
    ComplexModel,
    Date,
    DateTime,
    Decimal,
    Double,
    Duration,
    Enum,
    Integer,
    Iterable,
    Time,
    Unicode,
    Uuid,
    XmlAttribute,
    rpc,
    srpc,
)

Genre = Enum("fiction", "science", type_name="Genre")


class Address(ComplexModel):
    """Shared with other services, under a namespace of its own."""

    __namespace__ = "urn:example:common"
    lines = Array(Unicode)
    postcode = Unicode(8)


class Book(ComplexModel):
    isbn = Unicode
    title = Unicode(min_occurs=1, nillable=False)
    genre = Genre
    authors = Unicode(max_occurs="unbounded")


class Atlas(Book):
    maps = Integer


class Stats(ComplexModel):
    books = Integer


class Values(ComplexModel):
    unit = XmlAttribute(Unicode)
    flag = Boolean
    ratio = Double
    price = Decimal
    moment = DateTime
    day = Date
    hour = Time
    span = Duration
    digest = ByteArray(encoding="hex")
    blob = ByteArray
    key = Uuid
    text = Unicode
    extra = AnyXml


class Refused(Fault):
    reasons = Array(Unicode)


class Overdue(Refused):
    days = Integer


class Closed(spyne.Fault):
    pass


class Library(GridService, namespace="urn:example:library", lifetime=600, longest_lease=3600, shared=True):
    """Lends books."""

    name = ServiceData(Unicode(20), default="Branch", modifiable=True)
    tags = ServiceData(Unicode(max_occurs=3), modifiable=True)
    address = ServiceData(Address, modifiable=True)
    books = ServiceData(Array(Book), default=[])
    fines = State(Decimal(ge=0), default=Amount(0))
    visits = State(Integer)
    shelved = Topic(Book)

    @rpc(Unicode, Address, _throws=Refused)
    def on_create(self, name="Branch", address=None):
        if name == "Closed":
            raise Refused("no such branch", reasons=["closed"])
        self.name, self.address = name, address

    @rpc(Book, _returns=Integer)
    def shelve(self, book):
        self.books.append(book)
        self.shelved.publish(book)
        return self.count()

    @requires("read")
    @rpc(_returns=Integer)
    def count(self):
        return len(self.books)

    @rpc(_returns=Stats)
    @requires("read")
    def stats(self):
        return Stats(books=self.count())

    @requires("administrator")
    @rpc(Decimal, _returns=(Decimal, Unicode), _out_variable_names=("total", "by"))
    def fine(self, amount):
        self.fines += amount
        return self.fines, self.caller

    @rpc(_returns=Iterable(Unicode), _operation_name="listTitles")
    def titles(self):
        for book in self.books:
            yield book.title

    @srpc(Values, _returns=Values, _body_style="bare")
    def echo(values):
        return values

    @rpc(Integer(max_occurs="unbounded"), Integer(default=10), _returns=Integer)
    def total(self, numbers, base):
        return sum(numbers, base)

    @rpc(Unicode, _throws=(Refused, Overdue))
    def lend(self, trouble):
        self.name = "Changed"
        self.shelved.publish(Book(title="never sent"))
        match trouble:
            case "overdue":
                raise Overdue("bring it back", reasons=["late", "<&>"], days=3)
            case "undeclared":
                raise Closed("Server.Closed", "come back tomorrow")
            case "spyne":
                raise spyne.ArgumentError("no such book")
            case "bug":
                raise KeyError("a secret")
            case "exit":
                raise SystemExit(1)
            case "typo":
                self.nmae = "Changed"
            case "misfit":
                self.fines = Amount(-1)
            case "none":
                self.name = None
            case "letters":
                self.tags = "abc"
            case "key":
                self.address = {"postcod": "AB1"}
            case "huge":
                self.visits = 10**2000
            case "control":
                self.name = "\x00"

    @requires("read")
    @rpc()
    def peek(self):
        self.name = "Changed"


class Depot(GridService):
    address = ServiceData(Address, modifiable=True)
    newest = ServiceData(Book, modifiable=True)
