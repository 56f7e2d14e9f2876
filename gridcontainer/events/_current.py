from gridcontainer.events._log import EventLog
from gridcontainer.events._payloads import Payloads
from gridcontainer.events._recorder import Recorder
from gridcontainer.events._topics import ANY_CHANGE, MEMBERSHIP, notifiable_data
from gridcontainer.hosting import Service, Topic
from gridcontainer.messages.wsrf_properties import ResourcePropertyValueChangeNotification
from gridcontainer.security import Caller
from gridcontainer.soap import AnyElement


async def current_message(service: Service, topic: Topic, caller: Caller) -> AnyElement | None:
    """The last message on a topic or its children. On a service data element's, that is its values now."""
    container, root = service.container, topic[0]
    payloads = container.shared(Payloads)
    if root in notifiable_data(container, type(service)):
        values = await payloads.current(service.path, root, caller) or ()
        return AnyElement.of(ResourcePropertyValueChangeNotification.of(values))
    since: int | None = 0
    if root in (MEMBERSHIP, ANY_CHANGE):  # An event from before the present subscribers may not be the last.
        since = container.shared(Recorder).watched_since(service.path, root)
    child = "".join(f"{step.local}/" for step in topic[1:])

    def wanted(event_topic: str, event_type: str) -> bool:
        return event_topic == root.tag and f"{event_type}/".startswith(child)

    event = None if since is None else await container.shared(EventLog).latest(service.path, since, wanted)
    return await payloads.of(service.path, event, (), caller) if event and event.is_for(caller) else None
