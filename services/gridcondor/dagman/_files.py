"""A DAG's work on its owner's files. It blocks, and goes through `as_user`."""

import contextlib
import os

from gridcondor.transfer import Draft, open_regular

MAX_SOURCE_BYTES = 60 * 2**20

_OUTPUT_KEPT_BYTES = 2**20


def read_source(path: str) -> bytes:
    with open_regular(path) as file:
        data = file.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"it is past the limit of {MAX_SOURCE_BYTES:,} bytes")
    return data


def real_path(path: str) -> str:
    return os.path.realpath(path)


def replace_file(path: str, text: str, durable: bool) -> None:
    draft = Draft(path, executable=False)
    try:
        draft.append(text.encode(errors="replace"))
        draft.finish(durable)
    except BaseException:
        draft.discard()
        raise


def unused_name(path: str, number: int) -> int:
    while os.path.lexists(f"{path}.{number}"):
        number += 1
    return number


def take_output(path: str) -> bytes:
    """The end of what a script printed. The file is removed."""
    try:
        with open_regular(path) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _OUTPUT_KEPT_BYTES))
            return file.read(_OUTPUT_KEPT_BYTES)
    except OSError:
        return b""
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
