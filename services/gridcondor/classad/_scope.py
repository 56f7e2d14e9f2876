"""One evaluation: where names are sought, and how much work is left.

Compiled code takes a `Scope` and returns an operand. An operand is a `Value`, except that an ad is always
a `Scope`, which knows the ad around it. Operands are typed `Any` because code dispatches on their exact type.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeAlias

from gridcondor.limits import CLASSAD_DEPTH, CLASSAD_STEPS

from ._ad import ClassAd, Value, from_tree, to_tree
from ._errors import LimitExceeded
from ._expr import Expr
from ._limits import CHARACTERS_PER_STEP
from ._references import CURRENT_TIME, MY_WORDS, SCOPE_WORDS, TARGET_WORDS
from ._unparser import render
from ._values import ERROR, UNDEFINED

Operand: TypeAlias = Any
Code: TypeAlias = Callable[["Scope"], Operand]

NEEDS_SCOPE = frozenset({Expr, tuple, ClassAd})
BUILT_IN_NAMES = SCOPE_WORDS | {CURRENT_TIME}

_NO_AD = ClassAd()


class Run:
    """What all the scopes of one evaluation share."""

    __slots__ = ("ads", "paid_patterns", "regex_seconds", "steps", "waiting")

    def __init__(self, my: ClassAd, target: ClassAd | None, steps: int) -> None:
        self.ads = (my, target)
        self.steps = steps
        self.regex_seconds = 0.0  # Spent so far.
        self.paid_patterns: tuple[object, ...] = ()
        self.waiting: set[tuple[int, str]] = set()

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded(CLASSAD_STEPS)

    def spend_on_text(self, length: int) -> None:
        self.spend(1 + length // CHARACTERS_PER_STEP)


class Scope:
    """An ad in its place: on one side of a match, and perhaps inside another ad.

    The two sides do not point at each other, so that an evaluation leaves no cycle to collect.
    """

    __slots__ = ("ad", "outer", "run", "sees_target", "side", "target_ad")

    def __init__(self, ad: ClassAd, run: Run, side: int, outer: Scope | None = None) -> None:
        self.ad = ad
        self.run = run
        self.side = side
        self.outer = outer
        self.target_ad = run.ads[1 - side]
        self.sees_target = outer is None
        """Whether a bare name that is not found here is sought in the target."""

    def nested(self, ad: ClassAd) -> Scope:
        return Scope(ad, self.run, self.side, self)

    def target(self) -> Scope | None:
        return None if self.target_ad is None else Scope(self.target_ad, self.run, 1 - self.side)

    def root(self) -> Scope:
        scope = self
        while scope.outer is not None:
            scope = scope.outer
        return scope

    def locate(self, key: str, *, bare: bool = False) -> tuple[Scope, Value | Expr] | None:
        """The nearest ad that has the attribute, and what it holds."""
        scope: Scope | None = self
        while scope is not None:
            held = scope.ad._find(key)
            if held is not None:
                return scope, held
            if key in BUILT_IN_NAMES and key not in TARGET_WORDS:
                return None
            scope = scope.outer
        if bare and self.sees_target and key not in BUILT_IN_NAMES and (target := self.target()):
            return target.locate(key)
        return None

    def look_up(self, key: str, *, bare: bool = False) -> Operand:
        if found := self.locate(key, bare=bare):
            return found[0].value_of(key, found[1])
        return self._built_in(key) if key in BUILT_IN_NAMES else UNDEFINED

    def value_of(self, key: str, held: Value | Expr) -> Operand:
        """Evaluate what this ad holds under `key`. An attribute that needs itself is undefined."""
        if type(held) is not Expr:
            return self.bind(held)
        run = self.run
        waiting = run.waiting
        attribute = (id(self.ad), key)
        if attribute in waiting:
            return UNDEFINED
        run.steps -= held._steps
        if run.steps < 0 or len(waiting) > CLASSAD_DEPTH.value:
            raise LimitExceeded(CLASSAD_STEPS if run.steps < 0 else CLASSAD_DEPTH)
        waiting.add(attribute)
        value = held._code(self)
        waiting.remove(attribute)
        return value

    def bind(self, value: object) -> Operand:
        if type(value) is ClassAd:
            return self.nested(value)
        if type(value) is tuple:
            self.run.spend(len(value))
            if not NEEDS_SCOPE.isdisjoint(map(type, value)):
                return tuple([self.bind(item) for item in value])
        return value

    def _built_in(self, key: str) -> Operand:
        if key == CURRENT_TIME:
            return int(time.time())
        if key in MY_WORDS:
            return self
        if key in TARGET_WORDS:
            return self.target() or UNDEFINED
        if key == "parent":
            return self.outer or UNDEFINED
        return self.root()


_CONTAINERS = frozenset({tuple, Scope})


def evaluate(expr: Expr, my: ClassAd | None, target: ClassAd | None, strictly: bool = False) -> Value:
    if my is None:
        my = _NO_AD
    try:
        run = Run(my, target, CLASSAD_STEPS.value - expr._steps)
        result: Value = expr._code(Scope(my, run, 0))
        return _unbind(result, run) if type(result) in _CONTAINERS else result
    except (LimitExceeded, RecursionError) as error:
        if strictly:
            raise error if isinstance(error, LimitExceeded) else LimitExceeded(CLASSAD_DEPTH) from None
        return ERROR


def _unbind(operand: Operand, run: Run) -> Any:
    """The value to hand out. It is paid for by size, since a short list can repeat a long string."""
    if type(operand) is tuple:
        return tuple([_unbind(item, run) for item in operand])
    if type(operand) is str:
        run.spend_on_text(len(operand))
    if type(operand) is not Scope:
        return operand
    # A copy, since the ad may belong to a cached expression.
    tree = to_tree(operand.ad)
    run.spend(len(render(tree)))
    return from_tree(tree)
