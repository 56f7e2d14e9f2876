"""A syntax tree to closures. The shapes that fill Requirements get closures of their own."""

from ._ad import from_record
from ._functions import compile_call
from ._operators import BINARY, PLAIN_COMPARISONS, UNARY, truth
from ._references import MY_WORDS, TARGET_WORDS
from ._scope import BUILT_IN_NAMES, NEEDS_SCOPE, Code, Operand, Scope
from ._tree import (
    Call,
    Chain,
    Conditional,
    Constant,
    ListOf,
    Name,
    Node,
    Parentheses,
    Record,
    Select,
    Subscript,
    Unary,
)
from ._values import ERROR, UNDEFINED, Scalar, Special


def compile_node(node: Node) -> Code:
    match node:
        case Constant(value):
            return lambda scope: value
        case Name(name, False):
            return _bare_name(name.lower())
        case Name(name, _):
            return lambda scope: scope.root().look_up(name.lower())
        case Select(Name(word, False), name) if word.lower() in TARGET_WORDS:
            return _target_name(name.lower())
        case Select(Name(word, False), name) if word.lower() in MY_WORDS:
            return _my_name(name.lower())
        case Select(base, name):
            return _selection(compile_node(base), name.lower())
        case Subscript(base, key):
            return _subscript(compile_node(base), compile_node(key))
        case Parentheses(inner):
            return compile_node(inner)
        case Unary(symbol, operand):
            apply, code = UNARY[symbol], compile_node(operand)
            return lambda scope: apply(code(scope))
        case Chain((left, Constant(value)), (symbol,)) if symbol in BINARY:
            return _against_constant(compile_node(left), symbol, value)
        case Chain(operands, operators):
            return _chain([compile_node(operand) for operand in operands], operators)
        case Conditional(branches, otherwise):
            compiled = [(compile_node(test), compile_node(then)) for test, then in branches]
            return _conditional(compiled, compile_node(otherwise))
        case Call(name, (_, _, _) as arguments) if name.lower() == "ifthenelse":
            test, then, other = [compile_node(argument) for argument in arguments]
            return _conditional([(test, then)], other)
        case Call(name, arguments):
            return compile_call(name.lower(), arguments, [compile_node(argument) for argument in arguments])
        case ListOf(items):
            codes = [compile_node(item) for item in items]
            return lambda scope: tuple([item(scope) for item in codes])
        case Record():
            ad = from_record(node)
            return lambda scope: scope.nested(ad)


def _bare_name(key: str) -> Code:
    def bare_name(scope: Scope) -> Operand:
        held = scope.ad._find(key)
        if held is None:
            return scope.look_up(key, bare=True)
        return scope.value_of(key, held) if type(held) in NEEDS_SCOPE else held

    return bare_name


def _my_name(key: str) -> Code:
    def my_name(scope: Scope) -> Operand:
        held = scope.ad._find(key)
        if held is None:
            return scope.look_up(key)
        return scope.value_of(key, held) if type(held) in NEEDS_SCOPE else held

    return my_name


def _target_name(key: str) -> Code:
    built_in = key in BUILT_IN_NAMES

    def target_name(scope: Scope) -> Operand:
        ad = scope.target_ad
        if ad is None:
            return UNDEFINED
        held = ad._find(key)
        if held is None:
            return Scope(ad, scope.run, 1 - scope.side).look_up(key) if built_in else UNDEFINED
        return Scope(ad, scope.run, 1 - scope.side).value_of(key, held) if type(held) in NEEDS_SCOPE else held

    return target_name


def _selection(base: Code, key: str) -> Code:
    def select(value: Operand, scope: Scope) -> Operand:
        if type(value) is Scope:
            return value.look_up(key)
        if type(value) is tuple:
            scope.run.spend(4 * len(value))
            return tuple([select(item, scope) for item in value])
        return UNDEFINED if value is UNDEFINED else ERROR

    return lambda scope: select(base(scope), scope)


def _subscript(base: Code, index: Code) -> Code:
    def subscript(scope: Scope) -> Operand:
        container, key = base(scope), index(scope)
        if type(container) is tuple and type(key) is int:
            return container[key] if 0 <= key < len(container) else ERROR
        if type(container) is Scope and type(key) is str:
            scope.run.spend_on_text(len(key))
            held = container.ad._find(key.lower())
            return UNDEFINED if held is None else container.value_of(key.lower(), held)
        if container is ERROR or key is ERROR:
            return ERROR
        return UNDEFINED if container is UNDEFINED or key is UNDEFINED else ERROR

    return subscript


def _against_constant(left: Code, symbol: str, constant: Scalar) -> Code:
    apply = BINARY[symbol]
    if type(constant) is Special and symbol in ("=?=", "=!="):
        wanted = symbol == "=?="
        return lambda scope: (left(scope) is constant) is wanted
    if type(constant) is not str:
        if type(constant) not in (int, float) or symbol not in PLAIN_COMPARISONS:
            return lambda scope: apply(left(scope), constant)
        kind, test = type(constant), PLAIN_COMPARISONS[symbol]

        def compare_number(scope: Scope) -> Operand:
            value = left(scope)
            return test(value, constant) if type(value) is kind else apply(value, constant)

        return compare_number
    if symbol not in ("==", "!=") or not constant.isascii() or len(constant) > 256:
        return _chain([left, lambda scope: constant], (symbol,))
    folded, length, equal = constant.lower(), len(constant), symbol == "=="

    def compare_string(scope: Scope) -> Operand:
        value = left(scope)
        if type(value) is str:
            return (len(value) == length and value.lower() == folded and value.isascii()) is equal
        return UNDEFINED if value is UNDEFINED else ERROR

    return compare_string


def _chain(operands: list[Code], symbols: tuple[str, ...]) -> Code:
    if symbols[0] in ("&&", "||"):
        return _logical(operands, decisive=symbols[0] == "||")
    if symbols[0] == "?:":
        return _first_defined(operands)
    first = operands[0]
    rest = [(BINARY[symbol], operand) for symbol, operand in zip(symbols, operands[1:], strict=True)]

    def chain(scope: Scope) -> Operand:
        value = first(scope)
        if type(value) is str:
            scope.run.spend_on_text(len(value))
        for apply, operand in rest:
            value = apply(value, operand(scope))
        return value

    return chain


def _logical(operands: list[Code], decisive: bool) -> Code:
    """`||` stops at true and `&&` at false, even after an undefined operand. Both stop at an error."""
    neutral = not decisive

    def logical(scope: Scope) -> Operand:
        result: Operand = neutral
        for operand in operands:
            value = operand(scope)
            if value is neutral:
                continue
            if value is not decisive:
                value = truth(value)
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = UNDEFINED
        return result

    return logical


def _first_defined(operands: list[Code]) -> Code:
    def first_defined(scope: Scope) -> Operand:
        for operand in operands:
            value = operand(scope)
            if value is not UNDEFINED:
                return value
        return UNDEFINED

    return first_defined


def _conditional(branches: list[tuple[Code, Code]], otherwise: Code) -> Code:
    def conditional(scope: Scope) -> Operand:
        for test, then in branches:
            verdict = truth(test(scope))
            if verdict is not False:
                return then(scope) if verdict is True else verdict
        return otherwise(scope)

    return conditional
