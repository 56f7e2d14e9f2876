import asyncio
import copy
import json
import sqlite3
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import xmlsec
import zeep
from cryptography.hazmat.primitives.serialization import Encoding
from lxml import etree
from zeep.wsa import WsAddressingPlugin
from zeep.wsse.signature import BinarySignature, Signature, verify_envelope
from zeep.wsse.username import UsernameToken
from zeep.wsse.utils import ID_ATTR, WSSE, WSU, get_security_header, get_timestamp

from gridcontainer.hosting._store import Store
from gridcontainer.messages.core import BadConfiguration, ReloadConfiguration
from gridcontainer.security import pki, signatures
from gridcontainer.server import _replays
from gridcontainer.server._exchange import UNPROVEN_BYTES
from gridcontainer.soap import Unavailable, write_request
from tests.container.notification.support import path_in, subscription_terms
from tests.container.wire import PREFIXES, SOAP_11, SOAP_12, Wire, envelope
from tests.pki import ALICE, Grid
from tests.pool import Pool, eventually
from tests.security.issuer import new_key
from tests.security.signing import ASK, EXAMPLE, SigningSite, covered, sign, timestamp, token_of

SETTINGS = """
[access.portals]
"alice@example.org" = ["guest@example.org"]
[signatures]
required = ["PullPointFactory"]
"""
CREATE, DESTROY = "<wsnt:CreatePullPoint/>", "<ogsi:destroy/>"
HANDLE = etree.QName(PREFIXES["ogsi"], "gridServiceHandle")
FOR_GUEST = "<gc:onBehalfOf>guest@example.org</gc:onBehalfOf>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pool = Pool(root := tmp_path_factory.mktemp("signing"))
    yield SigningSite(pool, root, SETTINGS)
    pool.close()


def last_record(site):
    return json.loads((site.pool.home.path / "audit.log").read_text().splitlines()[-1])


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def assert_refused(site, reply, cause):
    assert (reply.fault, cause in reply.reason) == ("notAuthorizedFault", True), reply.reason
    assert {"Body", "Timestamp"} <= covered(reply.root, site.host)


def pull_point(site):
    return path_in(site.send(CREATE, "PullPointFactory"))


@pytest.mark.parametrize("version", [SOAP_11, SOAP_12])
def test_a_signature_is_a_login_and_the_reply_is_signed_in_return(site, version):
    request = site.message(CREATE, "PullPointFactory", version=version, by=site.grid.proxy(site.alice))
    request.find(".//{*}Security").set(f"{{{version}}}mustUnderstand", "1")
    reply = site.post(request, "PullPointFactory")
    assert reply.status == 200, reply.reason
    parts = {"Body", "Timestamp", "Action", "MessageID", "RelatesTo", "SignatureConfirmation"}
    assert covered(reply.root, site.host) == parts
    confirmed = reply.root.find(".//{*}SignatureConfirmation").get("Value")
    assert confirmed == "".join(request.findtext(".//{*}SignatureValue").split())
    assert b"mustUnderstand" not in reply.body
    assert (last_record(site)["user"], last_record(site)["subject"]) == ("alice@example.org", ALICE)


def test_a_chain_as_one_pki_path(site):
    proxy = site.grid.proxy(site.alice)
    request = site.message(by=proxy)
    first, second = request.findall(".//{*}BinarySecurityToken")
    members = b"".join(one.public_bytes(Encoding.DER) for one in reversed(proxy.chain))
    path = token_of(b"\x30\x82" + len(members).to_bytes(2) + members, "X509PKIPathv1")
    first.text, first.attrib["ValueType"] = path.text, path.get("ValueType")
    second.getparent().remove(second)
    assert site.post(request).status == 200


def test_the_signer_is_judged_like_any_holder_of_a_certificate(site, tmp_path):
    grid = site.grid
    for credential, cause in [
        (grid.proxy(site.alice, -10), "expired at"),
        (Grid(tmp_path, "Foreign").user("alice"), "not a trusted CA"),
        (grid.user("nobody"), "logins.mapfile has no SSL line"),
    ]:
        assert_refused(site, site.send(by=credential), cause)


def test_a_certificate_is_no_use_without_its_key(site):
    request = site.message(by=site.host)
    alices = token_of(site.alice.certificate.public_bytes(Encoding.DER))
    request.find(".//{*}BinarySecurityToken").text = alices.text
    reply = site.post(request)
    assert_refused(site, reply, "not by the certificate's key")
    assert reply.texts("SignatureConfirmation") == []
    # Only so many refusals are recorded in a second.
    eventually(lambda: site.post(request).reason == last_record(site).get("reason"))
    assert (last_record(site)["outcome"], "subject" in last_record(site)) == ("refused", False)


def test_a_signed_certificate_cannot_be_swapped_for_another_with_the_same_key(site):
    request = etree.fromstring(envelope(CREATE, f"<wsa:To>{site.url('PullPointFactory')}</wsa:To>"))
    site.example_signer().apply(request, {})
    other = site.grid.user("nobody").certificate
    assert other.public_key() == site.alice.certificate.public_key()
    request.find(".//{*}X509Certificate").text = token_of(other.public_bytes(Encoding.DER)).text
    assert (site.post(request, "PullPointFactory").status, last_record(site)["subject"]) == (200, ALICE)


def test_a_signed_header_cannot_be_moved_out_of_sight(site):
    request = site.message(headers=FOR_GUEST)
    request.find(".//{*}Security").append(request.find(".//{*}onBehalfOf"))
    assert_refused(site, site.post(request), "gc:onBehalfOf is signed, and does not belong in wsse:Security")


@pytest.mark.parametrize("name", ["GetResourceProperty", "To", "Created", "DigestValue"])
def test_an_altered_message_is_refused_whatever_the_connection_proves(site, name):
    request = site.message()
    request.find(f".//{{*}}{name}").text += "A"
    assert_refused(site, site.post(request, headers=bearer(site.pool.token)), "altered")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"leave": ["Body"]}, "does not cover the Body"),
        ({"leave": ["Timestamp"]}, "must cover a wsu:Timestamp"),
        ({"leave": ["To"]}, "must cover wsa:To"),
        ({"leave": ["onBehalfOf"], "headers": FOR_GUEST}, "does not cover the header gc:onBehalfOf"),
        ({"leave": ["a"], "headers": '<s:a e:mustUnderstand="1"/>'}, "does not cover the header"),
        ({"digest": xmlsec.Transform.SHA1}, "SHA-1 is too weak"),
        ({"headers": "<s:a/>" * 13}, "limit of 16 references"),
    ],
)
def test_a_signature_that_proves_too_little(site, options, cause):
    assert_refused(site, site.send(**options), cause)


@pytest.mark.parametrize(
    ("created", "expires", "cause"),
    [
        (-400, None, "stale"),
        (-400, 3600, "stale"),
        (-20, -10, "stale"),
        (200, 300, "clocks"),
        (None, 60, "no Created"),
    ],
)
def test_a_message_must_be_fresh(site, created, expires, cause):
    assert_refused(site, site.send(stamp=timestamp(created, expires)), cause)


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("SignatureValue", None, "cannot be checked"),
        ("SignatureValue", "A", "cannot be checked"),
        ("BinarySecurityToken", "AAAA", "cannot be read"),
        ("BinarySecurityToken", "A" * 70_000, "past the limit"),
    ],
    ids=["empty", "not base64", "not DER", "huge"],
)
def test_a_damaged_header(site, path, text, cause):
    request = site.message()
    request.find(f".//{{*}}{path}").text = text
    assert_refused(site, site.post(request), cause)


def test_only_the_one_transform_is_run(site):
    request = site.message()
    request.find(".//{*}Transform").set("Algorithm", "http://www.w3.org/TR/1999/REC-xslt-19991116")
    assert_refused(site, site.post(request), "one transform")
    request = site.message()
    request.find(".//{*}SignedInfo/{*}Reference").set("URI", "elsewhere.xml")
    assert_refused(site, site.post(request), "neither the Body nor a header")


@pytest.mark.parametrize(
    ("same_id", "wrapped", "cause"),
    [(False, False, "not cover the Body"), (False, True, "neither the Body nor"), (True, True, "Ambiguous")],
)
def test_a_moved_body_lends_its_signature_to_no_other(site, same_id, wrapped, cause):
    point = pull_point(site)
    request = site.message(to=point)
    header, body = request
    (etree.SubElement(header, "{urn:example}wrapper") if wrapped else header).append(body)
    request.append(etree.fromstring(envelope(DESTROY))[0])
    if same_id:
        request[1].set(ID_ATTR, body.get(ID_ATTR))
    assert_refused(site, site.post(request, point), cause)
    assert site.send(to=point).status == 200


def test_a_second_body_or_timestamp(site):
    request = site.message()
    request.append(etree.fromstring(envelope(DESTROY))[0])
    assert "must hold a Body" in site.post(request, headers=bearer(site.pool.token)).reason
    request = site.message(stamp=timestamp(-400))
    request.find(".//{*}Security").insert(0, timestamp())
    assert "wsu:Timestamp is given twice" in site.post(request).reason


def test_a_prefix_that_only_text_uses_counts_only_if_it_is_signed(site):
    def ask(prefixes, rebind=False):
        body = ASK.replace(">ogsi:", f' xmlns:q="{PREFIXES["ogsi"]}">q:')
        data = etree.tostring(site.message(body, prefixes=prefixes))
        return site.post(data.replace(b'xmlns:q="http', b'xmlns:q="urn:other') if rebind else data)

    assert ask(["q"]).texts("gridServiceHandle")
    assert_refused(site, ask(["q"], rebind=True), "altered")
    assert "InclusiveNamespaces" in ask([]).reason
    # One of the container's usual prefixes has its usual meaning, whatever is declared outside the signature.
    data = etree.tostring(site.message()).replace(b'xmlns:ogsi="http', b'xmlns:ogsi="urn:other')
    assert site.post(data).texts("gridServiceHandle")


def test_an_unsigned_header_is_not_acted_on(site):
    reply = site.send(leave=["MessageID"])
    assert (reply.status, reply.texts("RelatesTo")) == (200, [])


def test_a_portal_signs_whom_it_acts_for(site):
    assert site.send(CREATE, "PullPointFactory", headers=FOR_GUEST).status == 200
    assert (last_record(site)["user"], last_record(site)["portal"]) == (
        "guest@example.org",
        "alice@example.org",
    )
    assert_refused(site, site.send(headers=FOR_GUEST.replace("guest", "bob")), "may not act for")
    beside = site.post(site.message(), headers={"On-Behalf-Of": "guest@example.org"})
    assert_refused(site, beside, "On-Behalf-Of header is not signed")


def test_the_same_header_serves_in_an_unsigned_message(site):
    assert site.post(envelope(ASK, FOR_GUEST), certificate=site.alice).status == 200
    assert last_record(site)["user"] == "guest@example.org"


def test_the_signer_outranks_the_connection(site):
    reply = site.post(site.message("<gc:listTokens/>", "Master"), "Master", bearer(site.pool.token))
    assert_refused(site, reply, "alice@example.org lacks the administrator level")


def test_a_message_is_good_for_one_instance_of_one_container(site):
    meant, other = pull_point(site), pull_point(site)
    request = site.message(DESTROY, meant)
    assert_refused(site, site.post(request, other), f"was signed for {site.url(meant)}")
    for host in "elsewhere.example:443", "localhost:1":
        foreign = sign(envelope(DESTROY, f"<wsa:To>https://{host}/services/{other}</wsa:To>"), site.alice)
        assert_refused(site, site.post(foreign, other, {"Host": host}), "was signed for")
    assert site.post(request, meant).status == 200
    assert site.send(to=other).status == 200


def test_a_replay_is_refused_however_it_is_spelt_and_after_a_crash(site):
    request = site.message(CREATE, "PullPointFactory")
    assert site.post(request, "PullPointFactory").status == 200
    respelt = copy.deepcopy(request)
    respelt.find(".//{*}SignatureValue").text += "\n"
    etree.SubElement(respelt[0], "{urn:example}extra")
    assert_refused(site, site.post(respelt, "PullPointFactory"), "replay")
    site.pool.kill()
    Wire(site.pool).up()
    assert_refused(site, site.post(request, "PullPointFactory"), "replay")


def test_a_message_is_forgotten_once_it_is_stale(site):
    request = site.message(stamp=timestamp(0, 2))
    assert site.post(request).status == 200

    def overdue():
        assert site.send().status == 200
        with sqlite3.connect(f"file:{site.pool.home.store}?mode=ro", uri=True) as store:
            return store.execute("SELECT min(stale_at) FROM signed_messages").fetchone()[0] < time.time() + 5

    assert overdue()
    eventually(lambda: "stale" in site.post(request).reason)
    assert not overdue()


def test_one_signer_cannot_fill_the_memory_of_messages(tmp_path, monkeypatch):
    monkeypatch.setattr(_replays, "MAX_REMEMBERED_EACH", 1)

    async def admit():
        replays, later = _replays.Replays(SimpleNamespace(store=store)), time.time() + 100
        await replays.admit(b"1", later, "alice")
        with pytest.raises(Unavailable, match="too many signed messages"):
            await replays.admit(b"2", later, "alice")
        await replays.admit(b"3", later, "bob")

    store = Store(tmp_path / "store")
    asyncio.run(admit())
    store.close_now()


def test_a_service_can_require_signatures_for_itself_and_its_instances(site):
    point, token = pull_point(site), bearer(site.pool.user("alice@example.org"))
    for path in "PullPointFactory", point:
        assert (
            "takes only SOAP messages with a WS-Security signature"
            in site.post(envelope(ASK), path, token).reason
        )
        assert site.post(envelope(ASK), path, bearer(site.pool.token)).status == 200
    assert site.post(envelope(ASK), "Registry", token).status == 200
    with site.session() as session:
        assert "takes only" in session.get(site.url("PullPointFactory/files/a"), headers=token).text


def test_a_host_with_an_elliptic_key_signs_too(site):
    certificate = site.grid.authority.issue(
        site.host.certificate.subject, (own := new_key()).public_key(), 60
    )
    host = pki.Credential((certificate, site.grid.authority.certificate), own)
    signed = asyncio.run(signatures.sign(write_request(ReloadConfiguration()), host))
    assert covered(etree.fromstring(signed), host) == {"Body", "Timestamp"}


def test_birdbath_is_no_way_around_the_schedulers_need_of_signatures(site):
    config, address = site.pool.home.config, f"{site.pool.url}/birdbath/schedd"
    good, ask = config.read_text(), '<c:getJobAds xmlns:c="urn:condor"/>'
    config.write_text(good.replace('"PullPointFactory"', '"Scheduler"'))
    try:
        site.pool.client.call("Master", ReloadConfiguration())
        with site.session(site.alice) as session:
            assert "takes only" in session.post(address, envelope(ask)).text
        signed = etree.tostring(sign(envelope(ask, f"<wsa:To>{address}</wsa:To>"), site.alice))
        with site.session() as session:
            assert "<code>SUCCESS" in session.post(address, signed).text
    finally:
        config.write_text(good)
        site.pool.client.call("Master", ReloadConfiguration())


def test_a_misspelt_service_is_not_left_open(site):
    config = site.pool.home.config
    good = config.read_text()
    config.write_text(good.replace('"PullPointFactory"', '"Schedd"'))
    try:
        with pytest.raises(BadConfiguration, match=r"config.toml:\d+: signatures.required: Schedd is not"):
            site.pool.client.call("Master", ReloadConfiguration())
    finally:
        config.write_text(good)


def test_little_is_read_from_a_sender_that_the_connection_does_not_vouch_for(site):
    large = site.message(ASK + " " * UNPROVEN_BYTES)
    intricate = site.message(headers="<s:a>" + "<s:b/>" * 2000 + "</s:a>")
    for data in large, iter([etree.tostring(large)]), intricate:
        reply = site.post(data)
        assert (reply.status, "counts only up to 131,072 bytes" in reply.reason) == (401, True)
    assert site.post(large, certificate=site.alice).status == 200


def test_what_a_sender_has_echoed_is_not_signed(site):
    parameters = (
        "<wsa:ReferenceParameters><e:Body><s:forged/></e:Body><wsa:To>x</wsa:To></wsa:ReferenceParameters>"
    )
    address = f"<wsa:Address>{PREFIXES['wsa']}/anonymous</wsa:Address>"
    reply = site.send(headers=f"<wsa:ReplyTo>{address}{parameters}</wsa:ReplyTo>")
    assert [one.get(ID_ATTR) for one in reply.root.xpath("*[1]/*[@*='true']")] == [None, None]


def subscribe(site, address, policy="<gc:signed>true</gc:signed>"):
    return site.send(
        f"<wsnt:Subscribe>{subscription_terms(address, policies=policy)}</wsnt:Subscribe>", "Scheduler"
    )


def test_notifications_are_signed_on_request(site, consumers):
    signed, plain = consumers(), consumers()
    subscriptions = path_in(subscribe(site, signed.url)), path_in(subscribe(site, plain.url, ""))
    scheduler = site.zeep("Scheduler", site.alice).service
    scheduler.submit("executable = /bin/true\nhold = true\nqueue")
    signed.wait(1), plain.wait(1)
    for subscription in subscriptions:
        site.send(DESTROY, subscription)
    notification = signed.requests[0][1]
    assert covered(notification, site.host) == {"Body", "Timestamp", "To", "Action", "MessageID"}
    assert plain.requests[0][1].find(".//{*}Security") is None
    # Its consumer cannot take it to a container, and be the host there.
    assert "no credential" in site.post(notification, "Scheduler").reason
    # The prefix of the topic is covered.
    prefix = notification.findtext(".//{*}Topic").partition(":")[0]
    assert prefix in notification.find(".//{*}InclusiveNamespaces").get("PrefixList").split()


def test_a_subscriber_is_told_when_its_messages_would_not_be_signed(site):
    assert subscribe(site, f"{PREFIXES['wsa']}/anonymous").fault == "UnsupportedPolicyRequestFault"
    assert "keeps no signatures" in subscribe(site, site.url(pull_point(site))).reason


def test_the_example(site):
    proxy, host = site.grid.file(site.grid.proxy(site.alice)), site.pool.folder / "host.pem"
    host.write_bytes(pki.chain_pem(site.host.chain))
    environment = {"GRIDCONTAINER_URL": site.pool.url, "X509_CERT_DIR": site.grid.folder}
    environment |= {"X509_USER_PROXY": proxy, "HOST_CERT": host}
    done = subprocess.run([sys.executable, EXAMPLE], env=environment, capture_output=True, text=True)
    assert done.stdout.endswith(" Completed\n"), done.stderr


def test_the_examples_signer_takes_no_answer_to_another_request(site):
    signer = site.example_signer()
    service = site.zeep("Registry", wsse=signer, plugins=[WsAddressingPlugin()]).service
    assert service.GetResourceProperty(HANDLE)[0].endswith("/Registry")
    with pytest.raises(zeep.exceptions.SignatureVerificationFailed):
        signer.verify(site.send().root)


@pytest.mark.parametrize("stock", [BinarySignature, Signature])
def test_zeeps_own_signers_over_mutual_tls(site, stock):
    """As in docs/signatures.md."""
    own, host = str(site.grid.file(site.alice)), site.pool.folder / "host.pem"
    host.write_bytes(pki.chain_pem(site.host.chain))

    class Signer(stock):
        def apply(self, envelope, headers):
            get_security_header(envelope).append(WSU.Timestamp(WSU.Created(get_timestamp())))
            return super().apply(envelope, headers)

        def verify(self, envelope):
            verify_envelope(envelope, host)

    signer = Signer(own, own, None, xmlsec.Transform.RSA_SHA256, xmlsec.Transform.SHA256)
    assert site.zeep("PullPointFactory", site.alice, wsse=signer).service.CreatePullPoint().Address
    with pytest.raises(zeep.exceptions.Fault, match="must cover wsa:To"):
        site.zeep("PullPointFactory", wsse=signer).service.CreatePullPoint()


def test_a_username_token_carries_a_token(site):
    def ask(*arguments, **options):
        return site.zeep("Registry", wsse=UsernameToken(*arguments, **options)).service.GetResourceProperty(
            HANDLE
        )

    token = site.pool.user("bob@example.org")
    assert ask("anyone", token)
    for arguments, options, cause in [
        (("bob", "wrong"), {}, "not this container's"),
        (("bob",), {}, "needs a token as its Password"),
        (("bob", token), {"use_digest": True}, "PasswordText"),
        (("bob", token), {"timestamp_token": timestamp(-20, -10)}, "stale"),
    ]:
        with pytest.raises(zeep.exceptions.Fault, match=cause):
            ask(*arguments, **options)


def test_a_mandatory_security_header_is_refused_if_it_is_not_all_understood(site):
    request = etree.fromstring(envelope(ASK))
    get_security_header(request).append(WSSE.Embedded())
    assert site.post(request, certificate=site.alice).status == 200
    get_security_header(request).set(f"{{{SOAP_11}}}mustUnderstand", "1")
    assert (
        "wsse:Embedded in wsse:Security is not supported" in site.post(request, certificate=site.alice).reason
    )


def test_a_container_with_no_certificate_says_that_it_cannot_sign(site, pool, consumer):
    pool.configure('[signatures]\nrequired = ["*"]')
    assert (
        "config.toml:2: signatures.required: there is no host" in pool.cli("up", "--detach", expect=2).stderr
    )
    pool.configure("")
    wire = Wire(pool).up()
    assert "no host certificate" in wire.post(etree.tostring(site.message()), "Registry").reason
    terms = subscription_terms(consumer.url, policies="<gc:signed>true</gc:signed>")
    assert "no host certificate" in wire.send(f"<wsnt:Subscribe>{terms}</wsnt:Subscribe>", "Registry").reason
