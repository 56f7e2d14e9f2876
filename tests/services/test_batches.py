"""What is done once for many jobs comes to the same as doing it for each."""

import contextlib
import gc
import json
import math
import random
from collections import defaultdict
from unittest.mock import Mock

import pytest

from gridcondor import PoolClient
from gridcondor.classad import UNDEFINED, ClassAd, parse_ads, parse_expr, to_json_object, unparse
from gridcondor.classad.series import Series, parse_json_array, to_json_array
from gridcondor.client import submitter
from gridcondor.client.pool import Pool
from gridcondor.common.collecting import without_collecting
from gridcondor.common.grid_advice import warnings_for, warnings_for_all
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import is_parallel
from gridcondor.common.universes import needed_of_a_worker
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded import _idle
from gridcondor.engines.embedded._effects import first_events
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue, _batches_of, _first_stage
from gridcondor.engines.embedded._stages import LATENT, Review
from gridcondor.engines.files import JobFiles
from gridcondor.languages.submit import complete_job_ad, unsupported_features
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdAttribute, Ads, FileInfo, InvalidJob, ad_to_text, compact_json
from gridcondor.policy import Policy
from gridcondor.scheduler import _admission
from gridcondor.scheduler._admission import cluster_ad, job_ad, job_ads, may_be_parallel
from gridcondor.spool import Manifest
from gridcontainer.soap import InvalidRequest
from tests.pool import eventually

SEEDS = range(400)
ODD = [
    1,
    1.0,
    True,
    0.0,
    -0.0,
    math.inf,
    "%s",
    '/Expr(")/',
    "\0é",
    (1,),
    (1.0,),
    UNDEFINED,
    ClassAd({"A": 1}),
]
BY_PROC = [parse_expr(text) for text in ("ProcId % 2", "Tag", 'eval("Proc" + "Id")', 'eval("ProcId") > 2')]
VALUES = {
    "Args": ["a", "b c"],
    "Arguments": ["a", "b", "c", "'open"],
    "Out": ["a", "b", "https://host/a", "ftp://host/a"],
    "In": ["/dev/null", "sent", "absent", parse_expr("Out")],
    "UserLog": ["a.log", "b.log", parse_expr('strcat("log", ProcId)')],
    "SubmitEventNotes": ["a", "b"],
    "Tag": [0, 1, 1.0, True],
    "TAG": [0, 1],
    "Odd%": ODD,
    "Owner": ["ann", "bob"],
    "ProcId": [0, 7],
    "JobStatus": [1, 5, BY_PROC[1]],
    "JobPrio": [0, 1, *BY_PROC],
    "JobUniverse": [5, 9, 10, 11],
    "WantParallelScheduling": [False, True],
    "RequestMemory": [1, 2, *BY_PROC],
    "Requirements": [True, *BY_PROC],
    "PeriodicHold": [False, True, parse_expr("time() < 5"), *BY_PROC],
    "IsNoopJob": [False, True],
    "BatchQueue": ["", "long"],
    "JobMaterializeLimit": [3],
}
WHOLE = ClassAd({"Cmd": "/bin/true", "Iwd": "/", "TransferExecutable": False})
WHOLE.update(complete_job_ad(WHOLE))


def some_jobs(chance):
    """What a cluster shares, and stretches of jobs that have the same attributes of their own."""
    common, jobs = (WHOLE if chance.random() < 0.9 else ClassAd({"Cmd": "/bin/true", "Iwd": "/"})).copy(), []
    common.update({name: chance.choice(VALUES[name]) for name in chance.sample(list(VALUES), 2)})
    for _ in range(3):
        names = chance.sample(list(VALUES), chance.randrange(4))
        choices = {name: chance.choices(VALUES[name], k=chance.randint(1, 2)) for name in names}
        jobs += (ClassAd({name: chance.choice(choices[name]) for name in names}) for _ in range(4))
    return common, jobs


def some_cluster(chance, number=1):
    common, jobs = some_jobs(chance)
    cluster = StagedCluster(number, cluster_ad(common, number, "ann@here", spooled=False), jobs=jobs)
    for proc, job in enumerate(jobs):
        job["ProcId"], job.parent = proc, cluster.common
    return cluster


def texts_of(ads):
    return [ad_to_text(ad.own()) for ad in ads]


def test_a_series_has_its_ads_exactly():
    for chance in map(random.Random, SEEDS):
        jobs = some_cluster(chance).jobs
        series = list(Series.among(jobs))
        stored = [Series.from_json(list(map(json.loads, one.texts())), one.first.parent) for one in series]
        halves = [part for one in series for part in ((one[:1], one[1:]) if len(one) > 1 else (one,))]
        for found in series, stored, halves:
            assert [ad for one in found for ad in one] == jobs
            assert texts_of(ad for one in found for ad in one) == texts_of(jobs)
            assert [text for one in found for text in one.texts()] == texts_of(jobs)
        assert texts_of(jobs) == [compact_json(to_json_object(job.own())) for job in jobs]
        assert len(series) <= 3
        assert texts_of(ad for one in parse_json_array(to_json_array(series)) for ad in one) == texts_of(jobs)


def test_an_array_is_read_or_refused_as_by_the_general_reader():
    def outcome(read):
        try:
            return texts_of(read())
        except ValueError as error:
            return str(error)

    values = ["1", "1.0", "true", "-0.0", "0.0", "null", "NaN", str(2**63), '"a"', '"\t"', "[1]", "[1.0]"]
    values += ['"/Expr(A + 1)/"', '"/Expr(+)/"', '{"B":1}', '{"":1}', "[" * 300 + "]" * 300]
    for chance in map(random.Random, range(2000)):
        names = chance.choices(["A", "a", "B", "C", "D", ""], [4, 4, 4, 4, 4, 1], k=chance.randrange(3))
        some = chance.sample(values, 2)
        items = [f"""{{{",".join(f'"{name}":{chance.choice(some)}' for name in names)}}}""" for _ in range(3)]
        items += chance.choice([[]] * 10 + [["{}"], ["1"], ['"A"'], ['["A"]'], ["[]"], ["{"]])
        text = f"[{','.join(items)}]"
        quickly = outcome(lambda: [ad for one in parse_json_array(text) for ad in one])  # noqa: B023
        assert quickly == outcome(lambda: parse_ads(text)), text  # noqa: B023


def test_no_parallel_job_is_overlooked():
    for chance in map(random.Random, SEEDS):
        common, jobs = some_jobs(chance)
        if not may_be_parallel(StagedCluster(1, common), Series.among(jobs)):
            assert not any(is_parallel(ClassAd(job, parent=common)) for job in jobs)


@pytest.mark.parametrize("takes_arrays", [True, False])
def test_a_cluster_arrives_whole_in_messages_of_bounded_size(condor, monkeypatch, takes_arrays):
    def call(pool, request):
        if isinstance(request, messages.AddJobs):
            if not takes_arrays and any(isinstance(one, Ads) for one in request.jobs):
                raise InvalidRequest("expected one ClassAd")
            sent.append(request)
        return real_call(pool, request)

    sent, real_call = [], Pool.call
    monkeypatch.setattr(Pool, "call", call)
    monkeypatch.setattr(submitter, "_BATCH_CHARACTERS", 2000)
    with PoolClient(home=condor.pool.home.path) as client:
        client.submit("executable = /bin/true\narguments = $(Process)\nhold = true\nqueue 25")
    assert [job["Args"] for job in condor.queue()] == list(map(str, range(25)))
    assert [request.first_proc_id for request in sent] == [0, 8, 16, 24]
    assert [len(request.jobs) for request in sent] == ([1, 1, 1, 1] if takes_arrays else [8, 8, 8, 1])


@pytest.mark.parametrize("spooled", [False, True])
def test_jobs_are_admitted_or_refused_as_each_would_be(spooled, monkeypatch):
    def outcome(ads):
        try:
            return texts_of(ads)
        except InvalidJob as refusal:
            return str(refusal)

    inputs = Manifest([FileInfo("/sent", 1, "0" * 64)])
    for chance in map(random.Random, SEEDS):
        common, jobs = some_jobs(chance)
        held = chance.random() < 0.3
        cluster = StagedCluster(1, cluster_ad(common, 1, "ann@here", spooled=spooled), spooled, held, [None])
        with monkeypatch.context() as patched:
            patched.setattr(_admission, "MAX_AD_CHARACTERS", chance.choice([45, 2000, 2000]))
            each = (job_ad(job, cluster, proc, inputs) for proc, job in enumerate(jobs, 1))
            assert outcome(job_ads(Series.among(jobs), cluster, inputs)) == outcome(each)


def test_each_job_has_its_own_stage_events_and_warnings():
    files = Mock(log_path=lambda ad: JobFiles.log_path(None, ad))
    for chance in map(random.Random, SEEDS):
        cluster, log = some_cluster(chance), Mock()
        queue = JobQueue(Mock(insert=lambda cluster, batches: range(len(cluster.jobs))), log, files)
        queue._top_up = Mock()
        batches, stages = queue.add(cluster), list(map(_first_stage, cluster.jobs))
        assert [job.stage for job in queue.jobs()] == stages
        calls = (call.args for call in log.append_for_each.call_args_list)
        assert [(proc, path, events) for _, procs, _, path, _, events in calls for proc in procs] == [
            (proc, files.log_path(ad), first_events(ad))
            for proc, ad in enumerate(cluster.jobs)
            if stages[proc] not in LATENT
        ]
        for batch in batches:
            assert warnings_for_all(batch.ads) == {one for ad in batch.ads for one in warnings_for(ad)}


def test_a_batch_that_is_spared_has_no_job_that_needs_a_review():
    policy, spared = JobPolicy(Policy()), set()
    for chance in map(random.Random, SEEDS):
        for batch in _batches_of(some_cluster(chance)):
            if policy.spares(batch.stage, batch.ads):
                spared.add(policy.concerns(batch.ad))
                assert all(policy.review(batch.stage, ad, 1000) == Review() for ad in batch.ads)
    assert spared == {False, True}


def test_shapes_and_turns_are_those_of_single_jobs():
    def plainly():
        shapes = defaultdict(list)
        for job_id in sorted(waiting, key=lambda one: (-ads[one].get_int("JobPrio"), one)):
            if not unsupported_features(ad := ads[job_id]):
                signature = _idle._describe(ad, idle._significant)[1], needed_of_a_worker(ad)
                shapes[job_id if is_parallel(ad) else signature].append(job_id)
        return list(shapes.values())

    def stir():
        if (job_id := chance.choice(list(ads))) in waiting:
            waiting.remove(job_id)
            idle.discard(job_id)
        else:
            waiting.add(job_id)
            idle.add(job_id, ads[job_id])

    for chance in map(random.Random, SEEDS[:150]):
        idle, ads, waiting = _idle.IdleJobs(), {}, set()
        for number, wider in enumerate(["Tag", "Args", "ProcId"]):
            for batch in _batches_of(some_cluster(chance, number)):
                idle.add_all(batch)
                ads |= (new := {one.first: one.ad for one in batch.singly()})
                waiting.update(new)
            for _ in idle.widen([wider], ads.__getitem__):
                stir()
            shapes = idle.shapes()
            found = [
                [JobId(span.cluster, proc) for span in shape.spans for proc in range(span.start, span.stop)]
                for shape in shapes
            ]
            assert found == plainly()
            assert [(shape.first, shape.waiting) for shape in shapes] == [(one[0], len(one)) for one in found]


def test_a_cluster_has_the_events_of_its_jobs_in_their_order(condor):
    (before,) = condor.data("Scheduler", "lastEventSequence", int)
    ids = condor.submit_all("executable = /bin/true\narguments = $(Process)\nhold = true\nqueue 130")
    events = condor.call(messages.GetEvents(before, 0, ids, limit=1000, projections=("Args",))).events
    assert [(event.job_id, event.type, Ad(event.attributes).parsed()["Args"]) for event in events] == [
        (job_id, kind, str(proc)) for proc, job_id in enumerate(ids) for kind in ("Submit", "Held")
    ]
    assert len({event.sequence for event in events}) == len(events)


@pytest.mark.parametrize("collecting", [True, False])
def test_the_collector_is_left_as_it_was_found(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with contextlib.suppress(ZeroDivisionError), without_collecting():
            assert not gc.isenabled()
            raise ZeroDivisionError
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_the_collector_is_on_after_two_threads_have_crossed(monkeypatch):
    def as_the_other_ends():
        other.close()
        return False

    with contextlib.ExitStack() as other, monkeypatch.context() as patched:
        other.enter_context(without_collecting())
        patched.setattr(gc, "isenabled", as_the_other_ends)
        with without_collecting():
            pass
    collecting = gc.isenabled()
    gc.enable()
    assert collecting


def test_events_are_left_to_gather_unless_the_reader_is_behind(monkeypatch):
    def pauses_before(count, awaited):
        client.call.return_value = messages.JobEvents((Mock(),) * count, 0)
        sleep.reset_mock()
        pool.events(["1"], 0, awaited=awaited)
        return sleep.called

    monkeypatch.setattr("gridcondor.client.pool.time", Mock(sleep=(sleep := Mock())))
    pool = Pool(client := Mock())
    found = [pauses_before(*case) for case in ((1, 1), (1000, 5000), (1000, 4000), (3, 3000), (3, 2997))]
    assert found == [False, True, False, False, True]


def test_a_need_is_warned_of_though_only_a_later_job_has_it(condor, caplog):
    text = "executable = /bin/true\nhold = true\ntransfer_input_files = $(name)\nqueue name in {}"
    with PoolClient(home=condor.pool.home.path) as client:
        client.submit(text.format("(/bin/true /bin/false)"))
        assert "will wait" not in caplog.text
        client.submit(text.format("(/bin/true odd://host/file)"))
    assert "the job will wait for one" in caplog.text


@pytest.mark.slow
def test_a_restart_finds_every_job_of_a_cluster_with_gaps(fresh):
    fresh.pool.up("--slots", 1)
    ids = fresh.submit_all(
        "executable = /bin/true\narguments = $(Process)\nrequirements = TARGET.Absent || ProcId == Chosen\n"
        "periodic_hold = ProcId == 2050\nqueue 2100"
    )
    fresh.call(messages.RemoveJobs((ids[0], ids[7])))
    fresh.call(messages.HoldJobs((ids[9], ids[10])))
    fresh.held(ids[2050])
    before = list(map(unparse, fresh.queue(limit=3000)))
    fresh.pool.kill()

    fresh.pool.up("--slots", 1)
    assert list(map(unparse, fresh.queue(limit=3000))) == before
    assert [fresh.data("Scheduler", f"total{one}Jobs", int) for one in ("Idle", "Held")] == [[2095], [3]]
    fresh.call(messages.ReleaseJobs((ids[10],)))
    chosen = (AdAttribute.of("Chosen", 2001),)
    assert len(fresh.call(messages.EditJobs(("1",), attributes=chosen)).job_ids) == 2098
    assert fresh.finish(ids[2001])["Args"] == "2001"
    eventually(lambda: fresh.data("Scheduler", "totalIdleJobs", int) == [2095])
