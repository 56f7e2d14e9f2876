"""A pool, as a Python object."""

import logging
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

from gridcondor.api._managed import after_staging, submit_request
from gridcondor.api._values import OUTCOME_ATTRIBUTES, JobEvent, Outcome, Submission, event_of, outcome_of
from gridcondor.client.events import GAP, LAST_EVENTS, EventReader
from gridcondor.client.fetcher import FETCH_ATTRIBUTES, Fetcher, folders_for, inside, is_in_place
from gridcondor.client.holds import is_blocked
from gridcondor.client.job_file import JobFile
from gridcondor.client.jobs import checked_job_id, clusters_of, is_active, is_latent
from gridcondor.client.managed import Managed, fetchable
from gridcondor.client.pool import SCHEDULER, Pool, some_of
from gridcondor.client.request_file import RequestFile, RequestOptions
from gridcondor.client.source import is_dag, is_request, read_source
from gridcondor.client.submitter import Submitter
from gridcondor.client.universes import site_universes, warn_of_what_is_lacking
from gridcondor.local_host import LocalHost
from gridcondor.messages.common import UnknownFile, WrongState, job_id_of
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import ListJobFiles, QueryHistory, QueryJobs
from gridcontainer.api import Facade, Feed, awaitable, awaitable_as, home_of, public_errors, several
from gridcontainer.client import PATIENCE_SECONDS, choose_container
from gridcontainer.limits import take_limits_of

Jobs: TypeAlias = str | Iterable[str] | Submission
Location: TypeAlias = str | os.PathLike[str]

log = logging.getLogger("gridcondor")


class PoolClient:
    """The pool at `url`, or that of `home`. By default it is the one that the command uses.

    Once the container has answered, every call rides out an outage of up to `patience` seconds.
    Threads may share one. A portal names the user@domain that it acts for in `on_behalf_of`.
    `scheduler` names a private one to use in place of the pool's.
    """

    def __init__(
        self,
        *,
        url: str | None = None,
        token: str | None = None,
        home: Location | None = None,
        patience: float = PATIENCE_SECONDS,
        on_behalf_of: str | None = None,
        scheduler: str | None = None,
    ) -> None:
        self._client = choose_container(url, token, home_of(home), on_behalf_of)
        self._patience = patience
        if private := scheduler or os.environ.get("GRIDCONTAINER_SCHEDULER"):
            self._client.aliases[SCHEDULER] = private

    def _pool(self, timeout: float | None = None) -> Pool:
        return Pool(self._client, patience=self._patience, warn=log.warning, timeout=timeout)

    @public_errors()
    def submit(
        self,
        description: str | os.PathLike[str],
        *,
        folder: Location | None = None,
        variables: Mapping[str, object] | None = None,
        hold: bool = False,
        spool: bool | None = None,
        submission_id: str | None = None,
        force: bool = False,
        knobs: Mapping[str, object] | None = None,
        uploads: Iterable[Location] = (),
    ) -> Submission:
        """Queue all the jobs of a submit file, or none. A `str` is the file's text, and a `Path` its name.

        Relative paths in it start from `folder`, which is the current one by default.
        A `Path` may also name a DAG, which is one job. Only that takes `force`, `knobs` and `uploads`.
        RSL and GT4 job XML are told by their content.
        """
        if submission_id == "":
            raise ValueError("submission_id cannot be empty")
        is_text = isinstance(description, str)
        if (
            isinstance(description, str)
            and "\n" not in description
            and description.endswith((".sub", ".dag", ".rsl", ".xrsl", ".xml"))
        ):
            raise ValueError(f"a str is a submit file's text; to name a file, pass Path({description!r})")
        take_limits_of(self._client.home)
        path = "<text>" if is_text else os.path.abspath(description)
        text = read_source(LocalHost(), path, os.fspath(description) if is_text else None)[1]
        if not is_text and is_dag(path, text):
            from gridcondor.api._dags import submit_dag
            from gridcondor.client.dag_file import DagFile, DagOptions

            sent = (uploads,) if isinstance(uploads, str | os.PathLike) else uploads
            options = DagOptions(
                variables=_texts(variables),
                knobs=_texts(knobs),
                uploads=tuple(os.fspath(one) for one in sent),
                force=force,
                hold=hold,
                site_universes=lambda: site_universes(self._client),
            )
            where = os.path.realpath(folder or ".")
            dag = DagFile(path.removeprefix(f"{where}/"), options, where)
            return submit_dag(self._pool(), dag, spool, submission_id)
        if force or knobs or uploads:
            raise ValueError(f"force, knobs and uploads are for DAGs, and {path} is not one")
        if is_request(text):
            spooled = self._client.home is None if spool is None else spool
            terms = RequestOptions(_texts(variables), hold=hold, spooled=spooled)
            request = RequestFile(path, text, terms, os.path.realpath(folder or "."))
            return submit_request(self._pool(), request, submission_id)
        warnings: list[str] = []
        file = JobFile(
            path,
            text=text,
            folder=None if folder is None else Path(folder),
            warn=warnings.append,
            variables=_texts(variables),
            overrides={},
            hold=hold,
            site_universes=lambda: site_universes(self._client),
        )
        if file.is_empty:
            return Submission(job_ids=(), sequence=0, repeated=False, warnings=tuple(warnings))
        submitter = Submitter(pool := self._pool(), file, spool=spool, submission_id=submission_id)
        submitted = submitter.submit_quickly()
        warn_of_what_is_lacking(pool, submitter.jobs)
        for warning in warnings:
            log.warning(warning)
        return Submission(
            job_ids=submitted.job_ids,
            sequence=submitted.sequence,
            repeated=submitted.repeated,
            warnings=(*warnings, *submitted.warnings),
        )

    @public_errors()
    def wait(self, jobs: Jobs, *, timeout: float | None = None) -> list[Outcome]:
        """Wait until each job has completed, is held or was removed, or waits for room behind held ones."""
        pool, ids = self._pool(timeout), _ids(jobs)
        if not isinstance(jobs, Submission):
            managed = Managed.of(pool, ids)
        else:
            managed = Managed.at(pool, [jobs.managed_job or ""])
        for job in managed:
            job.until_at_rest()
            if isinstance(jobs, Submission):  # A submit file's jobs are known once it is staged in.
                ids = tuple(job.clusters())
            for part in job.parts.values():
                if part.fault and not part.cluster_id:  # It has no job to have an outcome.
                    pool.warn(f"part {part.number} of {job.handle} failed: {part.fault}")
        return after_staging(self._wait(pool, ids), managed)

    @staticmethod
    def _wait(pool: Pool, ids: Sequence[str]) -> list[Outcome]:
        while ids:
            ads, after = pool.find(ids, OUTCOME_ATTRIBUTES)
            if not (active := {job_id_of(job) for job in ads if is_active(job)}):
                return list(map(outcome_of, ads))
            latent = {job_id_of(job) for job in ads if is_latent(job)}
            if active <= latent and all(is_blocked(pool, cluster) for cluster in clusters_of(active)):
                return list(map(outcome_of, pool.find(ids, OUTCOME_ATTRIBUTES)[0]))
            while active:
                answer = pool.events(ids, after, awaited=len(active))
                after = answer.sequence
                active -= {event.job_id for event in answer.events if event.type in ("Held", *LAST_EVENTS)}
                if any(event.type == GAP for event in answer.events):
                    break
                if latent and (not answer.events or any(event.type == "Held" for event in answer.events)):
                    break
        return []

    @public_errors()
    def events(
        self,
        jobs: Jobs | None = None,
        *,
        after: int | None = None,
        attributes: Iterable[str] = (),
        timeout: float | None = None,
    ) -> Iterator[JobEvent]:
        """Each event once, in order, until these jobs have left the queue; with no jobs, for ever.

        It starts after the sequence number `after`; by default, at a `Submission`'s first event, or else now.
        """
        ids = () if jobs is None else _ids(jobs)
        if jobs is not None and not ids:
            return Feed(lambda: None)
        if after is None and isinstance(jobs, Submission):
            after = jobs.sequence
        reader = EventReader(self._pool(timeout), ids, after, several(attributes))

        @public_errors()
        def fetch() -> Iterable[JobEvent] | None:
            batch = reader.next_batch()
            return None if batch is None else map(event_of, batch)

        return Feed(fetch)

    def queue(
        self, jobs: Jobs | None = None, *, constraint: str | None = None, attributes: Iterable[str] = ()
    ) -> list[dict[str, Any]]:
        """The ads of queued jobs, whole or with only these attributes."""
        return self._job_ads(QueryJobs, jobs, constraint, attributes, None)

    def history(
        self,
        jobs: Jobs | None = None,
        *,
        constraint: str | None = None,
        attributes: Iterable[str] = (),
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """The ads of finished jobs, newest first."""
        return self._job_ads(QueryHistory, jobs, constraint, attributes, limit)

    @public_errors()
    def _job_ads(
        self,
        query: type[QueryJobs | QueryHistory],
        jobs: Jobs | None,
        constraint: str | None,
        attributes: Iterable[str],
        limit: int | None,
    ) -> list[dict[str, Any]]:
        ids = () if jobs is None else _ids(jobs)
        if jobs is not None and not ids:  # On the wire, no ids would mean every job.
            return []
        return self._pool().objects(query(ids, constraint, several(attributes)), limit)

    @public_errors()
    def slots(self, *, constraint: str | None = None, attributes: Iterable[str] = ()) -> list[dict[str, Any]]:
        """The ads of the pool's slots."""
        return self._pool().objects(QueryAds("Machine", constraint, several(attributes)))

    @public_errors()
    def read(self, job_id: str, name: str) -> bytes:
        """One output of a finished or held job, by the name that it has in the submit file."""
        pool = self._pool()
        files = {file.name: file for file in pool.call(ListJobFiles(checked_job_id(job_id))).files}
        if name not in files:
            raise UnknownFile(f"job {job_id} has no file {name!r}; it has {some_of(list(files)) or 'none'}")
        return pool.retrying(lambda: b"".join(Fetcher(pool).blocks(job_id, files[name])))

    @public_errors()
    def fetch(self, jobs: Jobs, to: Location) -> list[Path]:
        """Copy the outputs of finished or held jobs into a folder, and return the files' paths."""
        pool, ids = self._pool(), _ids(jobs)
        ads, unfinished = fetchable(pool, pool.find(ids, FETCH_ATTRIBUTES)[0] if ids else [])
        if unfinished:
            raise WrongState(f"nothing was fetched, since job {some_of(unfinished)} has not finished")
        fetcher = Fetcher(pool)
        for job, folder in zip(ads, folders_for(ads, os.path.abspath(to), trusted=False), strict=True):
            in_place = self._client.home is not None and is_in_place(job, folder)
            (fetcher.locate if in_place else fetcher.fetch)(job, inside(folder, job))
        fetcher.fetch_logs()
        if fetcher.failures:
            raise OSError(some_of(fetcher.failures))
        return list(map(Path, dict.fromkeys(fetcher.saved)))

    def close(self) -> None:
        """Close idle connections."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_async(events: Iterator[JobEvent]) -> AsyncIterator[JobEvent]:
    assert isinstance(events, Feed)
    return events


class AsyncPoolClient(Facade[PoolClient]):
    """A `PoolClient` whose methods are coroutines."""

    def __init__(
        self,
        *,
        url: str | None = None,
        token: str | None = None,
        home: Location | None = None,
        patience: float = PATIENCE_SECONDS,
        on_behalf_of: str | None = None,
        scheduler: str | None = None,
    ) -> None:
        super().__init__(
            PoolClient(
                url=url,
                token=token,
                home=home,
                patience=patience,
                on_behalf_of=on_behalf_of,
                scheduler=scheduler,
            )
        )

    submit = awaitable(PoolClient.submit)
    wait = awaitable(PoolClient.wait)
    queue = awaitable(PoolClient.queue)
    history = awaitable(PoolClient.history)
    slots = awaitable(PoolClient.slots)
    read = awaitable(PoolClient.read)
    fetch = awaitable(PoolClient.fetch)
    close = awaitable(PoolClient.close)
    events = awaitable_as(PoolClient.events, _as_async)


def _texts(values: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (values or {}).items()}


def _ids(jobs: Jobs) -> tuple[str, ...]:
    if isinstance(jobs, Submission):
        return tuple(clusters_of(jobs.job_ids))
    ids = several(jobs) if isinstance(jobs, Iterable) else (jobs,)
    if others := [one for one in ids if not isinstance(one, str)]:
        raise TypeError(f"a job id is a str such as '12' or '12.3', not {others[0]!r:.80}")
    return tuple(map(checked_job_id, ids))
