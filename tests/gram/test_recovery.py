"""The container is killed with a ManagedJob in each state."""

import pytest

from gridcondor.messages import gram
from tests.gram.support import Desk
from tests.pool import eventually, is_alive


@pytest.mark.slow
def test_every_state_goes_on_after_a_kill(pool, files):
    desk = Desk(pool.up("--slots", 3))
    files.content["/in"] = b"input\n"
    copy = "&(executable=/bin/cp)(arguments=in out)(stagein={0}/in)(file_stage_out=(out {0}/{1}))".format
    held = {
        state: desk.create(copy(files.url, state) + f"(hold_state={state})")
        for state in ("Pending", "CleanUp")
    }
    gates = [files.gate("/out")]
    uploading = desk.create(copy(files.url, "out"))
    running = desk.create(f"&{desk.gated('running')}(stdout={files.url}/log)", submission_id="running")
    ending = desk.create(f"&{desk.gated('ending')}(stageout=missing)")
    for state, job in held.items():
        job.until(state, holding=True)
    eventually(lambda: files.asked("/out") and files.content.get("/log"))
    gates.append(files.gate("/in"))
    fetched, downloading = len(files.asked("/in")), desk.create(copy(files.url, "late"))
    eventually(lambda: len(files.asked("/in")) > fetched)
    (pid,) = desk.starts(name="ending")

    pool.kill()
    desk.let_go("ending")
    eventually(lambda: not is_alive(pid))
    pool.up("--slots", 3)
    for gate in gates:
        gate.set()
    assert desk.create("", submission_id="running").created.job_ids == running.created.job_ids
    desk.let_go("running")
    for state, job in held.items():
        job.until(state, holding=True)
        job.call(gram.ReleaseManagedJob())
    for job in (*held.values(), uploading, downloading, running):
        assert (job.done().exit_code, [ad["NumJobStarts"] for ad in job.ads()]) == (0, [1])
    assert {files.content[f"/{name}"] for name in (*held, "out", "late")} == {b"input\n"}
    assert files.content["/log"] == running.read().chunk.data == b"started\nfinished\n"
    assert "stageout: cannot copy" in ending.failed()
    assert len(pool.json("history")) == 6
