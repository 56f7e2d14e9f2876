"""Chirp's words and error numbers. No I/O.

A request is a line of words, in which a backslash makes the next character plain, and perhaps a body. An
answer is a line with a number, negative for an error, and perhaps that many bytes.
"""

import errno
import hmac
import os
import re

CONFIG_VARIABLE = "_CONDOR_CHIRP_CONFIG"
CONFIG_FILE = ".chirp.config"  # One line: host, port and cookie.
PIECE_BYTES = 2**20  # The most that one call to the Shadow reads or writes.

NOT_AUTHENTICATED = -1
_UNKNOWN = -127
# The first of each is what a client takes the number to mean.
_ERRORS = {
    -2: (errno.EACCES, errno.EPERM, errno.EROFS),
    -3: (errno.ENOENT,),
    -4: (errno.EEXIST,),
    -5: (errno.EFBIG, errno.E2BIG, errno.ENAMETOOLONG),
    -6: (errno.ENOSPC, errno.EDQUOT),
    -7: (errno.ENOMEM,),
    -8: (errno.EINVAL, errno.ELOOP, errno.ENXIO),
    -9: (errno.EMFILE, errno.ENFILE),
    -10: (errno.EBUSY, errno.ETXTBSY),
    -11: (errno.EAGAIN, errno.EINTR),
    -12: (errno.EBADF, errno.ESTALE),
    -13: (errno.EISDIR,),
    -14: (errno.ENOTDIR,),
    -15: (errno.ENOTEMPTY,),
    -16: (errno.EXDEV,),
    -17: (errno.ETIMEDOUT,),
}
_CODES = {number: code for code, numbers in _ERRORS.items() for number in numbers}
_WORD = re.compile(rb"(?:\\.|[^\s\\])+", re.DOTALL)


def code_of(error: OSError) -> int:
    return _CODES.get(error.errno or 0, _UNKNOWN)


def error_of(code: int) -> OSError:
    return failure(_ERRORS.get(code, (errno.EIO,))[0])


def failure(number: int, path: str | None = None) -> OSError:
    return OSError(number, os.strerror(number), path)


def failure_named(name: str, path: str | None = None) -> OSError:
    """Errors travel by name, since their numbers differ between systems."""
    return failure(getattr(errno, name) if name in errno.errorcode.values() else errno.EIO, path)


def line_of(*words: object) -> bytes:
    return b" ".join(re.sub(rb"[\s\\]", rb"\\\g<0>", os.fsencode(str(word))) for word in words) + b"\n"


def words_of(line: bytes) -> list[str]:
    return [os.fsdecode(re.sub(rb"(?s)\\(.)", rb"\1", word)) for word in _WORD.findall(line)]


def is_whole(line: bytes) -> bool:
    """False if its line feed is a part of a word."""
    return (len(line) - 1 - len(line[:-1].rstrip(b"\\"))) % 2 == 0


def proof(cookie: str, challenge: str) -> bytes:
    """Shows that a server has the cookie. While its container is down, anyone can listen on its port."""
    return hmac.new(cookie.encode(), os.fsencode(challenge), "sha256").hexdigest().encode()


def leads_downwards(target: str) -> bool:
    """Whether a Shadow would let a job's symbolic link have this target."""
    return not target.startswith("/") and ".." not in target.split("/")
