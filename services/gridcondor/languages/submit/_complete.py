"""Defaults for job ads that did not come from a submit file."""

from gridcondor.classad import ClassAd

from .._errors import Warnings
from ..host import NO_HOST
from ..macros import Macros
from . import _files, _resources
from ._draft import Draft, Step
from ._requirements import set_requirements
from ._steps import set_defaults
from ._universes import VANILLA


def _set_basics(job: Draft) -> None:
    job.set("MyType", "Job")
    job.set("TargetType", "Machine")
    job.set("JobUniverse", VANILLA)


_STEPS: tuple[Step, ...] = (
    _set_basics,
    *_files.STREAM_STEPS,
    _files.set_transfer_mode,
    _files.set_transfer_methods,
    _files.set_sizes,
    *_resources.steps_for([]),
    set_defaults,
    set_requirements,
)


def complete_job_ad(ad: ClassAd) -> ClassAd:
    """Return the attributes that the ad lacks, with the values that a silent submit file would give."""
    job = Draft(Macros(NO_HOST), Warnings(), owner="", check_files=False)
    job.shared = {name.lower(): (name, value, 0, None) for name, value in ad.items()}
    for job.step, step in enumerate(_STEPS, 1):
        step(job)
    return ClassAd({name: value for name, value, _, _ in job.own.values()})
