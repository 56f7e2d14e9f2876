"""The chain verifier, with no sockets."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from hypothesis import given
from hypothesis import strategies as st

from gridcontainer.security import pki
from gridcontainer.security.pki._proxies import INHERIT_ALL, PROXY_CERT_INFO, ProxyInfo, draft, key_usage
from gridcontainer.soap import NotAuthorized
from tests.pki import ALICE, HOUR, Grid, forged, key
from tests.pool import eventually

FULL = ProxyInfo(INHERIT_ALL).extension()
CA = x509.BasicConstraints(ca=True, path_length=None)
FOR_MAIL = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.EMAIL_PROTECTION])


@pytest.fixture
def grid(tmp_path):
    return Grid(tmp_path)


@pytest.fixture
def alice(grid):
    return grid.user("alice")


def refusal(credential, grid):
    with pytest.raises(NotAuthorized) as caught:
        pki.verify_chain(credential.chain, grid.trust)
    return caught.value.description


def signer(grid):
    return pki.Credential((grid.authority.certificate,), key("Test's CA"))


def test_a_proxy_of_a_proxy_stands_for_the_user_until_the_first_expiry(grid, alice):
    first = grid.proxy(alice, HOUR)
    identity = pki.verify_chain(grid.proxy(first, 5 * HOUR).chain, grid.trust)
    assert (identity.method, identity.subject, identity.limited) == ("SSL", ALICE, False)
    assert identity.expires == first.certificate.not_valid_after_utc.timestamp()
    assert pki.verify_chain(alice.chain, grid.trust).subject == ALICE


def test_certificates_that_are_not_on_the_path_count_for_nothing(grid, alice):
    proxy = grid.proxy(alice)
    chain = (proxy.certificate, grid.user("root").certificate, alice.certificate)
    assert pki.verify_chain(chain, grid.trust).subject == ALICE


def test_what_descends_from_a_limited_proxy_is_limited(grid, alice):
    limited = grid.proxy(alice, limited=True)
    full = forged(limited, pki.slash_form(limited.certificate.subject) + "/CN=1", FULL)
    for credential in (limited, grid.proxy(limited), full):
        assert pki.verify_chain(credential.chain, grid.trust).limited


def test_a_path_length_is_respected(grid, alice):
    last = grid.proxy(grid.proxy(alice, path_length=1))
    assert pki.verify_chain(last.chain, grid.trust).subject == ALICE
    with pytest.raises(pki.BadCredential, match="allows no further proxy"):
        grid.proxy(last)
    beyond = forged(last, pki.slash_form(last.certificate.subject) + "/CN=1", FULL)
    assert "than its path length allows" in refusal(beyond, grid)


@pytest.mark.parametrize(
    ("subject", "extensions", "cause"),
    [
        ("/O=Test/OU=Users/CN=bob/CN=1", [FULL], "is misnamed"),
        (ALICE + "/CN=1/CN=2", [FULL], "is misnamed"),
        (ALICE + "/OU=1", [FULL], "is misnamed"),
        ("/O=Test/OU=Users/CN=bob", [], "not an RFC 3820 proxy"),
        (ALICE + "/CN=proxy", [], "not an RFC 3820 proxy"),
        (ALICE + "/CN=1", [FULL, CA], "is refused|without the certificate"),
        (ALICE + "/CN=1", [ProxyInfo(bytes.fromhex("2b06010505071502")).extension()], "is independent"),
        (ALICE + "/CN=1", [FULL, key_usage("key_encipherment")], "not issued for authentication"),
        (ALICE + "/CN=1", [FULL, FOR_MAIL], "not issued for authentication"),
        (ALICE + "/CN=1", [ProxyInfo(INHERIT_ALL, -1).extension()], "path length|is refused"),
        (ALICE + "/CN=1", [ProxyInfo(bytes.fromhex("2a0304")).extension()], "restricted by a policy"),
        (ALICE + "/CN=1", [x509.UnrecognizedExtension(PROXY_CERT_INFO, b"\x30")], "is refused|without the"),
        (
            ALICE + "/CN=1",
            [FULL, x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3"), b"\x05\x00")],
            "unhandled critical extension",
        ),
    ],
)
def test_a_user_can_sign_nothing_but_a_proper_proxy(grid, alice, subject, extensions, cause):
    with pytest.raises(NotAuthorized, match=cause):
        pki.verify_chain(forged(alice, subject, *extensions).chain, grid.trust)


def test_a_proxys_extension_must_be_critical(grid, alice):
    name, public = pki.parse_dn(ALICE + "/CN=1"), key("proxy").public_key()
    builder = draft(name, alice.certificate.subject, public, 1, time.time() + HOUR)
    proxy = builder.add_extension(FULL, critical=False).sign(alice.key, hashes.SHA256())
    assert "marked critical" in refusal(pki.Credential((proxy, *alice.chain), key("proxy")), grid)


def test_a_roots_key_must_be_strong_too(grid, tmp_path):
    weak = pki.Authority.create(tmp_path / "weak", pki.parse_dn("/CN=Weak"), pki.new_key(1024), HOUR)
    weak.publish(grid.folder)
    certificate = weak.issue(pki.parse_dn(ALICE), key("user").public_key(), HOUR)
    assert "/CN=Weak has a key of 1024 bits" in refusal(pki.Credential((certificate,), key("user")), grid)


def test_each_refusal_names_its_cause(grid, alice, tmp_path):
    assert "expired at" in refusal(grid.proxy(alice, -1), grid)
    assert f"the certificate of {ALICE} expired at" in refusal(grid.user("alice", -1), grid)
    assert "is not valid until" in refusal(forged(alice, ALICE + "/CN=1", FULL, start=600), grid)
    other = Grid(tmp_path, "Other")
    assert "/O=Other/CN=CA, which is not a trusted CA" in refusal(other.proxy(other.user("alice")), grid)
    alone = pki.Credential(grid.proxy(alice).chain[:1], key("proxy"))
    assert "comes without the certificate of its issuer" in refusal(alone, grid)
    assert "signature failure" in refusal(forged(alice, ALICE + "/CN=1", FULL, signed_by=key("host")), grid)
    assert "is a CA's" in refusal(signer(grid), grid)
    assert "not issued for authentication" in refusal(forged(signer(grid), ALICE, FOR_MAIL), grid)
    assert "1024 bits" in refusal(forged(alice, ALICE + "/CN=1", FULL, own_key=pki.new_key(1024)), grid)
    below = forged(forged(signer(grid), "/CN=Sub", CA), ALICE)
    assert "path length constraint" in refusal(below, grid)
    assert "from 1 to 16" in refusal(pki.Credential(alice.chain * 17, alice.key), grid)


def test_a_ca_with_the_name_of_a_trusted_one_is_not_it(grid, tmp_path):
    twin = pki.Authority.create(tmp_path / "twin", grid.authority.certificate.subject, key("host"), HOUR)
    certificate = twin.issue(pki.parse_dn(ALICE), key("user").public_key(), HOUR)
    assert "not a trusted CA" in refusal(pki.Credential((certificate, twin.certificate), key("user")), grid)
    twin.publish(grid.folder)
    assert pki.verify_chain([certificate], grid.trust).subject == ALICE
    assert pki.verify_chain(grid.user("alice").chain, grid.trust).subject == ALICE


def test_a_revocation_is_noticed_and_covers_proxies(grid, alice):
    trust, proxy = grid.trust, grid.proxy(alice)
    assert pki.verify_chain(proxy.chain, trust).subject == ALICE
    before = trust.current()
    grid.revoke(alice)
    eventually(lambda: trust.current() is not before)
    with pytest.raises(NotAuthorized, match=f"{ALICE} was revoked at"):
        pki.verify_chain(proxy.chain, trust)
    assert pki.verify_chain(grid.user("alice").chain, trust).subject == ALICE


def test_a_ca_may_have_no_crl_but_not_a_bad_one(grid, alice):
    (path,) = grid.folder.glob("*.r0")

    def crl(hours, signing_key):
        now = datetime.now(UTC)
        builder = x509.CertificateRevocationListBuilder(
            grid.authority.certificate.subject, now - timedelta(days=1), now + timedelta(hours=hours)
        )
        path.write_bytes(builder.sign(signing_key, hashes.SHA256()).public_bytes(Encoding.DER))

    crl(1, key("Test's CA"))
    assert pki.verify_chain(alice.chain, grid.trust).expires <= time.time() + HOUR
    crl(-1, key("Test's CA"))
    assert "the CRL of /O=Test/CN=CA expired at" in refusal(alice, grid)
    crl(1, key("user"))
    assert "is not signed by it" in refusal(alice, grid)
    path.write_text("half a file")
    assert "cannot be read" in refusal(alice, grid)
    path.unlink()
    assert pki.verify_chain(alice.chain, grid.trust).subject == ALICE


def test_a_signing_policy_confines_a_ca_to_its_names(grid, alice):
    path = next(grid.folder.glob("*.0")).with_suffix(".signing_policy")
    path.write_bytes(
        b"\xef\xbb\xbf# It's a comment\r\n"
        b"access_id_CA X509 '/O=Other/CN=CA'\r\npos_rights globus CA:sign\r\ncond_subjects globus '\"*\"'\r\n"
        b"access_id_CA\tX509 '/O=Test/CN=CA'\r\n pos_rights globus CA:sign\r\n"
        b'cond_subjects globus \'"/O=Some Lab/*" "/O=Test/OU=Users/*"\'\r\n'
    )
    assert pki.verify_chain(grid.proxy(alice).chain, grid.trust).subject == ALICE
    assert "does not let it issue /O=Test/OU=Hosts/CN=localhost" in refusal(grid.host(), grid)
    path.write_text("access_id_CA X509")
    assert "cannot be read" in refusal(alice, grid)


def test_a_ca_cannot_escape_its_signing_policy_through_one_that_it_makes(grid):
    name, own = pki.parse_dn("/O=Lab/CN=Root"), key("host")
    builder = draft(name, name, own.public_key(), 1, time.time() + HOUR).add_extension(CA, critical=True)
    root = pki.Credential((builder.sign(own, hashes.SHA256()),), own)
    before = set(grid.folder.glob("*.0"))
    pki.install(grid.folder, root.certificate, None)
    (path,) = set(grid.folder.glob("*.0")) - before
    path.with_suffix(".signing_policy").write_text(
        "access_id_CA X509 '/O=Lab/CN=Root' pos_rights globus CA:sign cond_subjects globus '/O=Lab/*'"
    )
    below = forged(root, "/O=Lab/CN=Below", CA, own_key=key("user"))
    assert pki.verify_chain(forged(below, "/O=Lab/CN=eve").chain, grid.trust).subject == "/O=Lab/CN=eve"
    assert f"/O=Lab/CN=Root does not let it issue {ALICE}" in refusal(forged(below, ALICE), grid)
    pki.install(grid.folder, below.certificate, None)  # Now it is trusted by the site's own choice.
    assert pki.verify_chain(forged(below, ALICE).chain, grid.trust).subject == ALICE


def test_a_crl_with_a_critical_extension_that_is_unknown_is_not_relied_on(grid, alice):
    now, unknown = datetime.now(UTC), x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3"), b"\x05\x00")
    builder = x509.CertificateRevocationListBuilder(
        grid.authority.certificate.subject, now, now + timedelta(hours=1)
    )
    crl = builder.add_extension(unknown, critical=True).sign(key("Test's CA"), hashes.SHA256())
    next(grid.folder.glob("*.r0")).write_bytes(crl.public_bytes(Encoding.DER))
    assert "cannot be read" in refusal(alice, grid)


def name(*rdns):
    return x509.Name([x509.RelativeDistinguishedName([x509.NameAttribute(*p) for p in rdn]) for rdn in rdns])


def test_names_are_spelled_as_mapfiles_have_them():
    cn, o = NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME
    assert pki.slash_form(name([(o, "Grid")], [(cn, "host/a.org")])) == "/O=Grid/CN=host/a.org"
    assert pki.slash_form(name([(o, "Grid/CN=alice")])) == r"/O=Grid\/CN=alice"
    assert pki.slash_form(name([(o, "Grid"), (cn, "Zoë\n")])) == r"/CN=Zo\xC3\xAB\x0A+O=Grid"


@given(st.lists(st.lists(st.sampled_from(["/", "+", "\\", "O=", "a", "x2F"]), min_size=1).map("".join)))
def test_no_value_reads_as_further_parts(values):
    text = pki.slash_form(name(*([(NameOID.ORGANIZATION_NAME, value)] for value in values)))
    parts = re.split(r"(?<!\\)[/+]O=", text)[1:]
    assert [re.sub(r"\\([/+])", r"\1", part).replace(r"\x5C", "\\") for part in parts] == values


def test_a_proxy_file_is_private_and_reads_back_however_it_was_saved(grid, alice):
    proxy = grid.proxy(alice)
    path = grid.file(proxy)
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert pki.Credential.read(path).chain == proxy.chain
    with pytest.raises(pki.BadCredential, match="not that of the first certificate"):
        pki.Credential.read(path, grid.file(alice))
    path.chmod(0o644)
    with pytest.raises(pki.BadCredential, match="open to other accounts"):
        pki.Credential.read(path)
