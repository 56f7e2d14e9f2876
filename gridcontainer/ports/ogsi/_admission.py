"""Who may join a group, whichever dialect asks. Refusals are OGSI's faults."""

from collections.abc import Sequence

from gridcontainer.hosting import GroupEntry, ServiceGroup
from gridcontainer.messages import ogsi
from gridcontainer.ports.ogsi._common import apply_window, check_window, open_extension
from gridcontainer.security import Caller
from gridcontainer.soap import OGSI, AnyElement, QName


def admit(
    group: ServiceGroup,
    member: ogsi.Locator,
    contents: Sequence[AnyElement],
    window: ogsi.TerminationTime | None,
    caller: Caller,
) -> GroupEntry:
    opened: list[object] = [
        open_extension(group, ogsi.Extensibility(value), group.content_types)
        for value in (contents if group.content_types else ())
    ]
    if not member.handles and not member.references:
        raise ogsi.AddRefused("the locator has neither a handle nor a reference")
    _check_rules(group, member, {value.name for value in contents})
    if group.content_types and len(opened) != 1:
        raise ogsi.ContentCreationFailed(f"the content must be one element, not {len(opened)}")
    check_window(window, group.entry_type.longest_lease, ogsi.AddRefused)
    entry = group.add(
        member, AnyElement.of(opened[0] if opened else ogsi.EntryContent(tuple(contents))), caller
    )
    apply_window(entry, window)
    return entry


def _check_rules(group: ServiceGroup, member: ogsi.Locator, contents: set[QName]) -> None:
    interfaces = {OGSI["GridService"], *member.interfaces}
    rules = [rule for rule in group.rules if rule.member_interface in interfaces]
    if not rules:
        wanted = " or ".join(str(rule.member_interface) for rule in group.rules)
        raise ogsi.UnsupportedMemberInterface(f"a member must list the interface {wanted}")
    if lacking := [name for rule in rules for name in rule.contents if name not in contents]:
        raise ogsi.ContentCreationFailed(f"the content of such a member must have {lacking[0]}")
