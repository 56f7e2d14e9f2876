"""How much one expression may ask for. Expressions come from other people."""

MAX_DEPTH = 160
"""Levels of nesting in text, and attributes waiting on each other. Sized for Python's 1,000 frames."""

MAX_CONTAINERS = 32
"""Lists and ads inside one another."""

MAX_TOKENS = 250_000
"""Tokens in one expression, or in one ad of the new form."""

MAX_STEPS = 1_000_000
"""Work in one evaluation. A step is about one operator, list item or CHARACTERS_PER_STEP of text."""

CHARACTERS_PER_STEP = 16

MAX_STRING = 1 << 20
"""Characters in a string that a function builds."""

MAX_PATTERN = 50_000
"""Characters in a regular expression, with its counted repeats written out."""

REGEX_SECONDS = 0.2
"""Processor time for all the matching in one evaluation."""
