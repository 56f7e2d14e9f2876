from functools import partial

from gridcontainer.events._log import EventLog
from gridcontainer.events._settings import settings_of
from gridcontainer.hosting import Container, steady_time, wall_time

_AGE_CHECK_SECONDS = 3600
_MOST_SLACK = 10_000


async def keep_log_short(container: Container) -> None:
    """Subscribers have no say: one that falls too far behind is told of the gap."""
    log = container.shared(EventLog)

    def is_due(moment: float, sequence: int) -> bool:
        return steady_time() >= moment or log.last >= sequence

    while True:
        settings = settings_of(container)
        await log.drop_oldest(
            log.before_last(settings.keep_events),
            container.calendar.ago(settings.keep_days * 86_400),
        )
        moment = steady_time() + _AGE_CHECK_SECONDS
        container.deadlines.set(keep_log_short, wall_time(moment), log.appended.fire)
        slack = min(settings.keep_events // 10, _MOST_SLACK)
        await log.appended.until(partial(is_due, moment, log.last + slack))
