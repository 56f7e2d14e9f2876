"""Machines with a network stack each, joined by virtual cables that a test can cut.

Each namespace is held by a process that ends with the test, so none is left behind, and none has a way out.
"""

import contextlib
import ctypes
import os
import subprocess

from tests.outside import missing, need_program
from tests.pool import COMMAND

_CLONE_NEWNET = 0x40000000
_NOBODY = "02:00:00:00:00:99"  # Packets sent to this hardware address vanish, with no error.


class Namespace:
    def __init__(self, hidden=None, size="50%"):
        """The folder `hidden` looks empty from inside, where it is a disk of that `size`."""
        for program in "ip", "unshare", "nsenter":
            need_program(program)
        hide = f'mount -t tmpfs -o size={size} none "$0" && ' if hidden else ""
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", f"{hide}echo ready && exec cat", str(hidden)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            self.close()
            missing("network namespaces cannot be made here; that takes root")
        self.pid = self._holder.pid
        self.ip("link set lo up")

    def close(self):
        self._holder.communicate()

    def ip(self, *commands):
        batch = ["nsenter", f"--target={self.pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(batch, input="\n".join(commands), text=True, check=True)

    def host(self, pool):
        """The pool's commands run inside from now on, and so does its container."""
        pool.command = ("nsenter", f"--target={self.pid}", "--net", "--mount", COMMAND)

    def lose_packets_to(self, address, device):
        self.ip(f"neighbour replace {address} lladdr {_NOBODY} dev {device}")

    @contextlib.contextmanager
    def entered(self):
        """For this thread's connections, and the processes that it starts."""
        with open("/proc/thread-self/ns/net") as outside, open(f"/proc/{self.pid}/ns/net") as inside:
            _enter(inside)
            try:
                yield
            finally:
                _enter(outside)


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Cable:
    """The network 10.0.NUMBER.0/24, from a hub at .1 to a spoke at .2, which has the hub as its router."""

    def __init__(self, number, hub, spoke):
        self.device, self.hub_address, self.spoke_address = (
            f"cable{number}",
            f"10.0.{number}.1",
            f"10.0.{number}.2",
        )
        self._ends = ((hub, self.spoke_address), (spoke, self.hub_address))
        hub.ip(f"link add {self.device} type veth peer name {self.device} netns {spoke.pid}")
        for end, address in (hub, self.hub_address), (spoke, self.spoke_address):
            end.ip(f"address add {address}/24 dev {self.device}", f"link set {self.device} up")
        spoke.ip(f"route add default via {self.hub_address}")

    def cut(self):
        for end, other in self._ends:
            end.lose_packets_to(other, self.device)

    def mend(self):
        for end, other in self._ends:
            end.ip(f"neighbour delete {other} dev {self.device}")
