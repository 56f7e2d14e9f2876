from gridcontainer.security import pki
from tests.accounts.support import ALICE, SETTINGS


def test_a_multi_user_head_runs_a_job_on_a_multi_user_worker(new_site, make_pool):
    head, worker = new_site, make_pool()
    services = '["Collector", "Negotiator", "Scheduler", "ShadowFactory", "Delegation"]'
    head.configure(f"{SETTINGS}[container]\nservices = {services}")
    head.cli("cert", "ca")
    head.cli("cert", "host", "127.0.0.1")
    assert "--share-ca" in head.up().cli("invite", "127.0.0.2", expect=2).stderr
    try:
        worker.cli("join", head.cli("invite", "127.0.0.2", "--share-ca").stdout, "--host", "127.0.0.2")
        alice = head.person("alice", ALICE)
        alice.write("job.sh", "#!/bin/sh\nid -u\n", executable=True)
        alice.write("job.sub", "executable = job.sh\noutput = out\nrequest_disk = 1MB\nqueue")
        alice.cli("run", "job.sub")
        assert alice.read("out") == f"{ALICE}\n"

        head.cli("cert", "user", "alice", "--out", globus := head.folder / "globus")
        own = pki.Credential.read(globus / "usercert.pem", globus / "userkey.pem")
        own.write(head.folder / "alice.pem")
        environment = {
            "GRIDCONTAINER_URL": head.url,
            "GRIDCONTAINER_TOKEN": alice.token,
            "X509_USER_PROXY": str(head.folder / "alice.pem"),
        }
        handle = head.cli("delegate", env=environment).stdout.strip()
        alice.write("job.sh", '#!/bin/sh\nstat -c %u:%a "$X509_USER_PROXY"\ncat "$X509_USER_PROXY"\n', True)
        alice.cli("run", "job.sub", "--set", f'+DelegatedCredential="{handle}"')
        status, _, pem = alice.read("out").partition("\n")
        identity = pki.verify_chain(pki.Credential.from_pem(pem.encode()).chain, pki.Trust(head.home.trusted))
        assert (status, identity.subject) == (f"{ALICE}:600", pki.slash_form(own.certificate.subject))
    finally:
        worker.close()
