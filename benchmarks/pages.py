"""How long the job table takes in Chromium with a long queue: python benchmarks/pages.py"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from gridcondor.messages.scheduler import HoldJobs, Submit
from gridcontainer.client import Client
from gridcontainer.home import Home

COMMAND = str(Path(sys.executable).with_name("gridcontainer"))
JOBS = "executable = /bin/true\ntransfer_executable = false\narguments = $(Process)\nrequest_cpus = 999\n"
PER_CLUSTER = 1000


def milliseconds(page, action, sign):
    began = time.perf_counter()
    action()
    page.wait_for_function("(sign) => document.querySelector('main').textContent.includes(sign)", arg=sign)
    return 1000 * (time.perf_counter() - began)


def one_round(page, last):
    def click(name):
        return lambda: page.get_by_role("button", name=name).dispatch_event("click")

    def go(query):
        return lambda: page.goto(f"/view/jobs?{query}")

    return {
        "Load the page": milliseconds(page, go(""), "1 to 50 of"),
        "Next page": milliseconds(page, click("Next"), "51 to 100 of"),
        "The one held job": milliseconds(page, click("Held"), last),
        "Load a search for the last cluster's name": milliseconds(page, go("q=needle"), "1 to 50"),
        "Load a constraint that each job must be read for": milliseconds(
            page, go("where=ProcId<0"), "No job"
        ),
        "Load the last job's page": milliseconds(page, lambda: page.goto(f"/view/jobs/{last}"), "is held"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        client = Client(home=Home(Path(folder, "home")))
        environment = {**os.environ, "GRIDCONTAINER_HOME": str(client.home.path)}
        subprocess.run([COMMAND, "up", "--detach"], env=environment, check=True)
        try:
            for name in *["hay"] * (options.jobs // PER_CLUSTER - 1), "needle":
                ids = client.call(
                    "Scheduler", Submit(f"{JOBS}batch_name = {name}\nqueue {PER_CLUSTER}")
                ).job_ids
            client.call("Scheduler", HoldJobs(ids[-1:]))
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(base_url=client.endpoint()[0], bypass_csp=True)
            page.goto(f"/#login={json.loads(client.ask('/session/code'))['code']}")
            page.get_by_role("link", name="Jobs").wait_for()
            rounds = [one_round(page, ids[-1]) for _ in range(options.rounds)]
            for name in rounds[0]:
                times = [one[name] for one in rounds]
                print(f"{name}: {statistics.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})")
        finally:
            subprocess.run([COMMAND, "down"], env=environment, check=True)


if __name__ == "__main__":
    main()
