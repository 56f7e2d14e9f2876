"""A real HTCondor pool, asked as the engine asks it: through a worker, with the container's settings."""

import asyncio
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gridcondor.bindings import pool, queue
from gridcondor.site import Site, SiteSettings
from gridcontainer.doctor import Finding, Patient, failure, fine, warning
from gridcontainer.home import Home, HomeError
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import Fault

_PATIENCE_SECONDS = 10


def check_htcondor(patient: Patient) -> Iterator[Finding]:
    keys = {field.name for field in dataclasses.fields(SiteSettings)}
    chosen = {key: one for key, one in patient.table("htcondor").items() if key in keys and one is not None}
    if chosen.get("config") == "ONLY_ENV":  # HTCondor's word for having no file.
        del chosen["config"]
    chosen["patience"] = _PATIENCE_SECONDS
    settings = Settings(None, {f"htcondor.{key}": value for key, value in chosen.items()})
    with tempfile.TemporaryDirectory(prefix="gridcontainer-doctor-") as folder:
        try:
            yield from asyncio.run(_ask(Home(Path(folder)), settings))
        except HomeError as error:
            yield failure(f"{error}.".capitalize(), "`pip install 'gridcontainer[htcondor]'`")
        except SettingsError as error:
            yield failure(f"HTCondor cannot be asked: {error}", "Mend that setting, or $CONDOR_CONFIG.")


async def _ask(stage: Home, settings: Settings) -> list[Finding]:
    tasks: list[asyncio.Task[None]] = []

    def spawn(work: Any, **options: object) -> None:
        tasks.append(asyncio.create_task(work))

    container: Any = SimpleNamespace(home=stage, settings=settings, spawn=spawn)
    site, findings = Site(container), []
    try:
        configuration = await site.calls.call(queue.configuration)
    except Fault as error:
        return [failure(f"HTCondor's library cannot start: {error}", "Check htcondor.config.")]
    questions = {
        "schedd": site.calls.call(queue.query, "false", ()),
        "collector": site.calls.call(pool.ads_heard, 0, 0),
    }
    answers = await asyncio.gather(*questions.values(), return_exceptions=True)
    for daemon, answer in zip(questions, answers, strict=True):
        if isinstance(answer, BaseException):
            remedy = f"Start it, or check htcondor.{daemon}, htcondor.config and htcondor.token."
            findings.append(failure(f"HTCondor's {daemon} does not answer: {answer}", remedy))
        else:
            findings.append(fine(f"HTCondor's {daemon} answers."))
    findings.append(_of_event_log(site.settings.event_log or configuration.event_log))
    return findings


def _of_event_log(path: str | None) -> Finding:
    polls = "so the container polls the schedd, and may miss short-lived states"
    if path is None:
        remedy = "On the schedd's machine, set EVENT_LOG; name it in htcondor.event_log if it is not found."
        return warning(f"There is no event log to follow, {polls}.", remedy)
    if os.access(path, os.R_OK):
        return fine(f"The event log {path} can be read.")
    if os.access(os.path.dirname(path), os.X_OK) and not os.path.lexists(path):
        return fine(f"The event log {path} has yet to be made.")
    return warning(f"The event log {path} cannot be read, {polls}.", "Let the container's account read it.")
