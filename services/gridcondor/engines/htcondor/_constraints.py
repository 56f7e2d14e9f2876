"""Constraints as the schedd is sent them. No I/O."""

import itertools
import re
from collections.abc import Callable, Iterable

from gridcondor.bindings.queue import MOVED, ORIGINAL
from gridcondor.classad import Expr, parse_again, unparse
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.ownership import USER
from gridcondor.common.renumbering import PROVISIONAL_IDS
from gridcondor.engines.htcondor._translation import SUBMITTER
from gridcontainer.soap import LimitExceeded

MAX_CONSTRAINT_CHARACTERS = 16_384  # The schedd parses by recursion, and crashes on far longer ones.

_TOKEN = re.compile(r"""(?i)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?<![\w.])(?:MY\.)?(\w+)(?![\w.(])""")
_STRING = re.compile(r'"(?:\\.|[^"\\])*"')
_NESTED_AD = re.compile(r"""(?<![\w"')\]}])\[""")  # And not a subscript.
# The ways to reach an attribute, by its name or without it.
_PRYING = re.compile(r"(?i)env|eval|unparse|[\['\\]|\b(?:my|self|parent|root|toplevel)\b(?!\.)")
_SHOWN_AS = {name.lower(): f"({ORIGINAL}{name} ?: {name})" for name in MOVED}
_SHOWN_AS[USER.lower()] = f"({SUBMITTER} ?: User)"


def pushed_down(constraint: Expr | None, final_id: Callable[[int], int]) -> str:
    """It is to see the values that the client is shown, and may name a cluster by its provisional id."""

    def rewrite(found: re.Match[str]) -> str:
        if (word := found[1] or "").isdigit() and int(word) in PROVISIONAL_IDS:
            return str(final_id(int(word)))
        return _SHOWN_AS.get(word.lower(), found[0])

    if constraint is None:
        return "true"
    if len(text := str(constraint)) > MAX_CONSTRAINT_CHARACTERS:
        raise LimitExceeded(f"the constraint is past the limit of {MAX_CONSTRAINT_CHARACTERS:,} characters")
    if _NESTED_AD.search(_STRING.sub('""', text)):  # A nested ad may have such names of its own.
        return unparse(constraint, old_syntax=True)
    return unparse(parse_again(_TOKEN.sub(rewrite, text)), old_syntax=True)


def may_see_environments(constraint: Expr | None) -> bool:
    return constraint is not None and bool(_PRYING.search(_STRING.sub("", str(constraint))))


def selecting(selection: Selection) -> str:
    if selection.everything:
        return "true"
    return _either(
        [*(f"ClusterId == {cluster}" for cluster in sorted(selection.clusters)), *_runs(selection.jobs)]
    )


def naming(job_ids: Iterable[JobId]) -> str:
    return _either(_runs(job_ids))


def both(*constraints: str) -> str:
    return " && ".join(f"({one})" for one in constraints if one != "true") or "true"


def _runs(job_ids: Iterable[JobId]) -> list[str]:
    clauses = []
    for _, run in itertools.groupby(
        enumerate(sorted(job_ids)), lambda pair: (pair[1][0], pair[1][1] - pair[0])
    ):
        first, *rest = (job_id for _, job_id in run)
        procs = f"ProcId >= {first.proc} && ProcId <= {rest[-1].proc}" if rest else f"ProcId == {first.proc}"
        clauses.append(f"ClusterId == {first.cluster} && {procs}")
    return clauses


def _either(clauses: list[str]) -> str:
    """As a balanced tree, which stays shallow."""
    if len(clauses) <= 8:
        return " || ".join(clauses) or "false"
    return f"({_either(clauses[: len(clauses) // 2])}) || ({_either(clauses[len(clauses) // 2 :])})"


def after(job_id: JobId) -> str:
    return f"ClusterId > {job_id.cluster} || ClusterId == {job_id.cluster} && ProcId > {job_id.proc}"
