import asyncio
import time

from gridcontainer.events._log import EventLog
from gridcontainer.events._settings import settings_of
from gridcontainer.hosting import Container

_AGE_CHECK_SECONDS = 3600
_MOST_SLACK = 10_000


async def keep_log_short(container: Container) -> None:
    """Subscribers have no say: one that falls too far behind is told of the gap."""
    log = container.shared(EventLog)
    while True:
        settings = settings_of(container)
        await log.drop_oldest(
            log.before_last(settings.keep_events),
            container.calendar.ago(settings.keep_days * 86_400),
        )
        due = asyncio.Event()
        container.deadlines.set(keep_log_short, time.time() + _AGE_CHECK_SECONDS, due.set)
        log.tell_from(log.last + min(settings.keep_events // 10, _MOST_SLACK), due.set)
        await due.wait()
