"""The Condor services of a test pool, through their published operations."""

import textwrap

from gridcondor.languages.submit import expand_submit
from gridcondor.local_host import LocalHost
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import CONDOR, Ad, AdFormat
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement
from tests.pool import eventually

# Counts its starts, tells its pid and runs until the test lets it go.
GATED = """
    #!/bin/sh
    echo $$ >> "$1.starts"
    echo waiting
    until [ -e "$1.go" ]; do sleep 0.02; done
    echo done > "$(basename "$1").result"
"""
EXIT = "executable = /bin/sh\ntransfer_executable = false\narguments = \"-c 'exit $(Process)'\"\n"


def attributes(note):
    return dict(zip(note.texts("attribute/name"), note.texts("attribute/value"), strict=True))


def creation(parameters=None):
    return ogsi.CreateService(
        creation_parameters=parameters and ogsi.Extensibility(AnyElement.of(parameters))
    )


class Condor:
    def __init__(self, pool, folder=None):
        self.pool, self.folder = pool, folder or pool.folder

    def call(self, request, service="Scheduler"):
        return self.pool.client.call(service, request)

    def write(self, name, text, executable=False):
        return self.pool.write(self.folder / name, text, executable)

    def read(self, name):
        return (self.folder / name).read_text()

    def ads_of(self, text):
        text = textwrap.dedent(text)
        text += "" if "queue" in text else "\nqueue"
        host = LocalHost(self.folder, {})
        return expand_submit(text, source="test", host=host, owner="", check_files=False).jobs

    def submit_all(self, text, **options):
        jobs = tuple(Ad(text=ad) for ad in self.ads_of(text))
        return self.call(messages.Submit(jobs=jobs, **options)).job_ids

    def submit(self, text, **options):
        (job_id,) = self.submit_all(text, **options)
        return job_id

    def script(self, body, text=""):
        self.write("job.sh", "#!/bin/sh\n" + textwrap.dedent(body), executable=True)
        return self.submit("executable = job.sh\noutput = out\nerror = err\n" + textwrap.dedent(text))

    def gated(self, name="gate", text="", running=True):
        if not (self.folder / "gated.sh").exists():
            self.write("gated.sh", GATED, executable=True)
        job_id = self.submit(f"executable = gated.sh\narguments = {self.folder / name}\n{text}")
        if running:
            self.until_started(job_id, name)
        return job_id

    def until_started(self, job_id, name="gate", times=1):
        eventually(lambda: len(self.starts(name)) == times == self.types(job_id).count("Execute"))

    def starts(self, name="gate"):
        path = self.folder / f"{name}.starts"
        return list(map(int, path.read_text().split())) if path.exists() else []

    def let_go(self, name="gate"):
        (self.folder / f"{name}.go").touch()

    def wait(self, job_id):
        return self.call(messages.WaitForJob(job_id, 30))

    def finish(self, job_id):
        state = self.wait(job_id)
        assert (state.state.value, state.exit_code) == ("Completed", 0), state
        return self.job(job_id)

    def held(self, job_id):
        assert self.wait(job_id).state.value == "Held"
        return self.job(job_id)

    def until_gone(self, *job_ids):
        eventually(lambda: not self.queue(*job_ids, limit=1))

    def queue(self, *job_ids, **options):
        return self.call(messages.QueryJobs(job_ids, format=AdFormat.JSON, **options)).parsed()

    def history(self, *job_ids, **options):
        return self.call(messages.QueryHistory(job_ids, format=AdFormat.JSON, **options)).parsed()

    def job(self, job_id):
        return (self.queue(job_id) or self.history(job_id))[0]

    def events(self, *job_ids):
        found, after = (), 0
        # A Gap comes in a page of its own.
        while (page := self.call(messages.GetEvents(after, job_ids=job_ids, limit=10_000))).events:
            found, after = found + page.events, page.sequence
        return found

    def types(self, job_id):
        return [event.type for event in self.events(job_id)]

    def slots(self):
        page = self.call(QueryAds("Machine", format=AdFormat.JSON), "Collector")
        return {slot["Name"].partition("@")[0]: slot for slot in page.parsed()}

    def data(self, service, name, hint):
        return [value.decode(hint) for value in self.pool.client.service_data(service, CONDOR[name])]

    def clear(self):
        self.call(messages.RemoveJobs(constraint="true"))
        eventually(lambda: not self.queue())
        eventually(lambda: all(slot["State"] == "Unclaimed" for slot in self.slots().values()))
