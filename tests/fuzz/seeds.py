"""Where fuzzing starts: the examples, the manual, generated expressions and each language's words."""

import ast
import functools
import random
import re

from gridcondor.classad import format_ads, parse_ads
from gridcondor.starter._chirp import _COMMANDS
from tests.classad.generator import MY, TARGET, Generator
from tests.docs.pages import blocks_in
from tests.pool import ROOT

_CONDOR = "services/gridcondor"
_SOURCES = {
    "classad": [f"{_CONDOR}/classad/_functions"],
    "ads": [f"{_CONDOR}/classad"],
    "submit": [f"{_CONDOR}/languages/submit", f"{_CONDOR}/languages/macros"],
    "policy": [f"{_CONDOR}/languages/macros"],
    "settings": [],
    "mapfile": ["gridcontainer/security/mapfile.py"],
    "dag": [f"{_CONDOR}/languages/dag"],
    "rsl": [f"{_CONDOR}/languages/gram"],
    "topics": [],
    "xpath": ["gridcontainer/queries"],
    "chirp": [f"{_CONDOR}/starter/_chirp_files.py"],
}
_MARKS = r"""( ) [ ] { } " ' \ $( $$( $$([ = == , ; : # % * | & + - / . < > ? ^ @ 0 1 -1 0.5 1e999 1e308
    nan inf 2147483648 9223372036854775807 -9223372036854775808 undefined true"""
_ODD = " \t\n\r\f\0\x01\x1b\x1f\x85\xa0\xb2\xdf\xe9\u0130\u0663\u2028\u201c\ufeff\ufffe\U0001f642"
_DAG = """JOB a a.sub DIR d NOOP
JOB b {
  executable = x
}
SUBDAG EXTERNAL c 1.dag
FINAL z z.sub
SPLICE s 1.dag DIR e
SPLICE t 1.dag
CONNECT s t
CONFIG 2.conf
PARENT a CHILD b s
SCRIPT DEFER 4 60 DEBUG log ALL PRE a pre.sh $JOB
RETRY ALL_NODES 2 UNLESS-EXIT 3
VARS a APPEND x="1 \\"2" +y="3"
ABORT-DAG-ON a 2 RETURN 1
CATEGORY a big
MAXJOBS big 2
PRIORITY b -1
ENV SET A=1;B=2
SET_JOB_ATTR Mine = 1 + 1
DOT x.dot UPDATE
NODE_STATUS_FILE status 30
\fJOB n n.sub\nPIN_IN n 1\nPIN_OUT n 1
\fDAGMAN_MAX_JOBS_IDLE = 2 * $(DAGMAN_MAX_JOBS_SUBMITTED:4)\n\fDONE a\nRETRY b 1
"""
_MACROS = """n = 3
list = a, b, c
if $(n) > 2
  error : no
elif defined n
  include ifexist : 1
endif
x @=end
  $INT(n,%03d) $REAL(n) $STRING(n) $EVAL(n + 1) $SUBSTR(list,1,-1) $CHOICE(1,list) $Fpnxq(list) $ENV(HOME)
@end
y = $(x:$(n)) $RANDOM_CHOICE(1,1) $BASENAME(list) $DIRNAME(list)
""".replace("$(n) > 2", "version < 8.0")
_QUEUES = ("2 a, b from (\n1 2\n3 4\n)", "in [1:] x y z", "f matching files *.in", "from table(sep=;) 2")
_PLAIN = {
    "submit": [
        f"executable = x.sh\n{_MACROS}arguments = $(y)\nqueue {one}\fz = 1\fa;b\n1;2" for one in _QUEUES
    ],
    "policy": [f"{_MACROS}\fSTART = $(START) && true"],
    "dag": [_DAG],
    "mapfile": [
        '"/O=Grid/CN=Ann Lee" ann,other # A note\n/O=Grid/E=bob bob@site\n',
        r"SSL /^\/O=(\w+)\/CN=(A.+) L/i \2@site" '\nTOKEN "a \\"b" bob\nFS /(.*)/ \\1\n',
    ],
    "topics": ["tns:Job", "condor:Job/Held", "tns:Job/Held|tns:Job/*|//*", "tns://Job//.", "Job/tns:Held "],
    "xpath": [
        "//s:a[@b = 'c' and position() < 2]/..",
        "count(*[local-name()='a']) div 2",
        "self::node()|id(.)",
    ],
    "chirp": [
        'set_job_attr Mine "a\\ b"\nget_job_attr Odd\nulog text\nset_job_attr_delayed ChirpA 1\n',
        "open a rwc 420\nwrite 3 2\nhilseek 3 0 0\nread 3 10\npwrite 3 1 5\nxfstat 3\nclose 3\n",
        'file 34\n{"verb": "stat", "path": "a"}\ndata',
    ],
}
_FILES = {
    "submit": ("*.sub",),
    "policy": ("*.policy",),
    "settings": ("*.toml",),
    "dag": ("*.dag",),
    "rsl": ("*.rsl", "*.xrsl", "count.xml"),
}


@functools.cache
def seeds_for(name):
    texts = [*_PLAIN.get(name, ()), *(one.text for one in blocks_in("toml" if name == "settings" else name))]
    for folder in ROOT / "examples", ROOT / "tests/contract":
        texts += (path.read_text() for one in _FILES.get(name, ()) for path in sorted(folder.rglob(one)))
    if name == "classad":
        texts += (Generator(seed).expression() for seed in range(400))
    if name == "ads":
        texts += (format_ads(parse_ads(MY + TARGET), form) for form in ("long", "new", "json", "xml"))
    if name == "chirp":
        for verb, command in _COMMANDS.items():
            words = ("3" if kind is int else "r" for kind in command.types)
            texts.append(f"open a rw 0\n{verb} {' '.join(words)}\nabc")
    return [text.encode() for text in texts]


@functools.cache
def words_for(name):
    """The seeds' own, and those in the strings of the parser's source, which has every keyword."""
    texts = [seed.decode() for seed in seeds_for(name)]
    for source in (ROOT / one for one in _SOURCES[name]):
        for path in sorted(source.glob("*.py")) or [source]:
            constants = (
                one.value for one in ast.walk(ast.parse(path.read_text())) if type(one) is ast.Constant
            )
            texts += (
                one for one in constants if isinstance(one, str) and not re.search(r"\b(the|is|a) ", one)
            )
    return sorted({word.encode() for word in re.findall(r"[A-Za-z_][\w-]{1,40}", " ".join(texts))})


ODD_PIECES = [*(piece.encode() for piece in (*_MARKS.split(), *_ODD)), b"\xff", b"\xed\xa0\x80"]


def mutated(name, data, seed):
    """Changed a word or a line at a time, which keeps more of it readable than changing bytes does."""
    choose = random.Random(seed)
    pieces = re.findall(rb"(?s)\w+|.", data)

    def piece():
        return choose.choice(choose.choice((ODD_PIECES, words_for(name))))

    for _ in range(choose.choice((1, 1, 2, 3))):
        at, kind = choose.randint(0, len(pieces)), choose.randrange(7)
        if kind < 2:
            pieces[at : at + kind] = [piece()]
        elif kind == 2:
            del pieces[at : at + choose.randint(1, 4)]
        elif kind == 3:
            other = re.findall(rb"(?s)\w+|.", choose.choice(seeds_for(name)))
            pieces[at:at] = other[(start := choose.randrange(len(other))) : start + choose.randint(1, 12)]
        elif kind == 4:
            pieces[at:at] = pieces[at : at + choose.randint(1, 3)] * choose.choice((1, 2, 200))
        else:
            setting = b"%b = %b" % (
                choose.choice(words_for(name)),
                b"".join(piece() for _ in range(kind - 4)),
            )
            if name == "rsl":
                pieces.append(b"(%b)" % setting)
            else:
                pieces.insert(pieces.index(b"\n", at) if b"\n" in pieces[at:] else 0, b"\n%b\n" % setting)
    return b"".join(pieces)


def inputs_for(name, count):
    seeds = seeds_for(name)
    return (mutated(name, seeds[number % len(seeds)], number) for number in range(count))
