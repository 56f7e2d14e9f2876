from tests.accounts.support import ALICE, SETTINGS


def test_a_multi_user_head_runs_a_job_on_a_multi_user_worker(new_site, make_pool):
    head, worker = new_site, make_pool()
    head.configure(
        f'{SETTINGS}[container]\nservices = ["Collector", "Negotiator", "Scheduler", "ShadowFactory"]'
    )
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
    finally:
        worker.close()
