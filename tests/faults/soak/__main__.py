"""Kills a pool's processes at random under load, and checks that nothing acknowledged is lost."""

import argparse
import logging
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.soak.audit import Audit
from tests.faults.soak.run import soak

parser = argparse.ArgumentParser("python -m tests.faults.soak", description=__doc__)
parser.add_argument("--kills", type=int, default=200)
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the load and the victims")
options = parser.parse_args()

logging.disable(logging.WARNING)  # Each client would tell of each outage.
root, began = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
print(f"Seed {options.seed}, in {root}", flush=True)


def say(text):
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


acknowledged, found, kills = soak(root, options.kills, options.seed, say)
say("")
rows = Audit(acknowledged, found).rows()
runs = sum(what == "start" for what, _, _ in found.ledger)
print(
    f"{kills.total()} kills in {time.monotonic() - began:.0f} s:",
    *(f"{n} {who};" for who, n in sorted(kills.items())),
)
print(f"{runs:,} runs and {len(found.events):,} events\n")
print(f"{'':<45}{'expected':>10}{'found':>10}")
for row in rows:
    print(f"{row.what:<45}{row.expected:>10,}{row.found:>10,}{'  WRONG' if row.problems else ''}")
    for problem in row.problems[:10]:
        print(f"    {problem}")
if any(row.problems for row in rows):
    sys.exit(f"\nThe homes and their logs are kept in {root}.")
shutil.rmtree(root)
print("\nNothing was lost, doubled or left behind.")
