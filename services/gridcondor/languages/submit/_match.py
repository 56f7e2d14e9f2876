"""`$$()` macros, which are filled in from the slot that a job is matched with."""

import re

from gridcondor.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    LimitExceeded,
    Value,
    evaluate_strictly,
    parse_again,
    parse_expr,
    unparse,
)
from gridcondor.limits import MACRO_CHARACTERS

from .._errors import excerpt
from ._environment import job_environment

_OPENING = re.compile(r"\$\$\((\[|[\w.]+[:)])", re.ASCII)


def substitute_match(job: ClassAd, slot: ClassAd) -> ClassAd:
    """Return the attributes that change on this slot, with the MATCH_* attributes that record why."""
    changes, private = ClassAd(), ClassAd()
    for name, value in job.items():
        if (type(value) is str and "$$(" in value) or type(value) is Expr:
            if name.lower() in ("env", "environment"):
                private[name] = value
            else:
                _change(name, value, job, slot, changes)
    if private:
        changes.update(_environment_changes(private, job, slot))
    return changes


def _environment_changes(environment: ClassAd, job: ClassAd, slot: ClassAd) -> ClassAd:
    """Hold reasons and MATCH_* attributes are public, so neither may quote the environment."""
    changes = ClassAd(parent=job)
    try:
        for name, value in environment.items():
            _change(name, value, job, slot, changes)
        job_environment(changes)
    except ValueError:
        raise ValueError(
            f"the $$() macros in {' and '.join(environment)} cannot be expanded to NAME=VALUE entries on this"
            " slot; $$(NAME:VALUE) gives a default, and $$(DOLLARDOLLAR) a literal $$"
        ) from None
    public = {f"match_{name.lower()}" for name in slot}
    kept = public | {f"{prefix}{name.lower()}" for name in environment for prefix in ("", "match_exp_")}
    return ClassAd({name: value for name, value in changes.own().items() if name.lower() in kept})


def _change(name: str, value: Value | Expr, job: ClassAd, slot: ClassAd, changes: ClassAd) -> None:
    if isinstance(value, str):
        if _OPENING.search(value) and not name.upper().startswith("MATCH_"):
            changes[name] = changes["MATCH_EXP_" + name] = _substitute(value, job, slot, changes)
    elif isinstance(value, Expr) and "$$(" in (text := str(value)):
        text = _substitute(text, job, slot, changes, within_literal=True)
        try:
            changes[name] = parse_again(text)
        except ClassAdSyntaxError:
            raise ValueError(f"{name} is not an expression once its $$() are expanded") from None


def _substitute(text: str, job: ClassAd, slot: ClassAd, record: ClassAd, within_literal: bool = False) -> str:
    result, position = "", 0
    while found := _OPENING.search(text, position):
        closing = "])" if found[1] == "[" else ")"
        end = text.find(closing, found.end() - 1)
        if end < 0:
            raise ValueError(f"cannot expand {excerpt(text[found.start() :])}: it has no closing {closing}")
        if closing == ")":
            value = _attribute(text[found.start(1) : end], slot, record)
        else:
            source = text[found.end() : end]
            value = _expression(re.sub(r'\\(["\\])', r"\1", source) if within_literal else source, job, slot)
        result += text[position : found.start()] + (unparse(value)[1:-1] if within_literal else value)
        position = end + len(closing)
        if len(result) > MACRO_CHARACTERS.value:
            raise ValueError(f"$$() macros expand past {MACRO_CHARACTERS}")
    return result + text[position:]


def _attribute(body: str, slot: ClassAd, record: ClassAd) -> str:
    name, colon, default = body.partition(":")
    if name.upper() == "DOLLARDOLLAR":
        return "$$"
    value = slot.evaluate(name)
    if value is UNDEFINED or value is ERROR:
        if not colon:
            raise ValueError(
                f"cannot expand $$({name}): the slot has no {name}; $$({name}:VALUE) gives a default"
            )
        value = default
    record["MATCH_" + name] = value
    return _as_text(value)


def _expression(source: str, job: ClassAd, slot: ClassAd) -> str:
    try:
        value = evaluate_strictly(parse_expr(source), job, slot)
    except (ClassAdSyntaxError, LimitExceeded) as error:
        raise ValueError(f"cannot expand $$([{excerpt(source)}]): {error}") from None
    if value is UNDEFINED or value is ERROR:
        raise ValueError(f"cannot expand $$([{excerpt(source)}]): it is {unparse(value)} on this slot")
    return _as_text(value)


def _as_text(value: Value) -> str:
    return value if isinstance(value, str) else unparse(value)
