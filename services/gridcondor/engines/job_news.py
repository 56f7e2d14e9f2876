"""What a running job's own doings write in its ad, and the events that they make. No I/O."""

from typing import Any, NamedTuple

from gridcondor.checkpoint import HANDLE, SERIAL
from gridcondor.classad import ClassAd
from gridcondor.common.job_attributes import excess, refusal
from gridcondor.messages.remote import JobNews
from gridcondor.messages.scheduler import ReportProgress

_KINDS = frozenset(kind.value for kind in JobNews)
_LONGEST_TEXT = 1000


class News(NamedTuple):
    attributes: ClassAd
    events: tuple[tuple[str, dict[str, Any]], ...] = ()


def is_job_news(report: ReportProgress) -> bool:
    return len(report.notices) == 1 and report.notices[0].type in _KINDS


def news_in(report: ReportProgress, job: ClassAd, now: int) -> News | None:
    """None for a repeat, and for what the job may not do. Its Shadow has told it so."""
    notice, ad = report.notices[0], report.usage or ClassAd()
    text = (notice.reason or "")[:_LONGEST_TEXT]
    match JobNews(notice.type):
        case JobNews.GENERIC:
            return News(ClassAd(), (("Generic", {"Info": text}),))
        case JobNews.EDITED if not (refusal(job, ad) or excess(job, ad)):
            return News(ad, (("Edited", {"EditedAttributes": ",".join(ad)}),))
        case JobNews.CHECKPOINTS_PLACED if "/Checkpoints/" in text:
            return News(ClassAd({HANDLE: text}))
        case JobNews.CHECKPOINTED if ad.get_int(SERIAL) > job.get_int(SERIAL, -1):
            return _checkpointed(ad, job, now)
    return None


def _checkpointed(facts: ClassAd, job: ClassAd, now: int) -> News:
    number, size = job.get_int("NumCkpts"), facts.get_int("CheckpointSize")
    since = max(job.get_int("JobCurrentStartExecutingDate", now), job.get_int("JobLastCheckpointTime"))
    attributes = {
        SERIAL: facts.get_int(SERIAL),
        "NumCkpts": number + 1,
        "CheckpointNumber": number,
        "CheckpointSize": size,
        "JobLastCheckpointTime": now,
        "CommittedTime": job.get_int("CommittedTime") + max(now - since, 0),
    }
    cpu = {name: facts.get_float(name) for name in ("RemoteUserCpu", "RemoteSysCpu")}
    return News(
        ClassAd(attributes), (("Checkpointed", {"CheckpointNumber": number, "CheckpointSize": size, **cpu}),)
    )
