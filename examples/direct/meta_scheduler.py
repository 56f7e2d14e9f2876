"""Runs commands on slots of the pool with no queue: it gets an allocation, claims it and makes Starters.

python meta_scheduler.py 'echo one' 'echo two' 'echo three'
"""

import json
import queue
import sys
from concurrent.futures import ThreadPoolExecutor

import gridcontainer

CLAIMS = 2
WANTED = '[Requirements = TARGET.OpSys == "LINUX"; RequestCpus = 1; RequestMemory = 128]'


def allocated(commands):
    """A match, or None if the other claims did all the work first."""
    negotiator = gridcontainer.connect("Negotiator")
    allocation = gridcontainer.connect(negotiator.requestAllocation(ad={"text": WANTED})["handle"])
    try:
        # From the start, since the match may come before the subscription does.
        with allocation.subscribe("Allocated", after=0) as notifications:
            while not commands.empty():
                for notification in notifications.pull(wait=1):
                    return notification.value
        return None
    finally:
        allocation.destroy()


def run(startd, claim_id, command):
    job = {"Cmd": "/bin/sh", "TransferExecutable": False, "In": "script", "Out": "out"}
    script = {"name": "script", "data": command.encode()}
    starter = startd.create(job=json.dumps(job), claimId=claim_id, transfer=True, input=[script])
    try:
        status = starter.getStatus()
        while status["phase"] != "Ended":
            status = starter.getStatus(knownPhase=status["phase"], wait=60)
        if status["outcome"]["ending"] != "Exited":
            raise RuntimeError(f"{command}: {status['outcome']['reason']}")
        return starter.tail()["data"].decode()
    finally:
        starter.destroy()


def work(commands, outputs):
    if match := allocated(commands):
        startd = gridcontainer.connect(match["resource"])
        startd.requestClaim(claimId=match["claimId"], slotName=match["name"], job=match["request"])
        try:
            while True:
                number, command = commands.get_nowait()
                outputs[number] = run(startd, match["claimId"], command)
        except queue.Empty:
            pass
        finally:
            startd.releaseClaim(claimId=match["claimId"])


commands, outputs = queue.SimpleQueue(), {}
for numbered in enumerate(sys.argv[1:]):
    commands.put(numbered)
with ThreadPoolExecutor(CLAIMS) as threads:
    for worker in [threads.submit(work, commands, outputs) for _ in range(CLAIMS)]:
        worker.result()
print(*(outputs[number] for number in sorted(outputs)), sep="", end="")
