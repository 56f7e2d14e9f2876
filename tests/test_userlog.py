import tempfile
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gridcondor.transfer import append_logs
from gridcondor.userlog import format_event
from tests.outside import need_module

NOON = time.mktime((2026, 3, 4, 12, 5, 6, 0, 0, -1))
TEXT_FIELDS = {
    "Submit": ["SubmitHost", "LogNotes", "UserNotes"],
    "Execute": ["ExecuteHost", "SlotName", "CondorScratchDir"],
    "Evicted": ["Reason"],
    "Terminated": [],
    "ShadowException": ["Message"],
    "Aborted": ["Reason"],
    "Held": ["HoldReason"],
    "Released": ["Reason"],
    "Suspended": [],
    "Unsuspended": [],
    **{
        kind: ["Reason", "StartdName"]
        for kind in ("PolicyViolation", "Disconnected", "Reconnected", "ReconnectFailed")
    },
}
EVENT_NUMBERS = [0, 1, 4, 5, 7, 9, 12, 13, 10, 11, 21, 22, 23, 24]
FIGURES = ["Cpus", "ExitCode", "RemoteUserCpu", "BytesSent", "MemoryUsage", "RequestDisk", "HoldReasonCode"]


def read_with_htcondor(text):
    htcondor = need_module("htcondor2")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        with htcondor.JobEventLog(file.name) as log:
            return list(log.events(stop_after=0))


def round_trip(kind, details):
    [event] = read_with_htcondor(format_event(kind, 1234, 5, NOON + 0.9, details))
    assert (event.cluster, event.proc, event.timestamp) == (1234, 5, NOON)
    return dict(event)


def test_the_text_of_a_termination():
    details = {
        "ExitCode": 3,
        "RemoteUserCpu": 61.7,
        "MemoryUsage": 12,
        "RequestCpus": 1,
        "CpusProvisioned": 2,
    }
    assert format_event("Terminated", 7, 0, NOON, details).split("\n") == [
        "005 (007.000.000) 2026-03-04 12:05:06 Job terminated.",
        "\t(1) Normal termination (return value 3)",
        "\t\tUsr 0 00:01:01, Sys 0 00:00:00  -  Run Remote Usage",
        "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage",
        "\t\tUsr 0 00:01:01, Sys 0 00:00:00  -  Total Remote Usage",
        "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage",
        "\t0  -  Run Bytes Sent By Job",
        "\t0  -  Run Bytes Received By Job",
        "\t0  -  Total Bytes Sent By Job",
        "\t0  -  Total Bytes Received By Job",
        "\tPartitionable Resources :    Usage  Request Allocated ",
        "\t   Cpus                 :                 1         2 ",
        "\t   Memory (MB)          :       12                    ",
        "...",
        "",
    ]


def test_a_type_without_a_log_form_gives_nothing():
    assert format_event("Edited", 1, 0, NOON, {"Reason": "x"}) == ""


@pytest.mark.parametrize(
    ("kind", "details"),
    [
        ("Submit", {"SubmitHost": "<127.0.0.1:9618>", "LogNotes": "DAG Node: A", "UserNotes": "café"}),
        ("Submit", {"UserNotes": "on their own"}),
        ("Execute", {"ExecuteHost": "<127.0.0.1:9618>", "SlotName": "slot1_1@node"}),
        ("Evicted", {"Reason": "the owner came back"}),
        ("Held", {"HoldReason": "no out.txt", "HoldReasonCode": 12, "HoldReasonSubCode": 2}),
        ("Released", {"Reason": "by ann"}),
        ("Aborted", {"Reason": "..."}),
        ("Evicted", {"Reason": "it is to run again", "TerminatedAndRequeued": True}),
        ("Reconnected", {"StartdName": "slot1@node"}),
        ("ReconnectFailed", {"StartdName": "slot1@node", "Reason": "too long"}),
        ("ShadowException", {"Message": "the worker is gone"}),
    ],
)
def test_htcondor_reads_fields_back(kind, details):
    event = round_trip(kind, details)
    assert {name: event.get(name) for name in details} == details


@pytest.mark.parametrize("scratch", ["/tmp/dir_1", '/tmp/a "b" \\n é', '/tmp/a\\"b'])
def test_htcondor_reads_the_slot_back(scratch):
    slot = {"CondorScratchDir": scratch, "Cpus": 2, "Memory": 2048, "Disk": 10**10, "GPUs": 0}
    assert dict(round_trip("Execute", slot)["ExecuteProps"]) == slot


def test_htcondor_reads_a_termination_back():
    event = round_trip(
        "Terminated",
        {
            "ExitBySignal": False,
            "ExitCode": 3,
            "RemoteUserCpu": 61.5,
            "RemoteSysCpu": 2,
            "CumulativeRemoteUserCpu": 90061,
            "CumulativeRemoteSysCpu": 3600,
            "BytesSent": 5 * 10**9,
            "BytesRecvd": 77.0,
            "MemoryUsage": 12,
            "RequestCpus": 1,
            "RequestMemory": 100.5,
            "RequestDisk": 123456789012,
            "CpusProvisioned": 2,
            "MemoryProvisioned": 128,
            "DiskProvisioned": 923456789012,
        },
    )
    expected = {
        "TerminatedNormally": True,
        "ReturnValue": 3,
        "RunRemoteUsage": "Usr 0 00:01:01, Sys 0 00:00:02",
        "TotalRemoteUsage": "Usr 1 01:01:01, Sys 0 01:00:00",
        "SentBytes": 5 * 10**9,
        "ReceivedBytes": 77,
        "TotalSentBytes": 5 * 10**9,
        "TotalReceivedBytes": 77,
        "MemoryUsage": 12,
        "RequestCpus": 1,
        "RequestMemory": 100.5,
        "RequestDisk": 123456789012,
        "Cpus": 2,
        "Memory": 128,
        "Disk": 923456789012,
    }
    assert {name: event.get(name) for name in expected} == expected


def test_htcondor_reads_a_death_by_signal():
    event = round_trip("Terminated", {"ExitBySignal": True, "ExitSignal": 9})
    assert (event["TerminatedNormally"], event["TerminatedBySignal"]) == (False, 9)


def test_htcondor_reads_the_cpu_time_of_an_eviction():
    event = round_trip("Evicted", {"RemoteUserCpu": 5, "RemoteSysCpu": 60, "MemoryUsage": 1})
    assert event["RunRemoteUsage"] == "Usr 0 00:00:05, Sys 0 00:01:00"


@pytest.mark.parametrize("note", ["DAG Node: B", '[ DAGNodeName = "B" ]'])
def test_a_users_note_cannot_name_a_dag_node(note):
    event = round_trip("Submit", {"UserNotes": note})
    assert event["UserNotes"] == f'"{note}"'
    assert not {"LogNotes", "StructuredNotes"} & event.keys()


awkward_text = st.lists(
    st.sampled_from(["\n", "\r", "...", "\0", '"', "\\", "\udc80", "\u2028", " ", "[", "é" * 9000])
    | st.text(max_size=5),
    max_size=6,
).map("".join)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(awkward_text, awkward_text | st.floats() | st.integers() | st.none() | st.booleans())
@example("x\n...\n005 (001.000.000) 2026-01-01 00:00:00 Job terminated.\n", 10**400)
@example("...", "1\n...")
@example("", None)
@example("é" * 9000, 0)
@example("a" + "é" * 9000, 0)
def test_no_value_breaks_or_forges_an_event(text, figure):
    log = "".join(
        format_event(kind, 1, 0, NOON, dict.fromkeys(names, text) | dict.fromkeys(FIGURES, figure))
        for kind, names in TEXT_FIELDS.items()
    )
    unindented = [line[:3] for line in log.splitlines() if not line.startswith(("\t", " "))]
    assert unindented == [start for number in EVENT_NUMBERS for start in (f"{number:03d}", "...")]
    assert [int(event.type) for event in read_with_htcondor(log)] == EVENT_NUMBERS


def test_entries_that_a_crash_cut_at_any_byte_are_completed_and_not_repeated(tmp_path):
    entries = [f"00{code} (001.000.000) happened\n\tto 000\n...\n" for code in (0, 1, 5)]
    whole, log = "".join(entries), tmp_path / "log"
    for earlier in "", "008 (000.000.000) before\n...\n":
        for cut in range(len(whole) + 1):
            log.write_text(earlier + whole[:cut])
            assert append_logs({str(log): entries}, True) == {}
            assert log.read_text() == earlier + whole
