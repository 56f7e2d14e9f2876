"""A machine whose policy a test steers, through a probe that prints a file."""

import signal
import textwrap
import uuid

import psutil

from gridcondor.classad import ClassAd
from gridcondor.messages.common import Ad
from gridcondor.messages.execution import FollowJob, GetStatus, Phase, StartJob
from gridcontainer.messages import ogsi
from gridcontainer.security import account_name
from tests.pool import eventually
from tests.services.support import Condor, creation

PROBE = """
    POLLING_INTERVAL = 0.1
    STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) dials
    STARTD_CRON_dials_EXECUTABLE = /bin/cat
    STARTD_CRON_dials_ARGS = {dials}
    STARTD_CRON_dials_PERIOD = 0.2s
"""
# A child, and a grandchild in a session of its own that has lost its parent.
FAMILY = "(setsid sleep 300 & echo $! >> pids); sleep 300 & echo $! >> pids; echo $$ >> pids; wait"
STUBBORN = "trap 'echo TERM >> signals' TERM; echo $$ >> pids; while :; do sleep 300 & wait; done"
PLAIN = "echo $$ >> pids; exec sleep 300"
UNTIL_TOLD = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done"


class Machine(Condor):
    def up(self, policy, *arguments, config=""):
        self.dials = self.pool.folder / "dials"
        self.dials.touch()
        self.pool.configure(f'[accounts]\nshared = "{account_name()}"\n{config}')
        text = textwrap.dedent(policy) + textwrap.dedent(PROBE).format(dials=self.dials)
        self._arguments = ("--policy", self.pool.write("policy.conf", text), *arguments)
        self.warnings = self.pool.cli("up", "--detach", *self._arguments).stderr
        self.jobs = []
        return self

    def restart(self):
        self.pool.up(*self._arguments)

    def turn(self, more="", **dials):
        """Returns once the policy has been evaluated with these."""
        turn = uuid.uuid4().hex
        lines = [f"{name} = {value}" for name, value in dials.items()]
        draft = self.pool.write(
            "dials.new", "\n".join([more or "Spare = 0", "-more", *lines, f'Turn = "{turn}"'])
        )
        draft.replace(self.dials)
        eventually(lambda: all(slot.get("Turn") == turn for slot in self.slots().values()))

    def startd(self, request):
        return self.call(request, "Startd")

    def own_slots(self):
        return {ad.parsed()["Name"]: ad.parsed() for ad in self.data("Startd", "slot", Ad)}

    def start(self, script=PLAIN, claim=None, by=None, running=True, **attributes):
        self.jobs.append(job := Job(self, by or self.pool.client, script, claim, attributes))
        if running:
            eventually(lambda: len(job.pids) == script.count(">> pids") and job.status().started)
        return job

    def clear(self):
        for job in self.jobs:
            job.end()
        self.jobs.clear()
        self.turn()
        super().clear()


class Job:
    """One that is started with no Scheduler, in a folder of its own."""

    def __init__(self, machine, client, script, claim, attributes):
        self._machine, self._client = machine, client
        self.folder = machine.pool.folder / uuid.uuid4().hex
        self.folder.mkdir()
        (self.folder / "job.sh").write_text(script)
        ad = ClassAd({"Cmd": "/bin/sh", "Args": "job.sh", "Iwd": str(self.folder), **attributes})
        created = client.call("Startd", creation(StartJob(ad, claim_id=claim, transfer=False)))
        self.path = created.locator.handles[0].split("/", 3)[3]

    def call(self, request):
        return self._client.call(self.path, request)

    def read(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    @property
    def pids(self):
        return list(map(int, self.read("pids").split()))

    def stopped(self):
        return {psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in self.pids}

    def status(self):
        return self.call(GetStatus())

    def notices(self):
        return self.call(FollowJob()).notices

    def told(self):
        return [notice.type for notice in self.notices()]

    @property
    def slot_name(self):
        return self.status().started["SlotName"]

    @property
    def slot(self):
        return self._machine.slots().get(self.slot_name.partition("@")[0], ClassAd())

    def until(self, state, activity):
        eventually(lambda: ((slot := self.slot).get("State"), slot.get("Activity")) == (state, activity))

    def outcome(self):
        return eventually(lambda: self.call(GetStatus(Phase.RUNNING, 5)).outcome)

    def end(self):
        if self.status().outcome is None and self.pids:
            psutil.Process(self.pids[-1]).send_signal(signal.SIGKILL)
        self.call(ogsi.Destroy())
