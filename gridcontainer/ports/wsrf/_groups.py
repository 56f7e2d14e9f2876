"""WS-ServiceGroup: groups, their entries, and registration."""

import time

from gridcontainer.hosting import (
    Adapter,
    GroupEntry,
    ServiceGroup,
    operation,
    refuse_large_service_data,
    service_data,
)
from gridcontainer.messages import ogsi
from gridcontainer.messages import wsrf_groups as sg
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.ports.ogsi import admit
from gridcontainer.ports.wsrf._endpoints import endpoint_of, locator_of
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, WSRF_SGW


def entry_value(entry: GroupEntry, caller: Caller) -> sg.Entry:
    member = endpoint_of(entry.member(caller), entry.container, caller)
    return sg.Entry(entry.container.endpoint(entry, caller), member, sg.Content(entry.content(caller)))


class GroupPort(Adapter[ServiceGroup]):
    interfaces = (WSRF_SGW["ServiceGroup"], WSRF_SGW["ServiceGroupRegistration"])

    @operation(Level.WRITE)
    async def add(self, request: sg.Add, caller: Caller) -> sg.Added:
        group, end = self.service, request.initial_termination_time
        if not request.member.address.strip():
            raise sg.AddRefused("the member's endpoint reference has no address")
        member = locator_of(request.member, group.container, caller)
        window = None
        if end is not None:  # OGSI refuses an `after` beyond the longest lease, where this is cut to it.
            window = ogsi.TerminationTime(min(end, time.time() + group.entry_type.longest_lease), end)
        try:
            entry = admit(group, member, request.content.values, window, caller)
        except ogsi.UnsupportedMemberInterface as refusal:
            raise sg.UnsupportedMemberInterface(refusal.description) from None
        except (
            ogsi.ContentCreationFailed,
            ogsi.ExtensibilityNotSupported,
            ogsi.ExtensibilityType,
        ) as refusal:
            raise sg.ContentCreationFailed(refusal.description) from None
        except ogsi.AddRefused as refusal:
            raise sg.AddRefused(refusal.description) from None
        return sg.Added(group.container.endpoint(entry, caller), entry.lifetime.before, time.time())

    @service_data
    def membership_content_rules(self, caller: Caller) -> tuple[sg.MembershipContentRule, ...]:
        # Every member counts as a GridService, and a rule that names no interface is for every member.
        return tuple(
            sg.MembershipContentRule(
                rule.contents,
                None if rule.member_interface == OGSI["GridService"] else (rule.member_interface,),
            )
            for rule in self.service.rules
        )

    @service_data
    def entry(self, caller: Caller) -> tuple[sg.Entry, ...]:
        entries = self.service.entries()
        refuse_large_service_data(len(entries), self.service.paged_operation)
        return tuple(entry_value(entry, caller) for entry in entries.values())


class EntryPort(Adapter[GroupEntry]):
    interfaces = (WSRF_SGW["ServiceGroupEntry"],)

    @service_data
    def service_group_epr(self, caller: Caller) -> EndpointReference:
        return self.service.container.endpoint(self.service.group, caller)

    @service_data
    def member_epr(self, caller: Caller) -> EndpointReference | None:
        return endpoint_of(self.service.member(caller), self.service.container, caller)

    @service_data
    def content(self, caller: Caller) -> sg.Content:
        return sg.Content(self.service.content(caller))
