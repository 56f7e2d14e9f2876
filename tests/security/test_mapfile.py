import re

import pytest

from gridcontainer.security import Identity
from gridcontainer.security.mapfile import Mapfile
from gridcontainer.settings import SettingsError
from gridcontainer.soap import NotAuthorized
from tests.container.wire import envelope
from tests.pki import ALICE
from tests.pool import eventually
from tests.security.signing import ASK, SigningSite

BOTH_FORMATS = r"""
# Globus
"/O=Grid/CN=Zoë \"Z\" Smith" zoe,other  # The first name counts.
/O=Grid/CN=bare bare@example.org
"/O=Grid/CN=Old/Email=old@example.org" old

# HTCondor
GSI "/O=Grid/CN=Quoted Name" quoted
SSL /^\/O=Grid\/OU=(\w+)\/CN=(\w+)$/i \2.\1@example.org
scitokens https://issuer.example.org,7 seven
KERBEROS /^(.*)@(.*)$/ \1@\2
"""
NAMES = {
    ("SSL", '/O=Grid/CN=Zoë "Z" Smith'): "zoe",
    ("SSL", "/O=Grid/CN=bare"): "bare@example.org",
    ("SSL", "/O=Grid/CN=bare/CN=more"): None,
    ("SSL", "/O=Grid/CN=Old/emailAddress=old@example.org"): "old",
    ("SSL", "/O=Grid/CN=Quoted Name"): "quoted",
    ("SSL", "/o=grid/OU=physics/CN=ann"): "ann.physics@example.org",
    ("SCITOKENS", "https://issuer.example.org,7"): "seven",
    ("SCITOKENS", "/O=Grid/CN=bare"): None,
    ("IDTOKENS", "/O=Grid/OU=physics/CN=ann"): None,
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "map").write_bytes(text.encode(encoding))
        mapfile = Mapfile(tmp_path / "map")
        return lambda subject, method="SSL": mapfile.user_for(Identity(method, subject))

    return read


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), (" \r\n\t", "utf-8-sig"), ("\r\n", "utf-16"), ("\r", "latin-1")]
)
def test_both_formats_however_the_file_was_saved(read, ending, encoding):
    user = read(BOTH_FORMATS.replace("\n", ending), encoding)
    assert {(method, subject): user(subject, method) for method, subject in NAMES} == NAMES


def test_the_first_line_that_matches_decides(read):
    user = read('"/CN=a" first\nSSL /CN=[ab]/ pattern\n"/CN=a" again\n"/CN=b" late\n"/CN=c" c\nSSL /./ rest')
    assert [user(f"/CN={name}") for name in "abcd"] == ["first", "pattern", "c", "rest"]


def test_includes_are_read_in_place_and_a_folder_in_order(read, tmp_path):
    (folder := tmp_path / "map.d").mkdir()
    for name in "20", "10", ".10", "05~", "05.dpkg-old":
        (folder / name).write_text(f'"/CN=a" from{name}\n"/CN={name}" listed')
    (tmp_path / "one").write_text('"/CN=b" one')
    user = read('@include map.d\n@INCLUDE "one"\nSSL /./ rest')
    assert [user(f"/CN={name}") for name in ("a", "b", "20", "05~")] == ["from10", "one", "listed", "rest"]


def test_a_subject_cannot_choose_its_domain(read):
    user = read("SSL /^.CN=(.*)$/ \\1\nSSL /^.O=(.*)$/ \\1@guests.example.org\nSSL /./ rest")
    assert (user("/CN=ann"), user("/O=ann")) == ("ann", "ann@guests.example.org")
    for subject in "/CN=admin@example.org", "/O=admin@example.org":
        with pytest.raises(NotAuthorized, match="may not choose its domain"):
            user(subject)


def test_a_pattern_that_takes_too_long_refuses(read):
    with pytest.raises(NotAuthorized, match="too slow"):
        read("SSL /^(a|aa)+$/ slow")("a" * 200 + "!")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"/CN=a b', "a quote is not closed"),
        ('"/CN=a"', 'expected "DN" USER'),
        ("/CN=a b user", "with the DN in quotes"),
        ('"/CN=a" .pool', "pool accounts"),
        ('"/CN=a" a@b@c', "a@b@c is not"),
        ("SSL", "expected METHOD SUBJECT USER"),
        ("SSL a b c", "with the subject in quotes"),
        ("SLL a b", "the method SLL is not one of"),
        ("SSL /O=Grid/CN=a user", "put a plain DN in"),
        ("SSL /(/ user", "the pattern is not valid"),
        ("SSL /a/x user", "the only flag"),
        (r"SSL /(a)/ \2", "a group that the pattern does not have"),
        (r"SSL /(.*)@(.*)/ \1@\2", "choose its own domain"),
        (r"SSL /(.*)/ user@\1.example.org", "choose its own domain"),
        ("@include", "needs a file or folder"),
        ("@include map", "cannot be in an included file"),
        ("@include absent", "absent: No such file"),
    ],
)
def test_an_error_names_its_line(read, tmp_path, line, cause):
    with pytest.raises(SettingsError, match=f"^{re.escape(str(tmp_path))}/map:3: .*{re.escape(cause)}"):
        read(f'"/CN=fine" fine\n\n{line}\n')


def test_a_running_container_follows_the_file_and_keeps_the_last_good_one(pool, tmp_path):
    site = SigningSite(pool, tmp_path, "[container]\nservices = []")

    def admitted():
        return site.post(envelope(ASK), certificate=site.alice).status == 200

    assert admitted()
    pool.write("more", '"/CN=unfinished')
    pool.write("grid-mapfile", "@include more")
    eventually(lambda: admitted() and "more:1: a quote is not closed" in pool.home.log.read_text())
    pool.write("more", "")
    eventually(lambda: not admitted())
    pool.write("more", f'"{ALICE}" alice@example.org')
    eventually(admitted)
