"""Managed jobs as a client sees them, and a web server for their files."""

import hashlib
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gridcondor.messages import gram
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.messages import ogsi
from tests.pool import eventually

_numbers = itertools.count()

# Says that it has started, and runs until it is let go.
GATED = """
    #!/bin/sh
    echo started; echo $$ >> "$1.started"
    until [ -e "$1.go" ]; do sleep 0.02; done
    echo finished
"""


class Desk:
    """A folder of its own in a pool, from which requests are made."""

    def __init__(self, pool, client=None):
        self.pool, self.client = pool, client or pool.client
        self.path = pool.folder / f"gram{next(_numbers)}"
        self.write("gated.sh", GATED, executable=True)
        self.path.chmod(0o777)  # HTCondor's test pool runs jobs under another account.

    def write(self, name, text, executable=False):
        return self.pool.write(f"{self.path.name}/{name}", text, executable)

    def read(self, name):
        return (self.path / name).read_text()

    def gated(self, name="gate"):
        return f"(executable={self.path}/gated.sh)(arguments={self.path}/{name})"

    def starts(self, count=1, name="gate"):
        """The pids of the gated job's runs, once there have been so many."""
        path = self.path / f"{name}.started"
        eventually(lambda: path.exists() and len(path.read_text().split()) >= count)
        return list(map(int, path.read_text().split()))

    def let_go(self, name="gate"):
        (self.path / f"{name}.go").touch()

    def create(self, text, **options):
        options.setdefault("folder", None if "files" in options else str(self.path))
        return Job(
            self.client, self.client.call(gram.FACTORY, gram.CreateManagedJob(text, "x.rsl", **options))
        )


class Job:
    def __init__(self, client, created):
        self.client, self.created, self.handle = client, created, created.handle

    def call(self, request):
        return self.client.call(self.handle, request)

    @property
    def parts(self):
        return self.call(gram.QueryManagedJob()).parts

    def until(self, *states, holding=False):
        version = 0
        while True:
            page = self.call(gram.QueryManagedJob(version, 30))
            if page.status.state.value in states and page.status.holding == holding:
                return page.status
            assert not page.status.state.has_ended, page
            assert page.version > version, (page, self.parts)
            version = page.version

    def done(self):
        return self.until("Done")

    def failed(self):
        return self.until("Failed").fault

    def ads(self):
        ids = self.created.job_ids
        return [
            ad
            for query in (QueryJobs, QueryHistory)
            for ad in self.client.call("Scheduler", query(ids)).parsed()
        ]

    def read(self, offset=0, **options):
        return self.client.call(self.parts[0].stdout, gram.ReadStream(offset, **options))

    def destroy(self):
        self.call(ogsi.Destroy())


class Files:
    """Serves and stores `content`, with entity tags. A path in `gates` is answered once its event is set."""

    def __init__(self, tls=None):
        self.content, self.log, self.gates, self.callers = {}, [], {}, []
        files = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                data = files.content.get(self.path)
                tag = f'"{hashlib.sha256(data or b"").hexdigest()}"'
                status = 404 if data is None else 304 if self.headers["If-None-Match"] == tag else 200
                self.answer(status, data if status == 200 else b"", tag)

            def do_PUT(self):
                data = self.rfile.read(int(self.headers["Content-Length"]))
                if not self.path.startswith("/readonly"):
                    files.content[self.path] = data
                self.answer(403 if self.path.startswith("/readonly") else 201, b"", '""')

            def answer(self, status, data, tag):
                files.log.append((self.command, self.path, status))
                if tls:
                    files.callers.append(self.connection.getpeercert()["issuer"])
                if gate := files.gates.get(self.path):
                    gate.wait(30)
                self.send_response(status)
                self.send_header("ETag", tag)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # A plug-in that is killed hangs up.
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def gate(self, path):
        return self.gates.setdefault(path, threading.Event())

    def asked(self, path):
        return [status for _, one, status in self.log if one == path]

    def close(self):
        for gate in self.gates.values():
            gate.set()
        self._server.shutdown()
        self._server.server_close()
