"""A container that is killed and started again."""

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, FileInfo, UnknownTransaction
from gridcondor.messages.execution import GetStatus, Phase
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.messages.wsn import Subscribe
from tests.pool import eventually, is_alive


def test_what_was_acknowledged_survives_a_kill(fresh):
    fresh.pool.up()

    def staged(**options):
        transaction = fresh.call(messages.BeginTransaction(**options)).transaction_id
        cluster = fresh.call(messages.NewCluster(transaction)).cluster_id
        job = Ad(text=fresh.ads_of("executable = /bin/cat\ninput = in\noutput = out")[0])
        files = (FileInfo("in", data=b"kept"),)
        fresh.call(messages.AddJobs(transaction, cluster, jobs=(job,), spool=True, files=files))
        return transaction, cluster

    submit = messages.Submit("executable = /bin/true\nqueue 2", submission_id="once", hold=True)
    first = fresh.call(submit)
    (prepared, cluster), (open_one, last_cluster) = staged(submission_id="two-phase"), staged()
    fresh.call(messages.PrepareTransaction(prepared))
    fresh.pool.kill()
    fresh.pool.up()

    again = fresh.call(submit)
    assert (again.job_ids, again.sequence, again.repeated) == (first.job_ids, first.sequence, True)
    assert [job["JobStatus"] for job in fresh.queue()] == [5, 5]
    with pytest.raises(UnknownTransaction):
        fresh.call(messages.CommitTransaction(open_one))
    assert fresh.call(messages.BeginTransaction(submission_id="two-phase")).transaction_id == prepared
    (job_id,) = fresh.call(messages.CommitTransaction(prepared)).job_ids
    fresh.finish(job_id)
    assert fresh.call(messages.ReadJobFile(f"{cluster}.0", "out")).data == b"kept"
    assert staged()[1] > last_cluster


def test_jobs_run_on_and_end_meanwhile_and_each_event_comes_once(fresh, consumer):
    fresh.pool.up()
    running = fresh.gated("running")
    gate = fresh.folder / "ending"
    text = f"executable = gated.sh\narguments = {gate}\noutput = out\nqueue"
    files = (FileInfo("gated.sh", data=(fresh.folder / "gated.sh").read_bytes()),)
    subscription = Subscribe(EndpointReference(consumer.url))
    (ending,) = fresh.call(messages.Submit(text, files=files, subscription=subscription)).job_ids
    fresh.until_started(ending, "ending")
    shadow, before = fresh.job(running)["ShadowHandle"], fresh.events(running, ending)
    fresh.pool.kill()
    fresh.let_go("ending")
    eventually(lambda: not is_alive(fresh.starts("ending")[0]))

    fresh.pool.up()
    fresh.finish(ending)
    assert fresh.call(messages.ReadJobFile(ending, "ending.result")).data == b"done\n"
    assert fresh.call(GetStatus(Phase.STAGING_IN, 30), shadow).phase is Phase.RUNNING
    fresh.let_go("running")
    fresh.finish(running)
    assert fresh.events(running, ending)[:4] == before
    assert fresh.types(running) == fresh.types(ending) == ["Submit", "Execute", "Terminated"]
    # A push that was not acknowledged comes again, with the same number.
    eventually(
        lambda: {note.sequence for note in consumer.notes} == {one.sequence for one in fresh.events(ending)}
    )
