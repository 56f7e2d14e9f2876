from collections.abc import Collection

from gridcontainer.events import MEMBERSHIP, Recorder, cause_of_end
from gridcontainer.hosting import Container, GroupEntry, Observer, Service
from gridcontainer.messages.wsrf_groups import EntryAdditionNotification, EntryRemovalNotification
from gridcontainer.ports.wsrf import entry_value
from gridcontainer.soap import OGSI, WSRF_SG, AnyElement, QName


class MembershipAnnouncer(Observer):
    """Tells a group's subscribers of its entries."""

    def __init__(self, container: Container) -> None:
        self._recorder = container.shared(Recorder)

    def began(self, service: Service) -> None:
        if isinstance(service, GroupEntry) and self._entries_changed(service):
            news = EntryAdditionNotification.of(entry_value(service, self._recorder.anyone))
            service.group.publish((MEMBERSHIP,), AnyElement.of(news))

    def changed(self, service: Service, names: Collection[QName]) -> None:
        if isinstance(service, GroupEntry) and OGSI["content"] in names:
            service.changed(WSRF_SG["Content"])
            self._entries_changed(service)

    def ended(self, service: Service) -> None:
        if isinstance(service, GroupEntry) and self._entries_changed(service):
            news = EntryRemovalNotification.of(
                entry_value(service, self._recorder.anyone), cause_of_end(service)
            )
            service.group.publish((MEMBERSHIP,), AnyElement.of(news))

    def _entries_changed(self, entry: GroupEntry) -> bool:
        """Returns whether anyone follows the group's membership."""
        if not self._recorder.is_watched(entry.group.path):
            return False
        entry.group.changed(OGSI["entry"], WSRF_SG["Entry"])
        return self._recorder.watched_since(entry.group.path, MEMBERSHIP) is not None
