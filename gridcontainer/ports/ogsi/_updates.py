"""setServiceData (§9.2.2): each name succeeds or fails alone."""

from gridcontainer.hosting import Service
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._edits import Edit, by_name
from gridcontainer.ports.ogsi._reading import data_element
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement, Fault, QName

Update = ogsi.SetByServiceDataNames | ogsi.DeleteByServiceDataNames
UPDATES: tuple[type[Update], ...] = (ogsi.SetByServiceDataNames, ogsi.DeleteByServiceDataNames)


def update_service_data(service: Service, update: Update, caller: Caller) -> None:
    new_values: dict[QName, list[AnyElement]]
    if isinstance(update, ogsi.DeleteByServiceDataNames):
        new_values = {name: [] for name in update.names}
    else:
        new_values = by_name(update.values)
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
    edit = Edit(service, caller)
    if given and data_element(service, name).contract.mutability == "extendable":
        edit.append(name, given)
    else:
        edit.replace(name, given)
    edit.apply()
