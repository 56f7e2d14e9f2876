"""The PoolView."""

import pytest

from gridcondor.messages.common import AdAttribute, UnknownJob, WrongState
from gridcondor.messages.execution import Stream
from gridcondor.messages.scheduler import EditJobs, HoldJobs, QueryJobs
from gridcondor.messages.view import ExplainJob, QueryLoad, ReadOutput
from gridcontainer.soap import NotAuthorized
from tests.pool import eventually


def test_load_and_output_follow_a_job(condor, bob):
    def load():
        return condor.call(QueryLoad(), "PoolView").now

    job = condor.gated(text="output = out\nerror = err")
    before = eventually(lambda: (now := load()).running == 1 and now.claimed_cpus and now)
    assert before.cpus == 8
    assert condor.call(ReadOutput(job, offset=3, wait=30), "PoolView").data == b"ting\n"
    with pytest.raises(NotAuthorized):
        bob.call(ReadOutput(job), "PoolView")
    condor.let_go()
    condor.finish(job)
    assert condor.call(ReadOutput(job), "PoolView").data == b"waiting\n"
    assert condor.call(ReadOutput(job, stream=Stream.STDERR), "PoolView").data == b""
    eventually(lambda: (now := load()).running == 0 and now.completed > before.completed)


def test_a_waiting_job_is_explained_as_the_verb_does_and_is_found_by_its_state(condor):
    lines = 'arguments = $(Process)\n+Size = 2 * ProcId\n+Kind = "a"\nrequest_cpus = 999\nqueue 3'
    text = f"executable = /bin/true\noutput = out\n{lines}"
    first, second, third = condor.submit_all(text)
    condor.call(HoldJobs((second,)))
    (reason,) = condor.call(ExplainJob(first), "PoolView").reasons
    assert "RequestCpus is 999" in reason
    assert condor.cli("why", first).stdout == f"{reason}\n"
    with pytest.raises(WrongState, match="has not started"):
        condor.call(ReadOutput(first), "PoolView")
    with pytest.raises(UnknownJob):
        condor.call(ExplainJob("99999.0"), "PoolView")

    condor.call(EditJobs((third,), attributes=(AdAttribute("KIND", "b"),)))
    for constraint, procs in {
        'Kind == "b"': [2],
        'Kind == "c"': [],
        "Size == 4": [2],
        'eval("Kind") == "b"': [2],
        'MY[strcat("Ki", "nd")] == "b"': [2],
        "HoldReasonCode =!= undefined": [1],
        "JobStatus == 5": [1],
        "ProcId > 0 && (jobstatus == 1 || JobStatus == 2)": [2],
        "JobStatus == 5 && false || ProcId == 0": [0],
        "JobStatus == 5 || ProcId == 2": [1, 2],
        "JobStatus == 4": [],
    }.items():
        assert [job["ProcId"] for job in condor.call(QueryJobs(constraint=constraint)).parsed()] == procs
