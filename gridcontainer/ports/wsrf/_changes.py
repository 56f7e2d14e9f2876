"""WS-ResourceProperties: changing. A request takes effect whole or not at all."""

from collections.abc import Sequence
from contextlib import suppress

from gridcontainer.hosting import Adapter, Service, operation
from gridcontainer.messages import ogsi
from gridcontainer.messages import wsrf_properties as rp
from gridcontainer.ports.ogsi import Edit, by_name, data_element
from gridcontainer.ports.wsrf._document import properties_document
from gridcontainer.security import Caller, Level
from gridcontainer.soap import WSRF_RPW, AnyElement, Fault, LimitExceeded, element_name, wsdl

MAX_CHANGES = 1000

Change = rp.Insert | rp.Update | rp.Delete
_KINDS: tuple[type[Change], ...] = (rp.Insert, rp.Update, rp.Delete)
_CHANGES = {element_name(cls): cls for cls in _KINDS}

# None is the operation's own fault, for a value that fits the contract and that the service refuses.
_FAULTS: dict[type[Fault], type[Fault] | None] = {
    ogsi.TargetInvalid: rp.InvalidResourcePropertyQName,
    ogsi.TypeViolation: rp.InvalidModification,
    ogsi.CardinalityViolation: rp.InvalidModification,
    ogsi.ModifiabilityViolation: rp.UnableToModifyResourceProperty,
    ogsi.MutabilityViolation: rp.UnableToModifyResourceProperty,
    ogsi.IncorrectValue: None,
}


class ChangesPort(Adapter[Service]):
    interfaces = (
        WSRF_RPW["PutResourcePropertyDocument"],
        WSRF_RPW["SetResourceProperties"],
        WSRF_RPW["InsertResourceProperties"],
        WSRF_RPW["UpdateResourceProperties"],
        WSRF_RPW["DeleteResourceProperties"],
    )

    @operation(Level.WRITE, owned=True)
    async def set(self, request: rp.SetResourceProperties, caller: Caller) -> ogsi.Done:
        if len(request.changes) > MAX_CHANGES:
            raise LimitExceeded(f"the request is past the limit of {MAX_CHANGES:,} changes")
        changes = [change.decode(_CHANGES[change.name]) for change in request.changes]
        return self._make(changes, rp.SetResourcePropertyRequestFailed, caller)

    @operation(Level.WRITE, owned=True)
    async def insert(self, request: rp.InsertResourceProperties, caller: Caller) -> ogsi.Done:
        return self._make([request.insert], rp.InsertResourcePropertiesRequestFailed, caller)

    @operation(Level.WRITE, owned=True)
    async def update(self, request: rp.UpdateResourceProperties, caller: Caller) -> ogsi.Done:
        return self._make([request.update], rp.UpdateResourcePropertiesRequestFailed, caller)

    @operation(Level.WRITE, owned=True)
    async def delete(self, request: rp.DeleteResourceProperties, caller: Caller) -> ogsi.Done:
        return self._make([request.delete], rp.DeleteResourcePropertiesRequestFailed, caller)

    def _make(self, changes: Sequence[Change], failed: type[Fault], caller: Caller) -> ogsi.Done:
        given = [value for change in changes if not isinstance(change, rp.Delete) for value in change.values]
        edit = Edit(self.service, caller)
        try:
            for change in changes:
                _stage(edit, change)
            edit.apply()
        except Fault as error:
            if type(error) not in _FAULTS:
                raise
            fault = _FAULTS[type(error)] or failed
            detail = self._failure(edit, given, caller) if fault.extension_type else None
            raise fault(error.description, detail) from None
        return ogsi.Done()

    @operation(Level.WRITE, owned=True)
    async def put(self, request: rp.PutResourcePropertyDocument, caller: Caller) -> rp.Document:
        given = [AnyElement.from_element(child) for child in request.root.element()]
        edit = Edit(self.service, caller)
        try:
            if request.root.name != (root := wsdl.properties_document(self.service.interface)):
                raise ogsi.TypeViolation(
                    f"the document's root must be {root.tag}, not {request.root.name.tag}"
                )
            self._stage_document(edit, given)
            edit.apply()
        except Fault as error:
            if type(error) not in _FAULTS:
                raise
            detail = self._failure(edit, given, caller)
            raise rp.UnableToPutResourcePropertyDocument(error.description, detail) from None
        # The standard has it sent when it differs from the one given, as CurrentTime makes it always do.
        return rp.Document(await properties_document(self.service, caller))

    def _stage_document(self, edit: Edit, given: list[AnyElement]) -> None:
        """A document that was read a moment ago can be put back, though the service has moved on since."""
        values = by_name(given)
        for name in {**values, **self.service.container.type_of(type(self.service)).service_data}:
            contract = data_element(self.service, name).contract
            fixed = contract.mutability in ("static", "constant")
            if contract.modifiable and not fixed:
                if edit.differs(name, values.get(name, ())):
                    edit.replace(name, values.get(name, ()))
            elif fixed and name in values:
                with suppress(ogsi.TypeViolation):  # Stubs lose the prefixes of the QNames that they read.
                    if edit.differs(name, values[name]):
                        raise ogsi.MutabilityViolation(f"{name} is {contract.mutability}")

    def _failure(self, edit: Edit, given: list[AnyElement], caller: Caller) -> rp.ChangeFailure:
        current: tuple[AnyElement, ...] = ()
        with suppress(ogsi.TargetInvalid, LimitExceeded):
            if edit.subject:
                current = tuple(data_element(self.service, edit.subject).elements(self.service, caller))
        requested = tuple(value for value in given if value.name == edit.subject)
        return rp.ChangeFailure(
            rp.ResourcePropertyChangeFailure(
                edit.restored,
                rp.Values(current) if current else None,
                rp.Values(requested) if requested and self._all_valid(requested) else None,
            )
        )

    def _all_valid(self, values: Sequence[AnyElement]) -> bool:
        """To repeat an invalid value would make the fault invalid too."""
        try:
            for value in values:
                self.service.container.contracts.validate(value.element())
        except Fault:
            return False
        return True


def _stage(edit: Edit, change: Change) -> None:
    if isinstance(change, rp.Delete):
        edit.replace(change.resource_property, ())
        return
    name, *others = by_name(change.values)
    if others:
        edit.subject = name
        raise ogsi.TypeViolation(
            f"one {type(change).__name__} is for one property, not {name} and {others[0]}"
        )
    (edit.append if isinstance(change, rp.Insert) else edit.replace)(name, change.values)
