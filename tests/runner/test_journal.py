import os

import pytest

from gridcondor.runner.journal import Journal


@pytest.fixture
def directory(tmp_path):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    yield descriptor
    os.close(descriptor)


def test_a_tail_torn_at_any_byte_costs_only_its_own_record(tmp_path, directory):
    journal, path = Journal(directory), tmp_path / "journal"
    journal.intend("a", {"tag": 1}, "first")
    journal.commit(sync=True)
    intact = path.stat().st_size
    journal.update("a", {"pid": 7})
    journal.commit(sync=True)
    whole = path.read_bytes()
    for length in range(intact, len(whole)):
        path.write_bytes(whole[:length])
        journal = Journal(directory)
        journal.intend("b", {"tag": 2}, "second")
        journal.commit(sync=False)
        assert Journal(directory).facts == {"a": {"tag": 1}, "b": {"tag": 2}}


def test_a_damaged_record_does_not_hide_later_ones(tmp_path, directory):
    journal, path = Journal(directory), tmp_path / "journal"
    journal.intend("a", {}, "first")
    journal.intend("b", {}, "second")
    journal.commit(sync=True)
    journal.update("a", {"pid": 7})
    journal.commit(sync=True)
    path.write_bytes(path.read_bytes().replace(b"first", b"f\0rst"))
    assert Journal(directory).facts == {"b": {}}


def test_compaction_bounds_the_file_and_keeps_live_attempts(tmp_path, directory):
    journal = Journal(directory)
    journal.intend("live", {"tag": 1}, "kept")
    journal.commit(sync=False)
    journal.update("live", {"pid": 7})
    for number in range(100):
        journal.intend(str(number), {}, "n" * 100_000)
        journal.commit(sync=False)
        journal.forget(str(number))
    journal.commit(sync=False)
    assert (tmp_path / "journal").stat().st_size < 3_000_000
    for reader in (journal, Journal(directory)):
        assert reader.facts == {"live": {"tag": 1, "pid": 7}}
        assert reader.note("live") == "kept"
