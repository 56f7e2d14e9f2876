"""A worker: `python -m gridcondor.bindings PARENT SCHEDD COLLECTOR`.

Each request on standard input is a pickled call, and each reply a pickled result and error, after a length.
"""

import gc
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

from gridcondor.bindings._confinement import die_with
from gridcondor.bindings._library import Refused, Unreachable, library, named_location, spent, target


def _perform(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except Refused as refusal:
        return None, refusal
    except (Unreachable, OSError, library().HTCondorException) as error:
        named_location.cache_clear()  # It may come back elsewhere.
        return None, Unreachable(str(error))
    except Exception as error:
        return None, Refused(f"{type(error).__name__}: {error}")


def main() -> None:
    # A worker that outlived its container could commit jobs after the next one had looked for them.
    die_with(int(sys.argv[1]))
    target.schedd, target.collector = (name or None for name in sys.argv[2:])
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The library prints.
    gc.set_threshold(200_000)  # A long answer is many objects, and no garbage.
    while length := sys.stdin.buffer.readline():
        if len(request := sys.stdin.buffer.read(int(length))) < int(length):
            return  # The container was killed as it asked.
        reply = pickle.dumps(_perform(*pickle.loads(request)))
        try:
            replies.write(b"%d\n" % len(reply))
            replies.write(reply)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)  # It was killed as it waited. An ordinary exit would flush again.
        spent.clear()


main()
