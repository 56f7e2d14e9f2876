"""Submitting: transactions, submission ids, and what is refused."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import (
    Ad,
    AdAttribute,
    Ads,
    AttributeType,
    InvalidJob,
    UnknownTransaction,
    WrongState,
    job_id_of,
)
from gridcontainer.client import Client
from gridcontainer.soap import InvalidRequest
from tests.pool import eventually

COMMON = Ad(text=ClassAd({"Cmd": "/bin/true", "Iwd": "/", "JobStatus": 5}))


def numbered(*numbers):
    return tuple(Ad(text=ClassAd({"N": number})) for number in numbers)


def begin(condor, **options):
    transaction = condor.call(messages.BeginTransaction(**options)).transaction_id
    return transaction, condor.call(messages.NewCluster(transaction)).cluster_id


def array(*numbers, attributes=()):
    return Ads(attributes, list(Series.among([ClassAd({"N": number}) for number in numbers])))


def test_one_element_may_hold_several_jobs(condor):
    transaction, cluster = begin(condor)
    for _ in range(2):
        condor.call(messages.AddJobs(transaction, cluster, 0, COMMON, (array(0, 1),)))
    condor.call(messages.AddJobs(transaction, cluster, 1, None, (array(99, 2), *numbered(3), array(4, 5))))
    more = (AdAttribute.of("N", 6),)
    with pytest.raises(InvalidRequest, match="holds several ads"):
        condor.call(messages.AddJobs(transaction, cluster, 6, None, (array(0, 0, attributes=more),)))
    condor.call(messages.AddJobs(transaction, cluster, 6, None, (array(0, attributes=more),)))
    condor.call(messages.CommitTransaction(transaction))
    assert [(job["ProcId"], job["N"]) for job in condor.queue()] == [(n, n) for n in range(7)]


def test_jobs_appear_together_at_the_commit(condor):
    transaction, one = begin(condor)
    other = condor.call(messages.NewCluster(transaction)).cluster_id
    condor.call(messages.AddJobs(transaction, one, 0, COMMON, numbered(0, 1)))
    condor.call(messages.AddJobs(transaction, one, 1, None, numbered(99, 2)))  # Overlaps, as a retry would.
    condor.call(messages.AddJobs(transaction, other, 0, COMMON, numbered(3)))
    with pytest.raises(WrongState, match="the next job is 3"):
        condor.call(messages.AddJobs(transaction, one, 4, None, numbered(4)))
    assert condor.queue() == []
    assert condor.data("Scheduler", "openTransactions", int) == [1]

    submitted = condor.call(messages.CommitTransaction(transaction))
    first, second = (job_id.partition(".")[0] for job_id in submitted.job_ids[::3])
    assert submitted.job_ids == (f"{first}.0", f"{first}.1", f"{first}.2", f"{second}.0")
    assert [(job["N"], job["HoldReasonCode"]) for job in condor.queue()] == [(n, 15) for n in range(4)]
    assert condor.call(messages.GetEvents(submitted.sequence, 30)).events[0].job_id == f"{first}.0"
    assert condor.call(messages.CommitTransaction(transaction)).job_ids == submitted.job_ids
    with pytest.raises(WrongState, match="committed"):
        condor.call(messages.AbortTransaction(transaction))
    assert len(condor.queue()) == 4


def test_an_id_from_before_the_commit_still_names_its_job(condor):
    transaction, cluster = begin(condor)
    condor.call(messages.AddJobs(transaction, cluster, 0, COMMON, numbered(0, 1)))
    kept, gone = condor.call(messages.CommitTransaction(transaction)).job_ids
    assert [job["N"] for job in condor.queue(str(cluster))] == [0, 1]
    assert condor.call(messages.RemoveJobs((f"{cluster}.1",))).job_ids == (f"{cluster}.1",)
    condor.until_gone(gone)
    assert condor.wait(f"{cluster}.1").state.value == "Removed"
    assert [job["N"] for job in condor.history(f"{cluster}.1")] == [1]
    # A job is answered for under the id that it was asked for by.
    for job_id in f"{cluster}.0", kept:
        assert (
            {event.job_id for event in condor.events(job_id)} == {job_id_of(condor.job(job_id))} == {job_id}
        )


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("ending", ["abort", "expiry"])
def test_an_ended_transaction_queues_nothing(condor, ending, prepared):
    transaction, cluster = begin(condor)
    condor.call(messages.AddJobs(transaction, cluster, 0, COMMON, numbered(0)))
    if prepared:
        assert condor.call(messages.PrepareTransaction(transaction)).prepared
        with pytest.raises(WrongState, match="takes no more jobs"):
            condor.call(messages.AddJobs(transaction, cluster, 1, None, numbered(1)))
    if ending == "abort":
        condor.call(messages.AbortTransaction(transaction))
    else:
        condor.call(messages.ExtendTransaction(transaction, 1))
        eventually(lambda: condor.data("Scheduler", "openTransactions", int) == [0])
    with pytest.raises(UnknownTransaction):
        condor.call(messages.CommitTransaction(transaction))
    assert condor.queue() == []


def test_a_lease_is_capped(condor):
    transaction = condor.call(messages.BeginTransaction(10**9))
    assert transaction.expires == pytest.approx(time.time() + 86_400, abs=60)
    condor.call(messages.AbortTransaction(transaction.transaction_id))
    with pytest.raises(InvalidRequest, match="duration"):
        condor.call(messages.BeginTransaction(0))


def test_one_submission_id_gives_one_set_of_jobs(condor):
    rival, cluster = begin(condor, submission_id="same")
    condor.call(messages.AddJobs(rival, cluster, 0, COMMON, numbered(0)))
    request = messages.Submit("executable = /bin/true\nqueue 3", submission_id="same", hold=True)
    with ThreadPoolExecutor(8) as threads:
        answers = list(
            threads.map(lambda _: Client(home=condor.pool.home).call("Scheduler", request), range(8))
        )
    answers.append(condor.call(messages.CommitTransaction(rival)))
    late = condor.call(messages.BeginTransaction(submission_id="same"))
    assert late.committed
    answers.append(condor.call(messages.CommitTransaction(late.transaction_id)))
    assert len({answer.job_ids for answer in answers}) == 1
    assert [answer.repeated for answer in answers].count(False) == 1
    assert len(condor.queue()) == 3


def test_a_few_typed_attributes_make_a_job(condor):
    attributes = (
        AdAttribute("Cmd", "/bin/echo"),
        AdAttribute("Arguments", "'a  b' <c>"),
        AdAttribute("Out", "out"),
        AdAttribute("RequestMemory", "2 * 32", AttributeType.EXPRESSION),
        AdAttribute("Owner", "someone else"),
        AdAttribute("ExitCode", "7", AttributeType.INTEGER),
    )
    (job_id,) = condor.call(messages.Submit(jobs=(Ad(attributes),))).job_ids
    job = condor.finish(job_id)
    assert (job.get_int("RequestMemory"), job["ExitCode"]) == (64, 0)
    assert job["Owner"] != "someone else"
    assert condor.call(messages.ReadJobFile(job_id, "out")).data == b"a  b <c>\n"

    (again,) = condor.call(messages.Submit(jobs=(Ad(text=job),))).job_ids
    assert condor.finish(again)["NumJobStarts"] == 1


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"Cmd": ""}, "job 1: the ad needs Cmd"),
        ({"Iwd": "here"}, "job 1: Iwd must be an absolute path"),
        ({"Out": 3}, "job 1: Out must be a string"),
        ({"Arguments": "'open"}, "job 1: .*quote"),
        ({"Large": "x" * 5 * 2**20}, "limit of 4,194,304"),
    ],
)
def test_one_bad_ad_refuses_the_whole_request(condor, bad, cause):
    good = {"Cmd": "/bin/true", "Iwd": "/"}
    with pytest.raises(InvalidJob, match=cause):
        condor.call(messages.Submit(jobs=(Ad(text=ClassAd(good)), Ad(text=ClassAd(good | bad)))))
    assert condor.queue() == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("include : /etc/passwd\nqueue", "submitText:1: "),
        ("executable = /bin/echo\narguments = $ENV(HOME)\nqueue", "submitText:2: "),
        ("executable = /bin/echo\nqueue x from echo 1 |", "submitText:2: "),
        ("executable = /bin/cat\ntransfer_input_files = /etc/passwd\nqueue", "not sent with the job"),
        ("executable = /bin/cat\ninput = /etc/passwd\nqueue", "not sent with the job"),
        ("executable = mine.sh\nqueue", "executable mine.sh: it was not sent"),
        ("executable = /bin/true\nshould_transfer_files = NO\nqueue", "cannot be NO"),
    ],
)
def test_text_reaches_nothing_on_the_server(condor, text, cause):
    with pytest.raises(InvalidJob, match=cause):
        condor.call(messages.Submit(text))
    assert condor.queue() == []


def test_text_gets_its_warnings_and_its_cluster_id(condor):
    submitted = condor.call(
        messages.Submit(
            "executable = /bin/echo\narguments = $(Cluster)\nrequest_memroy = 1\nqueue", hold=True
        )
    )
    assert submitted.warnings[0].startswith("submitText:3: warning: ")
    assert "request_memory" in submitted.warnings[0]
    (job,) = condor.queue()
    assert job["Args"] == str(job["ClusterId"]) == submitted.job_ids[0].partition(".")[0]
    with pytest.raises(InvalidRequest, match="either"):
        condor.call(messages.Submit())
