import re
import subprocess
import textwrap
import uuid
from concurrent.futures import ThreadPoolExecutor

from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement
from tests.dag.scenarios import JOB, SCENARIOS, STEP, ending_in
from tests.pool import eventually

# A job that runs until the file NAME.go exists, and a script that does the same.
GATE = """#!/bin/sh
echo started >> "$1.trace"
until [ -e "$1.go" ]; do sleep 0.02; done
exit "$(cat "$1.go")"
"""
GATED = JOB.replace("step.sh", "gate.sh")


class Folder:
    """A new one under the pool's, with the scenarios' job and script in it."""

    def __init__(self, pool, **files):
        self.pool, self.path = pool, pool.folder / uuid.uuid4().hex[:8]
        self.path.mkdir()
        self.path.chmod(0o777)
        for name, text in {
            "job.sub": JOB,
            "step.sh": STEP,
            "gate.sh": GATE,
            "gated.sub": GATED,
            **files,
        }.items():
            self.write(name, text)

    def write(self, name, text):
        return self.pool.write(self.path / name, text, executable=True)

    def dag(self, text):
        self.write("x.dag", textwrap.dedent(text))
        return self

    def cli(self, *arguments, **options):
        return self.pool.cli(*arguments, cwd=self.path, **options)

    def run(self, *arguments, **options):
        return self.cli("run", "x.dag", *arguments, **options)

    def start(self, *arguments, **options):
        return self.pool.popen("run", "x.dag", *arguments, cwd=self.path, **options)

    def submit(self, *arguments):
        return re.search(r"cluster (\d+)", self.cli("submit", "x.dag", *arguments).stdout)[1]

    def trace(self, name):
        path = self.path / f"{name}.trace"
        return path.read_text().splitlines() if path.exists() else []

    def until_started(self, *names):
        eventually(lambda: all(map(self.trace, names)), 60)

    def let_go(self, name, code=0):
        self.write("go", str(code)).rename(self.path / f"{name}.go")

    def nodes(self, cluster):
        return {node["name"]: node for node in self.pool.json("dag", cluster)["nodes"]}

    def rescued(self):
        return ending_in(self.path, None).rescued


def create(client, request):
    creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(request)))
    return client.call("DAGManFactory", creation).locator.handles[0]


def endings_of(name, pool):
    """Of the scenario's runs through the command."""
    folder, endings = Folder(pool), []
    SCENARIOS[name].write(folder.path)
    for _ in SCENARIOS[name].endings:
        with folder.start(stderr=subprocess.STDOUT) as process:
            try:
                said = process.communicate(timeout=90)[0]
            finally:
                process.kill()
        (job,) = pool.json("history", re.search(r"cluster (\d+)", said)[1])
        assert process.returncode == min(job["ExitCode"], 1), said
        endings.append(ending_in(folder.path, job["ExitCode"]))
    return endings


def side_by_side(work, names):
    with ThreadPoolExecutor(len(names)) as threads:
        return dict(zip(names, threads.map(work, names), strict=True))
