"""Jobs that start at a set time. No I/O, and the time is passed in.

Such a job asks for a slot from its prep time on, and then waits on its claim, still idle, until the time.
A cron job is one whose DeferralTime is set anew whenever it has been used or missed.
"""

import math

from gridcondor.classad import ClassAd, Expr
from gridcondor.common.references import depends_on_clock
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
    return start_time(ad) - ad.get_int("DeferralPrepTime") - _SLACK_SECONDS


def review_deferral(ad: ClassAd, now: float) -> Review:
    if not ad.has_any(DEFERRAL_KEYS):
        return Review()
    start, window = start_time(ad), ad.get_int("DeferralWindow")
    missed = start + window + _SLACK_SECONDS
    try:
        if schedule := CronSchedule.of(ad.evaluate):
            used = ad.get_int("JobCurrentStartExecutingDate") >= start
            if (
                used
                or now >= missed
                or start > schedule.next_after(now)
                or schedule.next_after(start - 1) != start
            ):
                return Review(Stimulus(Cause.SCHEDULE, "", {"DeferralTime": schedule.next_after(now)}))
    except ValueError as error:
        return _hold(f"Invalid cron schedule parameters: {error}", HoldCode.INVALID_CRON)
    if "DeferralTime" not in ad or _is_relative(ad):
        return Review()
    if now < missed:
        return Review(again=missed)
    return _hold(
        f"The job missed its deferral time of {start} by {int(now) - start} s, and its window is {window} s",
        HoldCode.MISSED_DEFERRAL,
    )


def _is_relative(ad: ClassAd) -> bool:
    """As `time() + 60` is. It counts from the match."""
    return isinstance(start := ad.get("DeferralTime"), Expr) and depends_on_clock(start, ad)


def _hold(reason: str, code: HoldCode) -> Review:
    return Review(Stimulus(Cause.POLICY_HOLD, reason, {}, code))
