"""The programs of ours that run inside a job, under this container's interpreter."""

import os
import shlex

from gridcondor.chirp.launch import command_for

FOLDER = ".condor_bin"  # In the scratch folder, and at the end of the job's PATH.
# For a job with a Chirp endpoint: each command's module, which is run as `__main__`.
ON_PATH = {
    "condor_chirp": "gridcondor.chirp.command",
    "condor_mpirun": "gridcondor.workers.mpirun",
    "condor_workers": "gridcondor.workers.command",
}


def scripts() -> dict[str, str]:
    return {
        name: f'#!/bin/sh\nexec {shlex.join(command_for(module))} "$@"\n' for name, module in ON_PATH.items()
    }


def install(scratch: str, texts: dict[str, str]) -> None:
    os.makedirs(f"{scratch}/{FOLDER}", exist_ok=True)
    for name, text in texts.items():
        with open(
            os.open(f"{scratch}/{FOLDER}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "wb"
        ) as file:
            file.write(os.fsencode(text))
