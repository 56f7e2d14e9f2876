"""The jobs that carry glide-ins, made as a submit file's would be. No I/O."""

import sys
from collections.abc import Mapping

from gridcondor.classad import ClassAd
from gridcondor.common.queueing import pairs
from gridcondor.languages import InputError
from gridcondor.languages.submit import NO_HOST, expand_submit
from gridcondor.messages.common import Ad, FileInfo, InvalidJob
from gridcondor.messages.glideins import AD_TYPE, StartGlideins
from gridcondor.messages.scheduler import Submit
from gridcontainer.soap import InvalidRequest

MAX_GLIDEINS = 1000
LEAVING_SECONDS = 120  # Past its lifetime, for a glide-in to hand its jobs back.
_RANGES = {
    "count": (1, MAX_GLIDEINS),
    "cpus": (1, 4096),
    "memory": (1, 2**30),
    "idle": (1, 86_400),
    "lifetime": (1, 30 * 86_400),
}
_SUBMIT_FILE = """
universe = grid
transfer_executable = false
arguments = -P -m gridcondor.glideins
output = glidein.out
error = glidein.out
should_transfer_files = YES
transfer_output_files = ""
job_max_vacate_time = 60
requirements = TARGET.IS_GLIDEIN =!= true
queue
"""


def check_ranges(terms: StartGlideins) -> None:
    for name, (least, most) in _RANGES.items():
        if (value := getattr(terms, name)) is not None and not least <= value <= most:
            raise InvalidRequest(f"{name} must be from {least:,} to {most:,}")


def glidein_job(terms: StartGlideins) -> tuple[ClassAd, list[str]]:
    """With the warnings. Raises InvalidJob."""
    variables = {
        "grid_resource": " ".join(terms.grid_resource.split()),
        "executable": terms.python or sys.executable,
        "request_cpus": str(terms.cpus),
        **({"request_memory": str(terms.memory)} if terms.memory else {}),
    }
    try:
        made = expand_submit(
            _SUBMIT_FILE,
            source="glidein",
            host=NO_HOST,
            owner="",
            variables=variables,
            overrides=pairs(terms.commands, "command"),
            check_files=False,
        )
    except InputError as error:
        raise InvalidJob(error.cause) from None
    job = ClassAd({"BatchRuntime": terms.lifetime + LEAVING_SECONDS, "JobBatchName": "glidein"})
    job.update(made.jobs[0])
    return job, [warning.message for warning in made.warnings]


def submission(terms: StartGlideins, group: str, papers: Mapping[str, str]) -> Submit:
    """`papers` are by the glide-ins' names. The same ones make the same request, so it is safe to repeat."""
    job = glidein_job(terms)[0]
    return Submit(
        jobs=tuple(
            Ad(text=ClassAd({**job, "In": name, "TransferIn": True, AD_TYPE: group})) for name in papers
        ),
        files=tuple(FileInfo(name, data=text.encode()) for name, text in papers.items()),
        submission_id=min(papers),
    )
