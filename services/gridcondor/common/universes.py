"""Where a job may run, whatever its Requirements say."""

from gridcondor.classad import ClassAd, parse_again, unparse
from gridcondor.classad.series import Series
from gridcondor.common.references import agree_on
from gridcondor.languages.submit import FEATURE_ATTRIBUTES, URL_COMMANDS, needs_of, universe_of

# In an Outcome's update: the job was matched to a universe that then failed its probe, and was not started.
UNIVERSE_WITHDRAWN = "UniverseWithdrawn"
_PATH_KEYS = frozenset(map(str.lower, ("Cmd", *URL_COMMANDS)))


def runs_at_home(job: ClassAd) -> bool:
    """Jobs of the scheduler and local universes run only where they were submitted."""
    return job.get("JobUniverse") in (7, 12)


def runs_an_image(job: ClassAd) -> bool:
    return universe_of(job.get) in ("container", "docker")


def needed_of_a_worker(job: ClassAd) -> tuple[str, ...]:
    return tuple(str(need.test) for need in needs_of(job))


def have_same_needs(jobs: Series) -> bool:
    """And the same unsupported features. Their programs and files may differ, unless those are URLs."""
    paths = (
        key
        for key, values in jobs.varying.items()
        if key in _PATH_KEYS and all(type(one) is str and "://" not in one for one in values)
    )
    return len(jobs) == 1 or agree_on(jobs, FEATURE_ATTRIBUTES.difference(paths))


def for_matching(job: ClassAd, own_startd: str) -> ClassAd:
    clauses = needed_of_a_worker(job)
    if runs_at_home(job):
        clauses += (f"TARGET.MyAddress =?= {unparse(own_startd)}",)
    if not clauses:
        return job
    required = " && ".join((f"({unparse(job.get('Requirements', True))})", *clauses))
    return ClassAd({"Requirements": parse_again(required)}, parent=job)
