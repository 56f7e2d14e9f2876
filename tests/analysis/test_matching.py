import pytest

from gridcondor.analysis import Analyst, Verdict, readable
from gridcondor.classad import ClassAd
from tests.analysis.support import job, jobs, slot


def rejections(analysis):
    return {clause.text: clause.rejected for clause in analysis.clauses if clause.rejected}


def test_a_job_that_fits_a_free_slot_is_ready():
    analysis = Analyst([slot()]).analyse(job())
    assert (analysis.verdict, analysis.slots, analysis.matching, analysis.free) == (Verdict.READY, 1, 1, 1)
    assert rejections(analysis) == {}


def test_a_full_partitionable_slot_is_judged_as_if_empty():
    busy = [slot(used={"Cpus": 4, "Memory": 8000}), slot(DynamicSlot=True, State="Claimed")]
    analysis = Analyst(busy).analyse(job("request_cpus = 4\nrequest_memory = 8GB"))
    assert (analysis.verdict, analysis.slots, analysis.matching, analysis.free) == (Verdict.WAITING, 1, 1, 0)


def test_static_slots_do_not_add_up():
    analyst = Analyst([slot(Cpus=1, partitionable=False, State="Claimed")] * 4)
    assert analyst.analyse(job()).verdict is Verdict.WAITING
    wide = analyst.analyse(job("request_cpus = 2"))
    assert wide.verdict is Verdict.NEVER
    assert rejections(wide) == {"TARGET.Cpus >= RequestCpus": 4}


def test_a_rejecting_clause_comes_with_the_values_on_both_sides():
    analysis = Analyst([slot(Memory=4096), slot()]).analyse(job("request_memory = 900GB"))
    (clause,) = (clause for clause in analysis.clauses if clause.rejected)
    assert (clause.text, clause.rejected) == ("TARGET.Memory >= RequestMemory", 2)
    assert clause.job_values == {"RequestMemory": "900 GiB"}
    assert clause.slot_values == {"Memory": "4 GiB to 8 GiB"}
    assert analysis.refusals == ()


def test_clauses_that_each_pass_somewhere_may_pass_nowhere_together():
    analyst = Analyst([slot(Cpus=16, Memory=1024), slot(Cpus=1)])
    analysis = analyst.analyse(job("request_cpus = 8\nrequest_memory = 4GB"))
    assert analysis.verdict is Verdict.NEVER
    assert rejections(analysis) == {"TARGET.Memory >= RequestMemory": 1, "TARGET.Cpus >= RequestCpus": 1}


def test_a_slot_s_own_refusal_is_named():
    analysis = Analyst([slot(start='TARGET.Owner == "bob" && Cpus > 0')]).analyse(job())
    assert analysis.verdict is Verdict.NEVER
    (refusal,) = analysis.refusals
    assert (refusal.attribute, refusal.text) == ("START", 'TARGET.Owner == "bob"')
    assert refusal.job_values == {"Owner": '"ada"'}


@pytest.mark.parametrize(
    ("pool", "requirements", "verdict"),
    [
        (slot(), "time() > 99999999999", Verdict.LATER),
        (slot(LoadAvg=3.0), "LoadAvg < 0.3", Verdict.LATER),
        (slot(start="KeyboardIdle > 900", KeyboardIdle=0), "true", Verdict.LATER),
        (slot(), "LoadAvg < 0.3", Verdict.NEVER),
        (slot(), "time() > 99999999999 && HasCVMFS", Verdict.NEVER),
    ],
)
def test_what_changes_with_time_is_not_final(pool, requirements, verdict):
    assert Analyst([pool]).analyse(job(requirements=requirements)).verdict is verdict


def test_an_unsupported_feature_never_matches_whatever_the_clauses_say():
    analysis = Analyst([slot()]).analyse(job("noop_job = true"))
    assert (analysis.verdict, analysis.free, rejections(analysis)) == (Verdict.NEVER, 0, {})
    assert [feature.command for feature in analysis.unsupported] == ["noop_job"]


def test_no_slots_and_no_requirements():
    assert Analyst([]).analyse(job()).verdict is Verdict.LATER
    assert rejections(Analyst([slot()]).analyse(ClassAd())) == {"undefined": 1}


def test_jobs_that_differ_only_where_matching_does_not_look_share_an_analysis():
    analyst = Analyst([slot()])
    cluster = jobs("arguments = $(Process)\n+Need = $(n)\nrequest_cpus = Need", "queue 2 n in 1 9")
    first, second, third, fourth = map(analyst.analyse, cluster)
    assert first is second
    assert third is fourth
    assert (first.verdict, third.verdict) == (Verdict.READY, Verdict.NEVER)
    assert "need" in analyst.attributes
    assert "args" not in analyst.attributes


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("RequestMemory", 2048, "2 GiB"),
        ("RequestDisk", 2048, "2 MiB"),
        ("Memory", 1536, "1.5 GiB"),
        ("Cpus", 2048, "2048"),
    ],
)
def test_sizes_are_shown_in_their_units(name, value, text):
    assert readable(name, value) == text


def test_a_real_is_shown_as_people_write_it():
    (clause,) = Analyst([slot(start="LoadAvg < 0.3", LoadAvg=2.58)]).analyse(job()).refusals
    assert (clause.text, clause.slot_values) == ("LoadAvg < 0.3", {"LoadAvg": "2.58"})
