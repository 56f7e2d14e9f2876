"""Run seeded histories of a pool under faults. See docs/simulation.md."""

import argparse
import contextlib
import gc
import math
import multiprocessing
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from tests.simulation.history import DEPTHS, digest, report, simulating, trace
from tests.simulation.planted import BUGS, planted

_BATCH = 100
_MOST_REPORTS = 3


@dataclass
class Tally:
    histories: int = 0
    cpu_seconds: float = 0.0
    virtual_seconds: float = 0.0
    steps: int = 0
    counts: Counter = field(default_factory=Counter)
    failures: list[tuple[int, str]] = field(default_factory=list)

    def add(self, other):
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@contextlib.contextmanager
def _simulator(options):
    bug = planted(BUGS[options.plant]) if options.plant else contextlib.nullcontext()
    with bug, simulating(options.depth) as run:
        yield run


def _run_batch(options, seeds):
    tally, began = Tally(len(seeds)), time.process_time()
    with _simulator(options) as run:
        for seed in seeds:
            world = run(seed)
            tally.virtual_seconds += world.now
            tally.steps += world.steps
            tally.counts.update(world.counts)
            if world.violation:
                tally.failures.append((seed, str(world.violation).partition("\n")[0]))
    tally.cpu_seconds = time.process_time() - began
    return tally


def _explore(options):
    seeds, total = range(options.seed, options.seed + options.histories), Tally()
    deadline = time.monotonic() + options.minutes * 60
    size = min(_BATCH, -(-len(seeds) // options.jobs))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    with contextlib.ExitStack() as stack:
        spread = stack.enter_context(multiprocessing.Pool(options.jobs)).imap if options.jobs > 1 else map
        for tally in spread(partial(_run_batch, options), batches):
            total.add(tally)
            for seed, violation in tally.failures:
                print(f"seed {seed}: {violation}")
            print(f"{total.histories:,} histories, {len(total.failures):,} failed", flush=True)
            if time.monotonic() > deadline:
                break
    return total


def _summarise(options, total):
    with _simulator(options) as run:
        for seed, _ in total.failures[:_MOST_REPORTS]:
            print(f"\n{report(run(seed), options.depth, options.plant)}\n")
    for name, count in sorted(total.counts.items(), key=lambda pair: pair[0].lower()):
        print(f"{count:>14,}  {name}")
    print(
        f"{total.histories:,} histories at the {options.depth} depth, from seed {options.seed}:"
        f" {len(total.failures):,} failed. {total.steps:,} steps and {total.virtual_seconds / 86_400:,.1f}"
        f" virtual days in {total.cpu_seconds:,.0f} s of CPU,"
        f" {1000 * total.cpu_seconds / total.histories:.1f} ms a history."
    )


def _positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--histories", type=_positive, default=1000, help="how many, one for each seed")
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help="begin no more batches after this long"
    )
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--depth", choices=DEPTHS, default="decisions")
    parser.add_argument("--jobs", type=_positive, default=1, help="processes to run them in")
    parser.add_argument("--plant", choices=BUGS, help="a bug to put in the product first")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print this one history, with every call")
    options = parser.parse_args(arguments)
    if options.replay is not None:
        with _simulator(options) as run:
            world = run(options.replay, verbose=True)
        print(f"{trace(world)}\n{world.violation or 'no invariant was broken'} (digest {digest(world)})")
        return int(bool(world.violation))
    _summarise(options, total := _explore(options))
    return int(bool(total.failures))


if __name__ == "__main__":
    gc.freeze()  # Or each collection goes through all the modules.
    sys.exit(main())
