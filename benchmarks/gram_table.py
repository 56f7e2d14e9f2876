"""The three GRAM races as one table, beside the published figures: python -m benchmarks.gram_table"""

import sys

from benchmarks.races.gram import BACKLOG, CELLS, RACES, SLOTS, WORKLOADS, has_backlog
from benchmarks.races.model import OURS
from benchmarks.races.running import run

# By threads and jobs. The paper prints only the plain workload's table, and leaves one of these cells empty.
PUBLISHED = {
    (1, 1): "7",
    (2, 2): "29",
    (4, 4): "78",
    (8, 8): "72",
    (16, 16): "27",
    (32, 32): "no figure",
    (64, 64): "not tried",
    (128, 128): "not tried",
    (1, 128): "80",
    (128, 1): "70",
}


def main():
    # Staging goes first, since its first cells would feel the removal of another race's files.
    columns = [run(race, rounds=1, scale=1, with_peers=False)[OURS][0] for race in RACES[::-1]][::-1]
    print(f"Jobs a minute, on {SLOTS} slots\n")
    print(f"| Threads | Jobs each | {' | '.join(map(str.title, WORKLOADS))} | GT4 in 2005, plain |")
    print("|---" * (len(columns) + 3) + "|")
    for threads, load in CELLS:
        rates = (f"{rate:,.0f}" if (rate := one[threads, load]) else "**failed**" for one in columns)
        mark = " †" if has_backlog(threads, load) else ""
        print(f"| {threads} | {load}{mark} | {' | '.join(rates)} | {PUBLISHED.get((threads, load), '')} |")
    if any(has_backlog(*cell) for cell in CELLS):
        print(f"\n† More jobs than slots: timed {BACKLOG}.")
    sys.exit(not all(all(one.values()) for one in columns))


if __name__ == "__main__":
    main()
