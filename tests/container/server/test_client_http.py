"""The client, against answers that a front-end server or a stranger might give."""

import contextlib
import socket
import threading

import pytest

from gridcontainer.client import Client, Unreachable
from gridcontainer.soap import NotFound
from tests.pool import eventually

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: Chunked\r\n\r\n"
WHOLE = OK + b"content-LENGTH: 5\r\n\r\nhello"


@contextlib.contextmanager
def answering(answer, *, closes):
    """A client, and the requests that arrived on each connection. They end with b"" once it is closed."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, contextlib.suppress(OSError):
                    heard.append([])
                    while request := connection.recv(2**16):
                        heard[-1].append(request)
                        connection.sendall(answer)
                        if closes:
                            break
                heard[-1].append(b"")

    heard = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with contextlib.closing(Client(url=f"http://127.0.0.1:{listener.getsockname()[1]}/front")) as client:
            yield client, heard
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("answer", "closes", "connections"),
    [
        (WHOLE, False, 1),
        (WHOLE + b"\r\n", False, 1),
        (WHOLE.replace(b"\r", b""), False, 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + WHOLE, False, 1),
        (CHUNKED + b"2;note=x\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: x\r\n\r\n", False, 1),
        (b"HTTP/1.1 103 Early Hints\r\nContent-Length: 9\r\nConnection: close\r\n\r\n" * 2 + WHOLE, False, 1),
        (
            WHOLE.replace(OK, OK + b"Content-Length:5 \r\nEmpty:\r\nno colon\r\nA: \xe9\r\n folded\r\n"),
            False,
            1,
        ),
        (WHOLE.replace(OK, OK + b"Transfer-Encoding: identity\r\n"), False, 1),
        (CHUNKED.replace(OK, OK + b"Content-Length: 1\r\n") + b"05\r\nhello\r\n0\r\n\r\n", False, 1),
        (WHOLE.replace(OK, OK + b"Connection: keep-alive\r\nConnection: close\r\n"), False, 2),
        (WHOLE.replace(OK, OK + b"Connection: Close\r\n"), False, 2),
        (WHOLE.replace(b"1.1 200 OK", b"1.0 200"), False, 2),
        (OK + b"\r\nhello", True, 2),
    ],
)
def test_each_way_to_end_a_body_is_read_and_the_connection_kept_if_it_can_be(answer, closes, connections):
    with answering(answer, closes=closes) as (client, heard):
        assert (client.ask("/a"), b"".join(client.get("/b"))) == (b"hello", b"hello")
        assert len(heard) == connections


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"", "did not answer: it closed"),
        (b"SSH-2.0-OpenSSH\r\n", "does not speak HTTP"),
        (OK + b"Content-Le", "no end"),
        (OK + b"A: " + b"a" * 2**16 + b"\r\n\r\n", "no end"),
        (OK + b"A: a\r\n" * 101, "more than 100 headers"),
        (OK + b"Content-Length: -1\r\n\r\n", "not a Content-Length"),
        (WHOLE.replace(OK, OK + b"Content-Length: 2\r\n"), "'2, 5' is not a Content-Length"),
        (OK + b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n", "not a Content-Length"),
        (OK + b"Content-Length: " + b"9" * 19 + b"\r\n\r\nhello", "bytes are missing"),
        (CHUNKED.replace(b"Chunked", b"gzip, chunked") + b"0\r\n\r\n", "not a Transfer-Encoding"),
        (b"HTTP/1.1 100 Continue\r\n\r\n", "it closed"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 101 + WHOLE, "more than 100 interim"),
        (CHUNKED + b"f" * 15 + b"\r\nhello", "bytes are missing"),
        (CHUNKED + b"f" * 16 + b"\r\n", "not the size of a chunk"),
        (CHUNKED + b"2\r\nhe\r\n0\r\n", "cut short"),
        (WHOLE[:-2], "cut short.*2 bytes are missing"),
        (CHUNKED + b"2\r\nhe\r\n", "cut short"),
        (CHUNKED + b"2\r\nhello\r\n0\r\n\r\n", "longer than it says"),
        (CHUNKED + b"-2\r\n", "not the size of a chunk"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_answer_is_never_taken_for_a_whole_one(answer, cause):
    with answering(answer, closes=True) as (client, _), pytest.raises(Unreachable, match=cause):
        client.ask("/a")


def test_a_connection_that_the_other_side_has_closed_is_not_used_again():
    with answering(WHOLE, closes=True) as (client, heard):
        for _ in range(2):
            assert client.ask("/a") == b"hello"
            eventually(lambda: heard[-1][-1] == b"")
        assert len(heard) == 2


def test_a_body_that_was_left_unread_is_not_taken_for_the_next_answer():
    body = WHOLE * 2**16
    with answering(OK + b"Content-Length: %d\r\n\r\n" % len(body) + body, closes=False) as (client, heard):
        with contextlib.closing(client.get("/a")) as blocks:
            next(blocks)
        assert client.ask("/a") == body
        assert len(heard) == 2


def test_a_refusal_is_heard_though_the_request_could_not_be_sent_to_its_end():
    refusal = b"HTTP/1.1 404 Not Found\r\nContent-Length: 7\r\n\r\nno room"
    with answering(refusal, closes=True) as (client, _), pytest.raises(NotFound, match="no room"):
        client.upload("Shelf", "a", 2**26, lambda: [bytes(2**20)] * 64)


def test_a_call_goes_in_one_piece_and_nothing_can_add_a_header():
    with answering(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n", closes=False) as (client, heard):
        client.post("Shelf", b"<a/>")
        url = client.endpoint()[0]
        with pytest.raises(Unreachable, match="cannot be the path"):
            client.ask("/a b")
        with pytest.raises(ValueError, match="Authorization header cannot hold a line break"):
            Client(url=url, token="a\r\nB: c").ask("/a")
    (request,) = (request for requests in heard for request in requests if request)
    assert request.startswith(
        f"POST /front/services/Shelf HTTP/1.1\r\nHost: {url.split('/')[2]}\r\n".encode()
    )
    assert request.endswith(b"Content-Length: 4\r\n\r\n<a/>")
