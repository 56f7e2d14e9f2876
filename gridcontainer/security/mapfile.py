"""The first layer: from what a credential proves to user@domain, by Globus's or HTCondor's mapfile."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import regex

from gridcontainer.security._callers import Identity
from gridcontainer.security._policy import is_user_name
from gridcontainer.settings import SettingsError
from gridcontainer.soap import NotAuthorized
from gridinput.text import NotText, name_lookalike, text_of, with_lookalike

MAX_FILE_BYTES = 32 * 2**20
_MATCH_SECONDS = 0.1
_FIELD = re.compile(r'\s*("(?:\\.|[^"\\])*"|[^\s"]\S*)')
_PATTERN = re.compile(r"\s*/((?:\\.|[^/\\])*)/([a-zA-Z]*)(?=\s)")
_GROUP = re.compile(r"\\([0-9])")
_METHODS = ("SSL", "SCITOKENS", "IDTOKENS")
# A pool's mapfile may have lines for these too.
_NOT_OFFERED = ("ANONYMOUS", "CLAIMTOBE", "FS", "FS_REMOTE", "KERBEROS", "MUNGE", "NTSSPI", "PASSWORD")
_METHOD_NAMES = {
    "GSI": "SSL",
    "TOKEN": "IDTOKENS",
    "TOKENS": "IDTOKENS",
    "IDTOKEN": "IDTOKENS",
    "SCITOKEN": "SCITOKENS",
}
_OLD_DN_NAMES = {"e": "emailAddress", "email": "emailAddress", "userid": "UID"}

log = logging.getLogger(__name__)


class _Rule(NamedTuple):
    method: str
    pattern: regex.Pattern[str]
    name: str


class Mapfile:
    """The first line that matches decides. One file may hold lines of both formats."""

    def __init__(self, path: Path) -> None:
        """Raises SettingsError, with FILE:LINE."""
        self.files: list[Path] = []
        self._exact: dict[tuple[str, str], tuple[int, str]] = {}  # With the number of patterns before it.
        self._patterns: list[_Rule] = []
        self._read(path, included=False)

    def user_for(self, identity: Identity) -> str | None:
        """Raises NotAuthorized if a line matches and gives no usable name."""
        before, name = self._exact.get((identity.method, identity.subject), (None, None))
        for rule in (rule for rule in self._patterns[:before] if rule.method == identity.method):
            try:
                match = rule.pattern.search(identity.subject, timeout=_MATCH_SECONDS)
            except TimeoutError:
                raise NotAuthorized(f"a pattern of the mapfile is too slow on {identity.subject!r}") from None
            if match:
                return _expand(rule.name, match)
        return name

    def _read(self, path: Path, *, included: bool) -> None:
        self.files.append(path)
        for number, line in enumerate(_lines(path), 1):
            try:
                if line.startswith(('"', "/")):
                    self._add_grid_line(line)
                elif line.lower().startswith("@include"):
                    self._include(path, line[8:].strip().strip('"'), nested=included)
                elif line and not line.startswith("#"):
                    self._add_condor_line(line)
            except ValueError as error:
                raise SettingsError(f"{path}:{number}: {with_lookalike(str(error), line)}") from None
            if not line.startswith("#") and (lookalike := name_lookalike(line)):
                log.warning("%s:%d: %s unless it is meant", path, number, lookalike)

    def _include(self, path: Path, name: str, *, nested: bool) -> None:
        if nested or not name:
            raise ValueError("@include needs a file or folder, and cannot be in an included file")
        if not (target := path.parent / name).exists():
            raise ValueError(f"{target}: No such file or folder")
        if not target.is_dir():
            return self._read(target, included=True)
        self.files.append(target)
        for file in sorted(target.iterdir()):
            if file.is_file() and not re.fullmatch(r"[.#].*|.*(~|\.rpm(save|new)|\.dpkg-\w+)", file.name):
                self._read(file, included=True)
        return None

    def _add_grid_line(self, line: str) -> None:
        subject, rest = _field(line)
        account = rest.partition("#")[0].partition(",")[0].strip()  # The first of several is the default.
        if not account or len(account.split()) > 1:
            raise ValueError('expected "DN" USER, with the DN in quotes if it has spaces')
        if account.startswith("."):
            raise ValueError(f"pool accounts such as {account} are not supported; name one user")
        self._add_exact("SSL", subject, account)

    def _add_condor_line(self, line: str) -> None:
        method, rest = _field(line)
        method = _METHOD_NAMES.get(method.upper(), method.upper())
        pattern = _PATTERN.match(rest)
        if not pattern and rest.lstrip().startswith("/"):
            raise ValueError('a pattern is /.../ with \\/ for each slash inside; put a plain DN in "quotes"')
        subject, rest = ("", rest[pattern.end() :]) if pattern else _field(rest)
        name, rest = _field(rest)
        if rest.partition("#")[0].strip():
            raise ValueError("expected METHOD SUBJECT USER, with the subject in quotes if it has spaces")
        if method in _NOT_OFFERED:
            return
        if method not in _METHODS:
            raise ValueError(f"the method {method} is not one of {', '.join(_METHODS)}")
        if pattern:
            self._patterns.append(_Rule(method, _compile(pattern[1], pattern[2], name), name))
        else:
            self._add_exact(method, subject, name)

    def _add_exact(self, method: str, subject: str, name: str) -> None:
        _check_name(name)
        if method == "SSL":
            subject = re.sub(
                r"(?<=/)\w+(?==)", lambda key: _OLD_DN_NAMES.get(key[0].lower(), key[0]), subject
            )
        self._exact.setdefault((method, subject), (len(self._patterns), name))


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise SettingsError(f"{path}: the file is past the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        return map(str.strip, text_of(data).split("\n"))
    except NotText as error:
        raise SettingsError(f"{path}:{error.line}: {error}") from None


def _field(text: str) -> tuple[str, str]:
    if not (found := _FIELD.match(text)):
        raise ValueError("a quote is not closed" if text.strip() else "expected METHOD SUBJECT USER")
    field = found[1][1:-1].replace('\\"', '"') if found[1].startswith('"') else found[1]
    return field, text[found.end() :]


def _check_name(name: str) -> None:
    if not is_user_name(name if "@" in name else f"{name}@domain"):
        raise ValueError(f"{name} is not a user's name, or user@domain")


def _compile(text: str, flags: str, name: str) -> regex.Pattern[str]:
    _check_name(name)
    if flags not in ("", "i"):
        raise ValueError(f"the only flag that a pattern may have is i, not {flags}")
    try:
        pattern = regex.compile(text, regex.IGNORECASE if flags else 0)
    except regex.error as error:
        raise ValueError(f"the pattern is not valid: {error}") from None
    if any(int(group) > pattern.groups for group in _GROUP.findall(name)):
        raise ValueError(f"{name} refers to a group that the pattern does not have")
    if _GROUP.search(name.partition("@")[2]):
        raise ValueError(f"{name} would let a subject choose its own domain; spell the domain out")
    return pattern


def _expand(name: str, match: regex.Match[str]) -> str:
    expanded = _GROUP.sub(lambda group: match[int(group[1])] or "", name)
    if expanded.count("@") != name.count("@"):
        raise NotAuthorized(
            f"the mapfile's {name} takes an @ from {match.string!r}, which may not choose its domain"
        )
    return expanded
