"""Jobs per second through the installed command and the shipped defaults: python benchmarks/jobs.py"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))
TRIVIAL = "executable = /bin/true\n"
WORK = {
    "/bin/true": TRIVIAL,
    "/bin/true with a job log": TRIVIAL + "log = jobs.log\n",
    "1 KiB in and out of a scratch folder": """
        executable = /bin/cp
        transfer_executable = false
        arguments = in.dat out.$(Process)
        transfer_input_files = in.dat
    """,
}


def seconds_for(text, slots):
    """From starting `run` to its exit. Without `slots`, that includes starting and stopping a container."""
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name).absolute()
        environment = {**os.environ, "GRIDCONTAINER_HOME": str(folder / "home"), "GRIDCONTAINER_URL": ""}

        def command(*arguments):
            subprocess.run(
                [COMMAND, *arguments], cwd=folder, env=environment, check=True, capture_output=True
            )

        (folder / "in.dat").write_bytes(os.urandom(1024))
        (folder / "job.sub").write_text(text)
        if slots:
            command("up", "--detach", "--slots", str(slots))
        try:
            began = time.perf_counter()
            command("run", "job.sub")
            return time.perf_counter() - began
        finally:
            command("down")


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--slots", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rounds = range(options.rounds)
    for name, text in WORK.items():
        rates = [options.jobs / seconds_for(f"{text}\nqueue {options.jobs}\n", options.slots) for _ in rounds]
        print(f"{name}: {spread(rates, '.0f')} jobs/s", flush=True)
    print(f"One job from cold: {spread([seconds_for(TRIVIAL + 'queue', None) for _ in rounds], '.2f')} s")


if __name__ == "__main__":
    main()
