"""A user's job file, expanded into ads on this machine."""

import getpass
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gridcondor.classad import ClassAd
from gridcondor.client.source import is_dag, read_source
from gridcondor.common.collecting import without_collecting
from gridcondor.common.renumbering import ask_to_renumber
from gridcondor.languages import InputError
from gridcondor.languages.submit import Submission, expand_submit
from gridcondor.local_host import LocalHost
from gridcontainer.client import BadFile


class JobFile:
    """Read and checked when made, so that a bad file fails before any container is involved."""

    def __init__(
        self,
        path: str,
        *,
        text: str | None = None,
        folder: Path | None = None,
        warn: Callable[[str], None],
        variables: Mapping[str, str],
        overrides: Mapping[str, str],
        hold: bool = False,
        check_files: bool = True,
        site_universes: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """With `text`, the path only names it in messages. Relative paths start from `folder`."""
        self._host, self._warn = LocalHost(folder), warn
        self.source, self._text = read_source(self._host, path, text)
        self._variables, self._overrides = variables, overrides
        self._hold, self._check_files = hold, check_files
        self._site_universes = site_universes
        self._slots: list[ClassAd] | None = None
        self._embedded = True
        self._said: set[str] = set()
        _refuse_a_dag(self.source, self._text)
        self._first = self._expand(cluster_id=1)
        for warning in self._first.warnings:
            if not warning.limitation:
                warn(str(warning))

    def warn_of_limitations(self, apply: Callable[[], bool]) -> None:
        """Those of the built-in pool. Whether they apply is asked only if the file meets any."""
        if (met := [warning for warning in self._first.warnings if warning.limitation]) and apply():
            for warning in met:
                self._warn(str(warning))

    @property
    def is_empty(self) -> bool:
        return not self._first.jobs

    @property
    def is_one_plain_job(self) -> bool:
        """Whose ad can be made before its cluster has an id."""
        jobs = self._first.jobs
        return len(jobs) == 1 and not self._first.uses_cluster_id and "Spooled" not in jobs[0]

    def fit_to(self, slots: list[ClassAd], *, embedded: bool) -> None:
        self._slots, self._embedded = slots, embedded

    def jobs(self, cluster_id: int = 1) -> list[ClassAd]:
        """The ads, chained to the one that they share."""
        again = self._first.uses_cluster_id and cluster_id != 1
        jobs = (self._expand(cluster_id) if again else self._first).jobs
        if jobs and jobs[0].parent is not None:
            jobs[0].parent["ClusterId"] = cluster_id
            if again:
                ask_to_renumber(jobs[0].parent, cluster_id)
        return jobs if self._slots is None else self._fitted(jobs, self._slots)

    def _fitted(self, jobs: list[ClassAd], slots: list[ClassAd]) -> list[ClassAd]:
        from gridcondor.analysis import fit_jobs

        fitted = fit_jobs(jobs, slots, embedded=self._embedded)
        notes = [*fitted.changes, *(f"cannot mend this: {reason}" for reason in fitted.unmended)]
        for note in notes or ["nothing needs to change"]:
            if note not in self._said:
                self._said.add(note)
                self._warn(f"--fit: {note}")
        return fitted.jobs

    @without_collecting()
    def _expand(self, cluster_id: int) -> Submission:
        try:
            return expand_submit(
                self._text,
                source=self.source,
                host=self._host,
                owner=user_name(),
                cluster_id=cluster_id,
                variables=self._variables,
                overrides=self._overrides,
                check_files=self._check_files,
                hold=self._hold,
                site_universes=self._site_universes,
            )
        except InputError as error:
            raise BadFile(str(error)) from None


def _refuse_a_dag(source: str, text: str) -> None:
    if is_dag(source, text):
        raise BadFile(
            f"{source}:1: this is a DAG, which must be given as a file, since its rescue file goes beside it"
        )


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # An account with no name, as in some container images.
        return str(os.getuid())
