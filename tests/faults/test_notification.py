import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gridcondor.messages.scheduler import GetEvents, Submit
from gridcontainer.client import Client
from gridcontainer.soap import Unavailable
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
from tests.pool import eventually

CLUSTERS, JOBS = 100, 50  # A job that is submitted on hold makes two events.
KILLS = {
    1000: ["consumer"],
    2500: ["container"],
    4500: ["container", "consumer"],
    6500: ["consumer"],
    8000: ["container"],
}


def submit_all(home):
    client = Client(home=home)

    def submitted(number):
        text = f"executable = /bin/true\ntransfer_executable = false\nqueue {JOBS}"
        try:
            return client.call("Scheduler", Submit(text, submission_id=str(number), hold=True)).job_ids
        except Unavailable:
            return None

    return [job_id for number in range(CLUSTERS) for job_id in eventually(lambda n=number: submitted(n))]


def test_killing_container_and_consumer_during_10000_events_leaves_no_gap_or_reordering(pool, tmp_path):
    (record := tmp_path / "record").touch()
    listener = socket.create_server(("127.0.0.1", 0))  # Ours throughout, so that nobody else gets the port.

    def start_consumer():
        command = [sys.executable, Path(__file__).with_name("recorder.py"), listener.fileno(), record, *KILLS]
        return subprocess.Popen(list(map(str, command)), pass_fds=[listener.fileno()], stdout=subprocess.PIPE)

    def stop(consumer):
        consumer.kill()
        consumer.communicate()

    Subscriber(Wire(pool.up())).subscribe(f"http://127.0.0.1:{listener.getsockname()[1]}/", to="Scheduler")
    consumer = start_consumer()
    try:
        with ThreadPoolExecutor() as threads:
            submitting = threads.submit(submit_all, pool.home)
            for victims in KILLS.values():
                assert consumer.stdout.readline() == b"hanging\n"  # So a batch is in flight at each kill.
                if "container" in victims:
                    pool.kill()
                if "consumer" in victims:
                    stop(consumer)
                    consumer = start_consumer()
                if "container" in victims:
                    pool.up()
            job_ids = submitting.result()
        eventually(lambda: len(set(record.read_text().splitlines())) >= 2 * len(job_ids))
    finally:
        stop(consumer)
        listener.close()

    received = [(int(sequence), *rest) for sequence, *rest in map(str.split, record.read_text().splitlines())]
    fresh = received[:1]
    for event in received:
        if event[0] > fresh[-1][0]:
            fresh.append(event)
    assert [event[1:] for event in fresh] == [(job, kind) for job in job_ids for kind in ("Submit", "Held")]
    assert len(fresh) == 10_000 < len(received)
    assert set(received) == set(fresh), "a repeat is the same event under the same number"
    pulled, after = [], 0
    while (page := pool.client.call("Scheduler", GetEvents(after, limit=10_000, brief=True))).events:
        pulled, after = (
            pulled + [(event.sequence, event.job_id, event.type) for event in page.events],
            page.sequence,
        )
    assert pulled == fresh
