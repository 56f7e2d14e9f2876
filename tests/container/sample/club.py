"""A group with rules: it admits counters that show a badge."""

import uuid
from pathlib import Path

from gridcontainer.hosting import GroupEntry, ServiceGroup
from gridcontainer.messages.ogsi import MembershipContentRule

from .messages import SAMPLE, Badge, Motto


class Membership(GroupEntry):
    longest_lease = 60
    survives_restart = False

    def __init__(self, club, member, content):
        self.id = uuid.uuid4().hex
        super().__init__(club, f"Membership/{self.id}")
        self._club, self._member, self._content = club, member, content

    def member(self, caller):
        return self._member

    def content(self, caller):
        return (self._content,)

    async def destroy(self):
        del self._club.entries()[self.id]
        self.container.ended(self)


class Club(ServiceGroup):
    interface = SAMPLE["Club"]
    contracts = Path(__file__).parent
    rules = (MembershipContentRule(SAMPLE["Counter"], (SAMPLE["badge"],)),)
    entry_type = Membership
    content_types = (Badge, Motto)
    paged_operation = "nothing"

    def __init__(self, container, path):
        super().__init__(container, path)
        self._entries = {}
        container.host(Membership, self._entries)

    def entries(self):
        return self._entries

    def add(self, member, content, caller):
        entry = Membership(self, member, content)
        self._entries[entry.id] = entry
        self.container.began(entry, caller)
        return entry
