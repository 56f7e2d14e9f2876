"""Looks at a container in front of HTCondor that its operations do not give."""

import contextlib
from collections import defaultdict
from pathlib import Path

import psutil

from gridcontainer.soap import Unavailable
from tests.pool import eventually

HELD = "executable = /bin/true\nhold = true\n"


def stories(condor):
    """The types of each job's events, in order."""
    types = defaultdict(list)
    for event in condor.events():
        types[event.job_id].append(event.type)
    return dict(types)


def retried(call):
    """The first answer that is not the retryable fault."""

    def attempt():
        with contextlib.suppress(Unavailable):
            return [call()]

    return eventually(attempt, 60)[0]


def has_bindings(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "htcondor2" in Path(f"/proc/{pid}/maps").read_text()


def workers(pool):
    family = psutil.Process(pool.home.address().pid).children(recursive=True)
    return [process for process in family if has_bindings(process.pid)]
