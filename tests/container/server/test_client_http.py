"""The client, against answers that a front-end server or a stranger might give."""

import contextlib
import socket
import threading

import pytest

from gridcontainer.client import Client, Unreachable

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: Chunked\r\n\r\n"
WHOLE = OK + b"content-LENGTH: 5\r\n\r\nhello"


@contextlib.contextmanager
def answering(answer, *, closes):
    """A client, and the requests that arrived on each connection."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    heard.append([])
                    while request := connection.recv(2**16):
                        heard[-1].append(request)
                        connection.sendall(answer)
                        if closes:
                            break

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


def test_a_call_goes_in_one_piece_and_nothing_can_add_a_header():
    with answering(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n", closes=False) as (client, heard):
        client.post("Shelf", b"<a/>")
        url = client.endpoint()[0]
        with pytest.raises(Unreachable, match="cannot be the path"):
            client.ask("/a b")
        with pytest.raises(ValueError, match="Authorization header cannot hold a line break"):
            Client(url=url, token="a\r\nB: c").ask("/a")
    ((request,),) = filter(None, heard)
    assert request.startswith(
        f"POST /front/services/Shelf HTTP/1.1\r\nHost: {url.split('/')[2]}\r\n".encode()
    )
    assert request.endswith(b"Content-Length: 4\r\n\r\n<a/>")
