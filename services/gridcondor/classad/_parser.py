"""Tokens to a syntax tree, by precedence climbing."""

from collections.abc import Iterator

from gridcondor.limits import CLASSAD_DEPTH, CLASSAD_TOKENS
from gridinput.limits import make_room_to_recurse, spend

from ._errors import TOO_MANY_CONTAINERS, ClassAdSyntaxError, excerpt
from ._lexer import END, KEYWORD, NAME, NUMBER, STRING, tokenize
from ._limits import MAX_CONTAINERS
from ._literals import literal_from_call, spell, string_from_eval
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
    height,
)
from ._values import MAX_INT, Scalar, rejoined

_LOOSEST_FIRST = ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, row in enumerate(_LOOSEST_FIRST, 1) for operator in row.split()}
_UNARY = frozenset("+-!~")
_TOKENS_IN_A_TIME = 7
_SHALLOW = 32  # Levels that fit in whatever room to recurse a program has.


def parse(text: str, old_syntax: bool = False) -> Node:
    parser = _Parser(text, old_syntax)
    node = parser.bounded_expression()
    if parser.kind != END:
        raise parser.unexpected("an operator or the end")
    return node


def parse_records(text: str) -> Iterator[Record]:
    """Read ads of the new form, one after another or as one list."""
    parser = _Parser(text, old_syntax=False)
    in_list = parser.accept("{")
    while parser.kind == "[":
        yield parser.bounded_record()
        parser.accept(",")
    if in_list and not parser.accept("}"):
        raise parser.unexpected("'[' or '}'")
    if parser.kind != END:
        raise parser.unexpected("'[' or the end")


class _Parser:
    def __init__(self, text: str, old_syntax: bool) -> None:
        self._text = text
        self._old_syntax = old_syntax
        self._tokens = tokenize(text, old_syntax)
        self._tokens_read = 0
        self._depth = 0
        self._most_depth, self._most_tokens = CLASSAD_DEPTH.allowed, CLASSAD_TOKENS.allowed
        self._containers = 0
        self.kind, self._value, self._offset = next(self._tokens)

    def bounded_expression(self) -> Node:
        try:
            node = self._expression()
        except RecursionError:
            raise self._too_deep() from None
        spend(self._tokens_read)
        self._check_height(node)
        return node

    def bounded_record(self) -> Record:
        self._tokens_read = 0
        self._advance()
        try:
            record = self._record()
        except RecursionError:
            raise self._too_deep() from None
        spend(self._tokens_read)
        for _, value in record.attributes:
            self._check_height(value)
        return record

    def accept(self, kind: str) -> bool:
        if self.kind != kind:
            return False
        self._advance()
        return True

    def unexpected(self, wanted: str) -> ClassAdSyntaxError:
        if self.kind == END:
            found = END
        else:
            found = excerpt(spell(self._value) if self.kind in (STRING, KEYWORD) else str(self._value))
        hint = "; compare with ==" if self.kind == "=" else ""
        return self._error(f"expected {wanted} but found {found}{hint}")

    def _error(self, cause: str) -> ClassAdSyntaxError:
        return ClassAdSyntaxError.at(self._text, self._offset, cause)

    def _check_height(self, node: Node) -> None:
        if self._tokens_read > _SHALLOW and (levels := height(node)) > _SHALLOW:
            make_room_to_recurse()
            if levels > self._most_depth:
                raise self._too_deep()

    def _too_deep(self) -> ClassAdSyntaxError:
        return self._error(f"nested deeper than {CLASSAD_DEPTH}")

    def _advance(self) -> Scalar:
        value = self._value
        self._tokens_read += 1
        if self._tokens_read > self._most_tokens:
            raise self._error(f"longer than {CLASSAD_TOKENS}")
        self.kind, self._value, self._offset = next(self._tokens)
        return value

    def _expect(self, kind: str) -> Scalar:
        if self.kind != kind:
            raise self.unexpected(kind if kind == NAME else repr(kind))
        return self._advance()

    def _descend(self) -> None:
        if self._depth > _SHALLOW:
            make_room_to_recurse()
            if self._depth > self._most_depth:
                raise self._too_deep()
        self._depth += 1

    def _expression(self, loosest: int = 0) -> Node:
        """Read operators of at least the given precedence; 0 takes in `? :` too."""
        node = self._operand()
        while (level := _PRECEDENCE.get(self.kind, -1)) >= loosest:
            operands, operators = [node], []
            while _PRECEDENCE.get(self.kind) == level:
                operators.append(self.kind)
                self._advance()
                operands.append(self._expression(level + 1))
            node = Chain(tuple(operands), tuple(operators))
        return self._conditional(node) if self.kind == "?" and not loosest else node

    def _conditional(self, node: Node) -> Node:
        self._descend()
        branches = []
        while self.accept("?"):
            branches.append((node, self._expression()))
            self._expect(":")
            node = self._expression(1)
        self._depth -= 1
        return Conditional(tuple(branches), node)

    def _operand(self, *, after_elvis: bool = False) -> Node:
        self._descend()
        node: Node
        if self.kind in _UNARY:
            operator = str(self._advance())
            if operator == "-" and self.kind == NUMBER and isinstance(self._value, int | float):
                node = Constant(-self._value)
                self._advance()
            else:
                node = Unary(operator, self._operand())
        else:
            node = self._primary()
        while self.kind in (".", "["):
            if self._advance() == ".":
                node = Select(node, str(self._expect(NAME)))
            else:
                node = Subscript(node, self._expression())
                self._expect("]")
        # In HTCondor ?: binds tighter than every other operator: -a ?: b + 1 is -(a ?: b) + 1.
        if self.kind == "?:" and not after_elvis:
            operands = [node]
            while self.accept("?:"):
                operands.append(self._operand(after_elvis=True))
            node = Chain(tuple(operands), ("?:",) * (len(operands) - 1))
        self._depth -= 1
        return node

    def _primary(self) -> Node:
        kind = self.kind
        if kind == NAME:
            name = str(self._advance())
            if self.kind != "(":
                return Name(name)
            tokens_before = self._tokens_read
            self._advance()
            call = self._call(name, self._items(")"))
            if isinstance(call, Constant):
                # However it is spelled: text that fits the limit must still fit once unparsed.
                self._tokens_read = tokens_before + _TOKENS_IN_A_TIME
            return call
        if kind == STRING:
            pieces = [str(self._advance())]
            while self.kind == STRING and not self._old_syntax:
                pieces.append(str(self._advance()))
            return Constant(rejoined("".join(pieces)))
        if kind in (NUMBER, KEYWORD):
            if isinstance(self._value, int) and self._value > MAX_INT:
                raise self._error(f"the integer '{self._value}' does not fit in 64 bits")
            return Constant(self._advance())
        if self.accept("("):
            inner = self._expression()
            self._expect(")")
            return Parentheses(inner)
        if kind in ("{", "["):
            if self._containers == MAX_CONTAINERS:
                raise self._error(TOO_MANY_CONTAINERS)
            self._containers += 1
            container = ListOf(self._items("}")) if self._advance() == "{" else self._record()
            self._containers -= 1
            return container
        if self.accept("."):
            return Name(str(self._expect(NAME)), absolute=True)
        raise self.unexpected("a value")

    def _items(self, closer: str) -> tuple[Node, ...]:
        items = []
        while not self.accept(closer):
            items.append(self._expression())
            # Old ClassAds separated arguments with semicolons.
            if not (self.kind == closer or self.accept(",") or (closer == ")" and self.accept(";"))):
                raise self.unexpected(f"',' or '{closer}'")
        return tuple(items)

    def _call(self, name: str, arguments: tuple[Node, ...]) -> Node:
        constants = [argument.value for argument in arguments if isinstance(argument, Constant)]
        value: Scalar | None = None
        if constants and len(constants) == len(arguments):
            if self._old_syntax and name == "eval" and len(constants) == 1:
                value = string_from_eval(str(constants[0]))
            else:
                value = literal_from_call(name, constants)
        return Call(name, arguments) if value is None else Constant(value)

    def _record(self) -> Record:
        attributes: dict[str, tuple[str, Node]] = {}
        while not self.accept("]"):
            if attributes and self.accept(";"):
                continue
            if self.kind == NAME and not self._value:
                raise self._error("an attribute's name cannot be empty")
            name = str(self._expect(NAME))
            self._expect("=")
            first_spelling = attributes.get(name.lower(), (name,))[0]
            attributes[name.lower()] = (first_spelling, self._expression())
            if self.kind not in (";", "]"):
                raise self.unexpected("';' or ']'")
        return Record(tuple(attributes.values()))
