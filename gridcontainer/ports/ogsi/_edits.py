"""The rules for changing service data, whichever dialect asks. Refusals are OGSI's faults, the finer set."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from lxml import etree

from gridcontainer.hosting import DataElement, Service
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._reading import data_element
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, QName, decode_as
from gridcontainer.soap.contracts import Notify


class Edit:
    """Changes to one instance. Each is checked as it is staged, and `apply` makes them all or none."""

    def __init__(self, service: Service, caller: Caller) -> None:
        self._service, self._caller = service, caller
        self._staged: dict[QName, list[Any]] = {}
        self.subject: QName | None = None  # The element being worked on, to say which one failed.
        self.restored = True

    def append(self, name: QName, given: Sequence[AnyElement]) -> None:
        element = self._modifiable(name)
        self._stage(element, self._values(element) + self._decoded(element, given))

    def replace(self, name: QName, given: Sequence[AnyElement]) -> None:
        element = self._modifiable(name)
        values = self._decoded(element, given)
        if element.contract.mutability == "extendable":
            kept = self._values(element)
            if not given or not _same(element, values[: len(kept)], kept):
                raise ogsi.MutabilityViolation(f"{name} is extendable: it can only gain values")
        self._stage(element, values)

    def differs(self, name: QName, given: Sequence[AnyElement]) -> bool:
        self.subject = name
        element = data_element(self._service, name)
        return not _same(element, self._decoded(element, given), self._values(element))

    def _modifiable(self, name: QName) -> DataElement:
        self.subject = name
        element = data_element(self._service, name)
        if not element.contract.modifiable:
            raise ogsi.ModifiabilityViolation(f"{name} is not modifiable")
        if element.contract.mutability not in ("mutable", "extendable"):
            raise ogsi.MutabilityViolation(f"{name} is {element.contract.mutability}")
        return element

    def _values(self, element: DataElement) -> list[Any]:
        staged = self._staged.get(element.contract.name)
        return element.values(self._service, self._caller) if staged is None else staged

    def _decoded(self, element: DataElement, given: Sequence[AnyElement]) -> list[Any]:
        values = []
        try:
            for value in given:
                self._service.container.contracts.validate(xml := value.element())
                values.append(decode_as(xml, element.hint))
        except InvalidRequest as error:
            raise ogsi.TypeViolation(error.description) from None
        return values

    def _stage(self, element: DataElement, values: list[Any]) -> None:
        contract = element.contract
        if not contract.min_occurs <= len(values) <= contract.max_occurs:
            few = len(values) < contract.min_occurs
            bound = f"at least {contract.min_occurs}" if few else f"at most {contract.max_occurs}"
            raise ogsi.CardinalityViolation(
                f"{contract.name} would have {len(values)} values, and takes {bound}"
            )
        self._staged[contract.name] = values

    def apply(self) -> None:
        """Nothing awaits here, so no caller, subscriber or commit sees a part of the changes."""
        elements = [data_element(self._service, name) for name in self._staged]
        made: list[tuple[DataElement, list[Any]]] = []
        try:
            for element in elements:
                self.subject = element.contract.name
                previous = element.values(self._service, self._caller)
                self._write(element, self._staged[self.subject])
                made.append((element, previous))
        except Exception:
            self._undo(made)
            raise
        self._announce(elements)

    def _write(self, element: DataElement, values: list[Any]) -> None:
        try:
            element.replace(self._service, values)
        except ValueError as error:
            raise ogsi.IncorrectValue(f"{element.contract.name}: {error}") from None

    def _undo(self, made: list[tuple[DataElement, list[Any]]]) -> None:
        for element, previous in reversed(made):
            try:
                self._write(element, previous)
            except Fault:  # The service refuses its own former value, as a rising counter might.
                self.restored = False
                self._announce([element])

    def _announce(self, elements: list[DataElement]) -> None:
        # The container does this only after an operation that succeeds whole, and cannot give the names.
        self._service.changed(
            *(one.contract.name for one in elements if one.contract.notify is Notify.LATEST)
        )


def _same(element: DataElement, given: list[Any], held: list[Any]) -> bool:
    """Against what a client would have read: a time, for one, is held more finely than it is written."""
    written = (AnyElement.of(value, element.contract.name, element.hint).element() for value in held)
    return _comparable(given) == _comparable([decode_as(xml, element.hint) for xml in written])


def _comparable(value: object) -> object:
    """Without the prefixes, which change on the way to a client and back."""
    if isinstance(value, AnyElement):
        return etree.canonicalize(value.xml, rewrite_prefixes=True)
    if dataclasses.is_dataclass(value):
        return [
            _comparable(getattr(value, field.name)) for field in dataclasses.fields(value) if field.compare
        ]
    return list(map(_comparable, value)) if isinstance(value, list | tuple) else value


def by_name(values: Sequence[AnyElement]) -> dict[QName, list[AnyElement]]:
    grouped: dict[QName, list[AnyElement]] = {}
    for value in values:
        grouped.setdefault(value.name, []).append(value)
    return grouped
