"""One service, called by what its WSDL says."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gridcontainer.api._errors import ServiceFault
from gridcontainer.api._reading import read, read_fault, read_result
from gridcontainer.api._schema import Description, Member, Operation
from gridcontainer.api._writing import as_list, bind, signature, write
from gridcontainer.client import Client, name_in
from gridcontainer.messages import ogsi
from gridcontainer.soap import (
    OGSI,
    SD,
    SOAP_11,
    AnyElement,
    Element,
    QName,
    decode,
    parse_xml,
    write_request,
)


class Remote:
    def __init__(self, client: Client, name: str, handle: str, descriptions: dict[str, Description]) -> None:
        """`descriptions` is shared with the instances that this creates, which mostly have one type."""
        self.client, self.name, self.handle = client, name, handle
        self._descriptions = descriptions
        self._type = name.partition("/")[0]

    @classmethod
    def connect(cls, client: Client, service: str) -> "Remote":
        client, name = client.beside(service), name_in(client.path(service))
        handles = client.service_data(service, OGSI["gridServiceHandle"])
        remote = cls(client, name, handles[0].decode(str), {})
        remote.describe()
        return remote

    @property
    def description(self) -> Description:
        return self._descriptions.get(self._type) or self.describe()

    def describe(self) -> Description:
        self._descriptions[self._type] = Description(self.client, self.name)
        return self._descriptions[self._type]

    def operation(self, name: str) -> Operation | None:
        """A service that is being written gains operations, so a miss has its WSDL read again."""
        return self.description.operations.get(name) or self.describe().operations.get(name)

    def signatures(self) -> dict[str, tuple[str, str]]:
        """Each operation's arguments and documentation."""
        return {
            name: (signature(self.description, name, operation.input), operation.documentation)
            for name, operation in self.description.operations.items()
        }

    def call(self, name: str, positional: Sequence[object], named: Mapping[str, object]) -> Any:
        try:
            request = self._request(name, positional, named)
        except TypeError:  # It may have gained an argument.
            self.describe()
            request = self._request(name, positional, named)
        reply = self._send(request)
        return None if reply is None else read_result(self.description, reply)

    def _request(self, name: str, positional: Sequence[object], named: Mapping[str, object]) -> AnyElement:
        if not (operation := self.operation(name)):
            known = ", ".join(self.description.operations)
            raise ValueError(f"{self.name} has no operation {name!r}; it has {known}")
        value = bind(self.description, name, operation.input, positional, named)
        request = write(self.description, operation.input, value)
        if request.name != operation.input.name:  # The element alone would choose the operation.
            raise ValueError(f"{name} takes the element {operation.input.name}, not {request.name}")
        return request

    def _send(self, request: object) -> Element | None:
        envelope = self.client.post(self.name, write_request(request))
        reply = parse_xml(envelope).find("{*}Body/*") if envelope else None
        if reply is not None and reply.tag == SOAP_11.namespace["Fault"].tag:
            raise read_fault(self.description, reply)
        return reply

    def sibling(self, name: str, handle: str) -> "Remote":
        return Remote(self.client, name, handle, self._descriptions)

    def create(self, positional: Sequence[object], named: Mapping[str, object]) -> "Remote":
        if not self.operation("createService"):
            raise TypeError(f"{self.name} is not a factory")
        parameters = None
        if positional or named:
            parameters = ogsi.Extensibility(self._creation_parameters(positional, named))
        reply = self._send(ogsi.CreateService(creation_parameters=parameters))
        assert reply is not None
        locator = decode(reply, ogsi.Created).locator
        return self.sibling(name_in(locator.references[0].address or ""), locator.handles[0])

    def _creation_parameters(self, positional: Sequence[object], named: Mapping[str, object]) -> AnyElement:
        """The first of the factory's forms that has these names."""
        refusal = TypeError(f"{self.name} takes no creation parameters")
        for form in self.read([self.member("ogsi:createServiceExtensibility")]).popitem()[1]:
            if form["inputElement"]:
                member = self.description.element(self.description.qname(form["inputElement"]))
                try:
                    value = bind(self.description, member.name.local, member, positional, named)
                    return write(self.description, member, value)
                except TypeError as error:
                    refusal = error
        raise refusal

    # Service data

    def member(self, name: str) -> Member:
        """A bare name is the first with that name, so a service's own comes before the standards'."""
        if ":" in name:
            return self._member_for(self.description.qname(name))
        if member := self._by_key().get(name):
            return member
        names = self._names()
        if not (found := next((one for one in names if one.local == name), None)):
            raise ValueError(
                f"{self.name} has no service data {name!r}; it has {', '.join(map(self._key, names))}"
            )
        if self.description.element(found).type is None:  # It is newer than the WSDL that was read.
            self.describe()
        return self._member_for(found)

    def _names(self) -> list[QName]:
        return [name.decode(QName) for name in self.client.service_data(self.name, OGSI["serviceDataName"])]

    def _by_key(self) -> dict[str, Member]:
        return {self._key(name): member for name, member in self.description.service_data.items()}

    def _member_for(self, name: QName) -> Member:
        """One that the service added while running is not in its WSDL, and may have any number of values."""
        return self.description.service_data.get(name) or Member(name, repeated=True)

    def _key(self, name: QName) -> str:
        first = next((known for known in self.description.service_data if known.local == name.local), None)
        return name.local if first == name else self.description.spell(name)

    def read(self, members: Sequence[Member]) -> dict[str, Any]:
        query = ogsi.QueryByServiceDataNames(tuple(member.name for member in members))
        reply = self._send(ogsi.FindServiceData(ogsi.Extensibility(AnyElement.of(query))))
        assert reply is not None
        return self._values_in(next(reply.iter(SD["serviceDataValues"].tag)), members)

    def _values_in(self, parent: Element, members: Iterable[Member]) -> dict[str, Any]:
        found = {}
        for member in members:
            values = [read(self.description, item) for item in parent.iterchildren(member.name.tag)]
            found[self._key(member.name)] = values if member.repeated else next(iter(values), None)
        return found

    def read_all(self) -> tuple[dict[str, Any], dict[str, ServiceFault]]:
        """The values, and the refusals of those that are too large to read at once."""
        members = list(map(self._member_for, self._names()))
        try:
            return self.read(members), {}
        except ServiceFault as fault:
            if fault.name != "LimitExceeded":
                raise
        values: dict[str, Any] = {}
        refusals = {}
        for member in members:
            try:
                values |= self.read([member])
            except ServiceFault as fault:
                if fault.name != "LimitExceeded":
                    raise
                refusals[self._key(member.name)] = fault
        return values, refusals

    def update(self, changes: Mapping[str, object]) -> None:
        values: list[AnyElement] = []
        emptied: list[QName] = []
        for name, value in changes.items():
            member = self.member(name)
            items = as_list(value) if member.repeated else [value]
            if not items or (value is None and not member.nillable):
                emptied.append(member.name)
            else:
                values += [write(self.description, member, item) for item in items]
        expressions = [
            *([ogsi.SetByServiceDataNames(tuple(values))] if values else []),
            *([ogsi.DeleteByServiceDataNames(tuple(emptied))] if emptied else []),
        ]
        for expression in expressions:
            self._send(ogsi.SetServiceData(ogsi.Extensibility(AnyElement.of(expression))))
