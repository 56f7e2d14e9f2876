"""A syntax tree to text, spaced as HTCondor spaces it."""

from ._literals import spell, spell_name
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

_NEW_SPELLING = {"=?=": "is", "=!=": "isnt"}


def render(node: Node, old_syntax: bool = False) -> str:
    match node:
        case Name(name, False) if name.lower() == "parent":
            return f"'{name}'"
        case Name(name, absolute):
            return "." + spell_name(name) if absolute else spell_name(name)
        case Constant(value):
            return spell(value, old_syntax=old_syntax)
        case Chain(operands, operators):
            pieces = [render(operands[0], old_syntax)]
            for operator, operand in zip(operators, operands[1:], strict=True):
                pieces.append(operator if old_syntax else _NEW_SPELLING.get(operator, operator))
                pieces.append(render(operand, old_syntax))
            return " ".join(pieces)
        case Select(base, name):
            # The point would otherwise become part of a number.
            gap = " " if isinstance(base, Constant) and type(base.value) in (int, float) else ""
            return f"{render(base, old_syntax)}{gap}.{spell_name(name)}"
        case Parentheses(inner):
            return f"({render(inner, old_syntax)})"
        case Call(name, arguments):
            return f"{spell_name(name)}({','.join([render(item, old_syntax) for item in arguments])})"
        case Unary(operator, operand):
            text = render(operand, old_syntax)
            # A minus before a digit is read as the number's own, so this zero was written with another.
            return f" --{text}" if operator == "-" and text[0].isdigit() else f" {operator}{text}"
        case Subscript(base, key):
            return f"{render(base, old_syntax)}[{render(key, old_syntax)}]"
        case Conditional(branches, otherwise):
            pieces = [f"{render(test, old_syntax)} ? {render(then, old_syntax)}" for test, then in branches]
            return " : ".join([*pieces, render(otherwise, old_syntax)])
        case ListOf(items):
            return f"{{ {','.join([render(item, old_syntax) for item in items])} }}"
        case Record(attributes):
            pieces = [f"{spell_name(name)} = {render(item, old_syntax)}" for name, item in attributes]
            return f"[ {'; '.join(pieces)} ]"
