"""What the container makes of a worker that its user has taken over."""

import asyncio
import contextlib
import pickle
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.accounts import _workers
from gridcondor.accounts._replies import read_reply, reply_to
from gridcondor.accounts.worker import LENGTH
from gridcondor.classad import ClassAd
from gridcondor.messages.common import FileInfo, UnknownFile
from gridcondor.starter._sandbox import Sandbox, mark_inputs
from gridcondor.transfer import Draft, Source, WorkerFailed, append_logs, inlined, read_chunk


def through_a_reply(function, *arguments):
    return read_reply(reply_to(pickle.dumps(({}, function, arguments))), function)


def test_results_and_errors_arrive_as_they_left(tmp_path):
    (path := tmp_path / "not utf-8 \udcff").write_bytes(b"\0data")
    sources = [Source(str(path), FileInfo(path.name, 5))]
    assert through_a_reply(inlined, sources) == (inlined(sources), None)
    (outputs, problem), _ = through_a_reply(
        Sandbox(str(tmp_path), True).collect, ClassAd({"TransferOutput": "x"})
    )
    assert (outputs, problem.code) == ([], 2)
    assert isinstance(through_a_reply(read_chunk, str(tmp_path / "x"), 0, 1)[1], UnknownFile)
    assert isinstance(through_a_reply(mark_inputs, str(tmp_path / "x"))[1], FileNotFoundError)
    assert isinstance(through_a_reply(mark_inputs)[1], WorkerFailed)


@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([b"\0", b"\1", b"\0\0\0\0", b"\0\0\0\1", b"\xff"]), max_size=20).map(b"".join),
    st.sampled_from([inlined, read_chunk, Draft, append_logs, Sandbox("", True).collect]),
)
def test_any_bytes_are_a_reply_or_a_value_error(data, function):
    with contextlib.suppress(ValueError):
        assert len(read_reply(data, function)) == 2


class Puppets:
    """In place of the runner: each worker has said these bytes already."""

    def __init__(self, answer):
        self.answer, self.ends, self.killed = answer, [], []

    def start(self, ids, argv):
        ours, theirs = socket.socketpair()
        theirs.sendall(self.answer)
        self.ends.append(theirs)
        return len(self.ends) - 1, ours

    def kill(self, number):
        self.killed.append(number)
        self.ends[number].close()


def framed(data):
    return LENGTH.pack(len(data)) + data


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (framed(pickle.dumps([])), "malformed"),
        (LENGTH.pack(2**31), "past the limit of 67,108,864 bytes"),
        (framed(b"\0\xff\xff\xff\xff"), "past the limit of 500,000 items"),
        (framed(b"\0\0\0\0\0more"), "goes on past its end"),
        (framed(b"\1" + framed(b"\0") + bytes(8)), "holds a NUL"),
        (LENGTH.pack(9), "did not answer in time"),
    ],
)
def test_a_worker_that_answers_nonsense_is_killed(answer, cause):
    workers = _workers.Workers(puppets := Puppets(answer))
    workers.patience = lambda: 0.2
    with pytest.raises(WorkerFailed, match=cause):
        asyncio.run(workers.call((1234, 1234), inlined, ([],)))
    assert puppets.killed == [0]


def test_workers_are_bounded_for_each_account_and_in_all(monkeypatch):
    monkeypatch.setattr(_workers, "MAX_WORKERS", 6)
    workers = _workers.Workers(puppets := Puppets(framed(b"\0\0\0\0\0") * 20))

    async def run():
        assert await asyncio.gather(*(workers.call((1, 1), inlined, ([],)) for _ in range(20))) == [[]] * 20
        assert len(puppets.ends) == _workers.MAX_WORKERS_EACH
        await asyncio.gather(*(workers.call((uid, uid), inlined, ([],)) for uid in range(2, 20)))
        assert len(puppets.ends) - len(puppets.killed) <= 6
        for worker in list(workers._idle):
            workers._dismiss(worker)

    asyncio.run(run())
