"""Universes whose executable is a script for a program that the worker has: python, perl and a site's own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import job_arguments
from gridcondor.universes._api import Attributes, Launch, Setup, Universe, Unusable
from gridcondor.universes._programs import output_of, program_named


class Interpreter(Universe):
    options = ("command", "probe", "environment")
    command: tuple[str, ...] = ()
    version_arguments = ("--version",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._title = setup.name[0].upper() + setup.name[1:]
        self._chosen = "command" in setup.options
        self._command = _words(setup.options.get("command", list(self.command)), "command")
        self._probe = _words(setup.options.get("probe", list(self.version_arguments)), "probe")
        self._environment = setup.options.get("environment", {})
        if not self._command:
            raise ValueError('it is neither built in nor installed, so it needs command = ["PROGRAM", ...]')
        if not isinstance(self._environment, dict):
            raise ValueError('environment must be a table, such as { NAME = "value" }')
        self._program = ""

    def find(self) -> Attributes | None:
        self._program = program_named(self._command[0]) or ""
        if not self._program and self._chosen:
            raise Unusable(f"there is no program {self._command[0]}")
        return {f"Has{self._title}": True} if self._program else None

    async def probe(self) -> Attributes:
        if not self._probe:
            return {}
        text = await output_of(self._program, *self._probe, environment=self._environment)
        version = re.search(r"\d+(\.\d+)+", text)
        return {f"{self._title}Version": version[0]} if version else {}

    def awaited(self) -> Sequence[str]:
        return (f"{self._title}Version",) if self._probe else ()

    def launch(self, launch: Launch) -> Launch:
        options = job_arguments(ClassAd({"Arguments": launch.job.get_str("UniverseArguments")}))
        return replace(
            launch,
            argv=(self._program, *self._command[1:], *options, *launch.argv),
            environment={**self._environment, **launch.environment},
        )


class Python(Interpreter):
    command = ("python3",)


class Perl(Interpreter):
    command = ("perl",)


def _words(value: Any, key: str) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise ValueError(f"{key} must be a list of strings")
    return tuple(value)
