import contextlib
import fcntl
import json
import os
import pty
import struct
import termios

from prometheus_client.parser import text_string_to_metric_families


def scrape(client):
    """Gives a function that sums the samples with a name and some labels."""
    text = b"".join(client.get("/metrics")).decode()
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]

    def total(name, **labels):
        names = (name, f"gridcontainer_{name}")
        return sum(one.value for one in samples if one.name in names and labels.items() <= one.labels.items())

    total.text = text
    return total


def findings(pool, *arguments, expect=0, **options):
    return json.loads(pool.cli("doctor", "--json", *arguments, expect=expect, **options).stdout)


def found(report, status, area, words):
    """Its remedy."""
    fitting = [
        one for one in report if (one["status"], one["area"]) == (status, area) and words in one["text"]
    ]
    assert fitting, json.dumps(report, indent=2)
    return fitting[0]["remedy"]


def terminal():
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
    return ours, theirs


def on_a_terminal(case, *arguments, **env):
    ours, theirs = terminal()
    with case.popen(*arguments, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **env}) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while block := screen.read(4096):
                shown += block
    assert process.returncode == 0, shown
    return shown.decode()
