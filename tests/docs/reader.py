"""Follows a page as its reader would, at the terminals of machines that are all this one."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.docs.elsewhere import is_run_elsewhere
from tests.docs.pages import RUNNABLE, manual
from tests.pool import ROOT

_PATIENCE = 90
# What could take a command to another machine, or start a browser.
_NOT_INHERITED = re.compile(r"(?i).*_proxy|browser|(wayland_)?display|condor_config")
_OTHER_MACHINE = re.compile(r"[\w.-]+\.(?:org|com|net)\b(?=:\d)|0\.0\.0\.0")


class Terminal:
    """One shell, in a folder that has the examples. It ends at the first command that fails."""

    def __init__(self, pool, folder, launcher=(), **variables):
        self.pool, self.folder, self._screen = pool, folder, folder / ".screen"
        shutil.copytree(
            ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("build", "node_modules")
        )
        environment = {
            name: one for name, one in pool.environment.items() if not _NOT_INHERITED.fullmatch(name)
        }
        environment |= {"HOME": str(folder), "PATH": f"{Path(sys.executable).parent}:{environment['PATH']}"}
        self._shell = subprocess.Popen(
            [*launcher, "bash", "-e", "-o", "pipefail"],
            cwd=folder,
            env=environment | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def type(self, commands, place="the test"):
        """Returns all that they print."""
        (script := self.folder / ".typed").write_text(commands)
        self._screen.unlink(missing_ok=True)  # What runs in the background keeps the old one.
        print(f"source {script} </dev/null &>>{self._screen}; echo", file=self._shell.stdin, flush=True)
        ended = select.select([self._shell.stdout], [], [], _PATIENCE)[0]
        succeeded = ended and self._shell.stdout.readline()
        shown = self._screen.read_text()
        assert succeeded, f"{place} {'failed' if ended else 'hangs'}:\n{commands}\n{shown}"
        assert "Traceback" not in shown, f"{place}:\n{shown}"
        return shown

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGTERM)
        self._shell.communicate()


def looks_like(shown, printed):
    """`...` stands for anything, and a number for any other."""
    pattern = ".*".join(
        re.sub(r"\d+", r"[\\d.]+", re.escape(" ".join(part.split()))) for part in shown.split("...")
    )
    return re.fullmatch(pattern, " ".join(printed.split()))


class Reading:
    """A page's runnable blocks, in order. `here` replaces its hosts, ports and paths with the test's."""

    def __init__(self, name):
        self.page, self.here = manual()[name], {}
        self.left = [
            one for one in self.page.blocks if one.language in RUNNABLE and not is_run_elsewhere(one)
        ]

    def _adapted(self, block):
        text = block.text
        for written, here in self.here.items():
            text = text.replace(written, str(here))
        assert not (found := _OTHER_MACHINE.search(text)), f"{block.place}: the test must replace {found[0]}"
        return text

    def quoted(self, language, index=0):
        """A file's content that the page shows."""
        return self._adapted([one for one in self.page.blocks if one.language == language][index])

    def take(self):
        """The next block, for the test to put where the page says that it goes."""
        return self._adapted(self.left.pop(0))

    def run(self, terminal, before="", after=""):
        """Runs the next block, and checks what the page shows of its output."""
        place, language, _ = self.left[0]
        text = self.take()
        if language == "python":
            (terminal.folder / "block.py").write_text(f"{before}\n{text}\n{after}")
            printed = terminal.type(f"python {terminal.folder}/block.py", place)
            shown = re.findall(r"print\(.*\)  # (.*)", text)
            assert not shown or printed.splitlines() == shown, place
            return printed
        if language == "sh":
            return terminal.type(text, place)
        everything = ""
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
            everything += (printed := terminal.type(command, place))
            assert not shown or looks_like(shown, printed), f"{place} shows\n{shown}but got\n{printed}"
        return everything

    def run_all(self, terminal):
        return "".join([self.run(terminal) for _ in list(self.left)])
