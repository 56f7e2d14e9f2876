"""A running job's output, from its sandbox. The library has no call for it, so this runs `condor_tail`."""

import os
import subprocess
from functools import partial

from gridcondor.bindings._confinement import die_with
from gridcondor.bindings._library import Refused, Unreachable, library, schedd, target


def last_bytes(job_id: str, stderr: bool, most: int, patience: float) -> bytes | None:
    """None if the program is not installed. It tries for ever to reach a starter that is not ready."""
    program = os.path.join(library().param.get("BIN", "/usr/bin"), "condor_tail")
    if not os.access(program, os.X_OK):
        return None
    command = [program, "-maxbytes", str(most), *(["-stderr"] if stderr else [])]
    if target.schedd:
        command += ["-name", target.schedd, *(["-pool", target.collector] if target.collector else [])]
    try:
        done = subprocess.run(
            [*command, job_id],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=patience,
            preexec_fn=partial(die_with, os.getpid()),
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"the job's starter gave no answer in {patience:g} seconds") from None
    if done.returncode:
        schedd().query("false", ["ClusterId"], limit=1)  # Raises in an outage.
        raise Refused(done.stderr.decode(errors="replace").strip() or "condor_tail failed")
    return done.stdout
