"""What is on disk at each point of a checkpoint's arrival, and what an archive may hold."""

import hashlib
import io
import tarfile

import pytest

from gridcondor.checkpoint.shelf import Shelf
from gridcondor.messages.common import ChecksumMismatch
from gridcondor.messages.remote import Checkpoint
from gridcondor.starter import _archive
from gridcondor.transfer import TransferError, checksum
from gridcontainer.soap import LimitExceeded


def named(serial, content):
    return Checkpoint(serial, len(content), hashlib.sha256(content).hexdigest())


def test_the_last_checkpoint_stands_until_the_next_is_whole_and_right(tmp_path):
    first, second = named(1, b"one"), named(2, b"second")
    shelf = Shelf(tmp_path / "job")
    assert shelf.put(first, 0, b"one") == 3
    assert shelf.put(second, 0, b"sec") == 3
    with pytest.raises(ChecksumMismatch):
        shelf.put(second, 3, b"OND")
    with pytest.raises(LimitExceeded):
        shelf.put(Checkpoint(2, 2**50, second.sha256), 0, b"x")
    assert shelf.put(second, 3, b"ond") == 0
    assert [shelf.put(second, 0, b"se"), shelf.put(second, 2, b"co"), shelf.put(second, 2, b"co")] == [
        2,
        4,
        4,
    ]
    shelf = Shelf(tmp_path / "job")
    assert shelf.checkpoints() == [first]
    assert [shelf.put(second, 4, b"nd"), shelf.put(second, 4, b"nd")] == [6, 6]
    assert (shelf.checkpoints(), shelf.read(2, 0, 99).data) == ([second, first], b"second")


@pytest.mark.parametrize("name", ["../escaped", "{outside}/escaped", "link/escaped"])
def test_nothing_is_restored_outside_the_scratch_folder(tmp_path, name):
    (scratch := tmp_path / "scratch").mkdir()
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.TarFile(path := _archive.path_in(str(scratch)), "w") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo(name.format(outside=tmp_path)), io.BytesIO())
    with pytest.raises(TransferError):
        _archive.unpack(str(scratch), checksum(path))
    assert list(tmp_path.iterdir()) == [scratch]
