import base64
import hashlib
import http.client
import socket
from urllib.parse import urlsplit

import pytest

from gridcontainer.client import Unreachable
from gridcontainer.messages import ogsi
from gridcontainer.soap import NotFound
from tests.container.sample.messages import BelowZero, Count, Relay
from tests.container.wire import SERVICES, envelope

DATA = bytes(range(256)) * 8


def addresses(wire, host):
    """Every base address that a WSDL, a reference and the Registry give to a caller of this host."""
    wsdl = wire.http("GET", "/services/Registry?wsdl", headers={"Host": host})
    created = wire.post(envelope("<ogsi:createService/>"), headers={"Host": host})
    listing = envelope("<gc:listServices><gc:persistentOnly>1</gc:persistentOnly></gc:listServices>")
    found = [
        *wsdl.root.xpath("//@location | //@schemaLocation"),
        *created.root.xpath("//@location"),
        *wire.post(listing, "Registry", {"Host": host}).texts("url"),
    ]
    return {url.replace("/schemas/", "/services/").partition("/services/")[0] for url in found}


def test_addresses_follow_each_request(wire):
    for host in "localhost:1234", "127.0.0.1:1234", "[::1]:1234", "tunnel.example":
        assert addresses(wire, host) == {f"http://{host}"}
    assert addresses(wire, 'a"><b/c') == {wire.pool.url}


def test_a_public_url_overrides_the_host_and_forced_soap_ignores_it(own):
    own.pool.configure(SERVICES + 'public_url = "https://grid.invalid/pool/"\nforce_soap = true')
    assert addresses(own.up(), "localhost:1234") == {"https://grid.invalid/pool"}
    assert own.post(envelope(), headers={"Origin": "https://grid.invalid"}).status == 200
    check_calls_between_services(own, direct=False)


def test_calls_between_services_are_direct_by_default(wire):
    check_calls_between_services(wire, direct=True)


def check_calls_between_services(wire, direct):
    (handle,) = wire.counter(start=1).handles
    client = wire.pool.client
    assert client.call("CounterFactory", Relay(handle, 2)) == Count(3, direct)
    with pytest.raises(BelowZero, match="3 is less than 4"):
        client.call("CounterFactory", Relay(handle, -4))
    client.call(handle, ogsi.Destroy())
    with pytest.raises(ogsi.ServiceHasTerminated):
        client.call("CounterFactory", Relay(handle, 1))
    with pytest.raises(ogsi.NoReferencesAvailable, match="not of this pool"):
        client.call("CounterFactory", Relay("gsh://stranger/Counter/1", 1))


def test_files_go_up_and_come_down_with_their_digest(wire):
    client, name = wire.pool.client, "a folder/é?#%2F{x}.bin"
    client.upload("Shelf", name, len(DATA), lambda: [DATA[:100], DATA[100:]])
    assert b"".join(client.download("Shelf", name)) == DATA
    wire.http("PUT", "/services/Shelf/files/data", DATA)
    head = wire.http("HEAD", "/services/Shelf/files/data")
    assert head.headers["Content-Length"] == "2048"
    assert (
        head.headers["Repr-Digest"] == f"sha-256=:{base64.b64encode(hashlib.sha256(DATA).digest()).decode()}:"
    )
    with pytest.raises(NotFound, match="no file absent"):
        next(client.download("Shelf", "absent"))
    with pytest.raises(NotFound, match="Registry serves no files"):
        client.upload("Registry", "data", 0, list)


@pytest.mark.parametrize(
    ("wanted", "status", "expected"),
    [
        ("bytes=10-19", 206, DATA[10:20]),
        ("bytes=2000-9999", 206, DATA[2000:]),
        ("bytes=-5", 206, DATA[-5:]),
        ("bytes=2048-", 416, None),
        ("bytes=1-2,5-6", 400, None),
    ],
    ids=range(5),
)
def test_ranges(wire, wanted, status, expected):
    wire.http("PUT", "/services/Shelf/files/data", DATA)
    reply = wire.http("GET", "/services/Shelf/files/data", headers={"Range": wanted})
    assert (reply.status, reply.body if status == 206 else None) == (status, expected)


def test_a_download_that_fails_midway_is_cut_short_and_not_padded(wire):
    wire.http("PUT", "/services/Shelf/files/damaged", DATA[:20])
    with pytest.raises(http.client.IncompleteRead) as caught:
        wire.http("GET", "/services/Shelf/files/damaged")
    assert caught.value.partial == DATA[:10]
    with pytest.raises(Unreachable, match="cut short"):
        list(wire.pool.client.download("Shelf", "damaged"))


def test_broken_http_harms_nothing_and_leaves_no_traceback(wire):
    url = urlsplit(wire.pool.url)
    head = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {wire.pool.token}\r\n".encode()
    for data in [
        b"\x16\x03\x01\x02\x00 a TLS greeting\r\n\r\n",
        b"GET /" + b"x" * 10_000 + b" HTTP/1.1\r\n\r\n",
        b"POST /services/Registry " + head + b"Content-Length: 100\r\n\r\n<half",
        b"POST /services/Registry " + head + b"Transfer-Encoding: chunked\r\n\r\nnonsense\r\n",
        b"POST /services/Registry " + head + b"Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnope",
        b"PUT /services/Shelf/files/half " + head + b"Content-Length: 100\r\n\r\nhalf",
    ]:
        with socket.create_connection((url.hostname, url.port), timeout=15) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            assert connection.makefile("rb").read()[9:10] != b"2"
    assert wire.http("GET", "/services/Shelf/files/half").status == 404
    assert "Traceback" not in wire.pool.home.log.read_text()
