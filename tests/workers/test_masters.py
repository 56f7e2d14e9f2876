"""A job's workers and letters, through Chirp and through SOAP."""

import json
import shutil

import pytest

from gridcondor.messages import workers
from gridcondor.messages.common import AdAttribute, InvalidJob, WrongState
from gridcondor.messages.scheduler import EditJobs, HoldJobs, VacateJobs
from gridcontainer.client import Client
from gridcontainer.soap import LimitExceeded, NotAuthorized
from tests.pool import ROOT, eventually, is_alive

CLASSES = """
    max_workers = 3
    worker_classes = [ large = [ RequestCpus = 2; Arguments = "large" ]; unfit = [ Cmd = "/no/program" ] ]
"""


class Master:
    """The test itself, as a job that needs no slot."""

    def __init__(self, condor, text):
        self.condor, self.after = condor, 0
        self.id = condor.submit(f'+HostedBy = "{workers.CLIENT_HOST}"\n{text}')
        self.who = {"job_id": self.id, "attempt": condor.call(workers.BeginMaster(self.id)).attempt}

    def request(self, count, worker_class=None):
        return self.condor.call(workers.RequestWorkers(count, worker_class, **self.who))

    def next(self):
        letter = self.condor.call(workers.ReceiveLetters(self.after, 30, **self.who)).letters[0]
        self.after = letter.number
        return letter


@pytest.mark.slow
def test_the_example_in_shell(condor):
    shutil.copytree(ROOT / "examples/master-worker", condor.folder, dirs_exist_ok=True)
    condor.pool.cli("run", "squares.sub", cwd=condor.folder)
    assert condor.read("squares.out") == "the sum of the squares is 14\n"


def test_a_job_hears_its_workers_come_and_go_and_they_leave_with_it(condor):
    master = condor.script(
        """
        [ -n "$1" ] && echo $$ >> worker.starts && exec sleep 100
        condor_workers request 1 small 2> refusal
        condor_workers request 1 large
        for after in 0 1 2; do condor_workers receive --json $after; done
        """,
        CLASSES,
    )
    eventually(lambda: condor.starts("worker") and "Joined" in condor.read("out"))
    worker = condor.job(worker_id := condor.read("out").split()[0])
    assert (worker["MasterJobId"], worker["User"], worker["CpusProvisioned"]) == (
        master,
        condor.job(master)["User"],
        2,
    )
    condor.call(VacateJobs((worker_id,)))
    condor.finish(master)
    letters = list(map(json.loads, condor.read("out").splitlines()[1:]))
    assert [one["type"] for one in letters] == ["Joined", "Left", "Joined"]
    assert letters[0]["sender"] == letters[1]["sender"] != letters[2]["sender"]
    assert (letters[1]["about"]["Returns"], letters[1]["about"]["WorkerClass"]) == (True, "large")
    assert "its classes are default, large, unfit" in condor.read("refusal")
    condor.until_gone(worker_id)
    assert not any(map(is_alive, condor.starts("worker")))


def test_a_request_sets_a_number_within_the_limit(condor):
    master = Master(condor, "executable = /bin/true\nrequirements = false" + CLASSES)
    assert master.request(2) == master.request(2)
    assert master.request(9, "large").wanted == 1
    assert len(master.request(1).job_ids) == 1
    assert len(condor.queue()) == 3
    with pytest.raises(InvalidJob, match="set by the scheduler"):
        condor.call(EditJobs((master.id,), attributes=(AdAttribute.of("MasterAttempt", "x"),)))
    condor.call(HoldJobs((master.id,)))
    eventually(lambda: len(condor.queue()) == 1)
    with pytest.raises(WrongState):
        master.request(1)
    with pytest.raises(InvalidJob, match="needs max_workers"):
        Master(condor, "executable = /bin/true").request(1)


def test_letters_come_once_and_only_from_the_crew(condor):
    master = Master(condor, "executable = /bin/sleep\narguments = 100" + CLASSES)
    master.request(1, "unfit")
    assert ((failed := master.next()).type, "/no/program" in failed.about["Reason"]) == ("Failed", True)
    master.request(1)
    joined = master.next()
    worker = {"job_id": joined.about["JobId"], "attempt": joined.sender}
    for _ in range(2):
        assert condor.call(workers.SendLetter("master", b"\0once", "key", **worker)).accepted
    assert [one.data for one in condor.call(workers.ReceiveLetters(master.after, **master.who)).letters] == [
        b"\0once"
    ]

    other = Master(condor, "executable = /bin/true" + CLASSES)
    assert condor.call(workers.SendLetter(joined.sender, b"x", **other.who)).gone
    stranger = Client(url=condor.pool.url, token=condor.pool.user("mallory@here"))
    for request in (
        workers.SendLetter(joined.sender, b"x", **master.who),
        workers.SendLetter("master", b"x", **worker),
        workers.ReceiveLetters(0, **master.who),
        workers.RequestWorkers(1, **master.who),
        workers.DismissWorker(joined.sender, **master.who),
        workers.BeginMaster(master.id),
        workers.EndMaster(master.id, 0),
    ):
        with pytest.raises(NotAuthorized):
            stranger.call("Scheduler", request)
    with pytest.raises(NotAuthorized):
        stranger.call(f"Shadow/{joined.sender}", workers.SendLetter("master", b"x"))
    stranger.close()

    with pytest.raises(LimitExceeded):
        condor.call(workers.SendLetter(joined.sender, bytes(2**20 + 1), **master.who))
    large = workers.SendLetter(joined.sender, bytes(2**20), **master.who)
    assert [condor.call(large).accepted for _ in range(17)] == [True] * 16 + [False]
    condor.call(workers.DismissWorker(joined.sender, **master.who))
    assert [master.next().type for _ in range(2)] == ["Message", "Left"]
    assert condor.call(large).gone
