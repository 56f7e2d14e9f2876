"""What a release stored opens whole: each home in `homes/`, as it was left and from its backup."""

import json
import subprocess
import time

import pytest

import gridcontainer
from gridcondor import PoolClient
from gridcontainer.security import account_name
from tests.consumer import Consumer
from tests.pool import eventually
from tests.promises.make_home import CONSUMER, HOMES, SETTINGS, USER

WORDS = {"1.0": "finished", "1.1": "finished", "2.0": "failed", "4.0": "interrupted", "5.0": "held"}
WORDS |= dict.fromkeys(("6.0", "6.1", "6.2"), "idle")
UNFINISHED = ["4.0", "5.0", "6.0", "6.1", "6.2"]


def by_id(ads):
    return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}


def kept(ads, stored):
    """A later release may add attributes."""
    found = by_id(ads)
    return all(ad.items() <= found[job].items() for job, ad in by_id(stored).items())


def open_each_way(archive, pool):
    """One after the other, since both use the consumer's address."""
    subprocess.run(["tar", "-xJf", archive, "--no-same-owner", "-C", pool.folder], check=True)
    (pool.folder / "home").rename(pool.home.path)
    yield
    pool.cli("down")
    pool.cli("restore", "backup.zip")
    yield


@pytest.mark.parametrize("archive", sorted(HOMES.iterdir()), ids=lambda path: path.name)
def test_a_stored_home_has_its_history_and_runs_its_jobs_for_its_subscribers(archive, pool):
    for _ in open_each_way(archive, pool):
        consumer = Consumer(address=CONSUMER)
        try:
            carries_on(pool, json.loads((pool.folder / "known.json").read_text()), consumer)
        finally:
            consumer.close()


def carries_on(pool, known, consumer):
    pool.configure(SETTINGS.format(account=account_name()))
    pool.up("--slots", 2)
    token = known["token"] if time.time() < known["token_ends"] else pool.user(USER)
    scheduler = gridcontainer.connect(known["scheduler"], url=pool.url, token=token)
    with PoolClient(url=pool.url, token=token) as client:
        assert kept(client.history(), known["history"])
        assert kept(client.queue(), [by_id(known["queue"])["5.0"]])
        scheduler.releaseJobs(jobId="5.0")
        assert [(one.job_id, one.succeeded) for one in client.wait(UNFINISHED)] == [
            (job, True) for job in UNFINISHED
        ]
        for job, word in WORDS.items():
            assert client.read(job, f"out.{job[-1]}") == f"{word} {job[-1]}\n".encode()
            assert client.read(job, "result.txt") == b"KEPT\n"
        assert by_id(client.history())["4.0"]["NumJobStarts"] == 2
        log = client.read("4.0", "/srv/work/interrupted.log").decode().splitlines()
        codes = [line[:3] for line in log if line[3:].startswith(" (004.000")]
        assert [code for code in codes if code not in ("006", "040")] == ["000", "001", "004", "001", "005"]
        again = client.submit("executable = /bin/true\nqueue 3", submission_id="idle")
        assert (list(again.job_ids), again.repeated) == (["6.0", "6.1", "6.2"], True)

    def pushed():
        notes = (note for note in consumer.notes if note.name != "Gap")  # A restore makes one.
        heard = {note.sequence: (note.text("jobId"), note.topic.rpartition("/")[2]) for note in notes}
        return [heard[sequence] for sequence in sorted(heard) if sequence > known["heard"][-1][0]]

    eventually(lambda: sorted(job for job, kind in pushed() if kind == "Terminated") == UNFINISHED)
    assert pushed()[0] == ("4.0", "Evicted")
    pull_point = gridcontainer.connect(known["pull_point"], url=pool.url, token=token)
    ended = []

    def drained():
        for message in pull_point.GetMessages(100):
            ended.extend(event["jobId"] for event in message["Message"].values() if "jobId" in event)
        return len(ended) >= len(WORDS)

    eventually(drained)
    assert sorted(ended) == list(WORDS)
