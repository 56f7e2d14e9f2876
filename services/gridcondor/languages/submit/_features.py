"""A feature is something that a job asks for by its attributes, and that a pool or a worker may lack."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gridcondor.classad import UNDEFINED, ClassAd, Expr

from ._draft import Stored

Getter: TypeAlias = Callable[[str], Stored | None]


class Feature(NamedTuple):
    triggers: Mapping[str, str]
    """The attributes that ask for it unless they are false or empty, each with its command."""
    reason: str
    droppable: bool = True
    companions: str = ""
    """Further attributes that mean nothing without it."""
    clause_names: str = ""
    """A clause of Requirements that refers to one of these belongs to it."""


@dataclass(frozen=True)
class Unsupported:
    """A feature as one job asks for it, and what to say or do where it is lacking."""

    attributes: tuple[str, ...]
    """The attributes of the ad that belong to the feature."""
    clauses: tuple[Expr, ...]
    """The conjuncts of the ad's Requirements that ask for it; some features have none."""
    command: str
    reason: str
    droppable: bool
    """Running the job without the attributes and clauses is sensible."""
    replacements: Mapping[str, str] = field(default_factory=dict)
    """New values for other attributes, to be set when the feature is dropped."""


def trigger_of(feature: Feature, get: Getter) -> str | None:
    for attribute in feature.triggers:
        value = get(attribute)
        if value is not None and value is not False and value is not UNDEFINED and value != "":
            return attribute
    return None


def describe(feature: Feature, ad: ClassAd, mentioning: str = "") -> Unsupported:
    """With `mentioning`, only the clauses that hold that text are the feature's."""
    names, requirements = set(feature.clause_names.lower().split()), ad.get("Requirements")
    clauses = requirements.conjuncts() if names and isinstance(requirements, Expr) else ()
    return Unsupported(
        attributes=tuple(name for name in (*feature.triggers, *feature.companions.split()) if name in ad),
        clauses=tuple(
            clause
            for clause in clauses
            if names.intersection(map(str.lower, clause.references())) and mentioning in str(clause)
        ),
        command=feature.triggers[trigger_of(feature, ad.get) or next(iter(feature.triggers))],
        reason=feature.reason,
        droppable=feature.droppable,
    )
