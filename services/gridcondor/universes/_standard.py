"""The standard universe: the job's working folder is its submit folder, mounted from its Shadow."""

import importlib.util
import json
import os
import posixpath
import sys
from dataclasses import replace

from gridcondor.chirp.launch import command_for
from gridcondor.chirp.protocol import CONFIG_VARIABLE
from gridcondor.universes._api import (
    Attributes,
    Broken,
    End,
    Hold,
    Launch,
    Result,
    Setup,
    Universe,
    Unusable,
    Verdict,
)
from gridcondor.universes._programs import output_of

_MOUNT = "gridcondor.chirp.mount"
_DEVICE = "/dev/fuse"
_REPORT = "mount-failure"
_INITIAL_FOLDER = 14  # HTCondor's hold code.


class Standard(Universe):
    reports = (_REPORT,)
    probe_after = 60  # It starts an interpreter and mounts, which a short-lived worker can do without.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._off = [
            one for one in ("ENABLE_CHIRP", "ENABLE_CHIRP_IO") if setup.knob(one).lower() in ("false", "0")
        ]

    def find(self) -> Attributes | None:
        has_all = sys.platform == "linux" and os.access(_DEVICE, os.R_OK | os.W_OK)
        return (
            {"HasRemoteSyscalls": True}
            if has_all and not self._off and importlib.util.find_spec("mfusepy")
            else None
        )

    async def probe(self) -> Attributes:
        try:
            await output_of(*command_for(_MOUNT), "--check")
        except Unusable as error:
            raise Unusable(f"a FUSE mount fails: {str(error).partition(': ')[2] or error}") from None
        return {}

    def launch(self, launch: Launch) -> Launch:
        job, point = launch.job, f"{launch.private}/submit"
        if job.get_bool("Spooled") or CONFIG_VARIABLE not in launch.environment:
            raise ValueError(
                "the standard universe mounts the submit folder, and a job that is spooled, or has no Shadow,"
                " has none; submit it on the Scheduler's machine, or use the vanilla universe"
            )
        iwd = posixpath.normpath(job.get_str("Iwd", "/"))
        program = posixpath.relpath(posixpath.join(iwd, job.get_str("Cmd")), iwd)
        own_copy = "" if program.startswith("../") else f"{point}/{program}"
        argv = (*command_for(_MOUNT), f"{launch.private}/{_REPORT}", point, iwd, own_copy, *launch.argv)
        return replace(
            launch, argv=argv, environment={**launch.environment, "_CONDOR_JOB_IWD": point, "PWD": point}
        )

    def judge(self, end: End) -> Verdict:
        try:
            step, number, cause = json.loads(end.reports[_REPORT])
            number = int(number) % 256
        except (KeyError, ValueError, TypeError):
            return Result()
        if step == "mount":
            return Broken(f"the submit folder could not be mounted: {cause}")
        if step == "folder":
            return Hold(
                f"cannot enter the initial folder {end.job.get_str('Iwd')}: {cause}", _INITIAL_FOLDER, number
            )
        return Hold(f"cannot execute {end.job.get_str('Cmd')}: {cause}", subcode=number)
