"""The runner's end of a connection to a container."""

import socket

from .wire import Decoder, Message, encode

_READ_BYTES = 32 << 10  # bounds a batch, so that a flood of starts does not hold up exits


class Client:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.connection = connection
        self.unsent = bytearray()
        self.gone = False
        self.said_bye = False
        self._decoder = Decoder()

    def receive(self) -> list[Message]:
        try:
            data = self.connection.recv(_READ_BYTES)
            self.gone = not data
            return self._decoder.feed(data)
        except BlockingIOError:
            return []
        except (OSError, ValueError):
            self.gone = True
            return []

    def send(self, message: Message) -> None:
        self.unsent += encode(message)

    def flush(self) -> None:
        try:
            if self.unsent:
                del self.unsent[: self.connection.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # its last requests may be unread, so leave it to `receive` to notice
