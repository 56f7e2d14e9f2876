"""What can go wrong in reading and in evaluating."""

from gridinput.limits import Limit

from ._limits import MAX_CONTAINERS

TOO_MANY_CONTAINERS = f"lists and ads are nested more than {MAX_CONTAINERS} levels deep"


class ClassAdSyntaxError(ValueError):
    """Text that is not a ClassAd or an expression. `line` and `column` count from 1."""

    def __init__(self, cause: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause, line, column)
        self.cause = cause
        self.line = line
        self.column = column

    def __str__(self) -> str:
        return f"{self.cause} (line {self.line}, column {self.column})"

    @classmethod
    def at(cls, text: str, offset: int, cause: str) -> "ClassAdSyntaxError":
        return cls(cause, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


class LimitExceeded(Exception):
    """Abandons an evaluation, whose value is then `error` whatever encloses the costly part."""

    def __init__(self, limit: Limit) -> None:
        super().__init__(f"evaluating it goes past {limit}")


def excerpt(text: str) -> str:
    """Quote a piece of input for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
