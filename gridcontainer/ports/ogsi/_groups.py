"""ServiceGroup, ServiceGroupEntry and ServiceGroupRegistration (§13)."""

from lxml import etree

from gridcontainer.hosting import (
    Adapter,
    GroupEntry,
    ServiceGroup,
    operation,
    refuse_large_service_data,
    service_data,
)
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._admission import admit
from gridcontainer.ports.ogsi._common import (
    current_termination,
    input_elements,
    open_extension,
)
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI


class GroupPort(Adapter[ServiceGroup]):
    interfaces = (OGSI["ServiceGroup"],)

    @service_data
    def membership_content_rules(self, caller: Caller) -> tuple[ogsi.MembershipContentRule, ...]:
        return self.service.rules

    @service_data
    def entry(self, caller: Caller) -> tuple[ogsi.Entry, ...]:
        entries = self.service.entries()
        refuse_large_service_data(len(entries), self.service.paged_operation)
        return tuple(
            ogsi.Entry(
                entry.container.locator(entry, caller),
                entry.member(caller),
                ogsi.EntryContent(entry.content(caller)),
            )
            for entry in entries.values()
        )


class EntryPort(Adapter[GroupEntry]):
    interfaces = (OGSI["ServiceGroupEntry"],)

    @service_data
    def member_service_locator(self, caller: Caller) -> ogsi.Locator:
        return self.service.member(caller)

    @service_data
    def content(self, caller: Caller) -> ogsi.EntryContent:
        return ogsi.EntryContent(self.service.content(caller))


class RegistrationPort(Adapter[ServiceGroup]):
    interfaces = (OGSI["ServiceGroupRegistration"],)

    @operation(Level.WRITE)
    async def add(self, request: ogsi.Add, caller: Caller) -> ogsi.Added:
        group, contents = self.service, [request.content.value]
        entry = admit(group, request.service_locator, contents, request.termination_time, caller)
        return ogsi.Added(group.container.locator(entry, caller), current_termination(entry))

    @operation(Level.WRITE)
    async def remove(self, request: ogsi.Remove, caller: Caller) -> ogsi.Done:
        match = open_extension(self.service, request.match_expression, [ogsi.MatchByLocatorEquivalence])
        wanted = set(map(_canonical, match.locators))
        found = [
            entry for entry in self.service.entries().values() if _canonical(entry.member(caller)) in wanted
        ]
        if not found:
            raise ogsi.MatchFailed("no entry has such a member locator")
        if fixed := [entry for entry in found if entry.fixed_lifetime]:
            raise ogsi.RemoveFailed(f"{fixed[0].path} lasts as long as its member")
        # Anyone can add the same member, and must not be able to block its removal by that.
        if not (own := [entry for entry in found if entry.access.admits(caller)]):
            found[0].access.require(caller, found[0].path)
        for entry in own:
            await entry.destroy()
        return ogsi.Done()

    @service_data
    def add_extensibility(self, caller: Caller) -> tuple[ogsi.OperationExtensibility, ...]:
        return input_elements(self.service.content_types)

    @service_data
    def remove_extensibility(self, caller: Caller) -> tuple[ogsi.OperationExtensibility, ...]:
        return input_elements([ogsi.MatchByLocatorEquivalence])


def _canonical(locator: ogsi.Locator) -> object:
    """Prefixes are left out, and so are references' validity times, which differ at every reading."""
    references = tuple(
        etree.canonicalize(reference.definitions.xml, strip_text=True, rewrite_prefixes=True)
        for reference in locator.references
    )
    return tuple(map(str.strip, locator.handles)), references, locator.interfaces
