"""What is said to batch systems, and what their answers and the Grid Shell's records mean."""

import json
import os
import subprocess
import sys

import pytest

from gridcondor.classad import ClassAd
from gridcondor.jobmanagers import Completed, Ending, State
from gridcondor.jobmanagers.batch import shell
from gridcondor.jobmanagers.batch._folder import heading_of
from gridcondor.jobmanagers.batch._lsf import LSF
from gridcondor.jobmanagers.batch._needs import Needs
from gridcondor.jobmanagers.batch._pbs import PBS
from gridcondor.jobmanagers.batch._slurm import Slurm
from gridcondor.jobmanagers.batch._system import Listing, Submission
from gridcondor.jobmanagers.batch._verdicts import Listed, Record, Sighting, Standing, ending_of, status_of
from tests.pool import eventually

MPI = {
    "GridJobType": "mpi",
    "MaxHosts": 2,
    "RequestCpus": 4,
    "RequestMemory": 512,
    "RequestGPUs": 1,
    "BatchQueue": "q",
    "BatchProject": "p",
    "BatchRuntime": 61,
    "BatchExtraSubmitArgs": "-x 'a b'",
}
BEGUN = Record("node", 10.0)


def ended(**facts):
    return Record("node", 10.0, 20.0, **facts)


def seen(standing, *records):
    return Sighting.of([Listed("7", "", standing, standing.name)] if standing else [], records)


@pytest.mark.parametrize(
    ("system", "words"),
    [
        (Slurm, "--partition=q --account=p --time=2 --nodes=2 --ntasks-per-node=4 --mem=512 --gres=gpu:1"),
        (PBS, "-q q -A p -l walltime=61 -l select=2:ncpus=4:mpiprocs=4:mem=512mb:ngpus=1"),
        (LSF, "-q q -P p -W 2 -n 8 -R span[ptile=4] -M 512MB -gpu num=1"),
    ],
)
def test_needs_become_options_and_a_silent_job_leaves_them_to_the_system(system, words):
    def command(attributes):
        return system.dialect.submit_command(
            Submission("tag", "job.sh", Needs.of(ClassAd(attributes)), "", None)
        )

    full, silent = command(MPI), command({"RequestCpus": 1, "RequestMemory": 128})
    assert f"{words} -x a b" in " ".join(full)
    assert "a b" in full
    assert len(full) - len(silent) == len(words.split()) + 2


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        ({"MinHosts": 1, "MpiRanks": 2}, "--ntasks=2 --cpus-per-task=4 --mem-per-cpu=128 --gpus-per-task=1"),
        ({"MpiRanks": 3}, "--nodes=2 --ntasks-per-node=2 --cpus-per-task=2 --mem=512 --gres=gpu:1"),
    ],
)
def test_ranks_share_a_slots_cpus_and_may_share_nodes(layout, words):
    submission = Submission("tag", "job.sh", Needs.of(ClassAd(MPI | layout)), "", None)
    assert f"--time=2 {words} -x" in " ".join(Slurm.dialect.submit_command(submission))


@pytest.mark.parametrize(
    ("system", "answer", "listing"),
    [
        (Slurm, "7;cluster\n", "7|RUNNING|n1|None|TAG\nof a comment\n8|REQUEUED||BeginTime|(null)\n"),
        (
            PBS,
            "7.server.example\n",
            "server:\nJob ID Username Queue Jobname SessID NDS TSK Memory Time S Time\n---- ----\n"
            "7.server.example al workq TAG 12 1 1 -- -- R 00:00\n8.server al workq x -- 1 1 -- -- Q --\n",
        ),
        (LSF, "Job <7> is submitted to queue <normal>.\n", "7|RUN|TAG\n8|PEND|x\n"),
    ],
)
def test_answers_are_read(system, answer, listing):
    dialect, tag = system.dialect, system.dialect.tag("12.0-0123456789abcdef")
    rows = Listing(dialect.rows_in(Completed(0, listing.replace("TAG", tag), "")))
    assert dialect.id_in(answer) == "7"
    assert [(row.id, row.standing) for row in rows.rows(tag, None)] == [("7", Standing.RUNNING)]
    assert [row.standing for row in rows.rows("other", "8")] == [Standing.PENDING]
    assert rows.rows("other", "7") == []  # The id has come round again.
    assert dialect.rows_in(Completed(1, "", "no server")) is None


def test_only_the_comments_before_a_native_scripts_first_command_are_copied():
    script = b"#!/bin/bash\n#SBATCH -o x\n\n  # note\n\rtouch no\n#SBATCH -e y\n"
    assert heading_of(script) == [b"#SBATCH -o x", b"", b"  # note"]
    directives = b"#SBATCH --exclusive --overcommit\n#SBATCH -J a --error=e # -o no"
    assert Slurm.dialect.stream_directive.findall(directives) == [b"e"]


@pytest.mark.parametrize(
    ("sighting", "expected"),
    [
        (seen(None, ended(exit_code=137)), (137, None)),
        (seen(None, ended(signal=9)), (None, 9)),
        (seen(Standing.FINISHED, ended(signal=15, interrupted=True)), (None, 15)),  # It ran `kill 0`.
        (seen(Standing.FINISHED, ended(exit_code=0), ended(exit_code=3)), (3, None)),
    ],
)
def test_the_record_gives_the_programs_own_exit(sighting, expected):
    exit = ending_of(sighting, "slurm", "7")
    assert (exit.exit_code, exit.signal) == expected


@pytest.mark.parametrize(
    ("sighting", "ending", "code", "words"),
    [
        (seen(Standing.KILLED, ended(exit_code=0, interrupted=True)), Ending.FAILED, 0, "ended as KILLED"),
        (seen(None, ended(exit_code=0, interrupted=True)), Ending.FAILED, 0, "cancelled, or reached a limit"),
        (seen(Standing.OUT_OF_MEMORY, ended(signal=9)), Ending.FAILED, 34, "OUT_OF_MEMORY"),
        (seen(Standing.DISPLACED, BEGUN), Ending.EVICTED, None, "DISPLACED"),
        (seen(None, BEGUN), Ending.FAILED, 0, "killed before"),
        (seen(Standing.FINISHED), Ending.FAILED, 0, "grid.folder"),
        (seen(None, ended(failed="stdin", path="/in", errno=2)), Ending.FAILED, 8, "/in: No such file"),
    ],
)
def test_a_program_that_was_cut_short_has_no_result(sighting, ending, code, words):
    outcome = ending_of(sighting, "slurm", "7")
    assert (outcome.ending, outcome.hold_code, words in outcome.reason) == (ending, code, True)


@pytest.mark.parametrize("end", ["kill $$", "kill -CONT $PPID; exit 0"], ids=["killed", "caught it"])
def test_a_cancellation_that_reaches_the_program_first_is_recorded(tmp_path, end):
    order = dict.fromkeys(("stdin", "stdout", "stderr", "directory", "measure"))
    order |= {"argv": ["/bin/sh", "-c", f"echo $$; {end}"], "environment": {}, "no_task": ""}
    (folder := tmp_path / "job").mkdir()
    (folder / shell.ORDER).write_text(json.dumps(order | {"job_id_in": [], "task_in": []}))
    with subprocess.Popen([sys.executable, "-IS", shell.__file__, folder], stdout=subprocess.PIPE) as wrapper:
        pid = int(wrapper.stdout.readline())
        eventually(lambda: not os.path.exists(f"/proc/{pid}"))
        wrapper.terminate()
    assert Record.read((folder / shell.RECORD).read_bytes()).interrupted


def test_a_job_is_over_when_it_has_succeeded_or_its_system_says_so():
    def state(sighting):
        return status_of(sighting.settled(), None, measured=False).state

    assert state(seen(Standing.RUNNING, ended(exit_code=0))) is State.ENDED
    assert state(seen(Standing.RUNNING, ended(signal=15))) is State.RUNNING  # It may be a time limit.
    assert state(seen(Standing.LEAVING)) is State.PENDING
    tasks = [Listed("7", "", standing, "") for standing in (Standing.FINISHED, Standing.PENDING)]
    assert state(Sighting.of(tasks, ())) is State.PENDING
    assert [seen(one).is_unexplained for one in (None, Standing.FINISHED, Standing.KILLED)] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    "forged",
    [[], "host", {"ended": "soon"}, {"started": 1e300}, {"signal": -1}, {"host": "a\0"}, {"errno": 2**40}],
)
def test_a_record_that_its_job_has_spoilt_counts_as_none(forged):
    assert Record.read(json.dumps(forged).encode()) is None
