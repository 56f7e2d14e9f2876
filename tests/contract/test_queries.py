"""The queue and the history."""

from dataclasses import replace
from itertools import chain

import pytest

from gridcondor.classad import unparse
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import (
    Ad,
    AdAttribute,
    AdFormat,
    job_id_of,
)
from gridcontainer.soap import InvalidRequest, LimitExceeded

HELD = "executable = /bin/true\nhold = true\n+Odd = $(Process) % 2 == 1\n"


def pages(condor, query):
    found = [condor.call(query)]
    while found[-1].next:
        found.append(condor.call(replace(query, cursor=found[-1].next)))
    return [[job_id_of(job) for job in page.parsed()] for page in found]


def test_queries_filter_project_and_page(condor):
    one, other = condor.submit_all(HELD + "queue 450"), condor.submit_all(HELD + "queue 3")
    query = messages.QueryJobs(constraint="Odd", projections=("clusterid", "ProcId", "Absent"), limit=100)
    odd = [*one[1::2], other[1]]
    assert pages(condor, query) == [odd[:100], odd[100:200], odd[200:]]
    assert set(condor.call(query).parsed()[0]) == {"ClusterId", "ProcId"}
    selection = (other[0].partition(".")[0], one[300], one[7], other[1])
    assert pages(condor, messages.QueryJobs(selection, limit=3)) == [
        [one[7], one[300], other[0]],
        [*other[1:]],
    ]

    assert condor.data("Scheduler", "totalHeldJobs", int) == [453]


def test_the_history_filters_projects_and_pages_newest_first(condor):
    jobs = condor.submit_all(HELD + "queue 30")
    cluster = jobs[0].partition(".")[0]
    for job_id in (order := [jobs[3], jobs[0], jobs[7], jobs[5]]):
        condor.call(messages.RemoveJobs((job_id,)))
        condor.until_gone(job_id)
    assert pages(condor, messages.QueryHistory((cluster,), limit=3)) == [order[:0:-1], order[:1]]
    condor.clear()
    query = messages.QueryHistory(
        (cluster,), "Odd && JobStatus == 3", ("clusterid", "ProcId", "Absent"), limit=4
    )
    found = pages(condor, query)
    assert (list(map(len, found)), sorted(chain(*found))) == ([4, 4, 4, 3], sorted(jobs[1::2]))
    assert set(condor.call(query).parsed()[0]) == {"ClusterId", "ProcId"}


def test_both_formats_give_the_same_values_and_keep_expressions(condor):
    values = {"Text": "a b", "Whole": -3, "Real": 0.5, "Truth": True}
    lines = "".join(f"+{name} = {unparse(value)}\n" for name, value in values.items())
    job_id = condor.submit(HELD + lines + '+Twice = Whole * 2\n+List = {1, "x"}')
    for form in AdFormat:
        (job,) = condor.call(messages.QueryJobs((job_id,), format=form)).parsed()
        assert {name: job[name] for name in values} == values
        assert (unparse(job["Twice"]), job.get_int("Twice")) == ("Whole * 2", -6)
        assert list(job["List"]) == [1, "x"]


def test_a_query_sees_the_change_that_came_just_before_it(condor):
    assert condor.queue() == []
    job_id = condor.submit(HELD)
    for number in range(5):
        condor.call(messages.EditJobs((job_id,), attributes=(AdAttribute.of("Round", number),)))
        assert [job["Round"] for job in condor.queue()] == [number]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (messages.QueryJobs(constraint="1 +"), "constraint: .*column"),
        (messages.QueryJobs(cursor="x"), "cursor"),
        (messages.QueryHistory(cursor="x"), "cursor"),
        (messages.QueryJobs(limit=0), "limit"),
        (messages.RemoveJobs(), "job id or a constraint"),
        (messages.HoldJobs(constraint=" "), "job id or a constraint"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(condor, request_, cause):
    with pytest.raises(InvalidRequest, match=cause):
        condor.call(request_)


def test_job_ads_are_service_data_up_to_a_limit(condor):
    job = condor.submit(HELD)
    assert [job_id_of(ad.parsed()) for ad in condor.data("Scheduler", "job", Ad)] == [job]
    condor.submit_all(HELD + "queue 2000")
    with pytest.raises(LimitExceeded, match="queryJobs"):
        condor.data("Scheduler", "job", Ad)


def test_a_constraint_with_brackets_sees_a_spooled_job_as_it_was_submitted(condor):
    (job,) = condor.call(messages.Submit("executable = /bin/true\noutput = a/b1\nhold = true\nqueue")).job_ids
    for constraint in 'regexp("b[0-9]", Out)', 'split(Out, "/")[1] == "b1"', "[Out = 1].Out == 1":
        assert len(condor.queue(job, constraint=constraint)) == 1, constraint
