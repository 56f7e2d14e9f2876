"""Jobs per second through the installed command and the shipped defaults: python benchmarks/jobs.py"""

import argparse
import os
import platform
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
# Ids that no account has. The home's token bears the name of the first.
ACCOUNTS = f"""
[accounts]
container = "60900:60900"
users."uid60900@{platform.node()}" = "60901:60901"
"""


def seconds_for(text, slots, accounts):
    """From starting `run` to its exit. Without `slots`, that includes starting and stopping a container."""
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name).absolute()
        home, folder = folder / "home", folder / "work"
        environment = {**os.environ, "GRIDCONTAINER_HOME": str(home), "GRIDCONTAINER_URL": ""}
        folder.mkdir()
        if accounts:
            os.chmod(name, 0o755)
            os.chown(folder, 60901, 60901)
            home.mkdir()
            (home / "config.toml").write_text(ACCOUNTS)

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
    parser.add_argument("--accounts", action="store_true", help="as root: a multi-user container")
    options = parser.parse_args()
    rounds = range(options.rounds)
    for name, text in WORK.items():
        text += f"\nqueue {options.jobs}\n"
        rates = [options.jobs / seconds_for(text, options.slots, options.accounts) for _ in rounds]
        print(f"{name}: {spread(rates, '.0f')} jobs/s", flush=True)
    cold = [seconds_for(TRIVIAL + "queue", None, options.accounts) for _ in rounds]
    print(f"One job from cold: {spread(cold, '.2f')} s")


if __name__ == "__main__":
    main()
