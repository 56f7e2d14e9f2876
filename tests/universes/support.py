"""A container with settings and knobs of a module's choice, and a web server on the loopback."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.pool import Pool


@contextlib.contextmanager
def started(root, settings="", knobs="", environment=None):
    with contextlib.closing(Pool(root)) as pool:
        pool.environment |= environment or {}
        pool.configure(f'[policy]\nfile = "{pool.write("policy.conf", knobs)}"\n{settings}')
        yield pool.up("--slots", 4)


def run(condor, text, *arguments, verb="run", expect=0):
    """Returns what the command said."""
    condor.write("job.sub", text + "\nqueue")
    result = condor.pool.cli(verb, "job.sub", *arguments, cwd=condor.folder, expect=expect)
    return result.stdout + result.stderr


class Web:
    """Serves and stores `files`, by path. `answers` has functions of the handler, each for one request."""

    def __init__(self, certificate=None):
        self.files, self.answers, self.requests = {}, {}, []
        self.gate = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.web, self._server.handle_error = self, lambda *request: None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stall(self, handler):
        self.gate.wait(60)

    def close(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        web, path = self.server.web, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        web.requests.append((self.command, self.path, self.headers.get("Authorization")))
        if web.answers.get(path):
            web.answers[path].pop(0)(self)
        elif self.command == "PUT":
            web.files[path] = body
            self.reply(201)
        else:
            self.reply(200 if path in web.files else 404, web.files.get(path, b""))

    do_GET = do_PUT = serve

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
