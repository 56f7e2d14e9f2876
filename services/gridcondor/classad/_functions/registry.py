"""The table of functions, and the checks and charges that every call shares."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from gridcondor.limits import CLASSAD_STRING

from .._errors import LimitExceeded
from .._limits import CHARACTERS_PER_STEP
from .._scope import Code, Operand, Scope
from .._tree import Node
from .._values import ERROR, UNDEFINED, Special

Form: TypeAlias = Callable[[Sequence[Node], Sequence[Code]], Code]
"""Compiles a call, given its arguments as syntax and as code."""

_Function = TypeVar("_Function", bound=Callable[..., Operand])
_Form = TypeVar("_Form", bound=Form)

_STEPS_PER_CALL = 8
_HAS_VARARGS = 0x04

FORMS: dict[str, Form] = {}


def compile_call(name: str, arguments: Sequence[Node], codes: Sequence[Code]) -> Code:
    return FORMS[name](arguments, codes) if name in FORMS else always_error


def always_error(scope: Scope) -> Special:
    return ERROR


def form(name: str) -> Callable[[_Form], _Form]:
    """Register a function that decides for itself which arguments to evaluate, and where."""

    def register(compile_form: _Form) -> _Form:
        FORMS[name.lower()] = compile_form
        return compile_form

    return register


def function(*names: str) -> Callable[[_Function], _Function]:
    """Register a function of evaluated arguments.

    Its signature says how many it takes. A first parameter called `scope` receives the caller's scope.
    """

    def register(body: _Function) -> _Function:
        code = body.__code__
        takes_scope = code.co_argcount > 0 and code.co_varnames[0] == "scope"
        most = code.co_argcount - takes_scope
        fewest = most - len(body.__defaults__ or ())

        def compile_form(arguments: Sequence[Node], codes: Sequence[Code]) -> Code:
            if len(codes) < fewest or (len(codes) > most and not code.co_flags & _HAS_VARARGS):
                return always_error
            return _call(body, codes, takes_scope)

        FORMS.update(dict.fromkeys(map(str.lower, names), compile_form))
        return body

    return register


def _call(body: Callable[..., Operand], codes: Sequence[Code], takes_scope: bool) -> Code:
    def call(scope: Scope) -> Operand:
        values = []
        for code in codes:
            value = code(scope)
            if type(value) is str or type(value) is tuple:
                scope.run.spend(_steps_to_read(value))
            values.append(value)
        result = body(scope, *values) if takes_scope else body(*values)
        if type(result) is str:
            check_length(len(result))
        scope.run.spend(_STEPS_PER_CALL + _steps_to_read(result))
        return result

    return call


def _steps_to_read(value: Operand) -> int:
    if type(value) is str:
        return len(value) // CHARACTERS_PER_STEP
    return 3 * len(value) + sum(map(_steps_to_read, value)) if type(value) is tuple else 0


def check_length(length: int) -> None:
    if length > CLASSAD_STRING.value:
        raise LimitExceeded(CLASSAD_STRING)


def first_special(*values: Operand) -> Special | None:
    """`error` if any value is, else `undefined` if any is."""
    if ERROR in values:
        return ERROR
    return UNDEFINED if UNDEFINED in values else None


def all_strings(*values: Operand) -> bool:
    return all(type(value) is str for value in values)
