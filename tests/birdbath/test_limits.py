"""The limits that would take too long to reach through a socket."""

import asyncio

import pytest

from gridcondor.birdbath import _ads, _drafts, _files
from gridcondor.messages.birdbath import DeclareFile, HashType, Transaction
from gridcondor.messages.common import Chunk
from gridcontainer.soap import LimitExceeded


def test_a_transaction_has_a_limit_of_jobs(tmp_path):
    draft = _drafts.Draft("alice", tmp_path, {1: []})
    for _ in range(100_000):
        draft.add_job(1)
    with pytest.raises(LimitExceeded, match="100,000 jobs"):
        draft.add_job(1)
    assert len(draft.clusters[1]) == 100_000


def test_a_file_has_a_limit_of_pieces_and_filling_a_gap_makes_room(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "MAX_PIECES", 2)
    file = _files.DeclaredFile(DeclareFile(Transaction(), 1, 0, "a", 5, HashType.NONE, None), tmp_path)
    for offset in 0, 2:
        asyncio.run(file.write(offset, b"x"))
    with pytest.raises(LimitExceeded, match="separate pieces"):
        asyncio.run(file.write(4, b"x"))
    for offset in 1, 4:
        asyncio.run(file.write(offset, b"x"))
    assert file.received == 3


def test_a_read_past_the_limit_is_refused_and_not_cut_short():
    async def read(offset, length):
        return Chunk(b"x", offset, 2**26 + 1, "")

    with pytest.raises(LimitExceeded, match="in parts"):
        asyncio.run(_files.read_range(read, 0, 2**31 - 1))
    assert asyncio.run(_files.read_range(read, 2**26 - 1, 2**31 - 1)) == b"xx"


def test_a_reply_past_the_limit_is_refused_and_not_cut_short(monkeypatch):
    monkeypatch.setattr(_ads, "MAX_REPLY_CHARACTERS", 100)
    (items := _ads.Items()).write("x" * 50)
    with pytest.raises(LimitExceeded, match="narrow the constraint"):
        items.write("x" * 50)
