"""A notification consumer made of the standard library and lxml, which shares no code with the container."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from lxml import etree

from tests.pool import eventually


class Note(NamedTuple):
    sequence: int | None
    topic: str | None
    payload: etree._Element
    time: float = 0.0

    @property
    def name(self):
        return etree.QName(self.payload).localname

    def texts(self, path):
        """The text of the payload's descendants at a path of local names."""
        steps = "/".join(f"{{*}}{step}" for step in path.split("/"))
        return [element.text or "" for element in self.payload.iterfind(f".//{steps}")]

    def text(self, path):
        (text,) = self.texts(path)
        return text


def _sequence(parent):
    text = parent.findtext("{*}SubscriptionReference/{*}Metadata/{*}sequence")
    return text and int(text)


def notes_in(element):
    """Of a Notify, or of the reply to GetMessages or pullEvents."""
    return [
        Note(_sequence(holder), holder.findtext("{*}Topic"), holder.find("{*}Message")[0], time.time())
        for holder in element.iterfind("{*}NotificationMessage")
    ]


def notes_of_request(root):
    (body,) = root.find("{*}Body")
    if etree.QName(body).localname == "Notify":
        return notes_in(body)
    payload = body[0][0] if etree.QName(body).localname == "deliverNotification" else body
    return [Note(_sequence(root.find("{*}Header")), None, payload, time.time())]


class Consumer:
    """`answer` gives the HTTP status for each request. Only what was acknowledged is in `notes`."""

    def __init__(self, validate=lambda element: None, tls=None, address=("127.0.0.1", 0)):
        self.requests, self.notes, self.answer = [], [], lambda: 202
        self.location = None
        self._validate = validate
        consumer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                root = etree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
                consumer.requests.append((self.headers, root))
                if (status := consumer.answer()) < 300:
                    consumer.notes += notes_of_request(root)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                if consumer.location:
                    self.send_header("Location", consumer.location)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(address, Handler)
        self._server.handle_error = lambda *arguments: None  # The container hangs up when it pauses.
        self.port = self._server.server_address[1]
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{address[0]}:{self.port}/notify"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def wait(self, count):
        eventually(lambda: len(self.notes) >= count)
        return list(self.notes)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for _, root in self.requests:
            self._validate(root.find("{*}Body")[0])
