"""What a job asks of a slot."""

import difflib
import math
import re
from fractions import Fraction
from functools import partial

from gridcondor.classad import UNDEFINED, Expr, is_attribute_name

from ._draft import Draft, Setting, Step, Stored, parse
from ._grid import is_matched

KIBIBYTE = 1024
MEBIBYTE = 1024 * 1024

_SIZE = re.compile(r"(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})[ \t]*(?:([KMGT])(?:i?B)?|(B))?", re.ASCII | re.I)
_STANDARD = ("cpus", "memory", "disk", "gpus")
# HTCondor takes these for mistakes and not for resources, so they are left unused and warned of.
_MISSPELT = ("cpu", "gpu", "gpu_memory", "gpus_memory")
_DEFAULT_DISK = "MAX({1024, (TransferInputSizeMB + 1) * 1.25}) * 1024"
_GPU_LIMITS = (
    ("gpus_minimum_capability", "GPUsMinCapability", "Capability", ">="),
    ("gpus_maximum_capability", "GPUsMaxCapability", "Capability", "<="),
    ("gpus_minimum_memory", "GPUsMinMemory", "GlobalMemoryMb", ">="),
    ("gpus_minimum_runtime", "GPUsMinRuntime", "MaxSupportedVersion", ">="),
)
GPU_COMMANDS = ("require_gpus", *(command for command, *_ in _GPU_LIMITS))


def as_size(text: str, unit: int) -> int | None:
    """Read `2048`, `2G` or `1.5 GB` as a number of units, rounded up. All multiples are of 1024."""
    found = _SIZE.fullmatch(text)
    if not found:
        return None
    suffix = (found[2] or found[3] or "").upper()
    scale = 1024 ** "BKMGT".index(suffix) if suffix else unit
    size = math.ceil(Fraction(found[1]) * scale / unit)
    return size if size < 2**63 else None


def steps_for(keys: list[str]) -> list[Step]:
    named = (key for key in keys if key.startswith("request_") and len(key) > len("request_x"))
    return [
        _set_cpus,
        partial(_set_size, "Memory", MEBIBYTE, "128"),
        partial(_set_size, "Disk", KIBIBYTE, _DEFAULT_DISK),
        _set_gpus,
        *(partial(_set_named_resource, key) for key in named if key[8:] not in _STANDARD + _MISSPELT),
    ]


def _set_request(job: Draft, attribute: str, setting: Setting, wanted: str) -> None:
    value = setting.expression(wanted)
    if setting.text.startswith("-") and setting.text[1:2].isdigit():
        raise setting.error("a request cannot be negative")
    if isinstance(value, str):
        raise setting.error(f"{setting.text} is a string; leave out the quotes")
    if value is not UNDEFINED:
        job.set(attribute, value, setting)


def _wants_defaults(job: Draft) -> bool:
    """Another kind of batch system, or a cloud, has defaults of its own."""
    return is_matched(job.get)


def _set_cpus(job: Draft) -> None:
    if setting := job.setting("request_cpus", "requestcpus"):
        _set_request(job, "RequestCpus", setting, "a number or an expression")
    elif _wants_defaults(job):
        job.set("RequestCpus", 1)


def _set_size(resource: str, unit: int, default: str, job: Draft) -> None:
    attribute = "Request" + resource
    setting = job.setting("request_" + resource.lower(), attribute.lower())
    if not setting:
        if _wants_defaults(job):
            job.set(attribute, parse(default))
        return
    first, _, on_retry = setting.text.partition(",")
    size = as_size(first.strip(), unit)
    if size is None:
        _set_request(job, attribute, setting, "a size, such as 2GB, or an expression")
        return
    if on_retry[:3].isdigit():
        raise setting.error("a comma starts the size for a retry; write a number without separators")
    job.set(attribute, size, setting)
    if resource == "Memory" and str(size) == default:  # The default is not enforced, and this looks like it.
        job.set("EnforceRequestMemory", True)
    if on_retry:
        job.set("Retry" + attribute, on_retry.strip())
        job.warn(setting, f"the sizes after the first in {setting.name} have no effect in this pool yet")


def _set_named_resource(key: str, job: Draft) -> None:
    setting = job.setting(key)
    if not setting:
        return
    resource = setting.name[len("request_") :]
    if not is_attribute_name("Request" + resource):
        raise setting.error("the name of a resource is made of letters, digits and underscores")
    close = difflib.get_close_matches(resource.lower(), _STANDARD, 1, 0.66)
    guess = f"did you mean request_{close[0]}?" if close else ""
    job.set("Request" + resource, setting.expression("a number", advice=guess), setting)
    if guess:
        job.warn(setting, f"{setting.name} asks for a resource named {resource}; {guess}")


def _set_gpus(job: Draft) -> None:
    if setting := job.setting("request_gpus", "requestgpus"):
        _set_request(job, "RequestGPUs", setting, "a number or an expression")
    if not job.has("RequestGPUs"):
        return
    origin = job.setting("require_gpus", "requiregpus")
    given = origin.expression() if origin else None
    mentioned = {name.lower() for name in given.references()} if isinstance(given, Expr) else set()
    clauses = []
    for command, attribute, gpu_property, comparison in _GPU_LIMITS:
        if limit := job.setting(command, attribute.lower()):
            job.set(attribute, _gpu_limit(attribute, limit), limit)
            origin = origin or limit
        if job.has(attribute) and gpu_property.lower() not in mentioned:
            clauses.append(f"{gpu_property} {comparison} {attribute}")
    if clauses:
        if given is not None and origin:
            binds_loosely = "|" in origin.text or "?" in origin.text
            clauses.insert(0, f"({origin.text})" if binds_loosely else origin.text)
        job.set("RequireGPUs", job.compose(" && ".join(clauses)), origin)
    elif given is not None:
        job.set("RequireGPUs", given, origin)


def _gpu_limit(attribute: str, setting: Setting) -> Stored:
    if attribute == "GPUsMinMemory" and (size := as_size(setting.text, MEBIBYTE)) is not None:
        return size
    if attribute == "GPUsMinRuntime" and (version := cuda_version(setting.text, minor_scale=10)):
        return version
    return setting.expression()


def cuda_version(text: str, minor_scale: int) -> int | None:
    """Turn 12.1 into the single number that slots advertise."""
    found = re.fullmatch(r"(\d{1,6})(?:\.(\d{1,2}))?", text, re.ASCII)
    if not found:
        return None
    major = int(found[1])
    return major if major >= 1000 else major * 1000 + int(found[2] or 0) * minor_scale
