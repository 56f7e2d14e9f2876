"""From the commands of a DAG's files to its graph. A node may be named before the line that defines it."""

import difflib
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from gridcondor.classad import ClassAd, ClassAdSyntaxError, is_attribute_name, parse_expr
from gridcondor.limits import DAG_MENTIONS

from .._errors import InputError, Place, Warnings, excerpt
from .._text import with_lookalike
from ..host import Host
from ..submit import job_environment
from ._graph import Dag, Dot, Kind, Node, StatusFile
from ._knobs import read_knobs
from ._lines import Command, Words
from ._scope import Scope
from ._settings import CHANGES, Change, read_script, read_script_options
from ._sources import Sources, read_splice, too_deep, under

MAX_NAME_CHARACTERS = 1000

# A backslash at its end would continue its line in a rescue file.
_NAME = re.compile(r"(?i)(?!(PARENT|CHILD|ALL_NODES)$)[^+\s\"'\x00-\x1f\ufffe\uffff]+(?<!\\)")
_FOR_ALL = re.compile(r"(?i)ALL_NODES(?!\S)")
_QUOTED = re.compile(r'"[^"]*"')
_DEFINING = ("JOB", "SUBDAG", "FINAL", "SERVICE", "SPLICE", "SUBMIT_DESCRIPTION")
_REFUSED = {
    "REJECT": "this DAG says that it is not to be run",
    "PROVISIONER": "PROVISIONER is not supported; make it a parent of the nodes that need it, or a SERVICE",
    "WEAK": "WEAK is not supported; give the parent a POST script that succeeds",
    "TOLERANCE": "TOLERANCE is not supported; let a POST script judge $EXIT_CODE_COUNTS",
}
_IGNORED = ("JOBSTATE_LOG", "SAVE_POINT_FILE")


def read_dag(
    path: str,
    host: Host,
    *,
    knobs: Mapping[str, str] = MappingProxyType({}),
    rescue_file: str | None = None,
) -> Dag:
    """Raises InputError. Paths start from the host's folder and not from the file's, as in HTCondor."""
    try:
        return _Reader(host).read(path, knobs, rescue_file)
    except RecursionError:  # A file is counted once, where it is first named, and may be named deeper later.
        raise too_deep(Place(path, 1)) from None


class _Reader:
    def __init__(self, host: Host) -> None:
        self._host, self._sources = host, Sources(host)
        self._dag, self._warnings = Dag(), Warnings()
        self._config: tuple[str, Place] | None = None
        self._mentions = 0
        self._headers: dict[str, str] = {}
        self._others: dict[str, Callable[[Words, Scope], None]] = {
            "PARENT": self._parent,
            "SCRIPT": self._script,
            "MAXJOBS": self._max_jobs,
            "PIN_IN": lambda words, scope: self._pin("IN", words, scope),
            "PIN_OUT": lambda words, scope: self._pin("OUT", words, scope),
            "CONNECT": self._connect,
        }
        self._of_the_whole: dict[str, Callable[[Words], None]] = {
            "CONFIG": self._name_config,
            "DOT": self._dot,
            "NODE_STATUS_FILE": self._status_file,
            "SET_JOB_ATTR": self._job_attribute,
            "ENV": self._environment,
        }

    def read(self, path: str, knobs: Mapping[str, str], rescue_file: str | None) -> Dag:
        dag, scope = self._dag, Scope()
        self._sources.count(path)
        self._read_file(path, scope)
        if not dag.nodes:
            raise InputError(path, 1, "the DAG has no nodes")
        dag.refuse_cycles()
        config, text = (self._config[0], self._sources.text(*self._config)) if self._config else ("", "")
        dag.knobs = read_knobs(self._host, text, config, knobs, self._warnings)
        if rescue_file and dag.knobs.auto_rescue:
            self._read_rescue(rescue_file, scope)
        dag.warnings = self._warnings.in_file_order()
        return dag

    def _read_file(self, path: str, scope: Scope) -> None:
        later = []
        for command, source in self._sources.commands(path, scope.folder):
            if not command.rest.isascii():
                self._warnings.add_lookalike(Place(source, command.line), _QUOTED.sub("", command.rest))
            if command.keyword in _DEFINING:
                self._define(command, Words(command, source), scope)
            else:
                later.append((command, source))
        for node in scope.nodes.values() if scope.descriptions else ():
            if isinstance(node.description, str) and node.kind is not Kind.SUBDAG:
                node.description = scope.descriptions.get(node.description, node.description)
        self._foresee_mentions(later, scope)
        for command, source in later:
            self._obey(command, Words(command, source), scope)

    def _foresee_mentions(self, commands: Sequence[tuple[Command, str]], scope: Scope) -> None:
        """So that the refusal comes before the work."""
        for_all = [one for one in commands if _FOR_ALL.match(one[0].rest) and one[0].keyword in CHANGES]
        if each := for_all and sum(node.kind.is_ordinary for node in scope.nodes.values()):
            room = (DAG_MENTIONS.allowed - self._mentions) // each
            if len(for_all) > room:
                self._mention((room + 1) * each, Words(*for_all[room]))

    def _read_rescue(self, path: str, scope: Scope) -> None:
        self._sources.count(path)
        for command, source in self._sources.commands(path, ""):
            words = Words(command, source)
            if command.keyword not in ("DONE", "RETRY"):
                cause = f"a rescue file has only DONE and RETRY, not {excerpt(command.keyword)}"
                raise words.place.error(with_lookalike(cause, command.keyword))
            if node := scope.find(name := words.word("a node")):
                CHANGES[command.keyword](words, scope)(node)
            elif not name.startswith("_condor_join_node") and "+_condor_join_node" not in name:
                self._warnings.add(words.place, "node", f"the DAG no longer has a node {excerpt(name)}")

    # Definitions

    def _define(self, command: Command, words: Words, scope: Scope) -> None:
        if command.keyword == "SPLICE":
            self._splice(words, scope)
        elif command.keyword == "SUBMIT_DESCRIPTION":
            name = words.word("a name")
            if command.inline is None:
                raise words.error("SUBMIT-DESCRIPTION needs { after its name")
            words.end()
            scope.descriptions[name] = command.inline
        else:
            self._node(command, words, scope)

    def _check_new(self, name: str, words: Words, scope: Scope) -> None:
        if not _NAME.fullmatch(name):
            raise words.error(
                f"'{excerpt(name)}' cannot be a name: it is a keyword, ends in a backslash, "
                "or has a +, quote, blank or control character"
            )
        if len(scope.prefix) + len(name) > MAX_NAME_CHARACTERS:
            raise words.error(f"the name is past the limit of {MAX_NAME_CHARACTERS:,} characters")
        if other := scope.nodes.get(name):
            raise words.error(f"{name} is defined already, at {other.place.source}:{other.place.line}")
        if name in scope.splices:
            raise words.error(f"{name} is the name of a splice already")

    def _node(self, command: Command, words: Words, scope: Scope) -> None:
        dag, kind = self._dag, Kind[command.keyword]
        if kind is Kind.SUBDAG and not words.take("EXTERNAL"):
            raise words.error("SUBDAG needs EXTERNAL before its name")
        self._check_new(name := words.word("a name"), words, scope)
        description = command.inline or words.word("a DAG file" if kind is Kind.SUBDAG else "a submit file")
        node = Node(len(dag.nodes), scope.prefix + name, kind, words.place, description, scope.folder)
        while words and (option := words.take("DIR", "NOOP", "DONE")):
            if option == "DIR":
                node.folder = under(scope.folder, words.word("a folder after DIR"))
            node.noop, node.done = node.noop or option == "NOOP", node.done or option == "DONE"
        words.end()
        if node.done and not kind.is_ordinary:
            raise words.error(f"a {kind.value} node cannot be DONE")
        if kind is Kind.FINAL:
            if dag.final or scope.prefix:
                raise words.error("a DAG has one FINAL node at most, and a splice has none")
            dag.final = node
        dag.nodes.append(node)
        scope.nodes[name] = node

    def _splice(self, words: Words, scope: Scope) -> None:
        name, file, folder = read_splice(words)
        self._check_new(name, words, scope)
        splice = Scope(f"{scope.prefix}{name}+", under(scope.folder, folder) if folder else scope.folder)
        start = len(self._dag.nodes)
        self._read_file(under(splice.folder, file), splice)
        nodes = [node for node in self._dag.nodes[start:] if node.kind.is_ordinary]
        splice.first = tuple(node.number for node in nodes if not node.links_in)
        splice.last = tuple(node.number for node in nodes if not node.links_out)
        scope.splices[name] = splice

    # The other commands

    def _obey(self, command: Command, words: Words, scope: Scope) -> None:
        name = command.keyword
        if name in CHANGES:
            self._change(scope.chosen(words), CHANGES[name](words, scope), words)
        elif name in self._others:
            self._others[name](words, scope)
        elif name in self._of_the_whole and not scope.prefix:
            self._of_the_whole[name](words)
        elif name in self._of_the_whole or name in _IGNORED:
            where = "in a splice" if name in self._of_the_whole else "here"
            self._warnings.add(words.place, name, f"{name} has no effect {where}")
        elif name in _REFUSED:
            raise words.error(_REFUSED[name])
        else:
            known = (*_DEFINING, *CHANGES, *self._others, *self._of_the_whole, "INCLUDE")
            close = "".join(
                f"; did you mean {one}?" for one in difflib.get_close_matches(name[:50], known, 1)
            )
            raise words.place.error(with_lookalike(f"{excerpt(name)} is not a DAG command{close}", name))

    def _mention(self, count: int, words: Words) -> None:
        self._mentions += count
        if self._mentions > DAG_MENTIONS.allowed:
            raise words.error(f"the commands name nodes more often than {DAG_MENTIONS}")

    def _change(self, nodes: Sequence[Node], change: Change, words: Words) -> None:
        self._mention(len(nodes), words)
        for node in nodes:
            change(node)

    def _script(self, words: Words, scope: Scope) -> None:
        options = read_script_options(words)
        self._change(scope.chosen(words), read_script(words, options), words)

    def _parent(self, words: Words, scope: Scope) -> None:
        parents: list[int] = []
        children: list[int] = []
        named = 0
        while not (named and words.take("CHILD")):
            parents += self._ends(words.word("parents, then CHILD and children"), "last", words, scope)
            named += 1
        children += self._ends(words.word("children after CHILD"), "first", words, scope)
        while words:
            children += self._ends(words.word("a child"), "first", words, scope)
        if parents and children:
            self._dag.link(tuple(dict.fromkeys(parents)), tuple(dict.fromkeys(children)), words.place)

    def _ends(self, name: str, side: str, words: Words, scope: Scope) -> tuple[int, ...]:
        if splice := scope.splices.get(name):
            self._mention(len(ends := splice.first if side == "first" else splice.last), words)
            return ends
        if not (node := scope.node(name, words)).kind.is_ordinary:
            raise words.error(f"the {node.kind.value} node {name} cannot have parents or children")
        return (node.number,)

    def _max_jobs(self, words: Words, scope: Scope) -> None:
        """A splice's lines come before those of its file, which therefore win."""
        category = scope.category(words.word("a category"))
        self._dag.max_jobs[category] = words.integer("the limit", 1)
        words.end()

    def _pin(self, side: str, words: Words, scope: Scope) -> None:
        numbers = self._ends(words.word("a node"), "first" if side == "IN" else "last", words, scope)
        scope.pins.setdefault((side, words.integer("the pin's number", 1)), []).extend(numbers)
        words.end()

    def _connect(self, words: Words, scope: Scope) -> None:
        pins = []
        for side in ("OUT", "IN"):
            if not (splice := scope.splices.get(name := words.word("two splices"))):
                raise words.error(f"there is no splice {excerpt(name)}")
            pins.append({number: nodes for (kind, number), nodes in splice.pins.items() if kind == side})
        words.end()
        outs, ins = pins
        if not outs or outs.keys() != ins.keys():
            raise words.error("the first splice needs a PIN_OUT for each PIN_IN of the second, and no other")
        for number, nodes in outs.items():
            self._mention(len(nodes) + len(ins[number]), words)
            self._dag.link(tuple(dict.fromkeys(nodes)), tuple(dict.fromkeys(ins[number])), words.place)

    # Of the whole DAG

    def _name_config(self, words: Words) -> None:
        file = words.word("a file")
        words.end()
        if self._config and posixpath.normpath(self._config[0]) != posixpath.normpath(file):
            raise words.error(f"the DAG has another CONFIG already, {excerpt(self._config[0])}")
        self._config = file, words.place

    def _dot(self, words: Words) -> None:
        dot = Dot(words.word("a file"), update=False, overwrite=True, header="")
        while option := words.take("UPDATE", "DONT_UPDATE", "OVERWRITE", "DONT_OVERWRITE", "INCLUDE"):
            if option == "INCLUDE":
                if (file := words.word("a file after INCLUDE")) not in self._headers:
                    self._headers[file] = self._sources.text(file, words.place)
                dot = dot._replace(header=self._headers[file])
            elif option.endswith("UPDATE"):
                dot = dot._replace(update=option == "UPDATE")
            else:
                dot = dot._replace(overwrite=option == "OVERWRITE")
        words.end()
        self._dag.dot = dot

    def _status_file(self, words: Words) -> None:
        file, always = words.word("a file"), words.take("ALWAYS_UPDATE")
        seconds = words.integer("the seconds between updates", 0) if words else 60
        always = always or words.take("ALWAYS_UPDATE")
        words.end()
        self._dag.status_file = StatusFile(file, seconds, bool(always))

    def _job_attribute(self, words: Words) -> None:
        name, _, value = (part.strip() for part in words.rest().partition("="))
        if not is_attribute_name(name) or not value:
            raise words.error("SET_JOB_ATTR needs NAME = VALUE")
        try:
            self._dag.attributes[name] = parse_expr(value, old_syntax=True)
        except ClassAdSyntaxError as error:
            raise words.error(f"{error.cause}, in '{excerpt(value)}'") from None

    def _environment(self, words: Words) -> None:
        """GET has nothing to do: a DAG has all of its submitter's environment."""
        action, text = words.take("SET", "GET"), words.rest()
        if not action or not text:
            raise words.error("ENV needs SET or GET, and variables")
        quoted = len(text) > 1 and text[0] == text[-1] == '"'
        written = {"Environment": text[1:-1].replace('""', '"')} if quoted else {"Env": text}
        try:
            self._dag.environment.update(job_environment(ClassAd(written)) if action == "SET" else {})
        except ValueError as error:
            raise words.error(str(error)) from None
