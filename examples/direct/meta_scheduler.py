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


class Evicted(Exception):
    pass


def allocated(commands):
    """A match, or None if the other claims did all the work first."""
    negotiator = gridcontainer.connect("Negotiator")
    allocation = gridcontainer.connect(negotiator.requestAllocation(ad={"text": WANTED})["handle"])
    # From the start, since the match may come before the subscription does.
    with allocation.subscribe("Allocated", after=0) as notifications:
        try:
            while not commands.empty():
                for notification in notifications.pull(wait=1):
                    return notification.value
        finally:
            allocation.destroy()
        # A match that came at the last moment must be given back, or its slot would be kept for us.
        return next((notification.value for notification in notifications), None)


def run(startd, claim_id, command):
    job = {"Cmd": "/bin/sh", "TransferExecutable": False, "In": "script", "Out": "out"}
    script = {"name": "script", "data": command.encode()}
    starter = startd.create(job=json.dumps(job), claimId=claim_id, transfer=True, input=[script])
    try:
        status = starter.getStatus()
        while status["phase"] != "Ended":
            status = starter.getStatus(knownPhase=status["phase"], wait=60)
        if status["outcome"]["ending"] == "Evicted":
            raise Evicted
        if status["outcome"]["ending"] != "Exited":
            raise RuntimeError(f"{command}: {status['outcome']['reason']}")
        return starter.tail()["data"].decode()
    finally:
        starter.destroy()


def use(startd, claim_id, commands, outputs):
    while True:
        number, command = commands.get_nowait()
        try:
            outputs[number] = run(startd, claim_id, command)
        finally:
            if number not in outputs:
                commands.put((number, command))


def work(commands, outputs):
    """The slot's owner or the Negotiator can end a claim at any time. Then it asks for another."""
    while not commands.empty() and (match := allocated(commands)):
        startd = gridcontainer.connect(match["resource"])
        try:
            startd.requestClaim(claimId=match["claimId"], slotName=match["name"], job=match["request"])
            use(startd, match["claimId"], commands, outputs)
        except (queue.Empty, Evicted):
            pass
        except gridcontainer.ServiceFault as fault:
            if fault.name != "ClaimRefused":
                raise
        finally:
            startd.releaseClaim(claimId=match["claimId"])


commands, outputs = queue.SimpleQueue(), {}
for numbered in enumerate(sys.argv[1:]):
    commands.put(numbered)
with ThreadPoolExecutor(CLAIMS) as threads:
    for worker in [threads.submit(work, commands, outputs) for _ in range(CLAIMS)]:
        worker.result()
print(*(outputs[number] for number in sorted(outputs)), sep="", end="")
