"""Job events in the text of HTCondor's job log, the file named by `log =`.

Readers end an event at a line of three dots and find its fields by position. So every piece of
outside text is flattened to one line and never starts in the first column, and a figure that is not
a number is treated as absent.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from time import localtime, strftime
from typing import Any

Details = Mapping[str, Any]

_LONGEST_TEXT_BYTES = 8000  # readers cut notes at 8191 bytes, and then choke on half a character
_LONGEST_HOST_BYTES = 900  # readers take what follows byte 1023 of a first line for a new line
_LONGEST_NAME_BYTES = 120  # readers keep 127 of the host in a message
_LARGEST_FIGURE = 2**63
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_SURROGATES = re.compile("[\ud800-\udfff]")
# Wherever such a note stands, readers take it for DAGMan's node name or for a warning.
_RESERVED_NOTE_STARTS = ("[", "DAG Node:", "WARNING:")
_RESOURCE_LABELS = {"Cpus": "Cpus", "Disk": "Disk (KB)", "Memory": "Memory (MB)"}


def format_event(type: str, cluster: int, proc: int, time: float, details: Details) -> str:
    """One event in local time with its closing line, or "" for a type that has no log form."""
    if type not in _EVENTS:
        return ""
    number, write_body = _EVENTS[type]
    stamp = strftime("%Y-%m-%d %H:%M:%S", localtime(time))
    body = "\n".join(write_body(details))
    return f"{number:03d} ({cluster:03d}.{proc:03d}.000) {stamp} {body}\n...\n"


def _text(details: Details, name: str, limit: int = _LONGEST_TEXT_BYTES) -> str:
    value = details.get(name)
    if value is None:
        return ""
    line = _CONTROL_CHARACTERS.sub(" ", str(value)[:limit])
    encoded = _SURROGATES.sub("\ufffd", line).encode()
    return encoded[:limit].decode(errors="ignore").strip()


def _figure(details: Details, name: str) -> float | None:
    value = details.get(name)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < _LARGEST_FIGURE else None  # also false for NaN


def _whole(details: Details, name: str) -> int:
    return int(_figure(details, name) or 0)


def _cell(details: Details, name: str) -> str:
    value = _figure(details, name)
    if value is None:
        return ""
    return str(int(value)) if value == math.floor(value) else f"{value:.2f}"


def _duration(seconds: int) -> str:
    minutes, seconds = divmod(max(0, seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days} {hours:02d}:{minutes:02d}:{seconds:02d}"


def _cpu_lines(span: str, user: int, system: int) -> Iterator[str]:
    yield f"\t\tUsr {_duration(user)}, Sys {_duration(system)}  -  {span} Remote Usage"
    yield f"\t\tUsr {_duration(0)}, Sys {_duration(0)}  -  {span} Local Usage"


def _byte_lines(span: str, details: Details) -> Iterator[str]:
    yield f"\t{_whole(details, 'BytesSent')}  -  {span} Bytes Sent By Job"
    yield f"\t{_whole(details, 'BytesRecvd')}  -  {span} Bytes Received By Job"


def _resource_table(details: Details) -> Iterator[str]:
    rows = {
        label: [_cell(details, name) for name in (f"{kind}Usage", f"Request{kind}", f"{kind}Provisioned")]
        for kind, label in _RESOURCE_LABELS.items()
    }
    rows = {f"   {label}": cells for label, cells in rows.items() if any(cells)}
    if not rows:
        return
    # Readers cut each row at the columns where the headings end.
    rows = {"Partitionable Resources": ["Usage", "Request", "Allocated"], **rows}
    widths = [max(8, *map(len, column)) for column in zip(*rows.values(), strict=True)]
    for label, cells in rows.items():
        yield f"\t{label:<23} : {' '.join(map(str.rjust, cells, widths))} "


def _submit(details: Details) -> Iterator[str]:
    # Leading dots would be read as the end of the event.
    host = _text(details, "SubmitHost", _LONGEST_HOST_BYTES).lstrip(". ")
    yield f"Job submitted from host: {host}"
    log_notes, user_notes = _text(details, "LogNotes"), _text(details, "UserNotes")
    if log_notes or user_notes:
        yield f"    {log_notes}"  # even if blank, or the user's notes would be read in its place
    if user_notes:
        yield f'    "{user_notes}"' if user_notes.startswith(_RESERVED_NOTE_STARTS) else f"    {user_notes}"


def _execute(details: Details) -> Iterator[str]:
    yield f"Job executing on host: {_text(details, 'ExecuteHost', _LONGEST_HOST_BYTES)}"
    if slot := _text(details, "SlotName"):
        yield f"\tSlotName: {slot}"
    if scratch := _text(details, "CondorScratchDir"):
        # Old ClassAd syntax, in which a backslash escapes nothing but a quote.
        quoted = scratch.replace('"', '\\"')
        yield f'\tCondorScratchDir = "{quoted}"'
    for name in ("Cpus", "Disk", "GPUs", "Memory"):
        if amount := _cell(details, name):
            yield f"\t{name} = {amount}"


def _node_execute(details: Details) -> Iterator[str]:
    first, *rest = _execute(details)
    yield from (first.replace("Job", f"Node {_whole(details, 'Node')}", 1), *rest)


def _node_terminated(details: Details) -> Iterator[str]:
    _, *rest = _terminated(details)
    yield f"Node {_whole(details, 'Node')} terminated."
    yield from (line.replace("By Job", "By Node") for line in rest)


def _evicted(details: Details) -> Iterator[str]:
    yield "Job was evicted."
    requeued = details.get("TerminatedAndRequeued")
    yield "\t(0) Job terminated and was requeued" if requeued else "\t(0) CPU times"
    yield from _cpu_lines("Run", _whole(details, "RemoteUserCpu"), _whole(details, "RemoteSysCpu"))
    yield from _byte_lines("Run", details)
    if requeued:
        yield from _exit_lines(details)
    if reason := _text(details, "Reason"):
        yield f"\t{reason}" if requeued else f"\tReason: {reason}"
    yield from _resource_table(details)


def _exit_lines(details: Details) -> Iterator[str]:
    if details.get("ExitBySignal"):
        yield f"\t(0) Abnormal termination (signal {_whole(details, 'ExitSignal')})"
        yield "\t(0) No core file"
    else:
        yield f"\t(1) Normal termination (return value {_whole(details, 'ExitCode')})"


def _terminated(details: Details) -> Iterator[str]:
    yield "Job terminated."
    yield from _exit_lines(details)
    user, system = _whole(details, "RemoteUserCpu"), _whole(details, "RemoteSysCpu")
    yield from _cpu_lines("Run", user, system)
    yield from _cpu_lines(
        "Total",
        _whole(details, "CumulativeRemoteUserCpu") or user,
        _whole(details, "CumulativeRemoteSysCpu") or system,
    )
    yield from _byte_lines("Run", details)
    yield from _byte_lines("Total", details)
    yield from _resource_table(details)


def _checkpointed(details: Details) -> Iterator[str]:
    yield "Job was checkpointed."
    yield from _cpu_lines("Run", _whole(details, "RemoteUserCpu"), _whole(details, "RemoteSysCpu"))
    yield f"\t{_whole(details, 'CheckpointSize')}  -  Run Bytes Sent By Job For Checkpoint"


def _generic(details: Details) -> Iterator[str]:
    # Leading dots would be read as the end of the event.
    yield _text(details, "Info", _LONGEST_HOST_BYTES).lstrip(". ") or "-"


def _shadow_exception(details: Details) -> Iterator[str]:
    yield "Shadow exception!"
    yield f"\t{_text(details, 'Message')}"
    yield from _byte_lines("Run", details)


def _aborted(details: Details) -> Iterator[str]:
    yield "Job was aborted."
    if reason := _text(details, "Reason"):
        yield f"\t{reason}"


def _held(details: Details) -> Iterator[str]:
    yield "Job was held."
    yield f"\t{_text(details, 'HoldReason') or 'Reason unspecified'}"
    yield f"\tCode {_whole(details, 'HoldReasonCode')} Subcode {_whole(details, 'HoldReasonSubCode')}"


def _released(details: Details) -> Iterator[str]:
    yield "Job was released."
    if reason := _text(details, "Reason"):
        yield f"\t{reason}"


def _suspended(details: Details) -> Iterator[str]:
    yield "Job was suspended."
    yield f"\tNumber of processes actually suspended: {_whole(details, 'NumPids') or 1}"


def _unsuspended(details: Details) -> Iterator[str]:
    yield "Job was unsuspended."


def _startd(details: Details) -> tuple[str, str]:
    """Its name and its address. Readers end them at a space or a comma."""
    name = re.sub("[ ,]", "_", _text(details, "StartdName", _LONGEST_NAME_BYTES)) or "unknown"
    return name, f"<{name.rpartition('@')[2]}>"


def _policy_violation(details: Details) -> Iterator[str]:
    """HTCondor has no such event. This is how its starters say something to the user."""
    yield f"Message from starter on {_startd(details)[0]}:"
    yield f"\tPolicy violation: {_text(details, 'Reason')}"


def _disconnected(details: Details) -> Iterator[str]:
    yield "Job disconnected, attempting to reconnect"
    yield f"    {_text(details, 'Reason') or 'Reason unspecified'}"
    yield f"    Trying to reconnect to {' '.join(_startd(details))}"


def _reconnected(details: Details) -> Iterator[str]:
    name, address = _startd(details)
    yield f"Job reconnected to {name}"
    yield f"    startd address: {address}"
    yield f"    starter address: {address}"


def _reconnect_failed(details: Details) -> Iterator[str]:
    yield "Job reconnection failed"
    yield f"    {_text(details, 'Reason') or 'Reason unspecified'}"
    yield f"    Can not reconnect to {_startd(details)[0]}, rescheduling job"


def _grid_event(headline: str, *names: str) -> Callable[[Details], Iterator[str]]:
    return lambda details: iter((headline, *(f"    {name}: {_text(details, name)}" for name in names)))


_EVENTS: dict[str, tuple[int, Callable[[Details], Iterator[str]]]] = {
    "Submit": (0, _submit),
    "Execute": (1, _execute),
    "Checkpointed": (3, _checkpointed),
    "Evicted": (4, _evicted),
    "Terminated": (5, _terminated),
    "ShadowException": (7, _shadow_exception),
    "Generic": (8, _generic),
    "Aborted": (9, _aborted),
    "Suspended": (10, _suspended),
    "Unsuspended": (11, _unsuspended),
    "Held": (12, _held),
    "Released": (13, _released),
    "NodeExecute": (14, _node_execute),
    "NodeTerminated": (15, _node_terminated),
    "PolicyViolation": (21, _policy_violation),
    "Disconnected": (22, _disconnected),
    "Reconnected": (23, _reconnected),
    "ReconnectFailed": (24, _reconnect_failed),
    "GridResourceUp": (25, _grid_event("Grid Resource Back Up", "GridResource")),
    "GridResourceDown": (26, _grid_event("Detected Down Grid Resource", "GridResource")),
    "GridSubmit": (27, _grid_event("Job submitted to grid resource", "GridResource", "GridJobId")),
}
