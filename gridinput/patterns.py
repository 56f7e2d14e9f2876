"""Regular expressions that take time and memory in step with the text."""


def runs_of(choices: str, *, at_least_one: bool = False) -> str:
    """As many of the choices as follow each other, with no way back, which would take 100 bytes for each."""
    # Before Python 3.11.5, a last try that fails keeps the text that it had read. The empty choice has none.
    return f"(?:{choices}|(?!)){'+' if at_least_one else '*'}+"
