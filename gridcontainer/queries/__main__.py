"""A worker: it evaluates one task at a time, until its input closes or a task passes a limit.

The kernel enforces both limits, so a worker ends even if its container was killed in the middle of a task.
"""

import json
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from lxml import etree

from gridcontainer.limits import QUERY_MEMORY_BYTES
from gridcontainer.queries._dialects import Atom, BadQuery, Expression, QueryFailed, load_dialect
from gridcontainer.queries._workers import MAX_RESULT, Reply, Task, frame
from gridcontainer.soap import Fault, QName, parse_xml
from gridinput import limits


@lru_cache(maxsize=256)
def _compiled(dialect: str, text: str, scope: tuple[tuple[str, str], ...]) -> Expression:
    return load_dialect(dialect)(text, dict(scope))


def _evaluate(task: Task) -> list[Any]:
    expression = _compiled(task.dialect, task.text, tuple(task.scope.items()))
    results: list[Any] = []
    size = 0
    for xml, tags in task.documents:
        root, outline = parse_xml(xml.encode()), {QName.from_tag(tag): many for tag, many in tags.items()}
        if not task.selects:
            results.append(expression.holds(root, outline))
            continue
        for item in expression.select(root, outline):
            if isinstance(item, Atom):
                results.append(item)
            else:
                results.append(
                    ("element", etree.tostring(item, encoding="unicode", with_tail=False), item.tag)
                )
            if (size := size + len(results[-1][1])) > MAX_RESULT:
                raise QueryFailed(f"the result is past the limit of {MAX_RESULT:,} characters")
    return results


def _answer(task: Task, seconds: float) -> Reply:
    load_dialect(task.dialect)  # Importing is not the query's doing.
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, seconds)  # Nothing handles SIGPROF, so it ends the process.
    try:
        with limits.already_accepted():  # The container has read the query, and the documents are its own.
            return Reply(_evaluate(task), None, time.process_time() - start)
    except (BadQuery, QueryFailed, Fault) as error:
        return Reply([], str(error), 0)
    except MemoryError:
        return Reply([], f"the query needs more than {QUERY_MEMORY_BYTES}", 0)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve(niceness: int) -> None:
    os.nice(niceness)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    tasks, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr  # What a dialect prints must not pass for a reply.
    while length := tasks.readline():
        if len(data := tasks.read(int(length))) < int(length):
            return
        seconds, changed, task = json.loads(data)
        limits.apply(changed)
        with suppress(ValueError, OSError):  # There is a lower limit already, or the system has none.
            hard = resource.getrlimit(resource.RLIMIT_AS)[1]
            resource.setrlimit(resource.RLIMIT_AS, (QUERY_MEMORY_BYTES.value, hard))
        replies.write(frame(_answer(Task(*task), seconds)))
        replies.flush()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
