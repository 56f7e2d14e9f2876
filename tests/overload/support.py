"""Clients that misbehave, on plain sockets."""

import contextlib
import http.client
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from gridcontainer.client import Client
from gridcontainer.soap import LimitExceeded


def head_of(token, length, target="POST /services/Scheduler"):
    return (
        f"{target} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: text/xml\r\nContent-Length: {length}\r\n\r\n"
    ).encode()


def post(token, body):
    return head_of(token, len(body)) + body


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


def has_news(connection):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


def is_cut(connection):
    poller = select.poll()
    poller.register(connection, select.POLLRDHUP)
    return bool(poller.poll(0))


class Crowd:
    def __init__(self, pool):
        self.pool, self.connections = pool, []

    def open(self, sending=b"", *, receive_buffer=None):
        self.connections.append(connection := socket.socket())
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        connection.settimeout(30)
        connection.connect(("127.0.0.1", urlsplit(self.pool.url).port))
        with contextlib.suppress(ConnectionError):
            connection.sendall(sending)
        return connection

    def close(self):
        while self.connections:
            self.connections.pop().close()

    def metric(self, name):
        with contextlib.closing(Client(home=self.pool.home)) as client:
            lines = b"".join(client.get("/metrics")).decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"gridcontainer_{name} "))

    def dropped(self, cause):
        return self.metric(f'connections_dropped_total{{cause="{cause}"}}')


def granted_at_once(count, action, quota):
    """How many of so many, made together, get past that quota. `action` is given the number of each."""

    def attempt(number):
        try:
            action(number)
        except LimitExceeded as fault:
            if f"quotas.{quota}" in str(fault):
                return False
            raise
        return True

    with ThreadPoolExecutor(count) as threads:
        return sum(threads.map(attempt, range(count)))
