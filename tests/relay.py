"""A TCP relay in front of a container, which a test can cut."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class Relay:
    """`sent` is all that clients have sent. Replies are lost after a request that holds `lose_reply_to`."""

    def __init__(self, url):
        target = urlsplit(url)
        self._target = (target.hostname, target.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.sent = b""
        self.lose_reply_to = None
        self.replies_lost = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server, doomed = socket.create_connection(self._target), threading.Event()
                self._sockets += [client, server]
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(client, server, doomed), daemon=True).start()

    def _requests(self, client, server, doomed):
        seen = b""
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                seen = seen[-100:] + data
                if self.lose_reply_to and self.lose_reply_to in seen:
                    self.lose_reply_to = None
                    doomed.set()
                server.sendall(data)
                self.sent += data
        _cut(client, server)

    def _replies(self, client, server, doomed):
        with contextlib.suppress(OSError):
            while data := server.recv(65536):
                if doomed.is_set():
                    self.replies_lost += 1
                    break
                client.sendall(data)
        _cut(client, server)

    def cut(self):
        """Cut every connection that is open now."""
        _cut(*self._sockets)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _cut(self._listener, *self._sockets)
        for end in (self._listener, *self._sockets):
            end.close()


def _cut(*sockets):
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
