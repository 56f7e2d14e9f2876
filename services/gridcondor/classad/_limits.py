"""The limits that no setting changes. The others are in `gridcondor.limits`."""

MAX_CONTAINERS = 32
"""Lists and ads inside one another."""

CHARACTERS_PER_STEP = 16
"""A step of evaluation is about one operator, one list item, or this much text."""
