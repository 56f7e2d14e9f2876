"""A real Slurm of one node, on loopback, in a folder of its own. It needs root."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.outside import missing
from tests.pool import eventually

CPUS = 16
_PATH = f"{os.environ['PATH']}:/usr/sbin"
_PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch")
_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MessageTimeout=5
KillWait=5
ReturnToService=2
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=64000
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class Slurm:
    """A container finds it by `environment`. Jobs run in the partition `main`, and wait in `closed`."""

    def __enter__(self):
        if absent := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
            missing(f"Slurm is not installed ({absent[0]} is missing); see .ci/slurm")
        if os.geteuid():
            missing("only root can start Slurm")
        # Other accounts must reach the configuration and munge's socket.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        self._daemons = {}
        try:
            self._start()
        except BaseException:
            self._stop()
            raise
        return self

    def _start(self):
        folder, host = self.folder, socket.gethostname().partition(".")[0]
        folder.chmod(0o755)
        for name in ("state", "spool"):
            (folder / name).mkdir(0o755)
        text = _CONFIGURATION.format(host=host, folder=folder, ports=free_ports(2), cpus=CPUS)
        (folder / "slurm.conf").write_text(text)
        (folder / "slurm.conf").chmod(0o644)
        self.run("mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        self._spawn("munged", "-F", *(f"--{name}={folder}/munge.{end}" for name, end in files.items()))
        eventually((folder / "munge.sock").exists)
        self.start_controller()
        self._spawn("slurmd", "-D")
        eventually(lambda: self.run("sinfo", "-h", "-p", "main", "-o", "%t", check=False).strip() == "idle")

    def _spawn(self, *argv):
        with open(self.folder / f"{argv[0]}.log", "a") as log:
            self._daemons[argv[0]] = subprocess.Popen(
                argv,
                env={"PATH": _PATH, **self.environment},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start_controller(self):
        self._spawn("slurmctld", "-D")
        eventually(lambda: "is UP" in self.run("scontrol", "ping", check=False))

    def stop(self, name):
        daemon = self._daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(20)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def run(self, *argv, check=True):
        environment = {"PATH": _PATH, **self.environment}
        done = subprocess.run(
            list(map(str, argv)), env=environment, capture_output=True, text=True, timeout=30
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def jobs(self, columns="%i", *, ended_too=False):
        """A line for each, in squeue's format."""
        return self.run(
            "squeue", "-h", "-a", *(["-t", "all"] if ended_too else []), "-o", columns
        ).splitlines()

    def __exit__(self, *error):
        try:
            if left := self.jobs():
                self.run("scancel", *left, check=False)
                eventually(lambda: not self.jobs())
        finally:
            self._stop()

    def _stop(self):
        for name in reversed(list(self._daemons)):
            self.stop(name)
        shutil.rmtree(self.folder)
