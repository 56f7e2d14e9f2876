"""Matching and substituting with regular expressions."""

import re
from itertools import islice

from .._scope import Operand, Scope
from .._values import ERROR, UNDEFINED, from_bytes, to_bytes
from .pcre import compile_pattern
from .registry import all_strings, check_length, first_special, function


@function("regexp")
def _matches(scope: Scope, pattern: Operand, subject: Operand, options: Operand = "") -> Operand:
    if not all_strings(pattern, subject, options):
        return first_special(pattern, subject, options) or ERROR
    compiled = compile_pattern(pattern, options, scope.run)
    return ERROR if compiled is None else compiled.is_in(subject)


@function("regexpMember")
def _matches_member(scope: Scope, pattern: Operand, subjects: Operand, options: Operand = "") -> Operand:
    if not all_strings(pattern, options) or type(subjects) is not tuple:
        return first_special(pattern, subjects, options) or ERROR
    compiled = compile_pattern(pattern, options, scope.run)
    if compiled is None:
        return ERROR
    for subject in subjects:
        if type(subject) is str:
            if compiled.is_in(subject):
                return True
        elif subject is not UNDEFINED:
            return ERROR
    return UNDEFINED if UNDEFINED in subjects else False


def _register_substitution(name: str, implied_options: str) -> None:
    def substitute(
        scope: Scope, pattern: Operand, subject: Operand, template: Operand, options: Operand = ""
    ) -> Operand:
        if not all_strings(pattern, subject, template, options):
            return first_special(pattern, subject, template, options) or ERROR
        return _substitute(scope, pattern, to_bytes(subject), to_bytes(template), options + implied_options)

    function(name)(substitute)


def _substitute(scope: Scope, pattern: str, subject: bytes, template: bytes, options: str) -> Operand:
    """The option f keeps the text around the matches, and g goes on after the first."""
    compiled = compile_pattern(pattern, options, scope.run)
    if compiled is None:
        return ERROR
    keep_rest = "f" in options
    texts_and_groups = re.split(rb"\\(\d)", template)
    output = bytearray()
    position = 0
    for match in islice(compiled.matches(subject), None if "g" in options else 1):
        scope.run.spend(len(texts_and_groups))
        if keep_rest:
            output += subject[position : match.start()]
        for index, piece in enumerate(texts_and_groups):
            if index % 2 and int(piece) > match.re.groups:
                return ERROR
            output += (match[int(piece)] or b"") if index % 2 else piece
            check_length(len(output))
        position = match.end()
    return from_bytes(bytes(output) + subject[position:] if keep_rest else bytes(output))


_register_substitution("regexps", "")
_register_substitution("replace", "f")
_register_substitution("replaceAll", "fg")
