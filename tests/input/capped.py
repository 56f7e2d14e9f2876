"""For each limit that a command meets, an input of any size, and a way to run it with little memory and time.

`python -m tests.input.capped FOLDER` prints what came of them all. Each runs in a fork, to share the imports.
"""

import json
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil
from click.testing import CliRunner

from gridcontainer.cli import main
from gridcontainer.limits import declared

MORE_MEMORY_BYTES = 768 * 2**20
CPU_SECONDS = 10


class Case(NamedTuple):
    key: str
    make: Callable[[int], list[str]]  # Writes the files, and gives the command's arguments.
    hostile: int  # Past the default.
    modest: int  # Within the default, and past the least that can be set.
    is_exact: bool = True  # Time is not, so no input is sure to lie between the two.


def lines(pattern, count, between="\n"):
    """`#` is the number of the copy, and `@` that of the next."""
    return between.join(pattern.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def dry_run(name, text, others=()):
    for file, content in {name: text, **dict(others)}.items():
        Path(file).write_text(content)
    return ["submit", "--dry-run", name]


def submit(text, others=()):
    return dry_run("job.sub", f"executable = /bin/true\n{text}\n", others)


def attributes(text, last):
    Path("my.ad").write_text(text)
    return ["eval", "--my", "my.ad", last]


def doubling(leaf, levels):
    return f"m0 = {leaf}\n{lines('m@ = $(m#)$(m#)', levels)}\narguments = $(m{levels})\n"


def splices(levels, leaf, copies=2):
    """Each file names the next several times."""
    files = {f"{n}.dag": lines(f"SPLICE s# {n + 1}.dag", copies) for n in range(levels)}
    return dry_run("top.dag", "JOB top a.sub\nSPLICE s 0.dag", files | {f"{levels}.dag": leaf})


def includes(levels):
    files = {f"{n}.inc": f"include : {n + 1}.inc" for n in range(levels)} | {f"{levels}.inc": ""}
    return submit("include : 0.inc", files)


def endless_file(size):
    arguments = submit("include : zeros", {"zeros": "#" * 2000})
    os.truncate("zeros", size)
    return arguments


def rsl(text):
    return dry_run("job.rsl", text)


CASES = {
    "parentheses": Case("classad_depth", lambda n: ["eval", "(" * n + "1" + ")" * n], 10**6, 50),
    "references": Case(
        "classad_depth", lambda n: attributes(f"a0 = 0\n{lines('a@ = a# + 1', n)}", f"a{n}"), 2000, 50
    ),
    "tokens": Case("classad_tokens", lambda n: ["eval", "1+" * n + "1"], 10**7, 5001),
    "steps": Case(
        "classad_steps", lambda n: attributes(f"a0 = 1\n{lines('a@ = a# + a#', n)}", f"a{n}"), 99, 13
    ),
    "string": Case(
        "classad_string_characters",
        lambda n: attributes(f'a0 = "{"x" * 10**5}"\n{lines("a@ = strcat(a#, a#)", n)}', f"size(a{n})"),
        60,
        1,
    ),
    "repeats": Case(
        "regex_characters", lambda n: ["eval", f'regexp("((a{{{n}}}){{{n}}}){{{n}}}", "a")'], 999, 9
    ),
    "backtracking": Case(
        "regex_milliseconds", lambda n: ["eval", f'regexp("^(a|aa)+$", "{"a" * n}!")'], 99, 5, False
    ),
    "file": Case("file_bytes", endless_file, 2**40, 2000),
    "macros": Case("macro_depth", lambda n: submit(f"arguments = {'$INT(' * n}1{')' * n}"), 10**4, 10),
    "doubling": Case("macro_characters", lambda n: submit(doubling("x", n)), 60, 14),
    "empty doubling": Case("macro_references", lambda n: submit(doubling("$SUBSTR(Process,9)", n)), 60, 9),
    "long jobs": Case(
        "expanded_characters",
        lambda n: submit(f"queue\narguments = {'x' * 10**5}\nqueue {n}"),
        19_000,
        12,
    ),
    "long splices": Case("expanded_characters", lambda n: splices(n, f"JOB a {'s' * 10**5}"), 18, 4),
    "include depth": Case("include_depth", includes, 30, 1),
    "includes": Case("includes", lambda n: submit("include : a\n" * n, {"a": "x = 1"}), 10**5, 1),
    "queue": Case("submit_jobs", lambda n: submit(f"queue {n}"), 10**9, 2),
    "queues": Case("submit_jobs", lambda n: submit(f"queue {n}\nqueue {n}"), 600_000, 1),
    "varying": Case(
        "submit_attributes", lambda n: submit(f"{lines('+A# = $(Process)', 1000)}\nqueue {n}"), 10**6, 2
    ),
    "copied": Case(
        "submit_attributes", lambda n: submit(f"queue\n{lines('+A# = 1', 3000)}\nqueue {n}"), 19_000, 1
    ),
    "splice depth": Case("dag_depth", lambda n: splices(n, "JOB a a.sub", copies=1), 300, 1),
    "splices": Case("dag_nodes", lambda n: splices(n, "JOB a a.sub"), 45, 1),
    "empty splices": Case("dag_commands", lambda n: splices(n, ""), 45, 1),
    "all nodes": Case(
        "dag_mentions", lambda n: dry_run("x.dag", lines("JOB n# a.sub\nRETRY ALL_NODES 1", n)), 20_000, 2
    ),
    "request": Case(
        "rsl_characters", lambda n: rsl(f"&(executable=/bin/true)(arguments={'a' * n})"), 10**7, 1000
    ),
    "substitutions": Case(
        "rsl_characters",
        lambda n: rsl(f"&(executable=/bin/true)(rsl_substitution=(v0 x){lines('(v@ $(v#)$(v#))', n)})"),
        60,
        13,
    ),
    "nesting": Case("rsl_depth", lambda n: rsl(f"{'&(' * n}executable=/bin/true{')' * n}"), 10**5, 10),
    "multi-request": Case("rsl_jobs", lambda n: rsl("+" + "(&(executable=/bin/true))" * n), 2000, 2),
}


def _run(case, size, setting, result):
    Path("home").mkdir()
    os.environ["GRIDCONTAINER_HOME"] = str(Path("home").absolute())
    if setting is not None:
        Path("home/config.toml").write_text(f"[limits]\n{case.key} = {setting}")
    Path("a.sub").write_text("executable = /bin/true\nqueue")
    arguments = case.make(size)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MORE_MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    ran = CliRunner().invoke(main, arguments, catch_exceptions=False)
    result.write_text(json.dumps({"status": ran.exit_code, "said": ran.stderr}))


def outcome(folder, case, size, setting=None):
    folder.mkdir()
    os.chdir(folder)
    result = folder / "result"
    child = multiprocessing.get_context("fork").Process(target=_run, args=(case, size, setting, result))
    child.start()
    child.join()
    return (
        json.loads(result.read_text()) if child.exitcode == 0 else {"status": child.exitcode, "said": "died"}
    )


def _import_what_commands_need(folder):
    os.chdir(folder)
    os.environ["GRIDCONTAINER_HOME"] = str(folder)
    for name in "repeats", "queue", "splices", "nesting":
        CliRunner().invoke(main, CASES[name].make(1))


def outcomes(root):
    limits, found = declared(), {}
    _import_what_commands_need(root)
    for name, case in CASES.items():
        least = limits[case.key].least
        found[name] = {
            "hostile": outcome(root / f"{name}-hostile", case, case.hostile),
            "modest": outcome(root / f"{name}-modest", case, case.modest),
            "lowered": outcome(
                root / f"{name}-lowered", case, case.modest if case.is_exact else case.hostile, least
            ),
        }
    return found


if __name__ == "__main__":
    print(json.dumps(outcomes(Path(sys.argv[1]))))
