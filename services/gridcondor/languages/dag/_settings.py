"""The commands that say something of a node, or of ALL_NODES. Each gives the change to make to a node."""

import re
import sys
from collections.abc import Callable

from .._errors import excerpt
from ._graph import Kind, Node, Script, ScriptType, Variable
from ._lines import Words
from ._scope import Scope

Change = Callable[[Node], None]

_VARIABLE = re.compile(r"(?!queue)\+?[\w.]+", re.ASCII | re.IGNORECASE)
_MACROS = """NODE JOB RETRY MAX_RETRIES DAG_STATUS DAGID
    NODE_COUNT QUEUED_COUNT DONE_COUNT FAILED_COUNT FUTILE_COUNT"""
_MACROS_AFTER_SUBMIT = f"""{_MACROS} JOBID CLUSTERID JOB_COUNT JOB_ABORT_COUNT SUCCESS RETURN
    PRE_SCRIPT_RETURN EXIT_CODES EXIT_CODE_COUNTS EXIT_CODE_LIST"""


def _setting(words: Words, *, of: tuple[Kind, ...] = (Kind.JOB, Kind.SUBDAG), **values: object) -> Change:
    words.end()

    def change(node: Node) -> None:
        if node.kind not in of:
            raise words.error(f"this does not apply to the {node.kind.value} node {node.name}")
        for name, value in values.items():
            setattr(node, name, value)

    return change


def _retry(words: Words, scope: Scope) -> Change:
    retries = words.integer("the number of retries", 0)
    unless_exit = words.integer("the value after UNLESS-EXIT") if words.take("UNLESS_EXIT") else None
    return _setting(words, retries=retries, unless_exit=unless_exit)


def _abort_dag_on(words: Words, scope: Scope) -> Change:
    abort_on = words.integer("the exit value")
    abort_with = words.integer("the value after RETURN", 0, 255) if words.take("RETURN") else None
    return _setting(words, of=(Kind.JOB, Kind.SUBDAG, Kind.SERVICE), abort_on=abort_on, abort_with=abort_with)


def _vars(words: Words, scope: Scope) -> Change:
    append = {"PREPEND": False, "APPEND": True, None: None}[words.take("PREPEND", "APPEND")]
    found: list[Variable] = []
    for name, value in words.assignments():
        if not _VARIABLE.fullmatch(name):
            raise words.error(f"{excerpt(name)} cannot be the name of a variable")
        found.append(Variable(sys.intern(name), value, append))
    variables = tuple(found)
    return lambda node: node.add_variables(variables)


CHANGES: dict[str, Callable[[Words, Scope], Change]] = {
    "RETRY": _retry,
    "ABORT_DAG_ON": _abort_dag_on,
    "VARS": _vars,
    "PRE_SKIP": lambda words, _: _setting(
        words, of=tuple(Kind), pre_skip=words.integer("the exit code", 1, 255)
    ),
    "PRIORITY": lambda words, _: _setting(words, priority=words.integer("the priority")),
    "CATEGORY": lambda words, scope: _setting(words, category=scope.category(words.word("a category"))),
    "DONE": lambda words, _: _setting(words, done=True),
}


def read_script_options(words: Words) -> Script:
    """All that comes before the node."""
    script = Script(ScriptType.PRE, ())
    while option := words.take("DEFER", "DEBUG"):
        if option == "DEFER":
            status, seconds = words.integer("DEFER's exit code", 0, 255), words.integer("DEFER's seconds", 0)
            script = script._replace(defer_status=status, defer_seconds=seconds)
        else:
            file = words.word("a file after DEBUG")
            if not (streams := words.take("STDOUT", "STDERR", "ALL")):
                raise words.error("DEBUG needs STDOUT, STDERR or ALL after its file")
            script = script._replace(debug_file=file, debug_streams=streams)
    if not (kind := words.take(*ScriptType)):
        raise words.error("SCRIPT needs PRE, POST or HOLD before its node")
    return script._replace(type=ScriptType(kind))


def read_script(words: Words, options: Script) -> Change:
    """As in HTCondor, only blanks part the arguments: quotes are passed on."""
    script = options._replace(words=tuple(re.findall("[^ \t]+", words.rest())))
    if not script.words:
        raise words.error("SCRIPT needs a program after its node")
    known = _MACROS if script.type is ScriptType.PRE else _MACROS_AFTER_SUBMIT
    for word in script.words:
        if word.startswith("$") and word[1:].upper() not in known.split():
            raise words.error(f"a {script.type} script has no macro {excerpt(word)}")

    def change(node: Node) -> None:
        node.scripts = (*(other for other in node.scripts if other.type is not script.type), script)

    return change
