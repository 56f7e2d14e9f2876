import os
import shutil

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import FileInfo
from gridcondor.messages.execution import GetStatus, Phase, Tail, Vacate
from gridcontainer.messages import ogsi
from gridcontainer.messages.core import ListServices
from tests.faults.support import codes_in
from tests.outside import need_module
from tests.pool import ROOT, eventually, is_alive


@pytest.mark.parametrize("force_soap", ["false", "true"], ids=["direct", "soap"])
def test_a_job_passes_through_every_service(fresh, force_soap):
    fresh.pool.configure(f"[container]\nforce_soap = {force_soap}")
    fresh.pool.up("--slots", 2)
    large = os.urandom(5 * 2**20)  # More than one chunk.
    (fresh.folder / "large.in").write_bytes(large)

    job = fresh.gated(text="transfer_input_files = large.in\noutput = out\nlog = job.log")
    shadow = fresh.job(job)["ShadowHandle"]
    assert fresh.call(GetStatus(), shadow).phase is Phase.RUNNING
    assert fresh.call(Tail(offset=0, wait=30), shadow).data == b"waiting\n"
    names = [service.name.partition("/")[0] for service in fresh.call(ListServices(), "Registry").services]
    assert {"Scheduler", "Collector", "Negotiator", "Startd", "Shadow", "Starter"} <= set(names)
    eventually(lambda: fresh.slots()["slot1_1"].get("JobId") == job)

    fresh.call(Vacate("to try again"), shadow)
    fresh.until_started(job, times=2)
    assert not is_alive(fresh.starts()[0])
    with pytest.raises(ogsi.NoReferencesAvailable):
        fresh.call(GetStatus(), shadow)

    fresh.let_go()
    assert fresh.finish(job)["NumJobStarts"] == 2
    assert (fresh.read("out"), fresh.read("gate.result")) == ("waiting\n", "done\n")
    assert fresh.types(job) == ["Submit", "Execute", "Evicted", "Execute", "Terminated"]
    assert fresh.events(job)[2].reason == "to try again"

    text = "shell = cat a a > b\ntransfer_input_files = a\nqueue"
    (spooled,) = fresh.call(messages.Submit(text, files=(FileInfo("a", data=large),))).job_ids
    fresh.finish(spooled)
    assert b"".join(fresh.pool.client.download("Scheduler", f"{spooled}/b")) == large * 2

    for one in fresh.submit_all("executable = /bin/true\nqueue 20"):
        fresh.finish(one)
    eventually(lambda: list(fresh.slots()) == ["slot1"] and not any(fresh.pool.scratch.iterdir()))


def test_htcondor_reads_the_job_log(condor):
    htcondor = need_module("htcondor2")
    job = condor.gated(text="log = logs/job.log\nsubmit_event_notes = noted")
    condor.call(messages.HoldJobs((job,), reason="pause\n...\nhere"))
    condor.let_go()
    condor.call(messages.ReleaseJobs((job,)))
    condor.finish(job)
    with htcondor.JobEventLog(str(condor.folder / "logs/job.log")) as log:
        events = list(log.events(stop_after=0))
    assert [event.type.name for event in events] == [
        *("SUBMIT", "EXECUTE", "JOB_EVICTED", "JOB_HELD", "JOB_RELEASED", "EXECUTE", "JOB_TERMINATED")
    ]
    assert {f"{event.cluster}.{event.proc}" for event in events} == {job}
    assert (events[3]["HoldReason"], events[3]["HoldReasonCode"]) == ("pause ... here", 1)
    assert (events[0]["LogNotes"], events[-1]["ReturnValue"]) == ("noted", 0)


@pytest.mark.slow
def test_a_job_log_has_each_entry_once_among_thousands_of_events_for_no_log(fresh):
    fresh.pool.up()
    logged = fresh.submit("executable = /bin/true\nhold = true\nlog = job.log")
    fresh.submit_all("executable = /bin/true\nhold = true\nqueue 1100")
    fresh.pool.kill()
    fresh.pool.up()
    fresh.call(messages.ReleaseJobs((logged,)))
    fresh.finish(logged)
    assert codes_in(fresh.folder / "job.log") == ["000", "012", "013", "001", "005"]


def test_a_log_that_cannot_be_written_holds_the_job(condor):
    condor.write("file", "")
    job = condor.held(condor.gated(text="log = file/job.log", running=False))
    assert job["HoldReasonCode"] == 22
    assert "file/job.log" in job["HoldReason"]


def test_the_hello_example(pool):
    shutil.copytree(ROOT / "examples/hello", pool.folder / "hello", ignore=shutil.ignore_patterns("*.out"))
    pool.cli("run", "hello/hello.sub")
    greetings = [(pool.folder / f"hello/hello.{proc}.out").read_text().split(",")[1] for proc in range(3)]
    assert greetings == [" world", " grid", " pool"]
    assert pool.home.address() is None
    assert not any(pool.scratch.iterdir())
