"""What a worker answers, in a form that is safe to read from someone who controls every byte.

A reply names no type. It is read as the return annotation of the function that was called, so the
reader alone decides what gets built, and how much of it.
"""

import functools
import io
import pickle
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from gridcondor.messages.common import ChecksumMismatch, UnknownFile
from gridcondor.transfer import TransferError, WorkerFailed
from gridcontainer.soap import InvalidRequest
from gridinput import limits

MAX_REPLY_BYTES = 64 * 2**20
MAX_ITEMS = 500_000  # In all the lists and dictionaries of one reply.
MAX_TEXT_BYTES = 2**16  # Text ends up in ads and events.

# The first that fits is the one that travels.
_ERRORS = (TransferError, UnknownFile, ChecksumMismatch, InvalidRequest, OSError, ValueError, WorkerFailed)
_ERROR_FACTS = tuple[str, int]

Reply = tuple[Any, Exception | None]


def reply_to(request: bytes) -> bytes:
    """The worker's side. A request comes from the container, which it has no reason to doubt."""
    output = bytearray(1)
    try:
        changed, function, arguments = pickle.loads(request)
        limits.apply(changed)
        _write(output, function(*arguments), _result_type(function))
    except Exception as raised:
        error = raised if isinstance(raised, _ERRORS) else WorkerFailed(f"a worker failed: {raised!r}")
        output = bytearray([next(number for number, cls in enumerate(_ERRORS, 1) if isinstance(error, cls))])
        code = getattr(error, "code", None) or getattr(error, "errno", None) or 0
        _write(output, (getattr(error, "strerror", None) or str(error), code), _ERROR_FACTS)
    return bytes(output)


def read_reply(data: bytes, function: Callable[..., Any]) -> Reply:
    """Raises ValueError for anything that is not a reply to that function."""
    reader = _Reader(data)
    if not (kind := reader.choice(len(_ERRORS) + 1)):
        return reader.whole(_result_type(function)), None
    cls, (text, code) = _ERRORS[kind - 1], reader.whole(_ERROR_FACTS)
    if cls is TransferError:
        return None, TransferError(text, code)
    return None, OSError(code, text) if cls is OSError else cls(text)


@functools.cache
def _hints(annotated: Any) -> dict[str, Any]:
    return get_type_hints(annotated)


def _result_type(function: Callable[..., Any]) -> Any:
    if isinstance(function, type):
        return function
    return _hints(getattr(function, "__func__", function))["return"]


def _write(output: bytearray, value: Any, hint: Any) -> None:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is bool:
        output.append(value)
    elif hint is int:
        output += value.to_bytes(8, signed=True)
    elif hint in (str, bytes):
        data = value.encode(errors="surrogateescape") if hint is str else value
        output += len(data).to_bytes(4) + data
    elif origin in (Union, UnionType):  # Only `X | None`.
        output.append(value is not None)
        if value is not None:
            _write(output, value, parts[0])
    elif origin in (list, dict):
        output += len(value).to_bytes(4)
        for item in value:
            _write(output, item, parts[0])
            if origin is dict:
                _write(output, value[item], parts[1])
    elif origin is tuple:
        for item, part in zip(value, parts, strict=True):
            _write(output, item, part)
    elif hint is not NoneType:
        for name, part in _hints(hint).items():
            _write(output, getattr(value, name), part)


def _text(data: bytes) -> str:
    """Nothing that a file's name could not hold."""
    if len(data) > MAX_TEXT_BYTES or b"\0" in data:
        raise ValueError(f"a text in it holds a NUL, or is past the limit of {MAX_TEXT_BYTES:,} bytes")
    return data.decode(errors="surrogateescape")


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._input, self._room = io.BytesIO(data), MAX_ITEMS

    def _take(self, count: int) -> bytes:
        if len(data := self._input.read(count)) < count:
            raise ValueError("it is cut short")
        return data

    def choice(self, among: int) -> int:
        if (number := self._take(1)[0]) >= among:
            raise ValueError("it is malformed")
        return number

    def whole(self, hint: Any) -> Any:
        value = self._read(hint)
        if self._input.read(1):
            raise ValueError("it goes on past its end")
        return value

    def _read(self, hint: Any) -> Any:
        origin, parts = get_origin(hint), get_args(hint)
        if hint is NoneType:
            return None
        if hint is bool:
            return bool(self.choice(2))
        if hint is int:
            return int.from_bytes(self._take(8), signed=True)
        if hint in (str, bytes):
            data = self._take(int.from_bytes(self._take(4)))
            return _text(data) if hint is str else data
        if origin in (Union, UnionType):
            return self._read(parts[0]) if self.choice(2) else None
        if origin in (list, dict):
            self._room -= (count := int.from_bytes(self._take(4)))
            if self._room < 0:
                raise ValueError(f"it is past the limit of {MAX_ITEMS:,} items")
            if origin is list:
                return [self._read(parts[0]) for _ in range(count)]
            return {self._read(parts[0]): self._read(parts[1]) for _ in range(count)}
        if origin is tuple:
            return tuple(map(self._read, parts))
        fields = {name: self._read(part) for name, part in _hints(hint).items()}
        if issubclass(hint, tuple):
            return hint(**fields)
        record = hint.__new__(hint)  # Its __init__ may touch files, as a Draft's does.
        for name, value in fields.items():
            object.__setattr__(record, name, value)
        return record
