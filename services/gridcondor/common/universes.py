"""Jobs of the scheduler and local universes run only where they were submitted."""

from gridcondor.classad import ClassAd, parse_expr, unparse


def runs_at_home(job: ClassAd) -> bool:
    return job.get("JobUniverse") in (7, 12)


def for_matching(job: ClassAd, own_startd: str) -> ClassAd:
    if not runs_at_home(job):
        return job
    required = f"({unparse(job.get('Requirements', True))}) && TARGET.MyAddress =?= {unparse(own_startd)}"
    return ClassAd({"Requirements": parse_expr(required)}, parent=job)
