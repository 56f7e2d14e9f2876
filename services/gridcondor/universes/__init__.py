"""Universes: the ways in which a worker can run a job. A plug-in subclasses `Universe`.

See docs/universes.md.
"""

from gridcondor.universes._api import (
    Attributes,
    Broken,
    Command,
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

__all__ = [
    "Attributes",
    "Broken",
    "Command",
    "End",
    "Hold",
    "Launch",
    "Result",
    "Setup",
    "Universe",
    "Unusable",
    "Verdict",
    "output_of",
]
