"""WS-ServiceGroup 1.2 (`wsdl/wsrf-sg.xsd`)."""

from typing import Annotated, TypeAlias

from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import (
    WSRF_SG,
    AnyElement,
    Attribute,
    Expiry,
    Fault,
    Instant,
    Nillable,
    QName,
    Request,
    message,
)

_EntryEpr: TypeAlias = Annotated[Nillable[EndpointReference | None], WSRF_SG["ServiceGroupEntryEPR"]]
_MemberEpr: TypeAlias = Annotated[EndpointReference | None, WSRF_SG["MemberServiceEPR"]]


@message(WSRF_SG)
class MembershipContentRule:
    content_elements: Attribute[tuple[QName, ...]]
    member_interfaces: Attribute[tuple[QName, ...] | None] = None


@message(WSRF_SG)
class Content:
    values: tuple[AnyElement, ...] = ()


@message(WSRF_SG)
class Entry:
    entry: _EntryEpr
    member: _MemberEpr = None
    content: Content | None = None


@message(WSRF_SG)
class EntryAdditionNotification(Entry):
    @staticmethod
    def of(entry: Entry) -> "EntryAdditionNotification":
        return EntryAdditionNotification(entry.entry, entry.member, entry.content)


@message(WSRF_SG)
class EntryRemovalNotification(Entry):
    reason: str | None = None

    @staticmethod
    def of(entry: Entry, reason: str | None = None) -> "EntryRemovalNotification":
        return EntryRemovalNotification(entry.entry, entry.member, entry.content, reason)


@message(WSRF_SG)
class Added:
    service_group_entry_reference: EndpointReference
    termination_time: Expiry
    current_time: Instant
    audited = ("service_group_entry_reference",)


@message(WSRF_SG)
class Add(Request[Added]):
    member: Annotated[EndpointReference, WSRF_SG["MemberEPR"]]
    content: Content
    initial_termination_time: Expiry | None = None


class ContentCreationFailed(Fault, namespace=WSRF_SG):
    blames_sender = True


class UnsupportedMemberInterface(Fault, namespace=WSRF_SG):
    blames_sender = True


class AddRefused(Fault, namespace=WSRF_SG):
    blames_sender = True
