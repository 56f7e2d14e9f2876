import contextlib
import hashlib
import re

from gridcondor.messages.common import FileInfo
from gridcondor.messages.scheduler import CheckUploads, Submit
from gridcontainer.soap import Unavailable
from tests.container.wire import Wire
from tests.pool import eventually

TRUE = "executable = /bin/true\ntransfer_executable = false\n"
TRANSFERRED = "should_transfer_files = YES\n"


def when_available(action):
    """What it returns, once the container takes it."""

    def attempt():
        with contextlib.suppress(Unavailable):
            return [action()]

    return eventually(attempt)[0]


def health(pool):
    return Wire(pool).http("GET", "/healthz")


def upload(pool, data):
    pool.client.upload("Scheduler", checksum := hashlib.sha256(data).hexdigest(), len(data), [data])
    return checksum


def upload_of(condor, data):
    return condor.call(CheckUploads((hashlib.sha256(data).hexdigest(),))).uploads[0]


def gated_writer(condor, name, size, text="", spooled=False):
    """A running job, which writes so many zeros to its output `name` when it is let go."""
    gate = condor.folder / name
    script = f"echo 1 >> {gate}.starts; until [ -e {gate}.go ]; do sleep 0.05; done; head -c {size} /dev/zero"
    text = f"shell = {script}\noutput = {name}\n{TRANSFERRED}{text}\nqueue"
    if spooled:
        (job_id,) = condor.call(Submit(text, files=(FileInfo("unused", data=b"x"),))).job_ids
    else:
        job_id = condor.submit(text)
    condor.until_started(job_id, name)
    return job_id


def codes_in(log):
    """Of its entries, which must all be whole."""
    entries = re.findall(r"(?m)^(\d{3}) \(.*\n(?:[ \t].*\n)*\.\.\.\n", text := log.read_text())
    assert len(entries) == len(re.findall(r"\(\d+\.\d+\.000\)", text)), text
    return entries
