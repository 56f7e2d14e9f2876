import asyncio
import json
import os
import signal
import threading
from pathlib import Path

import pytest

from gridcondor import AsyncPoolClient, PoolClient
from gridcondor.messages.scheduler import RemoveJobs
from gridcontainer import ServiceFault, connect
from tests.cli.support import Case, read_until
from tests.pool import eventually
from tests.relay import Relay


@pytest.fixture
def client(case):
    with PoolClient(home=case.pool.home.path) as client:
        yield client


def submit(client, case, **options):
    return client.submit(case.folder / "job.sub", folder=case.folder, **options)


def test_text_is_submitted_waited_for_and_queried(client, case):
    text = """
        executable = /bin/sh
        arguments = "-c 'echo $(word); exit $(Process)'"
        output = out.$(Process)
        queue 2
    """
    jobs = client.submit(text, folder=case.folder, variables={"word": 42})
    outcomes = client.wait(jobs)
    assert [(job.job_id, job.state, job.exit_code, job.succeeded) for job in outcomes] == [
        (jobs.job_ids[0], "Completed", 0, True),
        (jobs.job_ids[1], "Completed", 1, False),
    ]
    assert client.read(jobs.job_ids[0], "out.0") == b"42\n"
    assert client.fetch(jobs, case.folder) == [case.folder / "out.0", case.folder / "out.1"]
    assert client.history(jobs, constraint="ExitCode > 0", attributes="ProcId") == [{"ProcId": 1}]
    assert client.queue(jobs) == client.history([]) == client.wait([]) == []
    assert client.slots(constraint="PartitionableSlot", attributes=["TotalCpus"]) == [{"TotalCpus": 4}]


def test_a_wait_for_many_jobs_has_each_outcome(client, case):
    text = "executable = /bin/sh\narguments = \"-c 'exit $(Process)'\"\nqueue 30"
    outcomes = client.wait(client.submit(text, folder=case.folder))
    assert [job.exit_code for job in outcomes] == list(range(30))


def test_one_job_in_one_call_is_queued_as_in_a_transaction(client, case):
    """A file that uses its cluster's id needs the transaction."""
    text = "executable = /bin/true\narguments = a $(Process)\nenvironment = A=1\n+Own = {}\nqueue"
    options = {"folder": case.folder, "hold": True}
    quick = client.submit(text.format(0), submission_id="one call", **options)
    slow = client.submit(text.format("$(Cluster)"), **options)
    again = client.submit(text.format(0), submission_id="one call", **options)
    assert (again.job_ids, again.repeated, quick.warnings) == (quick.job_ids, True, slow.warnings)
    (one,), (other,) = client.queue(quick), client.queue(slow)
    case.pool.client.call("Scheduler", RemoveJobs((*quick.job_ids, *slow.job_ids)))
    differing = {name for name in one | other if one.get(name) != other.get(name)}
    assert differing - {"QDate", "EnteredCurrentStatus"} == {"ClusterId", "Own"}
    assert (one["JobStatus"], one["Iwd"], other["Own"]) == (5, str(case.folder), other["ClusterId"])


def test_a_remote_client_sends_the_inputs_and_loses_nothing_with_a_lost_reply(case):
    case.write("data", "payload")
    case.job("tr a-z A-Z < data > result", "transfer_input_files = data", "output = out")
    with Relay(case.pool.url) as relay, PoolClient(url=relay.url, token=case.pool.token) as client:
        relay.lose_reply_to = b"commitTransaction"
        jobs = submit(client, case)
        relay.lose_reply_to = b"GetEvents"
        events = list(client.events(jobs, attributes=["Cmd"]))
        assert relay.replies_lost == 2
        assert [event.type for event in events] == ["Submit", "Execute", "Terminated"]
        assert (events[-1].exit_code, events[-1].time.tzname()) == (0, "UTC")
        assert list(client.events(jobs, after=events[0].sequence, attributes=["Cmd"])) == events[1:]
        assert len(client.history(constraint=f'Iwd == "{case.folder}"')) == 1
        assert not (case.folder / "result").exists()
        assert sorted(path.name for path in client.fetch(jobs, case.folder / "got")) == ["out", "result"]
    assert case.read("got/result") == "PAYLOAD"


def test_a_held_job_ends_the_wait_and_a_submission_id_queues_once(client, case):
    case.job("true")
    jobs, again = (submit(client, case, hold=True, submission_id=case.name) for _ in range(2))
    assert (again.job_ids, again.repeated, jobs.repeated) == (jobs.job_ids, True, False)
    (outcome,) = client.wait(jobs.job_ids[0])
    assert (outcome.state, outcome.succeeded, "hold" in outcome.reason) == ("Held", False, True)


def test_a_timeout_holds_when_the_container_goes_silent(client, case, monkeypatch):
    monkeypatch.setattr("gridcontainer.client._patience._OVERTIME_SECONDS", 0.1)
    jobs = client.submit("executable = /bin/true\nqueue")
    client.wait(jobs)
    pid = case.pool.home.address().pid
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(TimeoutError):
            client.wait(jobs, timeout=0.1)
    finally:
        os.kill(pid, signal.SIGCONT)


def test_errors_are_pythons_own_or_a_named_fault(client, case, tmp_path):
    with pytest.raises(ValueError, match=r"^<text>:2: "):
        client.submit("executable = /bin/true\nrequest_memory = 1 (\nqueue")
    with pytest.raises(ValueError, match=r"missing.sub: No such file") as caught:
        client.submit(Path("missing.sub"))
    assert caught.type is ValueError
    for ids in 12, [12]:
        with pytest.raises(TypeError, match=r"a job id is a str such as '12' or '12.3', not 12"):
            client.wait(ids)
    with pytest.raises(ValueError, match=r"pass Path"):
        client.submit("job.sub")
    with pytest.raises(ValueError, match=r"not a job id"):
        client.wait("twelve")
    for ask in (client.wait, client.events):
        with pytest.raises(ServiceFault, match=r"^UnknownJob: "):
            ask("999999")
    with pytest.raises(ConnectionError, match=r"no container is up"):
        PoolClient(home=tmp_path).queue()
    case.job(case.pause)
    jobs = submit(client, case)
    with pytest.raises(TimeoutError):
        client.wait(jobs, timeout=0.05)
    with pytest.raises(TimeoutError):
        list(client.events(jobs, timeout=0.05))
    with pytest.raises(ServiceFault, match=r"^WrongState: "):
        client.fetch(jobs, tmp_path)


def test_events_go_on_across_a_kill_of_the_container(pool):
    case = Case(pool.up())
    case.job(case.pause)
    with PoolClient(home=pool.home.path) as client:
        everything = client.events()
        events = client.events(submit(client, case))
        assert [next(events).type, next(events).type] == ["Submit", "Execute"]
        pool.kill()
        case.go()
        restart = threading.Thread(target=pool.up, args=("--port", 0))
        restart.start()
        assert [event.type for event in events] == ["Terminated"]
        assert [next(everything).type for _ in range(3)] == ["Submit", "Execute", "Terminated"]
        restart.join()


def test_a_cancelled_wait_frees_its_thread_and_loses_no_event(case):
    case.job(f"{case.pause}; echo done", "output = out")

    def calls():
        return [thread for thread in threading.enumerate() if thread.name == "gridcontainer-call"]

    async def main():
        async with AsyncPoolClient(home=case.pool.home.path) as client:
            jobs = await submit(client, case)
            events = await client.events(jobs)
            assert [(await anext(events)).type for _ in range(2)] == ["Submit", "Execute"]
            for waiting in (anext(events), client.wait(jobs)):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(waiting, 0.1)
            eventually(lambda: not calls())
            case.go()
            assert [event.type async for event in events] == ["Terminated"]
            assert await client.read(jobs.job_ids[0], "out") == b"done\n"

    asyncio.run(main())


def test_watch_follows_job_events(case):
    case.job("exit 3", '+Site = "north"')
    with case.popen("watch", "--json", "--attributes", "Site") as watch:
        try:
            read_until(watch.stderr, "Watching")
            cluster = case.submit()
            ours = (event for event in map(json.loads, watch.stdout) if event["jobId"] == f"{cluster}.0")
            first, _, last = next(ours), next(ours), next(ours)
            watch.send_signal(signal.SIGINT)
            assert watch.wait() == 130
        finally:
            watch.kill()
    assert (last["type"], last["exitCode"], last["attributes"]["Site"]) == ("Terminated", 3, "north")
    lines = case.cli("watch", cluster, "--after", first["sequence"]).stdout.splitlines()
    assert [line.split("  ")[3:] for line in lines] == [["Execute"], ["Terminated", "exited with code 3"]]


def test_a_long_queue_is_left_out_of_service_data_and_its_dropped_events_show_as_a_gap(pool):
    pool.configure("[notification]\nkeep_events = 100")
    with PoolClient(home=pool.up().home.path) as client:
        jobs = client.submit("executable = /bin/true\nqueue 2001", hold=True)
        inspected = pool.cli("inspect", "Scheduler", "--json")
        assert json.loads(inspected.stdout)["totalHeldJobs"] == 2001
        assert inspected.stderr.startswith("job is left out: ")
        connect("Scheduler", home=pool.home.path).removeJobs(constraint="true")
        eventually(lambda: next(client.events(jobs)).type == "Gap")
        events = list(client.events(jobs))
        assert {event.type for event in events[1:]} == {"Aborted"}
        assert {outcome.state for outcome in client.wait(jobs)} == {"Removed"}
