import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

from benchmarks import gram_table
from benchmarks.races import gram
from benchmarks.races.model import OURS, Row
from benchmarks.races.report import line
from gridcondor.messages.gram import GramState
from tests.outside import missing
from tests.pool import ROOT

RATE = Row("x", "Jobs", "jobs/s", leads={"peer": 2})


@pytest.mark.parametrize(
    ("row", "ours", "theirs", "end"),
    [
        (
            RATE,
            [30, 90, 40],
            [10, 20, 40],
            "40.0 (30.0 to 90.0) | peer 20.0 (10.0 to 40.0) | 3.00 (1.00 to 4.50) | 2x peer | yes |",
        ),
        (RATE, [30], [20], "| 1.50 | 2x peer | **no** |"),
        (RATE, [30], None, "| 2x peer |  |"),
        (Row("x", "Wait", "ms", 15, {"peer": 2}), [20], [100], "| 5.00 | 2x peer, 15 ms | **no** |"),
    ],
)
def test_each_round_has_its_own_ratio_and_a_missing_peer_gives_no_verdict(row, ours, theirs, end):
    results = {
        name: [{"x": one} for one in values] for name, values in ((OURS, ours), ("peer", theirs)) if values
    }
    assert line(row, results).endswith(end)


@pytest.mark.slow
def test_a_race_runs_with_its_peers():
    if subprocess.run(["unshare", "--net", "--map-root-user", "true"]).returncode:
        missing("no network namespace can be made")
    command = (sys.executable, "-m", "benchmarks", "calls", "--scale", "0.01", "--rounds", "1")
    row = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.splitlines()[
        -1
    ]
    assert row.startswith("| `GetResourceProperty`, calls/CPU-s | ")
    assert [peer.rpartition(" ")[0] for peer in row.split(" | ")[2].split("; ")] == ["spyne", "an echo"]


@pytest.mark.slow
def test_a_gram_cell_has_a_rate_with_and_without_a_backlog(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(gram, "CELLS", [(2, 2), (2, 8)])
    monkeypatch.setattr(gram, "SLOTS", 4)
    monkeypatch.setattr(gram, "LEAST_WINDOW_SECONDS", 0)
    rates = gram.table(*gram.WORKLOADS["staged"], int)
    assert (list(rates), all(rates.values()), list(tmp_path.iterdir())) == (gram.CELLS, True, [])


def test_the_gram_table_tells_of_failures_and_of_jobs_left_in_flight(monkeypatch, capsys):
    monkeypatch.setattr(gram_table, "CELLS", [(1, 128), (32, 32)])
    monkeypatch.setattr(gram_table, "run", lambda *_, **__: {OURS: [{(1, 128): 0, (32, 32): 1200}]})
    with pytest.raises(SystemExit, match="True"):
        gram_table.main()
    assert capsys.readouterr().out.splitlines()[4:] == [
        "| 1 | 128 | **failed** | **failed** | **failed** | 80 |",
        "| 32 | 32 † | 1,200 | 1,200 | 1,200 | no figure |",
        "",
        "† More jobs than slots: timed from a backlog made beforehand, with the last jobs left in flight.",
    ]


def test_a_job_left_in_flight_that_ended_badly_fails_its_cell():
    answer = Mock(jobs=[Mock(state=GramState.DONE)], status=Mock(exit_code=0))
    (thread := gram.Thread(Mock(call=Mock(return_value=answer)), None, 1)).fill()
    thread.check()
    answer.status.exit_code = 1
    with pytest.raises(AssertionError):
        thread.check()
