"""A job while it runs: its Shadow, its slot, and waiting for it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import AdFormat
from gridcondor.messages.execution import GetStatus, Phase, Stream, Tail, Vacate
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.client import Client
from gridcontainer.messages import ogsi
from tests.pool import eventually, is_alive


@pytest.mark.parametrize("transfer", ["NO", "YES"])
def test_a_shadow_tails_its_job_and_goes_with_it(condor, transfer):
    job = condor.gated(text=f"should_transfer_files = {transfer}\noutput = out\nerror = err")
    shadow = condor.job(job)["ShadowHandle"]
    status = condor.call(GetStatus(), shadow)
    assert (status.phase, status.job_id) == (Phase.RUNNING, job)
    assert condor.call(Tail(offset=0, wait=30), shadow).data == b"waiting\n"
    assert condor.call(Tail(offset=4, length=3), shadow).data == b"ing"
    assert condor.call(Tail(Stream.STDERR, 0), shadow).data == b""
    condor.let_go()
    condor.finish(job)
    assert (condor.read("out"), condor.read("gate.result")) == ("waiting\n", "done\n")

    def is_gone():
        try:
            condor.call(GetStatus(), shadow)
        except ogsi.NoReferencesAvailable:
            return True

    eventually(is_gone)


def test_a_shadow_vacates_its_job_and_the_next_attempt_has_another(condor):
    job = condor.gated()
    condor.call(Vacate("to try again"), first := condor.job(job)["ShadowHandle"])
    condor.until_started(job, times=2)
    assert not is_alive(condor.starts()[0])
    second = condor.job(job)["ShadowHandle"]
    assert [event.shadow for event in condor.events(job) if event.type == "Execute"] == [first, second]
    assert first != second


def test_the_collector_shows_the_slot_that_a_job_has(condor):
    job = condor.gated()
    query = QueryAds("Machine", f'JobId == "{job}"', ("Name", "State", "Cpus"), AdFormat.JSON)
    (slot,) = eventually(lambda: condor.call(query, "Collector").parsed())
    assert dict(slot.items()) == {"Name": condor.job(job)["RemoteHost"], "State": "Claimed", "Cpus": 1}
    eventually(lambda: sum(one["Cpus"] for one in condor.slots().values()) == 8)
    assert condor.data("Scheduler", "totalRunningJobs", int) == [1]


def test_every_waiter_hears_of_the_end_and_so_does_a_late_one(condor):
    job = condor.script(f"until [ -e {condor.folder}/gate.go ]; do sleep 0.02; done; exit 3")
    eventually(lambda: condor.call(messages.WaitForJob(job, 0.05)).state.value == "Running")

    def wait(_):
        client = Client(home=condor.pool.home)
        try:
            return client.call("Scheduler", messages.WaitForJob(job, 30))
        finally:
            client.close()

    with ThreadPoolExecutor(4) as threads:
        states = threads.map(wait, range(4))
        condor.let_go()
        assert set(states) == {condor.wait(job)}
    assert (condor.wait(job).state.value, condor.wait(job).exit_code) == ("Completed", 3)
    assert (condor.queue(job), [ad["ExitCode"] for ad in condor.history(job)]) == ([], [3])
