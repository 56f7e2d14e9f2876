import re

from gridcondor.messages.common import AdAttribute
from gridcondor.messages.scheduler import EditJobs
from tests.pool import eventually

NOWHERE = "executable = /bin/true\nrequirements = false\n"


def shell(command, *lines):
    return "\n".join((f"shell = {command}", *lines, ""))


def story(condor, job_id):
    return " ".join(condor.types(job_id))


def until_story(condor, job_id, expected):
    """Fails as soon as the events go another way."""
    eventually(lambda: not expected.startswith(f"{story(condor, job_id)} "))
    assert story(condor, job_id) == expected
    return condor.job(job_id)


def edit(condor, job_id, **values):
    condor.call(EditJobs((job_id,), attributes=tuple(AdAttribute.of(*pair) for pair in values.items())))


def hold_of(job):
    return job["HoldReasonCode"], job["HoldReasonSubCode"], job["HoldReason"]


def logged(condor, name="log"):
    return [int(number) for number in re.findall(r"(?m)^(\d{3}) \(", condor.read(name))]
