"""The process that runs an executor's tasks. The master sends this file, with cloudpickle, to each worker,
which may have neither. It reads and writes frames on two pipes: a length, a kind and the rest."""

import os
import pickle
import struct
import sys
import traceback
from typing import IO, Any

# From the master: set-up, a task, and the end.
SETUP, TASK, QUIT = b"S", b"T", b"Q"
# From the worker: set-up has gone well or ill, a task has returned or raised, and what was printed.
READY, UNFIT, VALUE, RAISED, STDOUT, STDERR = b"R", b"U", b"V", b"X", b"1", b"2"

_LENGTH = struct.Struct("!Q")


def write_frame(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(_LENGTH.pack(len(data)))
    pipe.write(data)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> bytes | None:
    if len(head := pipe.read(_LENGTH.size)) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(head)
    return data if len(data := pipe.read(length)) == length else None


def _carry_out(task: bytes, dumps: Any) -> bytes:
    try:
        function, arguments, keywords = pickle.loads(task)
        return VALUE + bytes(dumps(function(*arguments, **keywords)))
    except BaseException as error:
        below = error.__traceback__ and error.__traceback__.tb_next
        story = "".join(traceback.format_exception(type(error), error, below))
        try:
            pickled = dumps(error)
        except Exception:
            pickled = None
        return RAISED + pickle.dumps((story, pickled))


def main(requests: int, answers: int, *folders: str) -> None:
    import cloudpickle

    # In the master's order, so that a name means the same module here as there.
    sys.path[1:] = dict.fromkeys((*folders, os.getcwd(), *sys.path[1:]))
    master = os.getpid()
    for descriptor in (requests, answers):
        os.set_inheritable(descriptor, False)
    with open(requests, "rb") as inward, open(answers, "wb") as outward:
        while (task := read_frame(inward)) is not None:
            answer = _carry_out(task, cloudpickle.dumps)
            if os.getpid() != master:  # The task forked, and its child has returned too.
                os._exit(0)
            write_frame(outward, answer)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
