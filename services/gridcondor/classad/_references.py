"""What an expression's value depends on, found without evaluating it."""

from typing import NamedTuple

from ._tree import Call, Constant, Name, Node, Record, Select, Subscript, children

MY_WORDS = frozenset({"my", "self"})
TARGET_WORDS = frozenset({"target", "other"})
OUTER_WORDS = frozenset({"parent", "root", "toplevel"})
SCOPE_WORDS = MY_WORDS | TARGET_WORDS | OUTER_WORDS
CURRENT_TIME = "currenttime"

_VOLATILE_CALLS = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "random", "eval"})
_VOLATILE_WITHOUT_ARGUMENTS = frozenset({"abstime", "formattime"})


class References(NamedTuple):
    """Lower-cased names, by where the search for each one goes."""

    bare: frozenset[str]
    mine: frozenset[str]
    target: frozenset[str]
    every: frozenset[str]
    volatile: bool


def scoped_name(node: Node) -> tuple[str, str] | None:
    """The scope word and the name in `TARGET.name` or `TARGET["name"]`."""
    match node:
        case Select(Name(word, False), name) | Subscript(Name(word, False), Constant(str(name))):
            if word.lower() in SCOPE_WORDS:
                return word.lower(), name
    return None


def find_references(root: Node) -> References:
    bare: set[str] = set()
    mine: set[str] = set()
    target: set[str] = set()
    nested: set[str] = set()
    volatile = False
    pending: list[tuple[Node, tuple[set[str], ...]]] = [(root, ())]
    while pending:
        node, records = pending.pop()
        if scoped := scoped_name(node):
            word, key = scoped[0], scoped[1].lower()
            (target if word in TARGET_WORDS else mine).add(key)
            if word in OUTER_WORDS:
                mine.add(word)
            continue
        match node:
            case Name(name, absolute):
                key = name.lower()
                # A whole ad as a value can be searched for any name.
                volatile |= key in SCOPE_WORDS
                if absolute:
                    mine.add(key)
                else:
                    (nested if any(key in record for record in records) else bare).add(key)
            case Select(_, name) | Subscript(_, Constant(str(name))):
                # What a nested ad lacks is sought in the ad around it.
                mine.add(name.lower())
            case Call(name, arguments):
                key = name.lower()
                volatile |= key in _VOLATILE_CALLS or (key in _VOLATILE_WITHOUT_ARGUMENTS and not arguments)
            case Record(attributes):
                records = (*records, {name.lower() for name, _ in attributes})
        pending.extend((child, records) for child in children(node))
    every = frozenset(bare | mine | target | nested)
    return References(
        frozenset(bare), frozenset(mine), frozenset(target), every, volatile or CURRENT_TIME in every
    )
