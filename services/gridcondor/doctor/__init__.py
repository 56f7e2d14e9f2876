"""Condor's part of `gridcontainer doctor`. Private."""

from collections.abc import Iterator

from gridcondor.common.grid import manager_words
from gridcondor.doctor._batch import check_batch_system
from gridcondor.doctor._embedded import check_embedded, check_pool
from gridcondor.doctor._htcondor import check_htcondor
from gridcontainer.doctor import Finding, Patient, warning
from gridcontainer.settings import BATCH_ENGINES

__all__ = ["check_engine"]


def check_engine(patient: Patient) -> Iterator[Finding]:
    engine = patient.values.get("container.engine")
    manager = manager_words(str(patient.values.get("grid.resource") or engine))[0]
    if patient.home and engine == "htcondor":
        yield from check_htcondor(patient)
    elif patient.home:
        yield from check_embedded(patient, patient.home)
        if manager in BATCH_ENGINES:
            yield from check_batch_system(patient, patient.home, manager)
    if {patient.values.get(f"history.keep_{what}") for what in ("days", "jobs", "output_mib")} == {"inf"}:
        yield warning("The history has no limit, so the home will grow for ever.", "Set history.keep_days.")
    if patient.client:
        sends_jobs_away = manager in BATCH_ENGINES or bool(patient.values.get("grid.resource"))
        yield from check_pool(patient.client, needs_slots=not sends_jobs_away)
