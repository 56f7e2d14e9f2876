"""What a submitter can learn of the universes and URLs that a pool's workers have."""

import contextlib
from collections.abc import Sequence

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.client.pool import Pool
from gridcondor.common.universes import have_same_needs
from gridcondor.languages.submit import needs_of
from gridcontainer.client import Client
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import Fault

_MOST_JOBS_EXAMINED = 1000


def site_universes(client: Client) -> set[str]:
    """Those of the pool's workers, and those that a container started from this home would have."""
    from gridcondor.universes.worker import installed, names_in

    names = set(installed())
    with contextlib.suppress(Fault):
        names |= names_in(Pool(client, patience=0).slots())
    with contextlib.suppress(SettingsError):
        startd = Settings(client.home.default_config()).written.get("startd", {}) if client.home else {}
        if isinstance(described := startd.get("universes"), dict):
            names.update(described)
    return names


def warn_of_what_is_lacking(pool: Pool, jobs: Sequence[ClassAd]) -> None:
    """For jobs that nobody will watch. They stay queued, since such a worker may yet join."""
    doubtful = (
        series
        for series in Series.among(jobs[:_MOST_JOBS_EXAMINED])
        if needs_of(series.first) or not have_same_needs(series)
    )
    if needy := [job for series in doubtful for job in series if needs_of(job)]:
        from gridcondor.analysis import lacked_by

        with contextlib.suppress(Fault):
            for words in lacked_by(pool.impatient().slots(), needy) if pool.is_embedded else ():
                pool.warn(f"{words}; the job will wait for one")
