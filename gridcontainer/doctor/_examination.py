"""The order of the checks. The first two learn what the others need."""

import fcntl
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path

from gridcontainer import plugins
from gridcontainer.client import Client, silence_of_at_most
from gridcontainer.doctor._certificates import check_certificates
from gridcontainer.doctor._clock import check_clock
from gridcontainer.doctor._disk import check_disk
from gridcontainer.doctor._patient import Finding, Patient, failure, fine, warning
from gridcontainer.doctor._store import check_store, predates_retention
from gridcontainer.home import Home, HomeError, try_lock
from gridcontainer.messages.core import ListDeployments, ListMembers, ListSettings, SettingList, State
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import CORE, Fault, InvalidRequest, NotAuthorized

PATIENCE_SECONDS = 5

Check = Callable[[Patient], Iterable[Finding]]


def examine(
    client: Client, config: Path | None, overrides: Mapping[str, object]
) -> Iterator[tuple[str, Finding]]:
    """Each finding with its area. A `config` or `overrides` are checked in place of the settings in force."""
    patient = Patient(client.home)
    checks: list[tuple[str, Check]] = [
        ("container", partial(_check_container, client)),
        ("configuration", partial(_check_configuration, config, overrides)),
        ("certificates", check_certificates),
        ("clock", partial(check_clock, client)),
        ("disk", check_disk),
        ("store", check_store),
        *((name, partial(_plugged, entry)) for name, entry in sorted(plugins.installed("checks").items())),
    ]
    for area, check in checks:
        findings: list[Finding] = []
        try:
            with silence_of_at_most(PATIENCE_SECONDS):
                for finding in check(patient):
                    findings.append(finding)
        except Exception as error:  # What is broken must not hide the rest.
            cause = str(error) if isinstance(error, Fault | HomeError | OSError) else repr(error)
            remedy = "Mend what is reported above, and run this again as the container's account."
            findings.append(failure(f"The check could not finish: {cause}", remedy))
        yield from ((area, finding) for finding in findings)


def _plugged(entry: EntryPoint, patient: Patient) -> Iterable[Finding]:
    check: Check = entry.load()
    return check(patient)


def _check_container(client: Client, patient: Patient) -> Iterator[Finding]:
    home = patient.home
    address = home.address() if home else None
    if home and not address:
        yield _why_down(home)
        return
    url = client.endpoint()[0]
    try:
        version = client.service_data("Master", CORE["version"])[0].decode(str)
    except NotAuthorized as error:
        local = "Its token file has changed since it started: restart it."
        yield failure(f"{url} refuses you: {error}", local if home else "Renew your token or your proxy.")
        return
    except Fault as error:
        remedy = "Check the URL, and run `gridcontainer doctor` on that machine."
        if home and address:
            remedy = f"Read {home.log}. If it is stuck, `kill -9 {address.pid}` and `up`; jobs run on."
        yield failure(f"The container does not answer: {error}", remedy)
        return
    patient.client = client
    yield fine(f"Version {version} is up at {url}.")
    try:
        patient.services = client.call("Master", ListDeployments()).services
    except NotAuthorized:
        return
    for service in patient.services:
        start = f"`gridcontainer master start {service.name}`"
        if service.state is State.FAILED:
            yield failure(f"{service.name} has failed: {service.last_error}", f"Mend that, and then {start}.")
        elif service.state is State.STOPPED:
            yield warning(f"{service.name} is stopped.", f"{start} starts it.")
        elif service.restarts:
            text = f"{service.name} has been restarted {service.restarts} time(s): {service.last_error}"
            yield warning(text, "The container's log has each failure.")
    if apart := [one.name for one in client.call("Master", ListMembers()).members if not one.linked]:
        yield warning(
            f"There is no link with {', '.join(apart[:5])}{' and others' if apart[5:] else ''}.",
            "Run `gridcontainer doctor` there. `gridcontainer members` lists them all.",
        )


def _why_down(home: Home) -> Finding:
    if os.path.lexists(home.restoring):
        return failure(f"A restore of {home.path} is unfinished.", "Run `gridcontainer restore` again.")
    if (path := home.path / "container.lock").exists():
        with path.open() as lock:
            if not try_lock(lock, fcntl.LOCK_SH):
                text = f"A process holds {path}, and has published no address."
                return warning(
                    text, f"It is starting, stopping or restoring. If that lasts, read {home.log}."
                )
    return fine(f"None is up in {home.path}.")


def _check_configuration(
    config: Path | None, overrides: Mapping[str, object], patient: Patient
) -> Iterator[Finding]:
    home, found = patient.home, None
    if patient.client and not (config or overrides):
        try:
            found = patient.client.call("Master", ListSettings())
        except NotAuthorized:
            yield fine("Not checked: only an administrator may read the settings.")
            return
        except InvalidRequest:
            yield warning("The container is of an earlier release.", "Restart it with this one.")
    if home and not found:
        try:
            found = _rehearsed(home, config or home.default_config(), overrides, patient)
        except (SettingsError, HomeError) as error:
            yield failure(f"`up` would be refused: {error}", "Correct what that names, and run this again.")
    if not found:
        return
    patient.file = Path(found.file) if found.file else None
    patient.values = {one.name: json.loads(one.value) for one in found.settings}
    if found.problem:
        text = f"The container could not start again, or reload: {found.problem}"
        yield failure(text, "Mend that, and then `gridcontainer master reload`.")
    else:
        yield fine(f"{found.file} is valid." if found.file else "There is no file, so the defaults hold.")
    for text in found.warnings:
        yield warning(text.replace(" warning:", "", 1), "Correct the line, or remove it.")
    steps = {
        "reload": "`gridcontainer master reload` takes it up.",
        "restart": "`gridcontainer down --keep-jobs` and `up` take it up.",
    }
    for step, remedy in steps.items():
        if names := [one.name for one in found.settings if one.pending_until == step]:
            yield warning(f"A change waits for a {step}: {', '.join(names)}.", remedy)
    if home and not home.address():
        yield from _check_listener(patient)


def _rehearsed(
    home: Home, file: Path | None, overrides: Mapping[str, object], patient: Patient
) -> SettingList:
    from gridcontainer.server import rehearse

    settings = Settings(file, overrides)
    patient.file = settings.file
    patient.values = {
        f"{name}.{key}": value for name, table in settings.written.items() for key, value in table.items()
    }
    found, patient.formats = rehearse(home, settings, predates_retention=predates_retention(home))
    return found


def _check_listener(patient: Patient) -> Iterator[Finding]:
    from gridcontainer.server import ContainerSettings, listen

    assert patient.home
    wanted = ContainerSettings(patient.values["container.host"], patient.values["container.port"] or 0)
    try:
        listen(patient.home, wanted).close()
    except HomeError as error:
        remedy = "Stop what has that port, or change container.port or container.host."
        yield failure(f"`up` would be refused: {error}", remedy)
