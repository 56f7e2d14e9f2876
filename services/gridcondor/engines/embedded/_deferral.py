"""Jobs that start at a set time. No I/O, and the time is passed in.

Such a job asks for a slot from its prep time on, and then waits on its claim, still idle, until the time.
A cron job is one whose DeferralTime is set anew whenever it has been used or missed.
"""

import math

from gridcondor.classad import ClassAd, Expr, unparse
from gridcondor.common.references import depends_on_clock, reachable
from gridcondor.engines.embedded._stages import Cause, Review, Stimulus
from gridcondor.languages.submit import DEFERRAL_ATTRIBUTES, CronSchedule
from gridcondor.messages.common import HoldCode

DEFERRAL_KEYS = frozenset(map(str.lower, DEFERRAL_ATTRIBUTES))
_SLACK_SECONDS = 3  # To get a slot with no prep time, and to start on it with no window.


def start_time(ad: ClassAd) -> int:
    return ad.get_int("DeferralTime")


def offered_from(ad: ClassAd, now: float) -> float:
    """When the idle job may ask for a slot. Never, as it stands, if its review is about to change it."""
    if not ad.has_any(DEFERRAL_KEYS) or _is_relative(ad):
        return 0
    if review_deferral(ad, now).stimulus:
        return math.inf
    return start_time(ad) - max(ad.get_int("DeferralPrepTime"), 0) - _SLACK_SECONDS


def review_deferral(ad: ClassAd, now: float) -> Review:
    if not ad.has_any(DEFERRAL_KEYS):
        return Review()
    start, window = start_time(ad), max(ad.get_int("DeferralWindow"), 0)
    missed = start + window + _SLACK_SECONDS
    try:
        if schedule := _schedule(ad):
            used = ad.get_int("JobCurrentStartExecutingDate") >= start
            if (
                used
                or now >= missed
                or start > schedule.next_after(now)
                or schedule.next_after(start - 1) != start
            ) and (later := schedule.next_after(now)) != start:
                return Review(Stimulus(Cause.SCHEDULE, "", {"DeferralTime": later}))
    except ValueError as error:
        return _hold(f"Invalid cron schedule parameters: {error}", HoldCode.INVALID_CRON)
    if "DeferralTime" not in ad or _is_relative(ad):
        return Review()
    if not start and not isinstance(ad.evaluate("DeferralTime"), int | float):
        return _hold(
            f"DeferralTime is {unparse(ad['DeferralTime'])[:200]}, which gives no time",
            HoldCode.MISSED_DEFERRAL,
        )
    if now < missed:
        return Review(again=missed)
    return _hold(
        f"The job missed its deferral time of {start} by {int(now) - start} s, and its window is {window} s",
        HoldCode.MISSED_DEFERRAL,
    )


def _schedule(ad: ClassAd) -> CronSchedule | None:
    """One that changed by itself, or with the time that it gives, would be set anew without end."""
    for name in DEFERRAL_ATTRIBUTES[1:]:
        if isinstance(field := ad.get(name), Expr) and (
            depends_on_clock(field, ad) or "deferraltime" in reachable(field.references(), ad)
        ):
            raise ValueError(f"{name} may not depend on the clock, on chance or on DeferralTime")
    return CronSchedule.of(ad.evaluate)


def _is_relative(ad: ClassAd) -> bool:
    """As `time() + 60` is. It counts from the match."""
    return isinstance(start := ad.get("DeferralTime"), Expr) and depends_on_clock(start, ad)


def _hold(reason: str, code: HoldCode) -> Review:
    return Review(Stimulus(Cause.POLICY_HOLD, reason, {}, code))
