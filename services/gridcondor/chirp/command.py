"""`condor_chirp` for a worker that lacks HTCondor's: its verbs for whole files, attributes and the log."""

import argparse
import errno
import os
import sys
from typing import BinaryIO

from gridcondor.chirp.client import Chirp
from gridcondor.chirp.protocol import PIECE_BYTES

_INODE, _SIZE, _MTIME = 1, 7, 11  # Their places among a file's figures.
_VERBS = {
    "fetch": ("remote", "local"),
    "put": ("local", "remote"),
    "remove": ("remote",),
    "get_job_attr": ("name",),
    "get_job_attr_delayed": ("name",),
    "set_job_attr": ("name", "value"),
    "set_job_attr_delayed": ("name", "value"),
    "ulog": ("text",),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("condor_chirp", description="A local file named - is a standard stream.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for verb, words in _VERBS.items():
        one = verbs.add_parser(verb)
        for word in words:
            one.add_argument(word)
        if verb == "put":
            one.add_argument(
                "-mode", default="cwt", help="letters of: write, append, truncate, create, x (new)"
            )
            one.add_argument("-perm", default=0o666, type=lambda text: int(text, 8), help="in octal")
    return parser


def _local(name: str, mode: str) -> BinaryIO:
    if mode == "r":
        return sys.stdin.buffer if name == "-" else open(name, "rb")
    return sys.stdout.buffer if name == "-" else open(name, "wb")


def _is_one_file(chirp: Chirp, remote: str, local: str) -> bool:
    """A job may run in its submit folder, where a copy would begin by emptying its own source."""
    try:
        here = os.stat(local)
        there = chirp.file("stat", remote)[0]
    except OSError:
        return False
    return local != "-" and (here.st_ino % 2**63, here.st_mtime_ns) == (there[_INODE], there[_MTIME])


def _fetch(chirp: Chirp, remote: str, local: str) -> None:
    offset, data = 0, chirp.file("read", remote, offset=0, length=PIECE_BYTES)[1]
    with _local(local, "w") as file:
        while (count := file.write(data)) == PIECE_BYTES:
            data = chirp.file("read", remote, offset=(offset := offset + count), length=PIECE_BYTES)[1]


def _put(chirp: Chirp, local: str, remote: str, flags: str, mode: int) -> None:
    with _local(local, "r") as file:
        size, offset = chirp.file("open", remote, flags=f"w{flags}", mode=mode)[0][_SIZE], 0
        while data := file.read(PIECE_BYTES):
            if "a" in flags:
                size = chirp.file("append", remote, data, offset=size)[0][_SIZE]
            else:
                chirp.file("write", remote, data, offset=offset)
            offset += len(data)


def main() -> int:
    words = sys.argv[1:]
    if len(words) > 1 and words[0] in _VERBS and words[0] != "put" and words[1] not in ("--", "-h", "--help"):
        words.insert(1, "--")  # A text or a value may begin with a dash.
    given = _parser().parse_args(words)
    try:
        chirp = Chirp()
        if given.verb in ("fetch", "put") and _is_one_file(chirp, given.remote, given.local):
            if given.verb == "put" and "a" in given.mode:
                raise OSError(errno.EINVAL, "a file cannot be appended to itself", given.local)
        elif given.verb == "fetch":
            _fetch(chirp, given.remote, given.local)
        elif given.verb == "put":
            _put(chirp, given.local, given.remote, given.mode, given.perm)
        elif given.verb == "remove":
            chirp.file("unlink", given.remote)
        elif given.verb.startswith("get_"):
            try:
                print(os.fsdecode(chirp.ask(given.verb, given.name)))
            except FileNotFoundError:
                print("UNDEFINED")
        else:
            chirp.ask(given.verb, *(getattr(given, word) for word in _VERBS[given.verb]))
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        print(f"condor_chirp {given.verb}: {subject}{error.strerror}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
