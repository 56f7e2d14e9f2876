"""Race this project against its peers, and print the ratios: python -m benchmarks [RACE...]

HTCondor and Slurm need root, `.ci/htcondor` and `.ci/slurm`. A peer that is missing is left out, and named.
"""

import argparse
import os
import platform
import socket
import sys
from pathlib import Path

from benchmarks.races import RACES, report
from benchmarks.races.model import OURS
from benchmarks.races.running import run

# Slurm's clients resolve nothing with only 127.0.0.1.
_LOOPBACK = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'


def isolate():
    """HyperQueue listens on every interface, so loopback is made the only one."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        as_root = () if os.geteuid() == 0 else ("--map-root-user",)
        again = (sys.executable, "-m", "benchmarks", *sys.argv[1:])
        os.execvp("unshare", ("unshare", "--net", *as_root, "sh", "-c", _LOOPBACK, "-", *again))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"{', '.join(RACES)}. Default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="do this share of each race's work")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    if unknown := [name for name in options.races if name not in RACES]:
        parser.error(f"there is no race {unknown[0]}")
    isolate()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}")
    print(
        f"\n{report.HEAD}"
        if options.scale == 1
        else f"At {options.scale:g} of the stated sizes\n\n{report.HEAD}"
    )
    rows = []
    for race in map(RACES.get, options.races or RACES):
        results = run(race, options.rounds, options.scale, not options.no_peers)
        if OURS not in results:
            continue
        rows += [(row, results) for row in race.rows]
        print(*(report.line(row, results) for row in race.rows), sep="\n", flush=True)
    if options.plot:
        report.plot(rows, options.plot)


if __name__ == "__main__":
    main()
