"""Reading a file that a user names."""

from gridcondor.languages import InputError, decode_text
from gridcondor.languages.host import HostError
from gridcondor.local_host import LocalHost
from gridcontainer.client import BadFile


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
