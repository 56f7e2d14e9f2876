"""Makes the home that stands for a store format: `python -m tests.promises.make_home NUMBER`.

Run it with the release that writes that format. It uses only the command and the public client, in namespaces
of its own, so that nothing of the machine gets in, and with `faketime` years back, so that whatever could
lapse in a stored home has done so. Its tokens open nothing but this home.
"""

import json
import math
import os
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import gridcontainer
from gridcondor import PoolClient
from tests.consumer import Consumer
from tests.pool import Pool, eventually

HOMES = Path(__file__).with_name("homes")
CONSUMER = ("127.71.0.1", 17001)  # Stored with the subscription, so the test must listen here too.
USER = "ada@example.org"
SETTINGS = """
    [history]
    keep_days = inf
    [notification]
    keep_days = inf
    [accounts]
    shared = "{account}"
"""
JOB = """
    executable = shout.sh
    arguments = {word} $(Process)
    transfer_input_files = données.txt
    transfer_output_files = result.txt
    output = out.$(Process)
    log = {word}.log
    +Word = "{word}"
    requirements = TARGET.Arch isnt undefined && TARGET.OpSys isnt undefined
    queue {count}
"""
SHOUT = """
    #!/bin/sh
    [ "$1" = interrupted ] && [ "$(uname -n)" = example ] && exec sleep 600
    echo "$1 $2"
    tr a-z A-Z < données.txt > result.txt
    [ "$1" != failed ] || exit 3
"""


def fill(pool):
    """Returns what the test needs to know of the home."""
    pool.configure(SETTINGS.format(account="root"))
    pool.write("shout.sh", SHOUT, executable=True)
    pool.write("données.txt", "kept\n")
    pool.up("--slots", 1)
    token = pool.cli("token", "issue", USER, "--days", 3650).stdout.split()[0]
    consumer, client = Consumer(address=CONSUMER), PoolClient(url=pool.url, token=token)
    scheduler = gridcontainer.connect("Scheduler", url=pool.url, token=token)
    scheduler.push_to(consumer.url, "condor:Job//.", lease=math.inf)
    pull_point = gridcontainer.connect("PullPointFactory", url=pool.url, token=token).create()
    pull_point.requestTerminationAfter("infinity")
    scheduler.push_to(pull_point.url, "condor:Job/Terminated", lease=math.inf)

    def submit(word, count=1, **options):
        text = JOB.format(word=word, count=count)
        return client.submit(text, folder=pool.folder, submission_id=word, **options)

    client.wait(submit("finished", 2))
    client.wait(submit("failed"))
    client.wait(removed := submit("removed", hold=True))
    scheduler.removeJobs(jobId=removed.job_ids[0])
    interrupted = submit("interrupted")
    next(event for event in client.events(interrupted) if event.type == "Execute")
    submit("held", hold=True)
    queued = submit("idle", 3)
    eventually(lambda: any(note.text("jobId") == queued.job_ids[-1] for note in consumer.notes))
    known = {
        "token": token,
        "token_ends": time.time() + 3649 * 86400,
        "scheduler": scheduler.handle,
        "pull_point": pull_point.handle,
        "history": client.history(),
        "queue": client.queue(),
        "heard": [
            (note.sequence, note.text("jobId"), note.topic.rpartition("/")[2]) for note in consumer.notes
        ],
    }
    consumer.answer = lambda: 503  # What happens from here on is still owed to it.
    pool.cli("down")
    pool.cli("backup", "/srv/backup.zip")
    return known


def main(number):
    if socket.gethostname() != "example":
        inside = 'hostname example && mount -t tmpfs none /srv && exec "$@"'
        again = ("faketime", "-f", "-3y", sys.executable, "-m", __spec__.name, number)
        apart = ("--map-root-user", "--uts", "--pid", "--fork", "--mount-proc")
        os.execvp("unshare", ("unshare", *apart, "sh", "-c", inside, "-", *again))
    pool = Pool(Path("/srv"))
    known = fill(pool)
    subprocess.run(["rm", "-rf", pool.home.runner, pool.home.log], check=True)
    Path("/srv/known.json").write_text(json.dumps(known, indent=1))
    HOMES.mkdir(exist_ok=True)
    with tarfile.open(HOMES / f"format-{number}.tar.xz", "x:xz") as archive:
        for name in "home", "backup.zip", "known.json":
            archive.add(f"/srv/{name}", name)


if __name__ == "__main__":
    main(*sys.argv[1:])
