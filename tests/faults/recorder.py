"""A consumer that writes down all it is sent, and that hangs, unanswered, at given counts of events.

Usage: recorder.py LISTENING_DESCRIPTOR FILE COUNT...
"""

import socket
import sys
import threading
import xml.etree.ElementTree as ElementTree
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

record, stops = Path(sys.argv[2]), list(map(int, sys.argv[3:]))
seen = set(record.read_text().splitlines())
turn = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        root = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        lines = [" ".join(child.text for child in event[:3]) for event in root.iterfind(".//{*}JobEvent")]
        with turn:
            before = len(seen)
            seen.update(lines)
            with record.open("a") as file:
                file.write("".join(f"{line}\n" for line in lines))
        if any(before < stop <= len(seen) for stop in stops):
            print("hanging", flush=True)
            threading.Event().wait()
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
server.socket = socket.socket(fileno=int(sys.argv[1]))
server.serve_forever()
