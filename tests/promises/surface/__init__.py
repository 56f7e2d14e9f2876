"""The public surface, as one fact on each line. `python -m tests.promises.surface` records what is new.

A fact is worded so that a change which keeps old programs working only adds facts. The exception is a line
with `needs`, which binds the caller: it may go, but it may not come to something that was released.
"""

from pathlib import Path

from tests.promises.surface import command, contracts, python, serving

PARTS = {"command": command, "contracts": contracts, "python": python, "serving": serving}


def snapshot_of(part):
    return Path(__file__).with_name(f"{part}.txt")


def recorded(part):
    return set(snapshot_of(part).read_text().splitlines())


def breaks(released, today):
    gone = [f"gone: {fact}" for fact in released - today if " needs " not in fact]
    demands = (fact for fact in today - released if " needs " in fact)
    return sorted(gone + [f"new: {fact}" for fact in demands if fact.partition(" needs ")[0] in released])
