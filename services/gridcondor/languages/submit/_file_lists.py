"""Lists of files, output remaps, and the URLs among them."""

import re

from gridcondor.classad import ClassAd
from gridinput.patterns import runs_of

from .._errors import excerpt
from .._text import BLANKS
from .._values import unquote
from ._arguments import string_attribute

URL_COMMANDS = {
    "TransferInput": "transfer_input_files",
    "TransferOutputRemaps": "transfer_output_remaps",
    "OutputDestination": "output_destination",
    "In": "input",
    "Out": "output",
    "Err": "error",
}

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://.")
_REMAP = re.compile(runs_of(r"\\.|[^;]", at_least_one=True), re.DOTALL)
_REMAP_SIDES = re.compile("({})=(.*)".format(runs_of(r"\\.|[^=]")), re.DOTALL)
_ESCAPE = re.compile(r"\\([;=\\])")


def file_list(text: str) -> list[str]:
    """Split TransferInput or TransferOutput. Only commas separate, so a name may hold spaces."""
    if "\0" in text:
        raise ValueError("a file name holds a NUL character")
    return [name for item in text.replace("\n", ",").split(",") if (name := item.strip(BLANKS))]


def jar_files(text: str) -> list[str]:
    """Split JarFiles, where blanks separate too."""
    return unquote(text).replace(",", " ").split()


def output_remaps(ad: ClassAd) -> dict[str, str]:
    """Map each name in the job's folder to where it should be put."""
    return parse_remaps(string_attribute(ad, "TransferOutputRemaps"))


def parse_remaps(text: str) -> dict[str, str]:
    remaps: dict[str, str] = {}
    for entry in _REMAP.findall(text):
        if not entry.strip(BLANKS):
            continue
        found = _REMAP_SIDES.fullmatch(entry)
        sides = [_ESCAPE.sub(r"\1", side.strip(BLANKS)) for side in found.groups()] if found else [""]
        if not all(sides):
            raise ValueError(f"the remap '{excerpt(entry)}' is not NAME = NEW_NAME; separate several with ;")
        remaps.setdefault(sides[0], sides[1])
    return remaps


def url_scheme(name: str) -> str | None:
    """The method that would fetch a URL (`https` for `token+https://...`); None for a path."""
    found = _URL.match(name)
    return found[1].rpartition("+")[2].lower() if found else None


def urls_in(attribute: str, text: str) -> list[str]:
    """Those in the value of one of URL_COMMANDS."""
    if "://" not in text:
        return []
    separator = {"TransferInput": ",", "TransferOutputRemaps": ";"}.get(attribute)
    names = text.split(separator) if separator else [text]
    if separator == ";":
        names = [name.partition("=")[2] for name in names]
    return [name.strip() for name in names if url_scheme(name.strip())]


def url_file_name(url: str) -> str:
    """What it is called in the job's folder: the last part of its path. Empty if it has none."""
    path = re.split("[?#]", url.partition("://")[2])[0].partition("/")[2]
    name = path.rstrip("/").rpartition("/")[2]
    return "" if name in (".", "..") else name


def without_secrets(text: str) -> str:
    """For a message. A URL's user, password, query and fragment may each be a credential."""
    text = re.sub(r"(?<=://)[^/\s]*@", "...@", text)
    return re.sub(r"(://[^\s?#]*+[?#])[^\s'\"]+", r"\1...", text)


def job_plugins(text: str) -> dict[str, str]:
    """The program for each method, from TransferPlugins: `a,b = one; c = two`."""
    entries = (entry.partition("=") for entry in unquote(text).split(";"))
    return {
        method.lower(): program.strip(BLANKS)
        for methods, _, program in entries
        for method in methods.replace(",", " ").split()
    }


def join_path(folder: str, path: str) -> str:
    """Join as HTCondor does: doubled slashes go, but . and .. stay, since they may pass through links."""
    if folder and not path.startswith("/"):
        path = f"{folder}/{path}"
    return re.sub("//+", "/", path) if "//" in path else path
