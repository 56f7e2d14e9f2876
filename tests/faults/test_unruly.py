"""Clients and jobs that do not behave, and what is left after them."""

import hashlib
import os
import socket
import struct
from urllib.parse import urlsplit

import psutil
import pytest

from gridcondor.messages.scheduler import RemoveJobs, UploadChunk
from tests.faults.support import TRANSFERRED, TRUE, upload, upload_of
from tests.pool import eventually, is_alive

DATA = bytes(3 * 2**20)


@pytest.fixture
def condor(fresh):
    """Afterwards, the container has no scratch folder, no draft, and no file open that has been deleted."""
    pool = fresh.pool.up("--slots", 2)
    yield fresh
    eventually(lambda: not (os.listdir(pool.scratch) or drafts(pool)))
    opened = [file.path for file in psutil.Process(pool.home.address().pid).open_files()]
    assert not [path for path in opened if "/spool/" in path or path.startswith(str(pool.scratch))]


def drafts(pool):
    return list(pool.home.path.glob("spool/*.*"))


def half_sent(pool):
    url, path = urlsplit(pool.url), f"/services/Scheduler/files/{hashlib.sha256(DATA).hexdigest()}"
    head = f"PUT {path} HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {pool.token}\r\n"
    connection = socket.create_connection((url.hostname, url.port))
    connection.sendall(f"{head}Content-Length: {len(DATA)}\r\n\r\n".encode() + DATA[: len(DATA) // 2])
    eventually(lambda: drafts(pool))
    return connection


def test_an_upload_that_is_cut_off_leaves_nothing(condor):
    pool = condor.pool
    for reset in False, True:
        with half_sent(pool) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        eventually(lambda: not drafts(pool))

    pool.configure("[overload]\npatience = 1")
    pool.cli("master", "reload")
    with half_sent(pool):  # As when its cable is pulled.
        eventually(lambda: not drafts(pool))

    # A file that came in chunks can be resumed, for a day.
    for data in b"abandoned", b"resumable":
        condor.call(UploadChunk(hashlib.sha256(data).hexdigest(), len(data), 0, data[:4]))
    (abandoned,) = (path for path in drafts(pool) if path.read_bytes() == b"aban")
    os.utime(abandoned, (0, 0))
    with half_sent(pool):
        eventually(lambda: len(drafts(pool)) == 3)
        pool.kill()
    pool.up()
    eventually(lambda: [path.read_bytes() for path in drafts(pool)] == [b"resu"])
    assert condor.call(UploadChunk(hashlib.sha256(data).hexdigest(), len(data), 4, data[4:])).complete
    assert upload_of(condor, DATA).received == 0
    upload(pool, DATA)
    assert upload_of(condor, DATA).complete


def test_a_job_that_forks_ignores_signals_and_floods_its_output_is_removed_whole(condor):
    pids = condor.folder / "pids"
    job_id = condor.script(
        f"""
        trap '' TERM INT HUP QUIT
        for n in 1 2 3 4 5 6 7 8; do (setsid env -i sh -c 'echo $$ >> {pids}; exec /bin/sleep 600' &); done
        yes | head -c 100000000
        echo $$ >> {pids}
        while :; do echo more >&2; (sleep 600 & echo $! >> {pids}); sleep 0.1; done
        """,
        f"{TRANSFERRED}job_max_vacate_time = 1",
    )
    container = psutil.Process(condor.pool.home.address().pid)
    eventually(lambda: pids.exists() and len(pids.read_text().split()) > 10)
    condor.finish(condor.submit(TRUE))
    condor.call(RemoveJobs((job_id,)))
    condor.until_gone(job_id)
    assert not any(map(is_alive, map(int, pids.read_text().split())))
    assert (condor.types(job_id)[-1], container.is_running()) == ("Aborted", True)
