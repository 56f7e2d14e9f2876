"""A real container in a folder of its own, driven as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

from gridcontainer.client import Client
from gridcontainer.home import Home
from gridcontainer.messages.core import IssueToken

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))
ROOT = Path(__file__).parent.parent


def eventually(condition, timeout=30):
    """Return the condition's first true value."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < timeout, "the condition never came true"
        time.sleep(min(0.01 + waited / 10, 0.1))  # Asking takes the CPU from what is waited for.
    return value


def is_alive(pid):
    try:
        process = psutil.Process(pid)  # Its other threads may outlast the first, and keep its sockets open.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


class Pool:
    command = (COMMAND,)

    def __init__(self, root):
        self.home = Home(root / "home")
        self.folder = root / "work"
        self.scratch = root / "tmp"
        self.folder.mkdir()
        self.scratch.mkdir()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GRIDCONTAINER", "X509_"))
        }
        self.environment = {
            **inherited,
            "GRIDCONTAINER_HOME": str(self.home.path),
            "TMPDIR": str(self.scratch),
            "SSL_CERT_FILE": os.devnull,  # Reading the public CAs takes a tenth of a start.
        }
        self.client = Client(home=self.home)

    def popen(self, *arguments, env=None, **options):
        options = {
            "cwd": self.folder,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            **options,
        }
        return subprocess.Popen(
            [*self.command, *map(str, arguments)], env={**self.environment, **(env or {})}, **options
        )

    def cli(self, *arguments, expect=0, input="", **options):
        with self.popen(*arguments, stdin=subprocess.PIPE, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=90)
            finally:
                process.kill()
        assert "Traceback" not in stderr, stderr
        assert process.returncode == expect, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def configure(self, toml):
        self.home.create()
        (self.home.path / "config.toml").write_text(textwrap.dedent(toml))

    def up(self, *arguments):
        self.cli("up", "--detach", *arguments)
        return self

    def user(self, name, *levels):
        """A token for user@domain, by default with the write level."""
        return self.client.call("Master", IssueToken(name, levels)).token

    def kill(self):
        pid = self.home.address().pid
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_alive(pid) and self.home.address() is None)
        self.client.close()

    def write(self, name, text, executable=False):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(0o755 if executable else 0o644)
        return path

    @property
    def url(self):
        return self.client.endpoint()[0]

    @property
    def token(self):
        return self.home.token()

    def close(self):
        """Stop everything, and fail the test if the container logged an error of its own."""
        self.client.close()
        if address := self.home.address():
            with contextlib.suppress(ProcessLookupError):
                os.kill(address.pid, signal.SIGTERM)
            try:
                eventually(lambda: not is_alive(address.pid))
            except AssertionError:
                os.kill(address.pid, signal.SIGKILL)
                raise
        # A runner whose folder is gone kills its jobs and leaves.
        subprocess.run(["rm", "-rf", self.home.runner, self.home.reserve], check=True)
        log = self.home.log.read_text() if self.home.log.exists() else ""
        assert "Traceback" not in log, log
