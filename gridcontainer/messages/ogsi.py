"""OGSI 1.0's types, operations and faults (`wsdl/ogsi.xsd`)."""

from gridcontainer.soap import (
    OGSI,
    SD,
    WSDL_SOAP_11,
    AnyElement,
    Attribute,
    Fault,
    Instant,
    Nillable,
    QName,
    Request,
    message,
)


@message(OGSI, xsi_type="WSDLReferenceType")
class Reference:
    definitions: AnyElement
    good_from: Attribute[Instant | None] = None
    good_until: Attribute[Instant | None] = None

    @property
    def address(self) -> str | None:
        found = self.definitions.element().find(f".//{WSDL_SOAP_11['address'].tag}")
        return None if found is None else found.get("location")


@message(OGSI)
class Locator:
    handles: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    interfaces: tuple[QName, ...] = ()


@message(OGSI)
class Extensibility:
    value: AnyElement


@message(OGSI)
class OperationExtensibility:
    input_element: Attribute[QName | None] = None


@message(OGSI)
class TerminationTime:
    after: Attribute[Instant | None] = None
    before: Attribute[Instant | None] = None
    timestamp: Attribute[Instant | None] = None


@message(OGSI)
class QNames:
    names: tuple[QName, ...]


@message(OGSI)
class Done:
    """The output of an operation that returns nothing."""


# GridService


@message(OGSI)
class QueryByServiceDataNames:
    names: tuple[QName, ...]


@message(OGSI)
class SetByServiceDataNames:
    values: tuple[AnyElement, ...]


@message(OGSI)
class DeleteByServiceDataNames:
    names: tuple[QName, ...]


@message(SD)
class ServiceDataValues:
    values: tuple[AnyElement, ...] = ()


@message(OGSI)
class Result:
    result: Extensibility


@message(OGSI)
class FindServiceData(Request[Result]):
    query_expression: Extensibility


@message(OGSI)
class SetServiceData(Request[Result]):
    update_expression: Extensibility


@message(OGSI)
class CurrentTermination:
    current_termination_time: TerminationTime


@message(OGSI)
class RequestTerminationAfter(Request[CurrentTermination]):
    termination_time: Instant


@message(OGSI)
class RequestTerminationBefore(Request[CurrentTermination]):
    termination_time: Instant


@message(OGSI)
class Destroy(Request[Done]):
    pass


# HandleResolver


@message(OGSI)
class Located:
    locator: Locator


@message(OGSI)
class FindByHandle(Request[Located]):
    handle_set: Locator
    gsr_exclusion_set: Locator | None = None


# Factory


@message(OGSI)
class CreateServiceExtensibility:
    creates_interfaces: tuple[QName, ...]
    input_element: Attribute[QName | None] = None


@message(OGSI)
class Created:
    locator: Locator
    current_termination_time: TerminationTime
    extensibility_output: Extensibility | None = None
    audited = ("locator",)


@message(OGSI)
class CreateService(Request[Created]):
    termination_time: TerminationTime | None = None
    creation_parameters: Extensibility | None = None


# Notification


@message(OGSI)
class SubscribeByServiceDataNames:
    names: tuple[QName, ...]
    min_interval: Attribute[str | None] = None  # An xsd:duration.
    max_interval: Attribute[str | None] = None  # That, or "infinity".


@message(OGSI)
class Subscribed:
    subscription_instance_locator: Locator
    current_termination_time: TerminationTime
    audited = ("subscription_instance_locator",)


@message(OGSI)
class Subscribe(Request[Subscribed]):
    subscription_expression: Extensibility
    sink: Locator
    expiration_time: Instant


@message(OGSI)
class DeliverNotification(Request[None]):
    message: Extensibility


# Service groups


@message(OGSI)
class MembershipContentRule:
    member_interface: QName
    contents: tuple[QName, ...] = ()


@message(OGSI)
class EntryContent:
    values: tuple[AnyElement, ...]


@message(OGSI)
class Entry:
    service_group_entry_locator: Nillable[Locator | None]
    member_service_locator: Locator
    content: EntryContent


@message(OGSI)
class Added:
    service_locator: Locator
    current_termination_time: TerminationTime
    audited = ("service_locator",)


@message(OGSI)
class Add(Request[Added]):
    service_locator: Locator
    content: Extensibility
    termination_time: TerminationTime | None = None


@message(OGSI)
class MatchByLocatorEquivalence:
    locators: tuple[Locator, ...]


@message(OGSI)
class Remove(Request[Done]):
    match_expression: Extensibility


# Faults


@message(OGSI)
class FaultDetail:
    descriptions: tuple[str, ...]
    originator: Locator
    timestamp: Instant


@message(OGSI)
class FailedServiceData:
    failed_service_data: QNames


@message(OGSI)
class ExistingService:
    existing_service: Locator


@message(OGSI)
class Availability:
    available: Instant


class _SenderFault(Fault):
    blames_sender = True


class ExtensibilityNotSupported(_SenderFault, namespace=OGSI):
    pass


class ExtensibilityType(_SenderFault, namespace=OGSI):
    pass


class TargetInvalid(_SenderFault, namespace=OGSI):
    pass


class CardinalityViolation(_SenderFault, namespace=OGSI):
    pass


class MutabilityViolation(_SenderFault, namespace=OGSI):
    pass


class ModifiabilityViolation(_SenderFault, namespace=OGSI):
    pass


class TypeViolation(_SenderFault, namespace=OGSI):
    pass


class IncorrectValue(_SenderFault, namespace=OGSI):
    pass


class PartialFailure(_SenderFault, namespace=OGSI):
    extension_type = FailedServiceData


class TerminationTimeUnchanged(_SenderFault, namespace=OGSI):
    pass


class ServiceNotDestroyed(_SenderFault, namespace=OGSI):
    pass


class InvalidHandle(_SenderFault, namespace=OGSI):
    pass


class NoAdditionalReferencesAvailable(Fault, namespace=OGSI):
    pass


class NoReferencesAvailable(Fault, namespace=OGSI):
    pass


class NoSuchService(NoReferencesAvailable, namespace=OGSI):
    blames_sender = True


class NoSuchServiceStarted(NoReferencesAvailable, namespace=OGSI):
    blames_sender = True


class ServiceHasTerminated(NoReferencesAvailable, namespace=OGSI):
    blames_sender = True


class TemporarilyUnavailable(NoReferencesAvailable, namespace=OGSI):
    extension_type = Availability


class Redirection(Fault, namespace=OGSI):
    extension_type = Located


class ServiceAlreadyExists(_SenderFault, namespace=OGSI):
    extension_type = ExistingService


class ContentCreationFailed(_SenderFault, namespace=OGSI):
    pass


class UnsupportedMemberInterface(_SenderFault, namespace=OGSI):
    pass


class AddRefused(_SenderFault, namespace=OGSI):
    pass


class MatchFailed(_SenderFault, namespace=OGSI):
    pass


class RemoveFailed(_SenderFault, namespace=OGSI):
    pass
