"""Each file in submit_files, given to `gridcontainer run`, has the same result on both engines."""

import shutil
from pathlib import Path

from gridcondor.messages.common import job_id_of
from tests.cli.support import cluster_in
from tests.contract.support import Submitter

FILES = Path(__file__).with_name("submit_files")
RAN = "Submit Execute Terminated"
OK = ("exit 0", RAN)
QUOTED = '[it\'s]\n["so"]\n[a\\b]\n[$HOME]\n'

# The command's status, each job's ending and events, and the files that appear.
EXPECTED = {
    "arguments": (
        0,
        [OK, OK],
        {"emma.out": f"[0]\n[Emma]\n{QUOTED}", "times.out": f"[1]\n[Hard  Times é]\n{QUOTED}"},
    ),
    "environment": (0, [OK], {"out": '1\ntwo "words"\n1\nHTCondor\n'}),
    "exit_codes": (
        1,
        [OK, ("exit 3", RAN), ("exit 255", RAN)],
        {f"{code}.err": f"failing with {code}\n" for code in (0, 3, 255)},
    ),
    "signal": (1, [("signal 9", RAN)], {"out": "before\n"}),
    "stdin": (0, [OK], {"sorted": "apple\npear\n"}),
    "folders": (0, [OK], {"both": "pear\napple\nnested\n"}),
    "remaps": (0, [OK], {"tree/leaf": "1\n", "data/result.0": "2\n"}),
    "initialdir": (0, [OK, OK], {"data/here": "data\n", "data/deep/here": "deep\n"}),
    "slot_macros": (0, [OK], {"out": "[LINUX]\n[fallback]\n[42]\n"}),
    "spooled": (0, [OK], {"out": "nested\n", "data/reversed": "raep\nelppa\n"}),
    "missing_output": (1, [("hold 12", "Submit Execute Held")], {}),
    "missing_input": (1, [("hold 13", "Submit Held")], {}),
    "bad_program": (1, [("hold 6", "Submit Held")], {}),
    "bad_output": (1, [("hold 7", "Submit Held")], {}),
    "retries": (1, [("exit 3", "Submit Execute Evicted Execute Terminated"), ("exit 4", RAN)], {}),
    "exit_hold": (1, [("hold 3", "Submit Execute Held")], {}),
    "too_long": (1, [("hold 47", "Submit Execute Held")], {}),
}
# HTCondor announces the start before it finds that the program cannot be run.
DIFFERENCES = {"embedded": {}, "htcondor": {"bad_program": (1, [("hold 6", "Submit Execute Held")], {})}}


def ending(job):
    if job["JobStatus"] == 5:
        return f"hold {job['HoldReasonCode']}"
    return f"signal {job['ExitSignal']}" if job.get("ExitBySignal") else f"exit {job.get('ExitCode')}"


def start(pool, name):
    condor = Submitter(pool)
    shutil.copytree(FILES, condor.folder, dirs_exist_ok=True)
    for folder in condor.folder.glob("**/"):
        folder.chmod(0o777)
    return condor, condor.popen("run", f"{name}.sub", *(["--spool"] if name == "spooled" else []))


def result(condor, run):
    said, complaints = run.communicate(timeout=90)
    assert "submitted to cluster" in said, complaints
    cluster = cluster_in(said)
    jobs = sorted(condor.queue(cluster) + condor.history(cluster), key=lambda job: job["ProcId"])
    files = (path.relative_to(condor.folder) for path in condor.folder.rglob("*") if path.is_file())
    return (
        run.returncode,
        [(ending(job), " ".join(condor.types(job_id_of(job)))) for job in jobs],
        {str(name): condor.read(name) for name in files if not (FILES / name).exists()},
    )


def test_the_submit_files_give_these_results(condor, engine):
    runs = {path.stem: start(condor.pool, path.stem) for path in FILES.glob("*.sub")}
    try:
        assert {name: result(*started) for name, started in runs.items()} == EXPECTED | DIFFERENCES[engine]
    finally:
        for _, run in runs.values():
            run.kill()
