"""Giving a job its Chirp endpoint, if it wants one, for as long as it runs."""

import asyncio
import contextlib
from abc import ABC
from collections.abc import Mapping

from gridcondor.chirp.protocol import CONFIG_FILE, CONFIG_VARIABLE
from gridcondor.classad import ClassAd
from gridcondor.common.job_attributes import Wants
from gridcondor.starter import _programs
from gridcondor.starter._chirp import Endpoint, save_config
from gridcondor.starter._lease import LeaseExpired
from gridcondor.starter._sandbox import Sandbox
from gridcondor.starter._shadow_port import ShadowPort
from gridcondor.starter._steering import SteeredAttempt, Stopped
from gridcondor.transfer import as_user

_LEAVING_PATIENCE_SECONDS = 2


class AttemptWithChirp(SteeredAttempt, ABC):
    _chirp: Endpoint | None = None

    async def _open_chirp(self, job: ClassAd, sandbox: Sandbox) -> None:
        """A restart brings a new cookie: whoever had the port meanwhile may have seen the old one."""
        if not (self._shadow and any(wanted := Wants.of(job))):
            return
        from gridcondor.starter import _chirp_attributes, _chirp_files, _chirp_workers  # noqa: F401

        allowed = self._site.usage_knobs.chirp
        wants = Wants(*(one and other for one, other in zip(wanted, allowed, strict=True)))
        self._chirp = Endpoint(self.container, ShadowPort(self.container, self._shadow), job, wants)
        await as_user(self._account, _programs.install, sandbox.scratch, _programs.scripts())
        await as_user(self._account, save_config, sandbox.scratch, await self._chirp.open())

    def _with_chirp(self, environment: Mapping[str, str], sandbox: Sandbox) -> Mapping[str, str]:
        if not self._chirp:
            return environment
        path = ":".join(filter(None, (environment.get("PATH"), f"{sandbox.scratch}/{_programs.FOLDER}")))
        return {**environment, "PATH": path, CONFIG_VARIABLE: f"{sandbox.scratch}/{CONFIG_FILE}"}

    async def _settle_chirp(self) -> None:
        if self._chirp:
            with contextlib.suppress(Stopped, LeaseExpired, TimeoutError):
                if self._stop_reason is None:
                    await self._while_wanted(self._chirp.settle())
                else:
                    await asyncio.wait_for(self._chirp.settle(), _LEAVING_PATIENCE_SECONDS)
            self._close_chirp()

    def _close_chirp(self) -> None:
        if self._chirp:
            self._chirp.close()
