import base64
import codecs
import gzip
import os
import zlib

import pytest

from gridcontainer.soap import parse_request
from tests.container.wire import envelope

TEXT = "Zoë ½"
MESSAGE = envelope(f"<s:echo><s:text>{TEXT}</s:text></s:echo>")


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\r\n{MESSAGE}'


@pytest.mark.parametrize(
    ("data", "charset"),
    [
        (MESSAGE.encode(), None),
        (MESSAGE.encode(), '"UTF-8"'),
        (MESSAGE.encode("utf-8-sig"), "utf-8"),
        (MESSAGE.encode("utf-8-sig"), "iso-8859-1"),
        (MESSAGE.encode("utf-16"), "utf-16"),
        (MESSAGE.encode("utf-16"), "utf-8"),
        (codecs.BOM_UTF16_BE + declared("utf-16").encode("utf-16-be"), None),
        (MESSAGE.encode("utf-16-le"), "utf-16le"),
        (declared("UTF-16").encode("utf-16-be"), "utf-16be"),
        (declared("utf-8").encode("utf-16"), None),
        (declared("utf-16").encode(), "utf-8"),
        (declared("ISO-8859-1").encode("latin-1"), None),
        (declared("ISO-8859-1").encode("latin-1"), "utf-8"),
        (MESSAGE.encode("latin-1"), "ISO-8859-1"),
        (MESSAGE.encode("cp1252"), "windows-1252"),
        (MESSAGE.encode("ascii", "xmlcharrefreplace"), "us-ascii"),
        (MESSAGE.encode("utf-32"), None),
        (MESSAGE.encode("utf-32-be"), None),
        (MESSAGE.encode("utf-16-be"), "UCS-2"),
        (declared("Windows-1252").encode("cp1252"), None),
        (declared("Latin-9").encode("ascii", "xmlcharrefreplace"), None),
    ],
    ids=range(21),
)
def test_encodings(wire, data, charset):
    media_type = f"text/xml; charset={charset}" if charset else "text/xml"
    assert wire.post(data, headers={"Content-Type": media_type}).texts("text") == [TEXT]


@pytest.mark.parametrize(
    ("charset", "cause"),
    [
        ("klingon", "unknown character set 'klingon'"),
        ("\xe9", "unknown character set"),
        ("punycode", "unknown character set"),
        ("utf-8", "line 1"),
        ("us-ascii", "us-ascii, line 1"),
    ],
)
def test_bytes_that_cannot_be_read(wire, charset, cause):
    reply = wire.post(MESSAGE.encode("latin-1"), headers={"Content-Type": f'text/xml; charset="{charset}"'})
    assert reply.fault == "invalidRequestFault"
    assert cause in reply.reason


def test_text_survives_markup_comments_and_line_ends(wire):
    text = "<![CDATA[<&]]>]]&gt;<!-- gone -->&#13;\n\t <?gone too?>🐑"
    assert wire.send(f"<s:echo><s:text>{text}</s:text></s:echo>").texts("text") == ["<&]]>\r\n\t 🐑"]


LAUGHS = '<!ENTITY x0 "ha">' + "".join(f'<!ENTITY x{n} "{f"&x{n - 1};" * 10}">' for n in range(1, 8))


@pytest.mark.parametrize(
    ("doctype", "use"),
    [
        ("<!DOCTYPE e:Envelope>", ""),
        ('<!DOCTYPE e:Envelope SYSTEM "{file}">', ""),
        ('<!DOCTYPE e:Envelope [<!ENTITY x "text">]>', "&x;"),
        ('<!DOCTYPE e:Envelope [<!ENTITY x SYSTEM "{file}">]>', "&x;"),
        ('<!DOCTYPE e:Envelope [<!ENTITY % x SYSTEM "{file}"> %x;]>', ""),
        (f"<!DOCTYPE e:Envelope [{LAUGHS}]>", "&x7;"),
    ],
    ids=["bare", "external", "entity", "external entity", "parameter entity", "nested entities"],
)
def test_a_dtd_is_refused_and_nothing_it_names_is_opened(wire, tmp_path, doctype, use):
    os.mkfifo(tmp_path / "pipe")  # Opening it would block, and no reply would come.
    message = doctype.format(file=(tmp_path / "pipe").as_uri()) + MESSAGE.replace(TEXT, use)
    assert wire.post(message).reason == "a document type declaration is not allowed"
    assert wire.post(message.encode("utf-16")).fault == "invalidRequestFault"


def as_utf_7(text):
    """With no byte that looks like markup."""
    return b'<?xml version="1.0" encoding="UTF-7"?>+' + base64.b64encode(text.encode("utf-16-be")).rstrip(
        b"="
    )


def test_no_encoding_hides_a_dtd_or_depth(wire):
    dtd = "<!DOCTYPE a [<!BROKEN>]><a/>"  # A parser that saw it would have another complaint.
    looks_like_its_end = "<!-- \u2d2d\u3c3e -->"
    for data in as_utf_7(dtd), (looks_like_its_end + dtd).encode("utf-16"):
        assert wire.post(data).reason == "a document type declaration is not allowed"
    assert wire.post(as_utf_7(MESSAGE)).texts("text") == [TEXT]
    assert "xml_depth" in wire.post(as_utf_7(envelope(headers="<s:a>" * 300 + "</s:a>" * 300))).reason


def test_an_undeclared_entity_is_refused(wire):
    assert "Entity 'nbsp' not defined" in wire.post(MESSAGE.replace(TEXT, "&nbsp;")).reason


@pytest.mark.parametrize(("depth", "accepted"), [(100, True), (101, False), (100_000, False)])
def test_the_depth_limit(wire, depth, accepted):
    reply = wire.send(headers="<s:a>" * (depth - 2) + "</s:a>" * (depth - 2))
    if accepted:
        assert reply.texts("text") == ["hello"]
    else:
        assert reply.fault == "limitExceededFault"
        assert reply.reason == "elements are nested past the limit of 100 levels (limits.xml_depth)"


def test_the_size_limit_holds_however_the_message_is_sent(wire):
    limit = 8 * 2**20
    fits = MESSAGE.encode().ljust(limit)
    assert wire.post(fits).texts("text") == [TEXT]
    assert wire.post(gzip.compress(fits, 1), headers={"Content-Encoding": "gzip"}).texts("text") == [TEXT]
    for reply in (
        wire.post(fits + b" "),
        wire.post(iter([fits, b" "])),
        wire.post(gzip.compress(fits + b" ", 1), headers={"Content-Encoding": "gzip"}),
    ):
        assert reply.fault == "limitExceededFault"
        assert "8,388,608 bytes" in reply.reason


def test_a_gzip_stream_that_was_never_closed_passes_for_a_message_but_not_for_a_file(wire):
    packer, headers = zlib.compressobj(wbits=31), {"Content-Encoding": "gzip"}
    data = packer.compress(MESSAGE.encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
    assert wire.post(data, headers=headers).texts("text") == [TEXT]
    assert "not well-formed" in wire.post(data[:-20], headers=headers).reason
    assert b"cut short" in wire.http("PUT", "/services/Shelf/files/unclosed", data, headers).body


def raw_deflate(data):
    return zlib.compress(data)[2:-4]


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("GZIP", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:100]) + gzip.compress(data[100:])),
        ("deflate", zlib.compress),
        ("deflate", raw_deflate),
        ("UTF-8", bytes),
    ],
)
def test_a_message_or_a_file_may_be_compressed(wire, encoding, pack):
    data, headers = MESSAGE.encode().ljust(2**19), {"Content-Encoding": encoding}
    assert wire.post(pack(data), headers=headers).texts("text") == [TEXT]
    assert wire.http("PUT", "/services/Shelf/files/packed", pack(data), headers).status == 201
    assert wire.http("GET", "/services/Shelf/files/packed").body == data


@pytest.mark.parametrize(
    ("encoding", "data", "cause"),
    [
        ("gzip", b"nope", "not valid gzip"),
        ("deflate", zlib.compress(b"<a/>")[:-2], "cut short"),
        ("br", b"nope", "gzip or deflate"),
    ],
)
def test_bad_compression_is_named(wire, encoding, data, cause):
    assert cause in wire.post(data, headers={"Content-Encoding": encoding}).reason


def test_the_tag_limit(wire):
    assert wire.post(b"<" * 4_000_001).reason.endswith(
        "limit of 4,000,000 tags or attributes (limits.xml_nodes)"
    )


@pytest.mark.parametrize("charset", [None, "utf-8", "UTF-8", "utf-16", "iso-8859-1"])
@pytest.mark.parametrize("label", ["UTF-8", "utf-8"])
def test_the_usual_declaration_is_read_as_any_other_spelling_of_it(label, charset):
    usual = f'<?xml version="1.0" encoding="{label}"?><a>é</a>'.encode()
    assert parse_request(usual, charset).text == parse_request(usual.replace(b'"', b"'"), charset).text
