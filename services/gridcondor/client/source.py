"""Reading a file that a user names."""

import re

from gridcondor.languages import InputError, decode_text
from gridcondor.languages.host import HostError
from gridcondor.local_host import LocalHost
from gridcontainer.client import BadFile

_FIRST_LINE = re.compile(r"(?m)^[ \t]*+(?!#|//)(\S.*)")
_KEYWORDS = """JOB SUBDAG SPLICE FINAL SERVICE PROVISIONER PARENT WEAK SCRIPT RETRY VARS PRIORITY CATEGORY
    MAXJOBS PRE.SKIP ABORT.DAG.ON DONE INCLUDE CONFIG DOT NODE.STATUS.FILE SUBMIT.DESCRIPTION SET.JOB.ATTR
    ENV JOBSTATE.LOG SAVE.POINT.FILE CONNECT PIN.IN PIN.OUT TOLERANCE"""
# The submit language has `include : file`, `include ifexist : file` and `priority = 5`.
_DAG_COMMAND = re.compile(rf"(?i)REJECT\s*$|(?!include\b.*:)({'|'.join(_KEYWORDS.split())})\s+[^\s=:@]")
_REQUEST = re.compile(r"[&+|]\s*(\(|$)|[(<]")


def read_source(host: LocalHost, path: str, text: str | None = None) -> tuple[str, str]:
    """The name to use in messages, and the text. `-` is standard input, and `text` stands in for a file."""
    source = "<stdin>" if path == "-" else path
    try:
        if text is not None:
            return source, decode_text(text.encode(errors="surrogateescape"), source)
        return source, decode_text(host.read_stdin() if path == "-" else host.read(path), source)
    except HostError as error:
        raise BadFile(f"{source}: {error}") from None
    except InputError as error:
        raise BadFile(str(error)) from None


def is_dag(source: str, text: str) -> bool:
    """By its first command. If that is misspelt, by its name."""
    if not (first := _FIRST_LINE.search(text)):
        return source.lower().endswith(".dag")
    return bool(_DAG_COMMAND.match(first[1])) or (source.lower().endswith(".dag") and "=" not in first[1])


def is_request(text: str) -> bool:
    """For a managed job, in RSL or XML. A submit file may begin with `+Name`, but never with `+(`."""
    return bool((first := _FIRST_LINE.search(text)) and _REQUEST.match(first[1]))
