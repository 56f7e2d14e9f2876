"""`condor_mpirun`: Open MPI on the nodes of a parallel job, with no ssh.

Every node runs it. Each tells node 0 how many CPUs it has. Node 0 runs `mpirun`, and names this program as
its remote shell, which sends the command for each of Open MPI's daemons to its node in a letter. From then on
the daemons and the ranks talk over the network, as they always do.
"""

import contextlib
import fcntl
import glob
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import NoReturn

from gridcondor.workers.post import ChirpPost, Refused

_USAGE = "usage: condor_mpirun [OPTIONS OF MPIRUN] PROGRAM [ARGUMENTS], in a job of the parallel universe"
_AS_SHELL = "--as-remote-shell"
_HOST = "condor-node-"  # Not the machine's name, since one machine may have several nodes.
_MEMORY = "condor_mpirun-"
_DONE = b"done"
_PATIENCE_SECONDS = 10


def _letters(post: ChirpPost) -> Iterator[tuple[int, bytes]]:
    after = 0
    while True:
        for letter in post.receive(after):
            after = letter.number
            yield int(letter.sender), letter.data


def _cpus() -> int:
    with open(os.environ["_CONDOR_MACHINE_AD"], errors="replace") as file:
        found = re.search(r"(?mi)^Cpus = (\d+)$", file.read())
    return int(found[1]) if found else 1


def _run(command: list[str], folder: str, **variables: str) -> int:
    """A signal to stop is passed on, so that Open MPI can clean up."""
    # Who a job runs as is the pool's decision.
    variables.update(TMPDIR=folder, OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    process = subprocess.Popen(command, env={**os.environ, **variables})
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: process.send_signal(number))
    status = process.wait()
    return 128 - status if status < 0 else status


def _lead(post: ChirpPost, nodes: int, arguments: list[str], folder: str) -> int:
    cpus, letters = {0: _cpus()}, _letters(post)
    while len(cpus) < nodes:
        node, text = next(letters)
        cpus[node] = int(text)
    hosts = "".join(
        f"{f'{_HOST}{node}' if node else 'localhost'} slots={cpus[node]}\n" for node in range(nodes)
    )
    settings = {
        "plm": "rsh",
        "plm_rsh_agent": f"condor_mpirun {_AS_SHELL}",
        "plm_rsh_no_tree_spawn": "1",
        "orte_leave_session_attached": "1",  # The daemons stay the children of their nodes.
        "routed": "direct",
        "if_base_do_not_resolve": "1",
        "hwloc_base_binding_policy": "none",  # Other jobs have some of the machine's CPUs.
    }
    options = [
        word
        for name, value in settings.items()
        if f"OMPI_MCA_{name}" not in os.environ and name not in arguments
        for word in ("--mca", name, value)
    ]
    with open(f"{folder}/hosts", "w") as file:
        file.write(hosts)
    where = ("--hostfile", file.name, "--wdir", "/proc/self/cwd")  # Each node's own, whatever it is called.
    try:
        return _run(["mpirun", *options, *where, *arguments], folder)
    finally:
        for node in range(1, nodes):
            post.send(str(node), _DONE)


@contextlib.contextmanager
def _own_memory(fallback: str) -> Iterator[str]:
    """Open MPI names its shared memory after the machine, so two nodes on one would overwrite each other's.

    The folder is locked while it is in use. One that a killed node has left is removed by a later node.
    """
    root = "/dev/shm" if os.access("/dev/shm", os.W_OK) else fallback
    for path in glob.glob(f"{glob.escape(root)}/{_MEMORY}*"):
        with contextlib.suppress(OSError), _locked(path) as status:
            if status.st_uid == os.getuid() and status.st_mtime < time.time() - _PATIENCE_SECONDS:
                shutil.rmtree(path)
    with (
        tempfile.TemporaryDirectory(prefix=_MEMORY, dir=root, ignore_cleanup_errors=True) as own,
        _locked(own, wait=True),
    ):
        yield own


@contextlib.contextmanager
def _locked(folder: str, *, wait: bool = False) -> Iterator[os.stat_result]:
    descriptor = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield os.fstat(descriptor)
    finally:
        os.close(descriptor)


def _follow(post: ChirpPost, folder: str) -> int:
    """How the program fared is for `mpirun` to say, on node 0."""
    post.send("0", b"%d" % _cpus())
    if (order := next(text for sender, text in _letters(post) if sender == 0)) == _DONE:
        return 0
    with _own_memory(folder) as own:
        status = _run(["/bin/sh", "-c", json.loads(order)], folder, OMPI_MCA_btl_vader_backing_directory=own)
    if not status:
        return 0
    # If it never reached `mpirun`, that would wait for it for ever.
    return 0 if _DONE in (one.data for one in post.receive(1, _PATIENCE_SECONDS)) else status


def _remote_shell(host: str, *command: str) -> NoReturn:
    sent = ChirpPost().send(host.removeprefix(_HOST), json.dumps(" ".join(command)).encode())
    sys.exit(0 if sent else 1)


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == [_AS_SHELL]:
        _remote_shell(*arguments[1:])
    if not arguments or "_CONDOR_PROCNO" not in os.environ:
        print(_USAGE, file=sys.stderr)
        return 2
    if not shutil.which("mpirun"):
        print("condor_mpirun: Open MPI's mpirun is not on the job's PATH on this machine", file=sys.stderr)
        return 127
    node, nodes = int(os.environ["_CONDOR_PROCNO"]), int(os.environ["_CONDOR_NPROCS"])
    try:
        with tempfile.TemporaryDirectory(prefix=".condor_", ignore_cleanup_errors=True) as folder:
            return _follow(ChirpPost(), folder) if node else _lead(ChirpPost(), nodes, arguments, folder)
    except (Refused, OSError) as error:
        print(f"condor_mpirun: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
