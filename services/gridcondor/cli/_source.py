"""Reading a file named on the command line."""

from gridcondor.cli._local_host import LocalHost
from gridcondor.languages import InputError, decode_text
from gridcondor.languages.host import HostError
from gridcontainer.cli import BadInput


def read_source(host: LocalHost, path: str) -> tuple[str, str]:
    """The name to use in messages, and the text. `-` is standard input."""
    source = "<stdin>" if path == "-" else path
    try:
        return source, decode_text(host.read_stdin() if path == "-" else host.read(path), source)
    except HostError as error:
        raise BadInput(f"{source}: {error}") from None
    except InputError as error:
        raise BadInput(str(error)) from None
