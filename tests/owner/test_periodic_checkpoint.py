from tests.services.support import Condor
from tests.universes.support import started

KNOBS = """
    POLLING_INTERVAL = 0.05
    PERIODIC_CHECKPOINT = TARGET.Precious && time() - LastPeriodicCheckpoint >= 2
"""
# It ends only when it is started again from a checkpoint.
PROGRAM = """
    trap 'echo > state; exit 85' USR1
    until [ -e state ]; do sleep 0.02; done
"""


def test_the_owner_says_when_a_job_is_asked_for_a_checkpoint(tmp_path):
    text = 'checkpoint_exit_code = 85\n+WantCheckpointSignal = true\n+CheckpointSig = "SIGUSR1"\n'
    with started(tmp_path, knobs=KNOBS) as pool:
        condor = Condor(pool)
        plain, precious = condor.script(PROGRAM, text), condor.script(PROGRAM, f"{text}+Precious = true")
        condor.finish(precious)
        assert condor.job(plain)["JobStatus"] == 2
