"""WS-ResourceProperties 1.2 (`wsdl/wsrf-rp.xsd`)."""

from typing import Annotated

from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import (
    CORE,
    WSRF_RP,
    AnyElement,
    Attribute,
    Fault,
    Nillable,
    QName,
    Request,
    Scope,
    Text,
    message,
)


@message(WSRF_RP)
class Values:
    values: tuple[AnyElement, ...] = ()


@message(WSRF_RP)
class Document:
    root: AnyElement


# Reading


@message(WSRF_RP)
class GetResourcePropertyDocument(Request[Document]):
    pass


@message(WSRF_RP)
class GetResourceProperty(Request[Values]):
    name: Text[QName]


@message(WSRF_RP)
class GetMultipleResourceProperties(Request[Values]):
    names: Annotated[tuple[QName, ...], WSRF_RP["ResourceProperty"]]


@message(WSRF_RP)
class QueryExpression:
    text: Text[str]
    dialect: Attribute[str] = ""
    scope: Scope = ()


@message(CORE)
class QueryValue:
    type: Annotated[Attribute[str], QName("", "type")]
    value: Annotated[Attribute[str | None], QName("", "value")] = None


@message(WSRF_RP)
class QueryResult:
    """The standard's prose has a value as bare text, and its schema wants an element: so both are sent."""

    text: Text[str]
    items: tuple[AnyElement, ...]


@message(WSRF_RP)
class QueryResourceProperties(Request[QueryResult]):
    query_expression: QueryExpression


# Changing


@message(WSRF_RP)
class Insert:
    values: tuple[AnyElement, ...]


@message(WSRF_RP)
class Update:
    values: tuple[AnyElement, ...]


@message(WSRF_RP)
class Delete:
    resource_property: Attribute[QName]


@message(WSRF_RP)
class SetResourceProperties(Request[Done]):
    changes: tuple[AnyElement, ...]  # Each is an Insert, an Update or a Delete, and their order matters.


@message(WSRF_RP)
class InsertResourceProperties(Request[Done]):
    insert: Insert


@message(WSRF_RP)
class UpdateResourceProperties(Request[Done]):
    update: Update


@message(WSRF_RP)
class DeleteResourceProperties(Request[Done]):
    delete: Delete


@message(WSRF_RP)
class PutResourcePropertyDocument(Request[Document]):
    root: AnyElement


@message(WSRF_RP)
class ResourcePropertyValueChangeNotification:
    """An empty `Values` is not valid. None says that the old are unknown, or that there are no new."""

    old_values: Values | None
    new_values: Nillable[Values | None]

    @staticmethod
    def of(
        new: tuple[AnyElement, ...], old: tuple[AnyElement, ...] = ()
    ) -> "ResourcePropertyValueChangeNotification":
        return ResourcePropertyValueChangeNotification(
            Values(old) if old else None, Values(new) if new else None
        )


# Faults


@message(WSRF_RP)
class ResourcePropertyChangeFailure:
    restored: Attribute[bool] = False
    current_value: Values | None = None
    requested_value: Values | None = None


@message(WSRF_RP)
class ChangeFailure:
    resource_property_change_failure: ResourcePropertyChangeFailure


class InvalidResourcePropertyQName(Fault, namespace=WSRF_RP):
    blames_sender = True


class UnknownQueryExpressionDialect(Fault, namespace=WSRF_RP):
    blames_sender = True


class InvalidQueryExpression(Fault, namespace=WSRF_RP):
    blames_sender = True


class QueryEvaluationError(Fault, namespace=WSRF_RP):
    blames_sender = True


class _ChangeFault(Fault):
    blames_sender = True
    extension_type = ChangeFailure


class InvalidModification(_ChangeFault, namespace=WSRF_RP):
    pass


class UnableToModifyResourceProperty(_ChangeFault, namespace=WSRF_RP):
    pass


class UnableToPutResourcePropertyDocument(_ChangeFault, namespace=WSRF_RP):
    pass


class SetResourcePropertyRequestFailed(_ChangeFault, namespace=WSRF_RP):
    pass


class InsertResourcePropertiesRequestFailed(_ChangeFault, namespace=WSRF_RP):
    pass


class UpdateResourcePropertiesRequestFailed(_ChangeFault, namespace=WSRF_RP):
    pass


class DeleteResourcePropertiesRequestFailed(_ChangeFault, namespace=WSRF_RP):
    pass
