"""A job's environment: `A=1;B=2` in the old syntax (`Env`), quoted words in the new (`Environment`)."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from gridcondor.classad import ClassAd

from .._errors import excerpt
from .._text import BLANKS
from .._values import as_boolean, unquote
from ..host import HostError
from ._arguments import join_new, read_new, split_new, string_attribute
from ._draft import Draft


def job_environment(ad: ClassAd) -> dict[str, str]:
    if text := string_attribute(ad, "Environment"):
        return _variables(split_new(text))
    return _variables(_split_old(string_attribute(ad, "Env"), string_attribute(ad, "EnvDelim") or ";"))


def set_environment(job: Draft) -> None:
    setting = job.setting("environment2", "environment", "env")
    variables: dict[str, str] = {}
    keep_old_syntax = False
    if setting:
        is_new = setting.text.startswith('"')
        keep_old_syntax = setting.name.lower() == "env" and not is_new
        try:
            variables = _variables(read_new(setting.text) if is_new else _split_old(setting.text, ";"))
        except ValueError as error:
            raise setting.error(str(error)) from None
        if not is_new and re.search(r" [A-Z_][A-Z0-9_]*=", ";".join(variables.values())):
            advice = 'without double quotes, only ; separates variables; write environment = "A=1 B=2"'
            job.warn(setting, advice)
    variables = dict(sorted((_imported(job) | variables).items()))
    entries = [f"{name}={value}" if value or "$$" not in name else name for name, value in variables.items()]
    if keep_old_syntax and not any(";" in entry for entry in entries):
        job.set("Env", ";".join(entries))
        job.set("EnvDelim", ";")
    elif entries or not job.has("Env"):
        job.set("Environment", join_new(entries))


def _split_old(text: str, delimiter: str) -> list[str]:
    entries = (entry.lstrip(BLANKS) for entry in text.replace("\n", delimiter).split(delimiter))
    return [entry for entry in entries if entry]


def _variables(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        # A $$() macro may stand for whole entries until the job is matched.
        if not name or not (equals or "$$(" in name):
            raise ValueError(
                f"the environment entry '{excerpt(entry)}' is not NAME=VALUE; "
                "a value with spaces is written \"NAME='two words'\""
            )
        variables[name] = value
    return variables


def _imported(job: Draft) -> dict[str, str]:
    setting = job.setting("getenv", "get_env")
    if not setting:
        return {}
    everything = as_boolean(setting.text)
    if everything is False:
        return {}
    try:
        environment = job.host.environment()
    except HostError as error:
        job.warn(setting, f"getenv imports nothing: {error}")
        return {}
    patterns = [] if everything else re.findall(r"[^\s,;]+", unquote(setting.text).lower())
    return _select(environment, patterns)


def _select(environment: Mapping[str, str], patterns: list[str]) -> dict[str, str]:
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]

    def among(name: str, group: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in group)

    return {
        name: value
        for name, value in environment.items()
        if name and "\n" not in value and among(name, wanted) and not among(name, unwanted)
    }
