"""Functions that look into ads or evaluate in them, and those that would look at the host."""

from collections.abc import Callable, Sequence
from functools import cache

from .._ad import ClassAd, Value, to_tree, unparse
from .._errors import ClassAdSyntaxError
from .._expr import Expr, parse_expr
from .._operators import truth
from .._references import TARGET_WORDS, scoped_name
from .._scope import BUILT_IN_NAMES, Code, Operand, Scope
from .._tree import Name, Node, Record, Select, children
from .._values import ERROR, UNDEFINED, Special
from .conversions import to_string
from .pcre import compile_pattern
from .registry import always_error, form, function

_Attribute = tuple[Scope, Value | Expr]

_STEPS_TO_PARSE_A_CHARACTER = 10


@function("eval")
def _evaluate_text(scope: Scope, value: Operand) -> Operand:
    text = to_string(scope, value)
    if isinstance(text, Special):
        return ERROR
    scope.run.spend(50 + _STEPS_TO_PARSE_A_CHARACTER * len(text))
    try:
        expr = parse_expr(text)
    except ClassAdSyntaxError:
        return ERROR
    return expr._code(scope)


def _locator(node: Node) -> Callable[[Scope], _Attribute | None] | None:
    """Compile a search for the attribute that a reference names, which leaves it unevaluated."""
    if isinstance(node, Name):
        key = node.name.lower()
        return lambda scope: scope.root().locate(key) if node.absolute else scope.locate(key, bare=True)
    if not isinstance(node, Select):
        return None
    key, base = node.name.lower(), _deferred(node.base)
    return lambda scope: ad.locate(key) if type(ad := _evaluate_in(scope, base())) is Scope else None


def _deferred(node: Node) -> Callable[[], Expr]:
    """Compiling an argument a second time has to wait until it is paid for, or nested calls double it."""
    return cache(lambda: Expr(node))


def _evaluate_in(scope: Scope, held: Value | Expr) -> Operand:
    if type(held) is not Expr:
        return scope.bind(held)
    scope.run.spend(held._steps)
    return held._code(scope)


@form("unparse")
def _unparse(arguments: Sequence[Node], codes: Sequence[Code]) -> Code:
    locate = _locator(arguments[0]) if len(arguments) == 1 else None
    if locate is None:
        return always_error
    bare = isinstance(arguments[0], Name)

    def text_of_attribute(scope: Scope) -> Operand:
        found = locate(scope)
        if found is None or (bare and found[0] is not scope):
            return ""
        text = unparse(found[1])
        scope.run.spend(len(text))
        return text

    return text_of_attribute


@form("unresolved")
def _unresolved(arguments: Sequence[Node], codes: Sequence[Code]) -> Code:
    """The names that an attribute needs and cannot find; or whether one of them matches a pattern."""
    locate = _locator(arguments[0]) if len(arguments) in (1, 2) else None
    if locate is None:
        return always_error

    def unresolved(scope: Scope) -> Operand:
        found = locate(scope)
        if found is None:
            return UNDEFINED
        names = _missing_names(*found)
        if len(codes) == 1:
            return ",".join(names)
        pattern = codes[1](scope)
        compiled = compile_pattern(pattern, "i", scope.run) if type(pattern) is str else None
        return ERROR if compiled is None else any(map(compiled.is_in, names))

    return unresolved


def _missing_names(home: Scope, held: Value | Expr) -> list[str]:
    missing: dict[str, str] = {}
    followed = set()
    pending = [(home, to_tree(held))]
    while pending:
        scope, node = pending.pop()
        scope.run.spend(4)
        if isinstance(node, Record):
            own_names = ClassAd({name: UNDEFINED for name, _ in node.attributes})
            scope = scope.nested(own_names)
        word, name = scoped_name(node) or ("", node.name if isinstance(node, Name) else "")
        if not name:
            pending.extend((scope, child) for child in reversed(children(node)))
            continue
        key = name.lower()
        start = scope.target() if word in TARGET_WORDS else scope
        found = start.locate(key) if start else None
        if found is None:
            if key not in BUILT_IN_NAMES:
                missing.setdefault(key, name)
        elif (attribute := (id(found[0].ad), key)) not in followed:
            followed.add(attribute)
            pending.append((found[0], to_tree(found[1])))
    return [missing[key] for key in sorted(missing)]


@form("evalInEachContext")
def _in_each_context(arguments: Sequence[Node], codes: Sequence[Code]) -> Code:
    if len(arguments) != 2:
        return always_error
    locate, literal = _locator(arguments[0]), _deferred(arguments[0])

    def in_each_context(scope: Scope) -> Operand:
        contexts = codes[1](scope)
        if type(contexts) is not tuple:
            return UNDEFINED if contexts is UNDEFINED else ERROR
        # A reference stands for the expression that it names, such as RequireGPUs.
        found = locate(scope) if locate else None
        held = found[1] if found else literal()
        return tuple([_in_context(context, held) for context in contexts])

    return in_each_context


def _in_context(context: Operand, held: Value | Expr) -> Operand:
    if type(context) is not Scope:
        return UNDEFINED if context is UNDEFINED else ERROR
    inside = Scope(context.ad, context.run, context.side, context.outer)
    inside.sees_target = True
    return _evaluate_in(inside, held)


@form("countMatches")
def _count_matches(arguments: Sequence[Node], codes: Sequence[Code]) -> Code:
    in_each_context = _in_each_context(arguments, codes)

    def count_matches(scope: Scope) -> Operand:
        results = in_each_context(scope)
        if type(results) is not tuple:
            return 0 if results is UNDEFINED else ERROR
        return sum(truth(result) is True for result in results)

    return count_matches


@function("userHome")
def _user_home(user: Operand, default: Operand = "") -> Operand:
    """As in HTCondor with its default of CLASSAD_ENABLE_USER_HOME = false."""
    if type(default) is str and default:
        return default
    return UNDEFINED if type(user) is str or user is UNDEFINED else ERROR


@function("userMap")
def _user_map(
    map_name: Operand, user: Operand, preferred: Operand = "", default: Operand = UNDEFINED
) -> Operand:
    """As in HTCondor with no maps configured."""
    return ERROR if map_name is ERROR or user is ERROR else default
