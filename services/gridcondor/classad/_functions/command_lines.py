"""A job's arguments and environment, in HTCondor's first (V1) and second (V2) syntax."""

import re
from collections.abc import Iterable

from .._scope import Operand, Scope
from .._values import ERROR, UNDEFINED, Special, to_bytes
from .registry import all_strings, function

_SPACES = " \t\r\n"
_V1_WORD = f"[^{_SPACES}]+"
_QUOTED = "'([^']*(?:''[^']*)*)'"
_V2_WORD = f"(?:[^{_SPACES}']+|'[^']*')+"
_V1_DELIMITERS = "!#$%&*+,-/:;<>?@^`|~\x1f"


def _split_v2(scope: Scope, text: str) -> list[str] | None:
    scope.run.spend(len(text))
    if text.count("'") % 2:
        return None
    words = re.findall(_V2_WORD, text)
    return [re.sub(_QUOTED, lambda found: found[1].replace("''", "'"), word) for word in words]


def _join_v2(scope: Scope, words: list[str]) -> str:
    def quoted(found: re.Match[str]) -> str:
        return "'" + found[0].replace("'", "''") + "'"

    scope.run.spend(sum(map(len, words)))
    return " ".join([re.sub(f"[{_SPACES}']+", quoted, word) or "''" for word in words])


@function("argsToList")
def _arguments_to_list(scope: Scope, text: Operand, version: Operand = 2) -> Operand:
    if type(text) is not str or type(version) is not int or version not in (1, 2):
        return ERROR
    words = re.findall(_V1_WORD, text) if version == 1 else _split_v2(scope, text)
    return ERROR if words is None else tuple(words)


@function("listToArgs")
def _list_to_arguments(scope: Scope, words: Operand, version: Operand = 2) -> Operand:
    if type(words) is not tuple or not all_strings(*words) or type(version) is not int:
        return ERROR
    if version == 1 and not any(re.search(f"[{_SPACES}]", word) for word in words):
        return " ".join(words).lstrip(" ")
    return _join_v2(scope, list(words)) if version == 2 else ERROR


def _environment(scope: Scope, settings: Iterable[str]) -> str | Special:
    """V2 text sorted by name, in which the last setting of each name wins."""
    by_name = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        # $$(Name) becomes a setting once the job is matched.
        if not name or not (equals or "$$" in name):
            return ERROR
        by_name[to_bytes(name)] = setting
    return _join_v2(scope, [by_name[name] for name in sorted(by_name)])


@function("envV1ToV2")
def _environment_to_v2(scope: Scope, text: Operand) -> Operand:
    if type(text) is not str:
        return UNDEFINED if text is UNDEFINED else ERROR
    scope.run.spend(len(text))
    delimiter = text[0] if text and text[0] in _V1_DELIMITERS else ";"
    pieces = text.replace("\n", delimiter).split(delimiter)
    return _environment(scope, filter(None, [piece.lstrip(_SPACES) for piece in pieces]))


@function("mergeEnvironment")
def _merge_environments(scope: Scope, *texts: Operand) -> Operand:
    settings = []
    for text in texts:
        if text is not UNDEFINED:
            words = _split_v2(scope, text) if type(text) is str else None
            if words is None:
                return ERROR
            settings += words
    return _environment(scope, settings)
