"""From a user's proxy to a file in a running job, with no key on the way."""

import time

import pytest

import gridcontainer
from gridcondor import PoolClient
from gridcondor.messages import scheduler as messages
from gridcontainer import ServiceFault
from gridcontainer.security import pki
from tests.pki import ALICE, HOUR, Grid, secure
from tests.pool import Pool, eventually
from tests.services.support import Condor

# Keeps a copy of its proxy up to date where the test can see it.
WATCHER = """
    #!/bin/sh
    stat -c %a "$X509_USER_PROXY" > "$1.mode"
    until [ -e "$1.go" ]; do cp "$X509_USER_PROXY" "$1.new" && mv "$1.new" "$1"; sleep 0.05; done
"""


class Alice:
    def __init__(self, pool, grid):
        self.pool, self.grid, self.condor = pool, grid, Condor(pool)
        self.own = grid.proxy(grid.user("alice"), 20 * HOUR)
        self.environment = {
            "GRIDCONTAINER_URL": pool.url,
            "X509_CERT_DIR": str(grid.folder),
            "X509_USER_PROXY": str(grid.file(self.own)),
        }
        pool.write("watcher.sh", WATCHER, executable=True)

    def connect(self, name):
        return gridcontainer.connect(name)

    def delegate(self, credential, seconds):
        proxy = pki.make_proxy(self.own, pki.requested_key(credential.getRequest()), seconds)
        return credential.refresh(pki.chain_pem((proxy, *self.own.chain)).decode()).timestamp()

    def submit(self, name, handle, more=""):
        text = f"executable = watcher.sh\narguments = {self.pool.folder / name}\n{more}\n"
        text += f'+DelegatedCredential = "{handle}"\nqueue'
        with PoolClient() as client:
            return client.submit(self.pool.write(f"{name}.sub", text), folder=self.pool.folder).job_ids[0]

    def seen(self, name):
        path = self.pool.folder / name
        return pki.Credential.from_pem(eventually(lambda: path.exists() and path.read_bytes()))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    grid, pool = Grid(tmp_path_factory.mktemp("grid")), Pool(tmp_path_factory.mktemp("delegation"))
    yield Alice(secure(pool, grid, "[grid.managers]\nfork = true").up("--slots", 2), grid)
    pool.close()


@pytest.fixture
def alice(site, monkeypatch):
    for name, value in site.environment.items():
        monkeypatch.setenv(name, value)
    yield site
    site.condor.clear()


def test_a_job_gets_a_proxy_of_its_own_key_that_a_restart_keeps_fresh(alice):
    handle = alice.pool.cli("delegate", "--hours", 1, "--limited", env=alice.environment).stdout.strip()
    job_id = alice.submit("first", handle)
    proxy = alice.seen("first")
    identity = pki.verify_chain(proxy.chain, alice.grid.trust)
    assert (identity.subject, identity.limited, alice.condor.read("first.mode")) == (ALICE, True, "600\n")
    assert len({one.public_key().public_numbers() for one in proxy.chain[:3]}) == 3
    credential = alice.connect(handle)
    data = credential.service_data()
    assert (data["subject"], data["user"], data["expires"].timestamp()) == (
        ALICE,
        "alice@example.org",
        identity.expires,
    )
    assert "PRIVATE" not in str(data)
    assert alice.pool.cli("delegate", handle, "--hours", 5, env=alice.environment).stdout.strip() == handle
    alice.pool.kill()
    alice.pool.up("--slots", 2)
    eventually(lambda: pki.expiry(alice.seen("first").chain) > identity.expires + 3 * HOUR)
    alice.condor.let_go("first")
    assert alice.condor.finish(job_id)["NumJobStarts"] == 1
    assert alice.condor.call(messages.ListJobFiles(job_id)).files == ()


@pytest.mark.parametrize("place", ["", "universe = grid\ngrid_resource = fork"], ids=["slot", "fork"])
def test_a_refresh_reaches_the_running_job_and_expiry_holds_it(alice, place):
    name = f"second{len(place)}"
    credential = alice.connect("Delegation").create()
    alice.delegate(credential, HOUR)
    job_id = alice.submit(name, credential.handle, place)
    alice.seen(name)
    alice.condor.call(messages.HoldJobs((job_id,)))
    first = alice.delegate(credential, 4)
    alice.condor.call(messages.ReleaseJobs((job_id,)))
    eventually(lambda: pki.expiry(alice.seen(name).chain) == first)
    second = alice.delegate(credential, first + 1 - time.time() + 0.5)
    eventually(lambda: pki.expiry(alice.seen(name).chain) == second > first)
    job = alice.condor.held(job_id)
    assert (job["HoldReasonCode"], f"{ALICE} expired at" in job["HoldReason"]) == (4, True)
    alice.delegate(credential, HOUR)
    alice.condor.let_go(name)
    alice.condor.call(messages.ReleaseJobs((job_id,)))
    alice.condor.finish(job_id)


def test_a_job_cannot_use_what_is_anothers_empty_or_destroyed(alice):
    hers, empty, gone = (alice.connect("Delegation").create() for _ in range(3))
    alice.delegate(hers, HOUR)
    gone.destroy()
    job = 'executable = /bin/true\n+DelegatedCredential = "{}"'
    held = {
        alice.condor.submit(job.format(hers.handle)): "does not belong to",
        alice.submit("empty", empty.handle): "nothing has been delegated",
        alice.submit("gone", gone.handle): "has ended",
        alice.submit("odd", "soon"): "not of the form gsh://",
    }
    for job_id, words in held.items():
        ad = alice.condor.held(job_id)
        assert (ad["HoldReasonCode"], words in ad["HoldReason"], ad["NumJobStarts"]) == (4, True, 0), ad[
            "HoldReason"
        ]
    for call in (
        lambda: gridcontainer.connect(hers.url, token=alice.pool.user("bob@example.org")).getRequest(),
        lambda: hers.signProxy(hers.getRequest(), "alice@example.org"),
    ):
        with pytest.raises(ServiceFault, match="NotAuthorized"):
            call()


def test_only_a_live_proxy_for_the_request_is_taken(alice):
    credential = alice.connect("Delegation").create()
    key, bob = pki.requested_key(credential.getRequest()), alice.grid.user("bob")
    expires = alice.delegate(credential, HOUR)

    def chain(issuer, *arguments, rest=None, **options):
        return pki.chain_pem(
            (pki.make_proxy(issuer, key, *arguments, **options), *(rest or issuer.chain))
        ).decode()

    for certificates, words in [
        ("nonsense", "no certificate"),
        (alice.own.pem().decode(), "private key"),
        (pki.chain_pem(alice.own.chain).decode(), "not a proxy for this credential's request"),
        (chain(alice.own, -60), "expired"),
        (chain(alice.own, HOUR, path_length=0), "path length"),
        (chain(bob, HOUR, rest=alice.own.chain), "signed by the next"),
        (chain(bob, HOUR), "cannot become one of"),
    ]:
        with pytest.raises(ServiceFault, match=f"UnusableCredential.*{words}"):
            credential.refresh(certificates)
    assert credential.service_data("expires").timestamp() == expires


def test_a_limited_proxy_can_look_but_not_submit(alice, monkeypatch):
    limited = alice.grid.proxy(alice.own, limited=True)
    monkeypatch.setenv("X509_USER_PROXY", str(alice.grid.file(limited)))
    scheduler = alice.connect("Scheduler")
    assert scheduler.service_data("totalIdleJobs") == 0
    with pytest.raises(ServiceFault, match=r"a limited proxy .* not start jobs"):
        scheduler.submit("executable = /bin/true\ntransfer_executable = false\nqueue")


def test_jobs_share_a_proxy_only_with_one_credential_which_is_asked_for_each(alice):
    one, other = (alice.connect("Delegation").create() for _ in range(2))
    for credential in one, other:
        alice.delegate(credential, HOUR)

    def proxy_of(name, credential):
        job_id = alice.submit(name, credential.handle)
        proxy = alice.seen(name).chain[0]
        alice.condor.let_go(name)
        alice.condor.finish(job_id)
        return proxy

    assert (first := proxy_of("a", one)) == proxy_of("b", one)
    assert first.public_key() != proxy_of("c", other).public_key()
    one.destroy()
    assert alice.condor.held(alice.submit("d", one.handle))["HoldReasonCode"] == 4
