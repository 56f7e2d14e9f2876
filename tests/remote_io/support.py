import contextlib
from pathlib import Path

from htchirp import HTChirp

from gridcondor.messages.common import FileInfo
from tests.pool import eventually

SPOOLED = (FileInfo("sent", data=b"along"),)
WANTS = "want_io_proxy = true\nshould_transfer_files = yes\nlog = log\n"


def config_of(condor, job_id):
    execute = eventually(lambda: [one for one in condor.events(job_id) if one.type == "Execute"])[-1]
    return Path(
        next(one.value for one in execute.attributes if one.name == "CondorScratchDir"), ".chirp.config"
    )


@contextlib.contextmanager
def chirping(condor, text=WANTS):
    """A running job, and the unmodified client on its endpoint, here where a failure is easy to read."""
    job_id = condor.submit(f"executable = /bin/sleep\ntransfer_executable = false\narguments = 600\n{text}")
    host, port, cookie = config_of(condor, job_id).read_text().split()
    with HTChirp(host, port, cookie=cookie) as chirp:
        yield job_id, chirp
