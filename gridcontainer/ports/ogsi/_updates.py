"""setServiceData (§9.2.2): each name succeeds or fails alone."""

from gridcontainer.hosting import Service
from gridcontainer.messages import ogsi
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, QName, decode_as

Update = ogsi.SetByServiceDataNames | ogsi.DeleteByServiceDataNames
UPDATES: tuple[type[Update], ...] = (ogsi.SetByServiceDataNames, ogsi.DeleteByServiceDataNames)


def update_service_data(service: Service, update: Update, caller: Caller) -> None:
    new_values: dict[QName, list[AnyElement]] = {}
    if isinstance(update, ogsi.DeleteByServiceDataNames):
        new_values = {name: [] for name in update.names}
    else:
        for value in update.values:
            new_values.setdefault(value.name, []).append(value)
    failures: dict[QName, Fault] = {}
    for name, values in new_values.items():
        try:
            _update(service, name, values, caller)
        except Fault as fault:
            failures[name] = fault
    if failures and len(failures) == len(new_values):
        raise next(iter(failures.values()))
    if failures:
        raise ogsi.PartialFailure(
            "; ".join(fault.description for fault in failures.values()),
            ogsi.FailedServiceData(ogsi.QNames(tuple(failures))),
        )


def _update(service: Service, name: QName, given: list[AnyElement], caller: Caller) -> None:
    element = service.container.type_of(type(service)).service_data.get(name)
    if element is None:
        raise ogsi.TargetInvalid(f"{service.path} has no service data {name}")
    contract = element.contract
    if not contract.modifiable:
        raise ogsi.ModifiabilityViolation(f"{name} is not modifiable")
    if contract.mutability != "mutable" and not (given and contract.mutability == "extendable"):
        raise ogsi.MutabilityViolation(f"{name} is {contract.mutability}")
    values = element.values(service, caller) if contract.mutability == "extendable" else []
    try:
        for value in given:
            service.container.contracts.validate(xml := value.element())
            values.append(decode_as(xml, element.hint))
    except InvalidRequest as error:
        raise ogsi.TypeViolation(error.description) from None
    if not contract.min_occurs <= len(values) <= contract.max_occurs:
        few = len(values) < contract.min_occurs
        bound = f"at least {contract.min_occurs}" if few else f"at most {contract.max_occurs}"
        raise ogsi.CardinalityViolation(f"{name} would have {len(values)} values, and takes {bound}")
    try:
        element.replace(service, values)
    except ValueError as error:
        raise ogsi.IncorrectValue(f"{name}: {error}") from None
