"""Where a job may run, whatever its Requirements say."""

from gridcondor.classad import ClassAd, parse_again, unparse
from gridcondor.languages.submit import needs_of, universe_of

# In an Outcome's update: the job was matched to a universe that then failed its probe, and was not started.
UNIVERSE_WITHDRAWN = "UniverseWithdrawn"


def runs_at_home(job: ClassAd) -> bool:
    """Jobs of the scheduler and local universes run only where they were submitted."""
    return job.get("JobUniverse") in (7, 12)


def runs_an_image(job: ClassAd) -> bool:
    return universe_of(job.get) in ("container", "docker")


def needed_of_a_worker(job: ClassAd) -> tuple[str, ...]:
    return tuple(str(need.test) for need in needs_of(job))


def for_matching(job: ClassAd, own_startd: str) -> ClassAd:
    clauses = needed_of_a_worker(job)
    if runs_at_home(job):
        clauses += (f"TARGET.MyAddress =?= {unparse(own_startd)}",)
    if not clauses:
        return job
    required = " && ".join((f"({unparse(job.get('Requirements', True))})", *clauses))
    return ClassAd({"Requirements": parse_again(required)}, parent=job)
