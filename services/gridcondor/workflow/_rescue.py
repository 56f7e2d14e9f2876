"""Rescue files lie beside their DAG, as x.dag.rescue001 and so on. The highest counts."""

import contextlib
import os
import re


def _numbers(path: str) -> list[int]:
    folder, name = os.path.split(path)
    pattern = re.compile(re.escape(name) + r"\.rescue(?!000)([0-9]{3})")
    with contextlib.suppress(OSError):
        return [int(found[1]) for found in map(pattern.fullmatch, os.listdir(folder or ".")) if found]
    return []


def last_rescue_file(folder: str, file: str) -> str | None:
    numbers = _numbers(os.path.join(folder, file))
    return f"{file}.rescue{max(numbers):03}" if numbers else None


def next_rescue_file(folder: str, file: str, most: int) -> str:
    last = max(_numbers(os.path.join(folder, file)), default=0)
    return f"{file}.rescue{max(min(last + 1, most), last):03}"


def retire_rescue_files(folder: str, file: str) -> None:
    for number in _numbers(path := os.path.join(folder, file)):
        os.replace(f"{path}.rescue{number:03}", f"{path}.rescue{number:03}.old")
