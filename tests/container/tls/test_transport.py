"""A container behind TLS, as our own clients and others see it."""

import asyncio
import http.client
import json
import os
import socket
import ssl
import time
from urllib.parse import urlsplit

import pytest
import requests
import zeep

import gridcontainer
from gridcondor import PoolClient
from gridcontainer.client import Client, Unreachable, choose_container
from gridcontainer.messages.core import ListServices, ReloadConfiguration
from gridcontainer.security import dialling, pki
from gridcontainer.security.pki._proxies import INHERIT_ALL, ProxyInfo
from gridcontainer.soap import Fault, NotAuthorized
from tests.cli.support import Case
from tests.consumer import Consumer
from tests.pki import ALICE, Grid, forged, secure
from tests.pool import Pool, eventually


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return Grid(tmp_path_factory.mktemp("grid"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, grid):
    more = 'portals = {"alice@example.org" = ["*@lab.example"]}\n[container]\nforce_soap = true'
    pool = secure(Pool(tmp_path_factory.mktemp("site")), grid, more)
    yield pool.up("--slots", 2)
    pool.close()


@pytest.fixture(autouse=True)
def present(monkeypatch, grid, tmp_path):
    """A user's environment, which trusts the CA. Calling this replaces their proxy."""
    for name in [name for name in os.environ if name.startswith(("GRIDCONTAINER", "X509_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GRIDCONTAINER_HOME", str(tmp_path / "no-home"))
    monkeypatch.setenv("X509_CERT_DIR", str(grid.folder))
    monkeypatch.setenv("X509_USER_PROXY", str(tmp_path / "proxy"))
    return lambda credential: credential.write(tmp_path / "proxy")


def refusal(client):
    try:
        client.call("Registry", ListServices())
    except Fault as fault:
        return fault


def registry_by_zeep(site, grid, credential):
    session = requests.Session()
    session.trust_env, session.verify = False, str(grid.folder)
    session.cert = credential and str(grid.file(credential))
    return zeep.Client(
        f"{site.url}/services/Registry?wsdl", transport=zeep.Transport(session=session)
    ).service


def test_a_proxy_runs_a_job_and_its_files_cross_tls_both_ways(site, grid):
    case = Case(site)
    case.job("cp large.in large.out", "transfer_input_files = large.in")
    (case.folder / "large.in").write_bytes(large := os.urandom(9 * 2**20))
    remote = case.remote | {
        "GRIDCONTAINER_TOKEN": "",
        "X509_USER_PROXY": str(grid.file(grid.proxy(grid.user("alice")))),
        "X509_CERT_DIR": str(grid.folder),
    }
    case.cli("run", "job.sub", env=remote)
    assert (case.folder / "large.out").read_bytes() == large
    records = map(json.loads, (site.home.path / "audit.log").read_text().splitlines())
    assert ("alice@example.org", ALICE) in {(one.get("user"), one.get("subject")) for one in records}


def test_zeep_presents_a_proxy_and_is_given_https_addresses(site, grid):
    listed = registry_by_zeep(site, grid, grid.proxy(grid.user("alice"))).listServices()
    assert site.url.startswith("https://")
    assert {one.url.partition("/services/")[0] for one in listed.service} == {site.url}


@pytest.mark.parametrize("kind", ["expired", "revoked", "foreign", "misnamed", "unmapped", "none"])
def test_a_bad_proxy_gets_a_fault_that_says_why(site, grid, present, tmp_path, kind):
    alice, other = grid.user("alice"), Grid(tmp_path, "Other")
    credential, cause = {
        "expired": (grid.proxy(alice, -1), rf"the proxy {ALICE}/CN=\d+ expired at"),
        "revoked": (grid.proxy(alice), f"the certificate of {ALICE} was revoked at"),
        "foreign": (other.proxy(other.user("alice")), "/O=Other/CN=CA, which is not a trusted CA"),
        "misnamed": (
            forged(grid.user("eve"), f"{ALICE}/CN=1", ProxyInfo(INHERIT_ALL).extension()),
            "misnamed",
        ),
        "unmapped": (grid.proxy(grid.user("eve")), "CN=eve' is authentic, but"),
        "none": (None, "no credential.* or present a certificate"),
    }[kind]
    if kind == "revoked":
        present(credential)
        client = Client(url=site.url)
        assert not refusal(client)
        grid.revoke(alice)
        eventually(lambda: refusal(client))
    with pytest.raises(zeep.exceptions.Fault, match=cause):
        registry_by_zeep(site, grid, credential).listServices()
    if credential:
        present(credential)
        with pytest.raises(gridcontainer.ServiceFault, match=f"NotAuthorized: .*{cause}"):
            gridcontainer.connect("Registry", url=site.url)


def connection_to(site, grid, credential, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(capath=grid.folder)
    context.maximum_version = version
    context.load_cert_chain(grid.file(credential))
    return http.client.HTTPSConnection("127.0.0.1", urlsplit(site.url).port, context=context), context


def names(connection, **headers):
    connection.request("GET", "/services", headers=headers)
    return connection.getresponse().read().decode()


def test_an_open_connection_outlives_neither_an_expiry_nor_a_revocation(site, grid):
    doomed = grid.user("alice")
    revoked, _ = connection_to(site, grid, grid.proxy(doomed))
    expiring, _ = connection_to(site, grid, grid.proxy(grid.user("alice"), 4))
    assert "Registry" in names(expiring)
    assert "Registry" in names(revoked)
    sockets = (expiring.sock, revoked.sock)
    grid.revoke(doomed)
    eventually(lambda: "was revoked at" in names(revoked))
    eventually(lambda: time.sleep(0.1) or "expired at" in names(expiring))
    assert (expiring.sock, revoked.sock) == sockets
    assert "Registry" in names(expiring, Authorization=f"Bearer {site.token}")  # A token comes first.


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_that_would_resume_its_session_is_still_known(site, grid, version):
    connection, context = connection_to(site, grid, grid.proxy(grid.user("alice")), version)
    assert "Registry" in names(connection)
    session, plain = connection.sock.session, socket.create_connection((connection.host, connection.port))
    connection.close()
    connection.sock = context.wrap_socket(plain, server_hostname="localhost", session=session)
    assert "Registry" in names(connection)
    assert not connection.sock.session_reused


def test_a_running_client_takes_up_a_renewed_proxy(site, grid, present):
    present(grid.proxy(grid.user("alice"), -1))
    client = choose_container(site.url)
    assert isinstance(refusal(client), NotAuthorized)
    present(grid.proxy(grid.user("alice")))
    assert not refusal(client)


def test_a_certificate_and_key_serve_when_there_is_no_proxy(site, grid, monkeypatch, tmp_path):
    monkeypatch.delenv("X509_USER_PROXY")
    monkeypatch.setattr(dialling, "default_proxy_file", lambda: tmp_path / "x509up")
    grid.user("alice").write(tmp_path / "cert.pem", tmp_path / "key.pem")
    monkeypatch.setenv("X509_USER_CERT", str(tmp_path / "cert.pem"))
    monkeypatch.setenv("X509_USER_KEY", str(tmp_path / "key.pem"))

    async def version():
        async with await gridcontainer.connect_async("Master", url=site.url) as master:
            return await master.service_data("version")

    assert asyncio.run(version())
    (tmp_path / "key.pem").chmod(0o644)
    assert "open to other accounts" in str(refusal(Client(url=site.url)))
    grid.user("eve").write(tmp_path / "x509up")
    assert "CN=eve" in str(refusal(Client(url=site.url)))
    if os.geteuid() == 0:  # Someone else's file in /tmp is not our proxy.
        os.chown(tmp_path / "x509up", 65534, 65534)
        assert dialling.user_credential_files() == (tmp_path / "cert.pem", tmp_path / "key.pem")


def test_a_portal_acts_for_a_user(site, grid, present):
    present(grid.proxy(grid.user("alice")))
    with PoolClient(url=site.url, on_behalf_of="zoë@lab.example") as pool:
        assert pool.queue() == []
    assert '"user": "zo\\u00eb@lab.example"' in (site.home.path / "audit.log").read_text()
    with pytest.raises(gridcontainer.ServiceFault, match="may not act for"):
        gridcontainer.connect("Registry", url=site.url, on_behalf_of="root@elsewhere")
    with pytest.raises(ValueError, match="user@domain"):
        PoolClient(url=site.url, on_behalf_of="a@b\r\nX: y")


def test_a_token_stays_off_the_network_unless_it_is_encrypted():
    for url in ("http://192.0.2.1:8080", "http://localhost.example", "HTTP://pool.example/services/A"):
        with pytest.raises(ValueError, match="in the clear"):
            choose_container(url, "secret")  # Nothing is dialled before the first call.
    for url in ("https://pool.example", "http://localhost:1", "http://[::1]:1"):
        assert choose_container(url, "secret").endpoint() == (url, "secret")


def test_the_wrong_scheme_is_explained(site):
    plain = Client(url=site.url.replace("https", "http"), token="x")
    assert "this port speaks TLS" in str(refusal(plain))


def test_a_push_goes_only_to_a_consumer_that_is_trusted(site, grid, tmp_path):
    def consumer_with(host):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(grid.file(host))
        return Consumer(tls=context)

    good, foreign = consumer_with(grid.host()), consumer_with(Grid(tmp_path, "Other").host())
    with gridcontainer.connect("Scheduler", home=site.home.path) as scheduler:
        subscriptions = [scheduler.push_to(one.url) for one in (good, foreign)]
        (case := Case(site)).job("true")
        site.cli("rm", case.submit("--hold"))
        assert good.wait(1)
        eventually(lambda: "certificate verify failed" in str(subscriptions[1].service_data()))
        assert not foreign.requests
        for subscription in subscriptions:
            subscription.destroy()
    good.close()
    foreign.close()


def test_clients_verify_a_host_certificate_that_is_replaced_as_the_container_runs(pool, grid, tmp_path):
    pool.configure('[container]\nservices = []\n[tls]\ncertificate = "../work/host.pem"')
    grid.host().write(path := pool.folder / "host.pem")
    url = pool.up().url

    def with_host(credential):
        credential.write(path)
        assert not refusal(Client(home=pool.home))  # Or nobody could stop it.
        return refusal(Client(url=url, token=pool.token))

    grid.revoke(revoked := grid.host())
    for credential, cause in [
        (grid.host("elsewhere.example"), "IP address mismatch"),
        (grid.host(lifetime=-1), "certificate has expired"),
        (Grid(tmp_path, "Other").host(), "unknown CA; set X509_CERT_DIR"),
        (revoked, "was revoked at"),
    ]:
        assert isinstance(error := with_host(credential), Unreachable)
        assert f"{url} is not trusted: " in str(error)
        assert cause in str(error)
    assert not with_host(grid.host())

    path.write_bytes(pki.chain_pem(grid.host().chain))  # Half renewed: it has no key.
    assert not refusal(Client(url=url, token=pool.token))
    with pytest.raises(Fault, match="there is no private key"):
        pool.client.call("Master", ReloadConfiguration())
    pool.configure("[container]\nservices = []")
    assert pool.client.call("Master", ReloadConfiguration()).pending_settings == ("tls.certificate",)
    assert not refusal(Client(url=url, token=pool.token))
