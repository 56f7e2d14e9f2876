"""File transfer as HTCondor does it: which files go where, and the one door to users' paths. Private."""

from gridcondor.transfer._access import OWN_ACCOUNT, Account, WorkerFailed, as_user
from gridcondor.transfer._chunks import chunk_of, read_chunk, receive, verified
from gridcondor.transfer._disk import (
    Disk,
    Draft,
    append_logs,
    as_they_are,
    checksum,
    inlined,
    sync_files,
    write_files,
)
from gridcondor.transfer._plan import (
    STDERR,
    STDOUT,
    Source,
    TransferError,
    Tree,
    check_relative,
    destinations,
    plan_inputs,
    plan_outputs,
    standard_stream,
    submit_path,
    transfers_files,
)

__all__ = [
    "OWN_ACCOUNT",
    "STDERR",
    "STDOUT",
    "Account",
    "Disk",
    "Draft",
    "Source",
    "TransferError",
    "Tree",
    "WorkerFailed",
    "append_logs",
    "as_they_are",
    "as_user",
    "check_relative",
    "checksum",
    "chunk_of",
    "destinations",
    "inlined",
    "plan_inputs",
    "plan_outputs",
    "read_chunk",
    "receive",
    "standard_stream",
    "submit_path",
    "sync_files",
    "transfers_files",
    "verified",
    "write_files",
]
