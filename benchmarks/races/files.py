"""A job with 1 GiB in and out, beside copying as much."""

import functools
import http.server
import os
import subprocess
import threading
from pathlib import Path

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import container, folder, seconds_for
from gridcondor import PoolClient
from tests.outside import need_program

JOB = """
    executable = /bin/mv
    transfer_executable = false
    arguments = in.dat out.dat
    transfer_input_files = in.dat
    transfer_output_files = out.dat
    should_transfer_files = YES
    queue
"""


def fill(path, sized):
    with path.open("wb") as file:
        for _ in range(sized(1024)):
            file.write(os.urandom(2**20))
        os.fsync(file.fileno())


def peak_mib(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def here(sized):
    def spooled():
        with PoolClient(url=pool.url, token=pool.token) as remote:
            jobs = remote.submit(JOB, folder=pool.folder)
            assert remote.wait(jobs)[0].succeeded
            remote.fetch(jobs, pool.folder)

    with container() as pool:
        (pool.folder / "in.dat").touch()
        pool.run(JOB)
        fill(pool.folder / "in.dat", sized)
        before, figures = peak_mib(pool.process), {"local": seconds_for(pool.run, JOB)}
        (pool.folder / "out.dat").unlink()
        figures["spooled"] = seconds_for(spooled)
        assert (pool.folder / "out.dat").stat().st_size == sized(1024) * 2**20
        return figures | {"memory": peak_mib(pool.process) - before}


def there_and_back(root, copy):
    """The result is synced, as a job's is."""
    copy("in.dat", "scratch.dat")
    copy("scratch.dat", "out.dat")
    subprocess.run(["sync", root / "out.dat"], check=True)


def by_cp(sized):
    with folder() as root:
        fill(root / "in.dat", sized)
        copy = lambda *names: subprocess.run(["cp", "--reflink=never", *names], cwd=root, check=True)  # noqa: E731
        return {"local": seconds_for(there_and_back, root, copy)}


def by_curl(sized):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, outputfile):
            self.connection.sendfile(source)

        def log_message(self, *arguments):
            pass

    def copy(source, target):
        url = f"http://127.0.0.1:{server.server_address[1]}/{source}"
        subprocess.run([need_program("curl"), "-sf", "--noproxy", "*", "-o", root / target, url], check=True)

    with folder() as root:
        fill(root / "in.dat", sized)
        server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=root))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return {"spooled": seconds_for(there_and_back, root, copy)}


RACES = (
    Race(
        "files",
        {OURS: here, "cp": by_cp, "curl": by_curl},
        (
            Row("local", "A job with 1 GiB in and out", "s", leads={"cp": 0.5}),
            Row("spooled", "The same, uploaded and fetched", "s", leads={"curl": 0.5}),
            Row("memory", "What the jobs of 1 GiB add to the container's peak memory", "MiB", 32),
        ),
        most_rounds=3,
    ),
)
