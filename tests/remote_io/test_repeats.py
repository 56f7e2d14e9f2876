"""A file call whose answer was lost with its Shadow comes again, to one that knows nothing of it."""

import os
import time
from dataclasses import replace

import pytest

from gridcondor.messages.remote import FileCall
from gridcondor.shadow import _confinement
from gridcondor.shadow._confinement import Confinement
from gridcondor.shadow._file_calls import perform
from tests.pool import eventually


@pytest.fixture
def call(tmp_path):
    (tmp_path / "file").write_text("one\n")
    (tmp_path / "folder").mkdir()
    bounds = Confinement(str(tmp_path), (str(tmp_path),), (), "/no/home")
    return lambda request: perform(bounds, request).error


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "request_",
    [
        FileCall("append", "file", offset=4, data=b"one\n"),
        FileCall("open", "new", flags="wcx", mode=0o600),
        FileCall("mkdir", "new", mode=0o700),
        FileCall("rename", "file", "new"),
        FileCall("link", "file", "new"),
        FileCall("symlink", "new", "file"),
        FileCall("unlink", "file"),
        FileCall("rmdir", "folder"),
    ],
    ids=lambda request: request.verb,
)
@pytest.mark.parametrize("arrived", [True, False])
def test_it_has_its_effect_once(call, tmp_path, request_, arrived):
    before, repeat = contents(tmp_path), replace(request_, age=60.0)
    assert call(request_ if arrived else repeat) is None
    once = contents(tmp_path)
    assert call(repeat) is None
    assert before != once == contents(tmp_path)


def test_an_append_that_was_cut_short_is_finished(call, tmp_path):
    assert call(FileCall("append", "file", offset=0, data=b"one\ntwo\n", age=1.0)) is None
    assert (tmp_path / "file").read_text() == "one\ntwo\n"


def test_a_lock_that_was_there_before_the_first_try_is_not_taken(call, tmp_path):
    eventually(lambda: time.time() > (tmp_path / "file").stat().st_ctime + 0.1)
    assert call(FileCall("open", "file", flags="wcx", mode=0o600, age=0.01)) == "EEXIST"


def test_a_file_that_was_replaced_while_open_is_stale(call, tmp_path):
    assert call(FileCall("write", "file", data=b"x", inode=(tmp_path / "folder").stat().st_ino)) == "ESTALE"


@pytest.mark.parametrize(("path", "swapped"), [("folder/file", "folder"), ("file", "file")])
def test_a_link_that_appears_after_the_check_is_not_followed(
    call, tmp_path, tmp_path_factory, monkeypatch, path, swapped
):
    (target := (outside := tmp_path_factory.mktemp("outside")) / "file").write_text("private")
    real_open = os.open

    def swap_then_open(name, *arguments, **options):
        if name == "/":
            (tmp_path / swapped).rename(tmp_path / "aside")
            (tmp_path / swapped).symlink_to(outside if swapped == "folder" else target)
        return real_open(name, *arguments, **options)

    monkeypatch.setattr(_confinement.os, "open", swap_then_open)
    assert call(FileCall("truncate", path, length=0)) is not None
    assert target.read_text() == "private"
