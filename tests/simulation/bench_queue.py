"""The Scheduler and the DAGMan at the `decisions` depth: the product's engine, on a model of its tables."""

import copy
import functools
from dataclasses import replace
from types import SimpleNamespace

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.common.following import _from_ad
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.dagman import _facts
from gridcondor.dagman._board import first_runs
from gridcondor.dagman._scripts import _result, words_of
from gridcondor.dagman._workflow import Workflow
from gridcondor.engines.embedded._attempts import Attempts
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._dispatch import Dispatcher
from gridcondor.engines.embedded._hosted import HostedJobs
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._reviewer import Reviewer
from gridcondor.engines.embedded._stages import FINAL, Cause, IllegalMove, Stimulus
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.engines.seam import StagedCluster
from gridcondor.languages.dag import NodeState
from gridcondor.languages.host import NO_HOST
from gridcondor.languages.submit import expand_submit
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import HoldCode, JobStatus
from gridcondor.messages.workflows import StartDag
from gridcondor.runner import Spawn
from gridcondor.scheduler._admission import cluster_ad, job_ad
from gridcondor.workflow import load_dag
from gridcontainer.hosting import Pulse, steady_time
from tests.simulation.plan import PROGRAM, USERS

_OWN_JOB = f'executable = {PROGRAM}\n+{HOSTED_BY} = "the DAG"\nqueue\n'
_NO_FILES = SimpleNamespace(
    keep_inputs=lambda cluster: None, drop_inputs=lambda ad: None, log_path=lambda ad: None
)


class _Tables:
    last = 0

    def __init__(self, store):
        self._store = store
        self.ads = {key: row[1] for key, row in store.disk.items() if isinstance(key, JobId)}

    def batches(self):
        for job_id in sorted(self.ads):
            stage, ad, attempt = self._store.disk[job_id]
            if stage not in FINAL:
                procs = range(job_id.proc, job_id.proc + 1)
                yield Batch(job_id.cluster, procs, stage, Series(ad)), attempt and Attempt.read(attempt)

    def insert(self, cluster, batches):
        for batch in batches:
            for one in batch.singly():
                self.update(Job(one.first, one.stage), one.ad)
        return [""] * len(cluster.jobs)

    def update(self, job, ad, *_):
        self.ads[job.id] = ad
        self._store.put(job.id, (job.stage, ad, job.attempt and job.attempt.text()))

    def append_for_each(self, first, texts, user, log, when, events):
        for proc, _ in enumerate(texts, first.proc):
            for kind, details in events:
                self._store.add_event(f"{first.cluster}.{proc}", kind, details)


@functools.lru_cache(20_000)
def _admitted(text, user):
    text = f"should_transfer_files = NO\n{text}"
    ads = expand_submit(text, source="", host=NO_HOST, owner="", cluster_id=1, check_files=False).jobs
    ads[0].parent.update(
        Iwd="/", Requirements=True, Args=ads[0].get_str("Args") or ads[0].get_str("Arguments")
    )
    held = ads[0].get_int("JobStatus") == JobStatus.HELD
    cluster = StagedCluster(1, cluster_ad(ads[0].parent, 1, user, spooled=False), held=held)
    return cluster.common, [job_ad(ad.own(), cluster, proc, None).own() for proc, ad in enumerate(ads)]


class BenchScheduler:
    def __init__(self, container, policy, advertiser, shadow_factories):
        self.container, self.tables = container, _Tables(container.store)
        self._receipts = dict(container.store.disk.get("receipts", {}))
        self._advertiser = advertiser(lambda: self.queue.counts[JobStatus.IDLE])
        self.queue = queue = JobQueue(self.tables, self.tables, _NO_FILES)
        self._reviewer, self.hosted = Reviewer(container, queue, policy), HostedJobs(container, queue, policy)
        handle = container.handle("Scheduler")
        self._attempts = Attempts(container, handle, queue, self, policy, private=False)
        self._attempts.hosts._others = shadow_factories
        self._dispatcher = Dispatcher(container, "sim", queue, self._attempts, self._advertiser.changed)

    async def start(self):
        self.queue.load()

    async def run(self):
        self._dispatcher.resume()
        self.container.spawn(self._reviewer.run())
        await self._advertiser.run()

    async def take_outputs(self, ad, outputs):
        return outputs

    def record_outputs(self, job_id, ad, outputs):
        pass

    def enqueue(self, key, text, user):
        """The ids, and whether it was queued before."""
        if repeated := key in self._receipts:
            return self._receipts[key], repeated
        (common, jobs), number = _admitted(text, user), len(self._receipts) + 1
        cluster = StagedCluster(number, common.copy(), jobs=[job.copy() for job in jobs])
        cluster.common["ClusterId"] = number
        for job in cluster.jobs:
            job.parent = cluster.common
        self._receipts[key] = [JobId(number, proc) for proc in range(len(jobs))]
        self.container.store.put("receipts", dict(self._receipts))
        self.queue.add(cluster)
        return self._receipts[key], repeated

    def act(self, cause, job_ids, reason):
        done = []
        for job in filter(None, map(self.queue.get, job_ids)):
            try:
                self.queue.apply(job, Stimulus(cause, reason, {}, HoldCode.USER_REQUEST))
            except IllegalMove:
                continue
            done.append(str(job.id))
        return messages.Acted(tuple(done), ())

    async def submit(self, request, user):
        job_ids, repeated = self.enqueue(request.submission_id, request.submit_text, user)
        return messages.Submitted(tuple(map(str, job_ids)), 0, repeated)

    async def _order(self, request, user):
        cause = Cause[type(request).__name__.removesuffix("Jobs").upper()]
        return self.act(cause, map(JobId.parse, request.job_ids), f"by {user}")

    hold_jobs = release_jobs = remove_jobs = vacate_jobs = _order

    async def get_resource_requests(self, request, caller):
        return await self._dispatcher.requests(request.significant_attributes)

    async def offer_matches(self, request, caller):
        await self._dispatcher.claim(request.offers)

    async def report_attempt(self, request, caller):
        await self._attempts.report(request)

    async def report_progress(self, request, caller):
        return messages.Heard(self._attempts.progress(request) is not None)


@functools.lru_cache(20_000)
def _parsed(text):
    return load_dag("dag", lambda name: text.encode(), {}, {}, None)


class BenchDagman:
    """Carries out what the product's Workflow asks for, each thing once its cause is on disk."""

    creation_parameters = (StartDag,)

    def __init__(self, container, scheduler, plan):
        self._container, self._scheduler, self._plan = container, scheduler, plan
        self._stirred, self._has_news, self._workflow = Pulse(), True, None
        self._clusters = set()
        scheduler.queue.greeters.append(lambda batch: batch.cluster in self._clusters and self._stir())
        scheduler.queue.observers.append(lambda job, ad: job.id.cluster in self._clusters and self._stir())

    def _stir(self):
        self._has_news = True
        self._stirred.fire()

    async def start(self):
        pass

    async def run(self):
        if "course" in self._container.store.disk:
            await self.create(None, None)

    async def create(self, parameters, caller):
        if not self._workflow:
            dag, disk = _parsed(self._plan.dag_text(inline=False)), self._container.store.disk
            runs = [copy.copy(disk.get(("node", number), run)) for number, run in enumerate(first_runs(dag))]
            self._workflow = Workflow(dag, runs, copy.copy(disk.get("course", _facts.Course())))
            (self._own,), _ = self._scheduler.enqueue("dag", _OWN_JOB, USERS[0])
            self._clusters.add(self._own.cluster)
            self._store()
            self._container.spawn(self._see_through())

    def _store(self):
        board, store = self._workflow.board, self._container.store
        for number in board.changed:
            store.put(("node", number), replace(board.runs[number], jobs=None))
        board.changed.clear()
        if self._workflow.course != store.disk.get("course"):
            store.put("course", copy.copy(self._workflow.course))

    async def _see_through(self):
        workflow = self._workflow
        while True:
            self._has_news = False
            self._hear()
            actions = workflow.advance(steady_time())
            self._store()
            await self._container.store.committed()
            for action in actions:
                self._carry_out(action)
            if workflow.course.phase is _facts.Phase.OVER:
                self._scheduler.hosted.report(self._own, ClassAd(), workflow.course.exit_code)
                if not self._scheduler.queue.get(self._own):
                    return
            await self._stirred.until(lambda: self._has_news)

    def _hear(self):
        workflow, ads = self._workflow, self._scheduler.tables.ads
        own = _from_ad(ads[self._own])
        workflow.paused = own.status is JobStatus.HELD
        if own.status is JobStatus.REMOVED:
            workflow.remove(own.reason)
        elif own.status is JobStatus.IDLE:
            self._scheduler.hosted.report(self._own, ClassAd(), None)
        for node, run in list(workflow.board.in_state(NodeState.SUBMITTED)):
            for news in [_from_ad(ads[JobId(run.cluster, proc)]) for proc in range(run.count) if run.jobs]:
                if not self._scheduler.queue.get(JobId(run.cluster, news.proc)):
                    workflow.job_ended(node, news.proc, news.returned, "it failed")
                else:
                    held_for = news.reason if news.status is JobStatus.HELD else None
                    workflow.job_changed(
                        node, news.proc, idle=news.status is JobStatus.IDLE, held_for=held_for
                    )

    def _carry_out(self, action):
        if isinstance(action, _facts.Submit):
            work = self._plan.nodes[action.node.number]
            text = f"RETRY = {action.retry}\nsubmit_event_notes = {work.tag}\n{work.text(node=True)}"
            job_ids, _ = self._scheduler.enqueue((work.tag, action.retry), text, USERS[0])
            self._clusters.add(job_ids[0].cluster)
            self._workflow.submitted(action.node, job_ids[0].cluster, len(job_ids))
            self._stir()
        elif isinstance(action, _facts.RemoveJobs):
            jobs = [job.id for cluster in action.clusters for job in self._scheduler.queue.jobs(cluster)]
            self._scheduler.act(Cause.REMOVE, jobs, action.reason)
        elif isinstance(action, _facts.RunScript) and self._workflow.scripts.is_running(action):
            self._container.spawn(self._run_script(action, words_of(action, self._workflow, 0)))

    async def _run_script(self, order, words):
        name = f"dag:{order.node.name}:{order.serial}"
        await (runner := await self._container.connect_runner()).start(Spawn(name, "", words, {}, "/"))
        result = _result(order, await runner.wait(name), "")
        self._workflow.script_ended(order, result.returned, result.problem, steady_time())
        self._store()
        await self._container.store.committed()
        runner.acknowledge(name)
        self._stir()
