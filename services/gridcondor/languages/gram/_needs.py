"""What a job asks of a machine, in the units of its language."""

import math
import re

from gridcondor.classad import ClassAdSyntaxError, parse_expr, unparse

from .._text import BLANKS
from ..submit import as_size
from ._attributes import Attribute, Attributes, key_of
from ._description import Needs

MATCHED = ("architecture", "opsys", "runtimeenvironment")  # Alternatives among these become one requirement.

_AT_LEAST, _AT_MOST = ("=", ">=", ">"), ("=", "<=", "<")
_ANY = ("=", "!=", ">=", ">", "<=", "<")
_MEBIBYTE = 2**20
_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_SHORT = {"hr": "hour", "min": "minute", "sec": "second"} | {unit[0]: unit for unit in _SECONDS}
_SPAN = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*([a-z]*)\s*,?")
_ARCHITECTURES = {"amd64": "X86_64", "i386": "INTEL", "i686": "INTEL", "x86": "INTEL", "arm64": "aarch64"}


def needs_in(job: Attributes, *, cores: int, is_mpi: bool) -> Needs:
    """`cores` is xRSL's count, by which its memory is multiplied."""
    amounts = [_mebibytes(job, "min_memory"), _mebibytes(job, "max_memory", operators=_AT_MOST)]
    amounts.append((_mebibytes(job, "memory") or 0) * cores)
    matched = job.every(*MATCHED, operators=_ANY)
    plain = [one for one in matched if not one.alternatives and (one.operator == "=" or _is_software(one))]
    named = {key_of(one.name): one.text for one in plain}
    clauses = [_any_of(one) for one in matched if one not in plain]
    clauses += [_expression(one) for one in job.every("requirements")]
    return Needs(
        cpus=_number(job, "cpus") or (cores if cores > 1 else None),
        memory_mib=max(filter(None, amounts), default=None),
        disk_mib=_mebibytes(job, "disk"),
        gpus=_number(job, "gpus"),
        wall_seconds=_seconds(job, "max_wall_time", "wall_time") or _seconds(job, "max_time"),
        cpu_seconds=_seconds(job, "max_cpu_time", "cpu_time", "grid_time"),
        hosts=_hosts(job, is_mpi),
        architecture=named.get("architecture"),
        system=named.get("opsys"),
        runtime_environments=tuple((one.operator, one.text) for one in plain if _is_software(one)),
        requirements=" && ".join(f"({clause})" for clause in clauses) or None,
    )


def requirements_of(needs: Needs) -> list[str]:
    clauses = [_software(*one) for one in needs.runtime_environments]
    if needs.architecture:
        clauses.append(_architecture("=", needs.architecture))
    if needs.system:
        clauses.append(_system("=", needs.system))
    return [*clauses, *filter(None, [needs.requirements])]


def _is_software(attribute: Attribute) -> bool:
    return key_of(attribute.name) == "runtimeenvironment"


def _any_of(attribute: Attribute) -> str:
    tests = {"architecture": _architecture, "opsys": _system, "runtimeenvironment": _software}
    choices = (attribute, *attribute.alternatives)
    return " || ".join(tests[key_of(one.name)](one.operator, one.text) for one in choices)


def _comparison(operator: str) -> str:
    return "==" if operator == "=" else operator


def _architecture(operator: str, name: str) -> str:
    return f"TARGET.Arch {_comparison(operator)} {unparse(_ARCHITECTURES.get(name.lower(), name))}"


def _system(operator: str, name: str) -> str:
    attribute = "OpSysAndVer" if re.search("[0-9]", name) else "OpSys"
    return f"TARGET.{attribute} {_comparison(operator)} {unparse(name.replace('-', ''))}"


def _software(operator: str, name: str) -> str:
    """Slots list theirs as NAME-VERSION. With no version, any will do."""
    found = re.fullmatch(r"(.*?)-([0-9].*)", name, re.DOTALL)
    family, version = found.groups() if found else (name, "")
    listed = "TARGET.RuntimeEnvironments"
    if version and operator in ("=", "!="):
        return f"{'!' * (operator == '!=')}stringListIMember({unparse(name)}, {listed})"
    pattern = unparse(rf"(?:^|[ ,]){re.escape(family)}(?:-([0-9][^ ,]*))?(?:$|[ ,])")
    present = f'regexp({pattern}, {listed}, "i")'
    if not version:
        return f"{'!' * (operator == '!=')}{present}"
    theirs = f'regexps({pattern}, {listed}, "\\\\1", "i")'
    return f"({present} && versioncmp({theirs}, {unparse(version)}) {operator} 0)"


def _expression(attribute: Attribute) -> str:
    try:
        return str(parse_expr(attribute.text))
    except ClassAdSyntaxError as error:
        raise attribute.error(f"it is not a ClassAd expression: {error}") from None


def _number(job: Attributes, name: str) -> int | None:
    return _at_least(found) if (found := job.one(name, operators=_AT_LEAST)) else None


def _at_least(attribute: Attribute) -> int | None:
    return attribute.whole(0, 10**6) + (attribute.operator == ">") or None


def _hosts(job: Attributes, is_mpi: bool) -> int | None:
    if not (found := job.one("host_count", operators=_AT_LEAST)):
        return None
    if (hosts := _at_least(found)) and not is_mpi:
        job.warn(found, "it has no effect without jobType = mpi")
    return hosts


def _mebibytes(job: Attributes, name: str, operators: tuple[str, ...] = _AT_LEAST) -> int | None:
    if not (found := job.one(name, operators=operators)):
        return None
    size = as_size(found.text.strip(BLANKS), _MEBIBYTE)
    if size is None or size > 2**40:
        raise found.is_not("a number of megabytes, or a size such as 2GB")
    return size or None


def _seconds(job: Attributes, *names: str) -> int | None:
    if not (found := job.one(*names, operators=_AT_MOST)):
        return None
    text, at, seconds = " ".join(found.words).lower(), 0, 0.0
    while span := _SPAN.match(text, at):
        word = span[2].removesuffix("s") or span[2] or ("minute" if span.span() == (0, len(text)) else "")
        if (unit := _SHORT.get(word, word)) not in _SECONDS:
            break
        seconds, at = seconds + float(span[1]) * _SECONDS[unit], span.end()
    if not text or text[at:].strip():
        raise found._replace(values=(" ".join(found.words),)).is_not(
            'a number of minutes, or a time such as "2 hours"'
        )
    return math.ceil(seconds) or None
