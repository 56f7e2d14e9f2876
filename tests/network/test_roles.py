"""A manager, a submit member and two workers, one of which cannot be dialled."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import psutil
import pytest

import gridcontainer
from gridcondor.classad import ClassAd
from gridcondor.messages.claims import RequestClaim
from gridcondor.messages.common import Ad
from gridcondor.messages.execution import GetStatus, Phase, Tail, Vacate
from gridcondor.messages.matchmaking import Advertise, InvalidateAds, Negotiate
from gridcondor.messages.scheduler import BeginTransaction, QueryJobs
from gridcontainer.client import Client
from gridcontainer.client.joining import head_of
from gridcontainer.messages import core, ogsi
from gridcontainer.security import dialling
from gridcontainer.soap import CORE, NotAuthorized, Unavailable, write_request
from tests.cli.support import Case
from tests.network.support import Cluster, until

pytestmark = pytest.mark.slow

QUICK = "[network]\nsilence = 6"  # Any less, and a busy machine would look like a frozen one.
CALLOUT = """
    def callout(question):
        return question["user"] != "eve@example.org" or f"no {question['operation']} to {question['service']}"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("roles"))) as cluster:
        head = cluster.machine()
        head.environment["PYTHONPATH"] = str(head.write("site_rules.py", CALLOUT).parent)
        cluster.manager(config=QUICK, on=head)
        cluster.submitter = cluster.member("submit")
        cluster.near = cluster.member(slots=2)
        cluster.hidden = cluster.member(slots=2, nat=True)
        yield cluster


def on(worker):
    return f'requirements = Machine == "{worker.name}"'


def handle(pool, path):
    return f"gsh://{pool.client.service_data('Master', CORE['containerId'])[0].decode(str)}/{path}"


def tls_of(site):
    return lambda: dialling.verifying((site.head.home.trusted,), system_too=False)


def as_user(site, name, *levels):
    return Client(url=site.head.url, token=site.head.user(name, *levels), tls=tls_of(site))


def as_member(pool):
    return head_of(pool.home, pool.home.membership())


def audit(pool):
    return [json.loads(line) for line in (pool.home.path / "audit.log").read_text().splitlines()]


def dials(pool, other):
    """Whether the one has a connection open to the other's port."""
    port = urlsplit(other.url).port
    return any(
        one.raddr and one.raddr.port == port
        for one in psutil.Process(pool.home.address().pid).net_connections()
    )


def running(site, worker, *lines):
    """A job that waits there, and its Starter's handle."""
    (case := Case(site.submitter)).job(
        f"echo begun; {case.pause}; echo ended", "output = out", on(worker), *lines
    )
    case.wait_until_started(job := case.submit())
    attempt = case.queued(job)[0]["ShadowHandle"].rpartition("/")[2]
    return case, job, handle(worker, f"Starter/{attempt}")


def test_each_container_runs_the_services_of_its_roles(site):
    def services(pool):
        names = {one.name for one in pool.client.call("Master", core.ListDeployments()).services}
        return names & {"Collector", "Negotiator", "Scheduler", "ShadowFactory", "Startd"}

    assert services(site.head) == {"Collector", "Negotiator"}
    assert services(site.submitter) == {"Scheduler", "ShadowFactory"}
    assert services(site.near) == {"Startd"}
    assert [(one["roles"], one["linked"], one["url"]) for one in site.head.json("members")] == [
        (["submit"], True, site.submitter.url),
        (["execute"], True, site.near.url),
        (["execute"], True, None),
    ]
    assert "only the pool's manager can invite" in site.near.cli("invite", "127.0.0.250", expect=2).stderr


def test_a_container_on_its_own_takes_any_roles_that_include_the_managers(pool):
    assert "a pool needs a manager" in pool.cli("up", "--detach", "--role", "execute", expect=2).stderr
    services = pool.up("--role", "execute", "--role", "manager").json("info")["services"]
    assert {"Collector", "Startd", "Scheduler"} & services.keys() == {"Collector", "Startd"}


@pytest.mark.parametrize("worker", ["near", "hidden"])
def test_a_job_and_its_large_files_reach_a_worker(site, worker):
    worker, case = getattr(site, worker), Case(site.submitter)
    case.job("pwd; cp large.in large.out", "transfer_input_files = large.in", "output = out", on(worker))
    (case.folder / "large.in").write_bytes(large := os.urandom(9 * 2**20))
    case.cli("run", "job.sub")
    assert case.read("out").startswith(str(worker.scratch))
    assert (case.folder / "large.out").read_bytes() == large
    assert dials(site.submitter, worker) == (worker is site.near)
    assert not dials(site.head, site.hidden)


def test_the_pools_verbs_work_on_a_submit_member(site):
    assert {ad["Machine"] for ad in site.submitter.json("status")} == {site.near.name, site.hidden.name}
    (case := Case(site.submitter)).job("true", "request_cpus = 99")
    job = case.submit()
    assert "Cpus" in case.cli("why", job).stdout
    until(lambda: site.submitter.json("userprio"))
    refusal = case.cli("userprio", "ada@example.org", "--set-factor", 2, expect=1)
    assert "lacks the administrator level" in refusal.stderr
    case.cli("rm", job)


def test_a_user_of_the_manager_reaches_an_instance_behind_nat_as_themselves(site, monkeypatch):
    case, job, starter = running(site, site.hidden)
    owner = as_user(site, case.queued(job)[0]["User"])
    assert owner.call(starter, Tail(wait=30)).data == b"begun\n"
    with pytest.raises(NotAuthorized, match=r"does not belong to eve@example\.org"):
        as_user(site, "eve@example.org").call(starter, GetStatus())
    with pytest.raises(NotAuthorized, match="lacks the write level"):
        as_user(site, case.queued(job)[0]["User"], "read").call(starter, Vacate())
    assert [one["user"] for one in audit(site.hidden) if one["outcome"] == "refused"][-2] == "eve@example.org"
    with pytest.raises(NotAuthorized, match="no credential"):
        Client(url=site.head.url + owner.path(starter), tls=tls_of(site)).call(
            "Registry", core.ListServices()
        )

    # The address is enough, and the WSDL is there too.
    monkeypatch.setenv("X509_CERT_DIR", str(site.head.home.trusted))
    found = owner.call("HandleResolver", ogsi.FindByHandle(ogsi.Locator((starter,)))).locator
    address = found.references[0].address
    assert address.startswith(f"{site.head.url}/pool/")
    assert gridcontainer.connect(address, token=owner.endpoint()[1]).getStatus()["phase"] == "Running"
    assert "Running" in site.head.cli("inspect", starter).stdout

    with pytest.raises(ogsi.Redirection) as redirection:
        site.near.client.path(starter)
    assert (
        redirection.value.extension.locator.references[0].address
        == f"{site.head.url}/services/HandleResolver"
    )
    case.go()
    case.cli("wait", job)


def test_a_remote_client_spools_through_the_manager(site):
    relayed = site.head.url + site.head.client.path(handle(site.submitter, "Scheduler"))
    (case := Case(site.submitter)).job(
        "cp large.in large.out", "transfer_input_files = large.in", on(site.near)
    )
    (case.folder / "large.in").write_bytes(large := os.urandom(3 * 2**20))
    remote = case.remote | {
        "GRIDCONTAINER_URL": relayed,
        "GRIDCONTAINER_TOKEN": site.head.user("ada@example.org"),
        "X509_CERT_DIR": str(site.head.home.trusted),
    }
    case.cli("run", "job.sub", env=remote)
    assert (case.folder / "large.out").read_bytes() == large
    assert case.finished()[0]["User"] == "ada@example.org"
    case.write("x.dag", "JOB a job.sub\nSCRIPT PRE a /bin/true")
    assert "x.dag:1: node a has a script" in case.cli("submit", "x.dag", env=remote, expect=2).stderr


@contextlib.contextmanager
def configured(pool, tables):
    before = pool.home.config.read_text()
    pool.home.config.write_text(f"{before}\n{tables}")
    pool.client.call("Master", core.ReloadConfiguration())
    try:
        yield
    finally:
        pool.home.config.write_text(before)
        pool.client.call("Master", core.ReloadConfiguration())


def test_the_managers_callout_and_signatures_hold_for_what_it_relays(site):
    ada, eve = (as_user(site, f"{name}@example.org") for name in ("ada", "eve"))
    ada.prefix = eve.prefix = f"/pool/{handle(site.submitter, '').split('/')[2]}"
    with configured(site.head, '[access]\ncallout = "site_rules:callout"'):
        assert ada.call("Scheduler", QueryJobs(constraint="false")).parsed() == []
        with pytest.raises(NotAuthorized, match="no relay to Scheduler"):
            eve.call("Scheduler", QueryJobs())
    with configured(site.head, '[signatures]\nrequired = ["Registry"]'):
        for spelling in "Registry", "%52egistry", "Regis%74ry":
            address = f"{site.head.url}{ada.prefix}/services/{spelling}"
            headers = {"Authorization": f"Bearer {ada.endpoint()[1]}"}
            request = Request(address, write_request(core.ListServices()), headers)
            with pytest.raises(HTTPError) as refusal:
                urlopen(request, context=tls_of(site)())
            with refusal.value as answer:
                assert b"Registry takes only SOAP messages with a WS-Security signature" in answer.read()


def test_a_member_can_do_only_what_its_roles_need(site):
    worker, job = as_member(site.near), ClassAd({"Cmd": "/bin/true", "User": "ada@example.org"})
    theirs = site.ads(constraint=f'Machine == "{site.hidden.name}"')[0]
    renamed = ClassAd({**dict(theirs.items()), "MyAddress": handle(site.near, "Startd")})
    scheduler = ClassAd({"MyType": "Scheduler", "Name": "s", "MyAddress": handle(site.near, "Scheduler")})
    for service, request, cause in [
        (handle(site.submitter, "Scheduler"), BeginTransaction(), "lacks the write level"),
        (handle(site.hidden, "Startd"), RequestClaim("c", theirs["Name"], job), "lacks the submit role"),
        ("Negotiator", Negotiate(), "lacks the write level"),
        *(("Collector", Advertise((Ad(text=ad),)), "is not for") for ad in (theirs, renamed, scheduler)),
    ]:
        with pytest.raises(NotAuthorized, match=cause):
            worker.call(service, request)
    assert worker.call("Collector", InvalidateAds("Machine", (theirs["Name"],))).count == 0


def test_a_job_goes_on_while_the_manager_is_down_and_its_ads_are_soon_back(site):
    case, job, _ = running(site, site.near)
    until(lambda: dials(site.submitter, site.near))
    site.head.kill()
    assert "there is no link" in site.submitter.cli("status", expect=1).stderr
    case.go()
    case.cli("wait", job)
    assert case.read("out") == "begun\nended\n"
    site.head.up()
    until(lambda: site.machines() == {site.near.name, site.hidden.name} and site.ads("Scheduler"), timeout=15)


def test_frozen_workers_are_noticed(site):
    jobs = [running(site, worker) for worker in (site.near, site.hidden)]

    def poll(client, starter):
        with contextlib.closing(client), pytest.raises(Unavailable, match=r"silent|is lost|no link"):
            client.call(starter, GetStatus(Phase.RUNNING, 60))

    clients, starters = [Client(home=site.head.home) for _ in jobs], [starter for _, _, starter in jobs]
    for client, starter in zip(clients, starters, strict=True):
        client.path(starter)
    with contextlib.ExitStack() as frozen:
        for worker in site.near, site.hidden:
            os.kill(pid := worker.home.address().pid, signal.SIGSTOP)
            frozen.callback(os.kill, pid, signal.SIGCONT)
        with ThreadPoolExecutor() as threads:
            list(threads.map(poll, clients, starters))
        until(lambda: not site.ads(constraint='State == "Unclaimed"'))
    for case, job, _ in jobs:
        case.go()
        assert until(partial(case.finished, job))[0]["NumJobStarts"] == 1


def test_a_revoked_member_is_refused_by_the_others_too(site):
    def refusal():
        tls = dialling.verifying(
            (site.head.home.trusted,), (site.hidden.home.host_credential,) * 2, system_too=False
        )
        try:
            Client(url=site.submitter.url, tls=lambda: tls).call("Registry", core.ListServices())
        except NotAuthorized as fault:
            return str(fault)

    assert refusal() is None
    site.head.cli("cert", "revoke", site.hidden.home.host_credential)
    assert "was revoked" in until(refusal)
    until(lambda: site.hidden.name not in site.linked())
