"""An expression: parsed once, compiled on first use."""

from __future__ import annotations

from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from gridcondor.limits import CLASSAD_DEPTH, CLASSAD_TOKENS
from gridinput.limits import already_accepted

from ._parser import parse
from ._references import CURRENT_TIME, References, find_references
from ._tree import Chain, Node, walk, without_parentheses
from ._unparser import render
from ._values import NUMBER_TYPES

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._ad import ClassAd, Value
    from ._scope import Code

_STEPS_TO_ENTER = 8


class Expr:
    """Immutable, and equal to any expression with the same text. Get one from `parse_expr`."""

    def __init__(self, tree: Node) -> None:
        self._tree = tree
        self._text = render(tree)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"parse_expr({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is Expr and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __reduce__(self) -> tuple[Callable[[str], Expr], tuple[str]]:
        return parse_again, (self._text,)

    def evaluate(self, my: ClassAd | None = None, target: ClassAd | None = None) -> Value:
        return _evaluator()(self, my, target)

    def is_true(self, my: ClassAd | None = None, target: ClassAd | None = None) -> bool:
        """Judge it as a constraint: true, or a number other than zero."""
        value = _evaluator()(self, my, target)
        return type(value) in NUMBER_TYPES and value != 0

    @property
    def volatile(self) -> bool:
        """Whether the value can depend on more than `references` shows, such as the clock."""
        return self._references.volatile

    def references(self) -> frozenset[str]:
        """The lower-cased names of all attributes mentioned, in any scope."""
        return self._references.every

    def target_references(self, my: ClassAd) -> frozenset[str]:
        """The lower-cased names that would be sought in the target, also by way of `my`'s attributes."""
        from ._ad import to_tree

        wanted: set[str] = set()
        followed: set[str] = set()
        pending = [self._references]
        while pending:
            found = pending.pop()
            wanted |= found.target
            wanted.update(key for key in found.bare if key not in my and key != CURRENT_TIME)
            for key in (found.bare | found.mine) - followed:
                followed.add(key)
                value = my.get(key)
                if type(value) is Expr:
                    pending.append(value._references)
                elif isinstance(value, tuple | type(my)):
                    pending.append(find_references(to_tree(value)))
        return frozenset(wanted)

    def conjuncts(self) -> tuple[Expr, ...]:
        """The clauses that `&&` joins at the top, looking through parentheses."""
        clauses = []
        pending = [self._tree]
        while pending:
            node = without_parentheses(pending.pop())
            if isinstance(node, Chain) and node.operators[0] == "&&":
                pending.extend(reversed(node.operands))
            else:
                clauses.append(Expr(node))
        return tuple(clauses)

    @cached_property
    def _old_text(self) -> str:
        return render(self._tree, True)

    @cached_property
    def _references(self) -> References:
        return find_references(self._tree)

    @cached_property
    def _code(self) -> Code:
        from ._compiler import compile_node

        return compile_node(self._tree)

    @cached_property
    def _steps(self) -> int:
        return _STEPS_TO_ENTER + sum(1 for _ in walk(self._tree))


@cache
def _evaluator() -> Callable[[Expr, ClassAd | None, ClassAd | None], Value]:
    # Evaluation is built on ads, which hold expressions; a program that only reads them never loads it.
    from ._scope import evaluate

    return evaluate


def parse_expr(text: str, *, old_syntax: bool = False) -> Expr:
    """Parse an expression. With `old_syntax`, a backslash in a string escapes only a quote."""
    cached = _parse_short if len(text) <= 512 else _parse_long if len(text) <= 16_384 else _parse_huge
    return cached(text, old_syntax, CLASSAD_DEPTH.allowed, CLASSAD_TOKENS.allowed)


def evaluate_strictly(expr: Expr, my: ClassAd | None = None, target: ClassAd | None = None) -> Value:
    """Past a limit it raises LimitExceeded, which names it, in place of giving `error`."""
    from ._scope import evaluate

    return evaluate(expr, my, target, strictly=True)


def parse_again(text: str) -> Expr:
    """For text that was accepted once, or is made of such. A limit that it has outgrown does not count."""
    with already_accepted():
        return parse_expr(text)


def _parse(text: str, old_syntax: bool, *limits: int) -> Expr:
    """The limits are a part of each cache's key."""
    return Expr(parse(text, old_syntax))


# Caches by size, so that large expressions cannot pin much memory.
_parse_short = lru_cache(maxsize=4096)(_parse)
_parse_long = lru_cache(maxsize=256)(_parse)
_parse_huge = lru_cache(maxsize=8)(_parse)
