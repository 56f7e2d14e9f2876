"""The knobs of one DAG, from its CONFIG file and the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from gridcondor.classad import ClassAd, ClassAdSyntaxError, parse_expr

from .._errors import Place, Warnings, excerpt
from .._text import with_lookalike
from ..host import Host
from ..macros import MacroReader, Macros

_PREFIX = "dagman_"


@dataclass(frozen=True)
class Knobs:
    """Each is HTCondor's DAGMAN_<NAME>, with its default. A limit of 0 is none."""

    max_jobs_submitted: int = 0
    max_jobs_idle: int = 1000
    max_pre_scripts: int = 20
    max_post_scripts: int = 20
    max_hold_scripts: int = 20
    max_job_holds: int = 100
    max_rescue_num: int = 100
    default_priority: int = 0
    auto_rescue: bool = True
    reset_retries_upon_rescue: bool = True
    always_run_post: bool = False
    default_append_vars: bool = False
    submit_depth_first: bool = False
    retry_node_first: bool = False
    prohibit_multi_jobs: bool = False
    remove_job_list_on_failure: bool = True
    suppress_job_logs: bool = False


def read_knobs(host: Host, text: str, source: str, given: Mapping[str, str], warnings: Warnings) -> Knobs:
    macros = Macros(host)
    for line in MacroReader(macros, warnings).read(text, source):
        raise line.place.error(
            with_lookalike(f"expected NAME = VALUE, not '{excerpt(line.text)}'", line.text)
        )
    for number, (name, value) in enumerate(given.items(), 1):
        macros.define(name, value, Place("<command line>", number))
    values = {}
    for knob in fields(Knobs):
        definition = macros.definitions.get(key := _PREFIX + knob.name)
        if definition and (written := (macros.lookup(key, definition.place) or "").strip()):
            values[knob.name] = _value(knob.name, knob.type is bool, written, definition.place)
    for key, definition in macros.definitions.items():
        if key not in macros.used:
            warnings.add(definition.place, key, f"{definition.name} has no effect on a DAG here")
    return Knobs(**values)  # type: ignore[arg-type]


def _value(name: str, is_flag: bool, written: str, place: Place) -> int:
    try:
        value = ClassAd({"value": parse_expr(written, old_syntax=True)}).evaluate("value")
    except ClassAdSyntaxError:
        value = None
    if is_flag and isinstance(value, int):
        return bool(value)
    most = 999 if name == "max_rescue_num" else 2**31 - 1
    least = -most if name == "default_priority" else 0
    if not is_flag and type(value) is int and least <= value <= most:
        return value
    wanted = "true or false" if is_flag else f"a whole number from {least:,} to {most:,}"
    raise place.error(f"{(_PREFIX + name).upper()} must be {wanted}, not '{excerpt(written)}'")
