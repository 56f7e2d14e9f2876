"""Consumers that answer oddly, and changes that come at awkward moments."""

import base64
import contextlib
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcontainer.soap import CORE
from tests.container.notification.support import expression
from tests.pool import eventually

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    ("answer", "then"),
    [
        (OK + b"Content-Length: 10\r\n\r\n", "hangs up"),
        (OK + b"Content-Length: 10\r\n\r\n", "waits"),
        (b"HTTP/1.0 200 OK\r\n\r\n", "waits"),
        (b"HTTP/1.0 200 OK\r\n\r\n", "goes on"),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", "hangs up"),
    ],
)
def test_the_status_acknowledges_whatever_follows_it(subscriber, answer, then):
    requests = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            request = b""
            while not request.endswith(b"Envelope>") and (data := self.request.recv(65536)):
                request += data
            requests.append(request)
            with contextlib.suppress(OSError):
                self.request.sendall(answer)
                for _ in range(10_000 if then == "goes on" else 0):
                    self.request.sendall(b" " * 65536)
                if then == "waits":
                    self.request.recv(1)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        subscription = subscriber.subscribe(f"http://127.0.0.1:{server.server_address[1]}/")
        try:
            subscriber.announce("a")
            (note,) = subscriber.pull(subscription)
            progress = CORE["acknowledgedSequence"]
            eventually(lambda: subscriber.wire.data(subscription, progress, int)[0] >= note.sequence)
        finally:
            server.shutdown()
    assert len(requests) == 1


@pytest.mark.parametrize("paused", [False, True])
def test_a_waiting_pull_learns_at_once_that_its_subscription_has_ended(subscriber, paused):
    subscription = subscriber.subscribe()
    if paused:
        subscriber.tell(subscription, "PauseSubscription")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(subscriber.pull_reply, subscription, wait=60)
        subscriber.pull(subscription, wait=0.1)
        subscriber.tell(subscription, "Unsubscribe")
        assert waiting.result().fault == "fault/ServiceHasTerminatedFaultType"


def test_a_group_that_forgets_its_entries_tells_of_a_gap(subscriber):
    subscription = subscriber.subscribe(to="Club")
    for verb in "stop", "start":
        subscriber.wire.pool.cli("master", verb, "Club")
    (gap,) = subscriber.pull(subscription)
    assert (gap.name, "started again" in gap.text("reason")) == ("Gap", True)
    assert subscriber.pull(subscription, gap.sequence) == []


def test_a_constraint_on_a_change_reads_the_new_values(subscriber, counter):
    subscription = subscriber.subscribe(
        filters=expression("NewValues.value > OldValues.value", "ClassAd", "MessageContent"), to=counter
    )
    for by in 5, -1, 2:
        subscriber.wire.send(f"<s:increment><s:by>{by}</s:by></s:increment>", counter)
    assert [note.text("NewValues/value") for note in subscriber.pull(subscription)] == ["5", "6"]


def test_credentials_may_have_any_characters(subscriber, consumer):
    subscriber.subscribe(consumer.url.replace("//", "//zoë:€%2F@"))
    subscriber.announce("a")
    consumer.wait(1)
    assert base64.b64decode(consumer.requests[0][0]["Authorization"].split()[1]).decode() == "zoë:€/"
