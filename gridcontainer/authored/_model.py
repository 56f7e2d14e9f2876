"""One authored class, ready to host: its declarations, its contract, and its values as checked XML."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from gridcontainer.authored._blueprint import Blueprint, Field, Part, mistake
from gridcontainer.authored._contract import Contract, fingerprint
from gridcontainer.authored._marshalling import Marshaller
from gridcontainer.authoring import GridService
from gridcontainer.settings import SettingsError
from gridcontainer.soap import InvalidRequest, parse_xml
from gridcontainer.soap.schemas import Schemas

# An instance's state as it is stored and served: the elements of each field, as XML.
Stored: TypeAlias = Mapping[str, Sequence[str]]


class Misfit(Exception):
    """The author's code made a value that is not of its declared type."""


class Model(Blueprint):
    def __init__(self, cls: type[GridService]) -> None:
        super().__init__(cls)
        parts = list(self.parts())
        served = [part for part in parts if not isinstance(part, Field) or part.public]
        try:
            self._marshaller = Marshaller(self.name, self.namespace.uri, parts)
            contract = Contract(self, Marshaller(self.name, self.namespace.uri, served), self._marshaller)
            self._schemas = Schemas(contract.private)
            state = Marshaller(self.name, self.namespace.uri, self.fields.values())
            self.fingerprint = fingerprint(state, self.fields.values())
        except SettingsError:
            raise
        except Exception as error:  # spyne has no one exception for a model that it cannot describe.
            raise mistake(self.place, f"the types of {self.name} cannot be described: {error}") from None
        self.documents = contract.public
        self._checking = threading.Lock()  # A validator has one error log.
        self.defaults = {name: self._default(field) for name, field in self.fields.items()}

    def _default(self, field: Field) -> Sequence[str] | None:
        """None for a field that must have a value, and must be given it by `on_create`."""
        try:
            return (
                None if field.min_occurs and field.default is None else self.write_field(field, field.default)
            )
        except Misfit as error:
            raise mistake(field.place, f"the default of {error}") from None

    def write(self, part: Part, value: Any) -> str:
        try:
            xml = self._marshaller.write(part, value)
        except Exception as error:
            raise Misfit(f"{part.name} does not fit its type: {error}") from error
        self.check(part, xml)
        return xml

    def check(self, part: Part, xml: str) -> None:
        try:
            element = parse_xml(xml.encode())
            with self._checking:
                self._schemas.validate(element)
        except InvalidRequest as error:
            cause = error.description.partition(": ")[2].replace(f"{{{self.namespace.uri}}}", "")
            raise Misfit(f"{part.name} does not fit its type: {cause}") from None

    def read(self, model: Any, xml: str) -> Any:
        return self._marshaller.read(model, parse_xml(xml.encode()))

    def write_field(self, field: Field, value: Any) -> list[str]:
        if field.repeated and value is not None and not isinstance(value, list | tuple):
            raise Misfit(f"{field.name} must be a list, not {value!r:.80}")
        values = [] if value is None else value if field.repeated else [value]
        self.check_count(field, len(values))
        return [self.write(field, item) for item in values]

    def check_count(self, field: Field, count: int) -> None:
        if count > (most := field.model.Attributes.max_occurs):
            raise Misfit(f"{field.name} has {count:,} values, and takes at most {most}")
        if count < field.min_occurs:
            raise Misfit(f"{field.name} has {count or 'no'} values, and needs {field.min_occurs}")

    def read_field(self, model: Any, elements: Sequence[str]) -> Any:
        values = [self.read(model, xml) for xml in elements]
        return values if model.Attributes.max_occurs > 1 else next(iter(values), None)
