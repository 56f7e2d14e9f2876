"""A head and a worker, each a real container, at two loopback addresses."""

import os

import pytest
from cryptography import x509

from gridcondor.classad import ClassAd
from gridcondor.messages.common import AdFormat
from gridcondor.messages.execution import AssignJob, StartJob
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import BeginTransaction
from gridcontainer.client import Client, joining
from gridcontainer.client.joining import Secret, head_of
from gridcontainer.messages import core, ogsi
from gridcontainer.security import account_name, dialling, pki
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, NotAuthorized
from tests.cli.support import IDLE, Case
from tests.pki import key
from tests.pool import Pool, eventually

WORKER = "127.0.0.2"


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """It has no slots of its own."""
    pool = Pool(tmp_path_factory.mktemp("head"))
    pool.configure('[container]\nservices = ["Collector", "Negotiator", "Scheduler", "ShadowFactory"]')
    pool.cli("cert", "ca")
    pool.cli("cert", "host", "127.0.0.1")
    yield pool.up()
    pool.close()


def slots(head):
    query = QueryAds("Machine", "PartitionableSlot", ("Name",), AdFormat.JSON)
    return [ad["Name"] for ad in head.client.call("Collector", query).parsed()]


def invitation(head, *hosts, lifetime=None):
    made = head.client.call("Master", core.InviteWorker(hosts, lifetime))
    return Secret(made.url, made.authority, made.token)


def test_a_worker_joins_runs_the_heads_jobs_and_is_revoked(head, pool):
    secret = head.cli("invite", WORKER).stdout
    assert "--shared-account" in pool.cli("join", secret, expect=2).stderr  # The secret is still good.
    pool.cli("join", "-", "--shared-account", "--host", WORKER, "--slots", 2, input=secret)
    assert slots(head) == [f"slot1@{WORKER}"]
    private = pki.Credential.read(pool.home.host_credential).key_pem()
    assert not any(private in path.read_bytes() for path in head.home.path.rglob("*") if path.is_file())

    (case := Case(head)).job("true", "universe = local")
    local = case.submit()
    case.job("pwd; cp large.in large.out", "transfer_input_files = large.in", "output = out")
    (case.folder / "large.in").write_bytes(large := os.urandom(5 * 2**20))
    case.cli("wait", case.submit())
    assert case.read("out").startswith(str(pool.scratch))
    assert (case.folder / "large.out").read_bytes() == large
    assert case.statuses(local) == [IDLE]
    assert f'"user": "daemon@{WORKER}"' in (head.home.path / "audit.log").read_text()
    with pytest.raises(NotAuthorized, match="lacks the administrator level"):
        head_of(pool.home, pool.home.membership()).call("Master", core.InviteWorker(("127.0.0.3",)))

    # A job outlives the head's restart. Then the worker leaves, and comes back at another port.
    case.job(case.pause)
    case.wait_until_started(job := case.submit())
    head.kill()
    head.up()
    pool.cli("down")
    assert (slots(head), case.statuses(job)) == ([], [IDLE])
    assert "used up" in pool.cli("join", secret, expect=1).stderr
    case.go()
    pool.up("--port", 0)
    case.cli("wait", job)

    as_worker = head_of(pool.home, pool.home.membership())
    with pytest.raises(InvalidRequest, match="the head cannot call the worker"):
        as_worker.call("Master", core.AnnounceWorker("x", 0))
    with pytest.raises(InvalidRequest, match="another container's id"):
        as_worker.call("Master", core.AnnounceWorker("x", int(pool.url.rpartition(":")[2])))
    head.cli("cert", "revoke", pool.home.host_credential)

    def refusal():
        try:
            as_worker.call("Registry", core.ListServices())
        except Fault as fault:
            return str(fault)

    assert "was revoked" in eventually(refusal)


def test_a_secret_goes_only_to_the_head_whose_ca_it_pins(head, pool):
    secret = invitation(head, "127.0.0.3")
    wrong = secret._replace(authority="0" * 64).text()
    assert "was sent nothing" in pool.cli("join", wrong, "--shared-account", expect=1).stderr
    assert not pool.home.trusted.exists()
    assert "not a whole secret" in pool.cli("join", secret.text()[:60], expect=2).stderr


def test_an_invitation_is_good_once_and_briefly_for_its_own_names(head):
    def join(token, request=None):
        tls = dialling.verifying((head.home.trusted,), system_too=False)
        client = Client(url=head.url, token=token, tls=lambda: tls)
        return client.call("Master", core.JoinPool(request or pki.certificate_request(key("host"))))

    token = invitation(head, "Node7.example", "192.0.2.7").token
    with pytest.raises(InvalidRequest, match="PKCS #10"):
        join(token, "nonsense")
    certificate = x509.load_pem_x509_certificate(join(token).certificate.encode())
    assert pki.hosts_in(certificate) == ("node7.example", "192.0.2.7")
    for spent, cause in [
        (token, "has been revoked"),
        (invitation(head, "node8", lifetime=1e-6).token, "has expired"),
        (head.user("alice@example.org", "daemon"), "takes an unused secret"),
    ]:
        with pytest.raises(NotAuthorized, match=cause):
            join(spent)
    for name, cause in [("127.0.0.1", "a name of the head"), ("*.example", "not a host's name")]:
        with pytest.raises(InvalidRequest, match=cause):
            invitation(head, "node9", name)


@pytest.fixture(scope="module")
def open_head(tmp_path_factory):
    """It has slots, and lets anyone it knows submit."""
    pool = Pool(tmp_path_factory.mktemp("open"))
    pool.configure('[access]\nwrite = ["*"]')
    pool.cli("cert", "ca")
    pool.cli("cert", "host", "127.0.0.1")
    yield pool.up()
    pool.close()


def test_no_rule_lends_a_secret_more_than_the_read_level(open_head):
    tls = dialling.verifying((open_head.home.trusted,), system_too=False)
    client = Client(url=open_head.url, token=invitation(open_head, "node7").token, tls=lambda: tls)
    with pytest.raises(NotAuthorized, match="lacks the write level"):
        client.call("Scheduler", BeginTransaction())


@pytest.mark.parametrize("factory", ["Startd", "ShadowFactory"])
def test_a_worker_cannot_have_the_head_act_as_a_user(open_head, pool, factory):
    pool.home.create()
    worker = head_of(pool.home, joining.join(pool.home, invitation(open_head, "node8")))
    job = ClassAd({"Cmd": "/bin/true", "Iwd": "/", "ClusterId": 1, "ProcId": 0, "User": account_name()})
    idle = open_head.client.call(factory, ogsi.CreateService()).locator.handles[0]
    order = StartJob(job, transfer=False) if factory == "Startd" else AssignJob("a", job, idle, idle, "c")
    creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(order)))
    for service, request in ((factory, creation), (idle, order)):
        with pytest.raises(NotAuthorized, match=r"lacks the (submit|administrator)|is not running the job"):
            worker.call(service, request)
