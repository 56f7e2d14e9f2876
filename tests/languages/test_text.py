import codecs

import pytest

from gridcondor.languages import InputError, InputWarning, decode_text
from tests.languages.support import expand, refusal, warnings

CLEAN = "# caf\u00e9\nexecutable = d\u00e9j\u00e0 vu/run\narguments = a \\\n  b\nqueue 2\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode().replace("caf\u00e9".encode(), b"caf\xe9"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert decode_text(saved, "job.sub") == CLEAN


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.rstrip(),
        CLEAN.replace(" = ", "\t=\t"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("executable", "  EXECUTABLE").replace("queue", "Queue"),
    ],
)
def test_layout_and_letter_case_do_not_matter(typed):
    assert expand(typed) == expand(CLEAN)


def test_windows_curly_quotes_are_decoded_so_that_they_can_be_named():
    assert decode_text(b"\x93a\x94", "job.sub") == "\u201ca\u201d"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\n\x7fELF\0\0", "job.sub:2: this is not a text file"),
        (b"\xff\xfea", "job.sub:1: this is not valid UTF-16"),
    ],
)
def test_other_bytes_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        decode_text(data, "job.sub")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("arguments = \u201ca b\u201d", "curly quote (U+201C)"),
        ("+Site = \u201cnorth\u201d", "curly quote"),
        ("requirements = OpSys == \u2018LINUX\u2019", "curly quote (U+2018)"),
        ("output\u00a0= out", "non-breaking space (U+00A0)"),
        ("output =\u00a0out", "non-breaking space"),
        ("request_memory = 2\u00a0GB", "non-breaking space"),
        ("queue\u00a02", "non-breaking space"),
    ],
)
def test_pasted_characters_are_named_in_the_error(line, named):
    error = refusal(line)
    assert error.line == 2
    assert named in error.cause


def test_a_pasted_character_that_may_be_meant_is_a_warning():
    (message,) = warnings("arguments = \u2013verbose")
    assert "typographic dash" in message


def test_messages_start_with_the_file_and_line():
    assert str(InputError("a.sub", 3, "no")) == "a.sub:3: no"
    assert str(InputWarning("a.sub", 3, "hm")) == "a.sub:3: warning: hm"
