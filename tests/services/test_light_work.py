"""Which work on a scratch folder may be done on the event loop."""

import asyncio
import os
import threading
import time

import pytest

from gridcondor.messages.common import FileInfo
from gridcondor.starter import _light_work
from gridcondor.starter._light_work import LightWork
from gridcondor.transfer import OWN_ACCOUNT, Account, as_user


def on_a(kind, monkeypatch, folder):
    monkeypatch.setattr(_light_work, "file_system_type", lambda path: kind)
    monkeypatch.setattr(_light_work, "_SLOW_SECONDS", 60)
    return LightWork(str(folder))


@pytest.fixture
def light(monkeypatch, tmp_path):
    return on_a("ext4", monkeypatch, tmp_path)


def is_on_the_loop(account):
    return asyncio.run(as_user(account, threading.get_ident)) == threading.get_ident()


def inline(count, size):
    return [FileInfo(f"in{number}", size=size, data=bytes(size)) for number in range(count)]


def test_only_a_few_small_inputs_that_are_at_hand_are_written_on_the_loop(light):
    assert is_on_the_loop(light.to_write(OWN_ACCOUNT, inline(3, 1000)))
    for files in (inline(13, 1), inline(2, 200_000), [FileInfo("elsewhere", size=1)]):
        assert not is_on_the_loop(light.to_write(OWN_ACCOUNT, files))


@pytest.mark.parametrize(
    "leave",
    [
        lambda path: path.mkdir(),
        lambda path: path.symlink_to("small"),
        os.mkfifo,
        lambda path: path.write_bytes(bytes(2**20)),
        lambda path: [path.with_name(str(number)).touch() for number in range(20)],
    ],
    ids=["a folder", "a link", "a pipe", "a large file", "many files"],
)
def test_what_a_job_leaves_may_take_its_folder_off_the_loop(light, tmp_path, leave):
    (tmp_path / "small").write_text("text")
    assert is_on_the_loop(light.to_go_through(OWN_ACCOUNT, str(tmp_path)))
    leave(tmp_path / "left")
    assert not is_on_the_loop(light.to_go_through(OWN_ACCOUNT, str(tmp_path)))


@pytest.mark.parametrize("kind", ["nfs4", "fuse.sshfs", "unknown"])
def test_a_disk_that_may_hang_is_never_touched_on_the_loop(monkeypatch, tmp_path, kind):
    light = on_a(kind, monkeypatch, tmp_path)
    assert light.to_write(OWN_ACCOUNT) is light.to_go_through(OWN_ACCOUNT, str(tmp_path)) is OWN_ACCOUNT


def test_another_users_files_stay_with_their_worker(light, tmp_path):
    other = Account((60901, 60901), None, object())
    assert light.to_write(other) is light.to_go_through(other, str(tmp_path)) is other


def test_slow_work_sends_the_next_to_a_thread(light, monkeypatch):
    monkeypatch.setattr(_light_work, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(_light_work, "_SHARE_WHEN_SLOW", 1e-9)
    asyncio.run(as_user(light.to_write(OWN_ACCOUNT), time.sleep, 0.001))
    assert not is_on_the_loop(light.to_write(OWN_ACCOUNT))
