"""Counts of the product's own rare paths, which show that the histories reach them."""

import contextlib
import functools
from unittest.mock import patch

from gridcondor.dagman._workflow import Workflow
from gridcondor.engines.embedded._attempts import Attempts
from gridcondor.messages.common import ClaimRefused
from gridcondor.shadow._line import Superseded
from gridcondor.startd import Startd
from gridcondor.startd._warden import Warden
from gridcontainer.messages.ogsi import NoSuchService
from tests.simulation.world import current

RARE_PATHS = {
    "attempt given up": (Attempts, "_give_up"),
    "Shadow lost on another host": (Attempts, "_restart_staging"),
    "Shadow superseded": (Superseded, "__init__"),
    "job found running": (Warden, "reseat"),
    "claim refused": (ClaimRefused, "__init__"),
    "claim preempted": (Startd, "preempt_claim"),
    "instance not found": (NoSuchService, "__init__"),
    "DAG node resumed": (Workflow, "_resume"),
    "DAG stopped": (Workflow, "stop"),
}


def _counted(name, function):
    @functools.wraps(function)
    def count(*arguments, **options):
        current().world.counts[name] += 1
        return function(*arguments, **options)

    return count


@contextlib.contextmanager
def counting_rare_paths():
    with contextlib.ExitStack() as stack:
        for name, (cls, method) in RARE_PATHS.items():
            stack.enter_context(patch.object(cls, method, _counted(name, getattr(cls, method))))
        yield
