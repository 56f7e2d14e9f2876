"""Where a job runs, and which files come and go."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from .._errors import Place, excerpt
from ..submit import url_file_name, without_secrets
from ._attributes import Attribute, Attributes
from ._description import CLIENT, Deletion, Site, Transfer, is_within, scheme_of

_NOTHING = "/dev/null"
_FILE_URL = re.compile(r"(?i)file:(?://(?:localhost)?(?=/))?(/.*)", re.DOTALL)
_ARC_OPTIONS = re.compile(r"(://[^/;]*);[^/]*")
_OF_A_FOLDER_OF_ITS_OWN = ("stagein", "stageout", "input_files", "output_files", "codebases")


def joined(folder: str, path: str) -> str:
    """Not normpath: past a symbolic link, only the system knows where .. leads."""
    return "/" + "/".join(part for part in posixpath.join(folder, path).split("/") if part not in ("", "."))


class Files:
    def __init__(self, job: Attributes, site: Site, own: str, *, arc: bool) -> None:
        """`own` is a folder for this job alone."""
        self._job, self._own = job, own
        given = job.text("directory")
        self.directory = f"{own}/work"
        if given:
            self.directory = joined(site.folder or site.home, given)
        elif site.folder and not arc and not job.has(*_OF_A_FOLDER_OF_ITS_OWN):
            self.directory = site.folder
        self._is_temporary = is_within(self.directory, site.session)
        self._runnable = {self._path(word) for one in job.every("executables") for word in one.words}
        self.stage_in, self.stage_out = list(self._inputs()), list(self._outputs())
        self.streams_to: dict[str, str] = {}
        self.clean_up = tuple(
            Deletion(self._end(word), one.name, one.place)
            for one in job.every("file_clean_up")
            for word in self._names(one)
        )

    def _path(self, text: str) -> str:
        return joined(self.directory, text)

    def _file_at(self, text: str) -> str | None:
        """The path of a file URL."""
        if not (found := _FILE_URL.fullmatch(text)):
            return None
        if "\0" in (path := unquote(found[1], errors="surrogateescape")):
            raise self._job.place.error(f"{excerpt(text)} cannot be a file, since %00 is a NUL")
        return path

    def _end(self, text: str) -> str:
        """A bare path is at the site."""
        if local := self._file_at(text):
            return joined("/", local)
        if scheme_of(text):
            return _ARC_OPTIONS.sub(r"\1", text, 1)
        if text.startswith(CLIENT):  # Globus would write these two to the submitter's terminal.
            return re.sub(rf"^{CLIENT}/+dev/(?=stdout$|stderr$)", CLIENT, text)
        return self._path(text)

    def _far_end(self, text: str) -> str:
        """A bare path, or a file URL, is the submitter's."""
        if local := self._file_at(text):
            return CLIENT + local
        return (
            self._end(text)
            if scheme_of(text) or text.startswith(CLIENT)
            else CLIENT + posixpath.normpath(text)
        )

    def _inside(self, name: str, attribute: Attribute, place: Place) -> str:
        if not name or ".." in name.split("/"):
            raise place.error(f"{attribute.name}: '{excerpt(name)}' is not a name within the job's folder")
        return self._path(name.lstrip("/"))

    @staticmethod
    def _names(attribute: Attribute) -> tuple[str, ...]:
        if "" in attribute.words:
            raise attribute.error("the name of a file is empty")
        return attribute.words

    def _pairs(self, *names: str) -> Iterator[Transfer]:
        for attribute in self._job.every(*names):
            for pair, place in attribute.groups("(SOURCE DESTINATION)"):
                source, destination = map(
                    self._end, self._names(attribute._replace(values=pair, place=place))
                )
                if pair[1].endswith("/") and not pair[0].endswith("/"):
                    destination = f"{destination.rstrip('/')}/{_name_of(source)}"
                yield Transfer(source, destination, attribute.name, place, destination in self._runnable)

    def _inputs(self) -> Iterator[Transfer]:
        yield from self._pairs("file_stage_in", "file_stage_in_shared")
        for attribute in self._job.every("stagein"):
            for source in map(self._far_end, self._names(attribute)):
                destination = self._inside(_name_of(source), attribute, attribute.place)
                yield Transfer(
                    source, destination, attribute.name, attribute.place, destination in self._runnable
                )
        for attribute in self._job.every("input_files"):
            for (name, source, *_), place in attribute.groups('(NAME SOURCE) or (NAME "")', more=True):
                destination = self._inside(name, attribute, place)
                is_size = re.fullmatch(r"[0-9]*|[0-9]+\.[0-9]+", source)  # ARC's SIZE.CHECKSUM
                source = self._far_end(name if is_size else source)
                yield Transfer(source, destination, attribute.name, place, destination in self._runnable)

    def _outputs(self) -> Iterator[Transfer]:
        yield from self._pairs("file_stage_out")
        for attribute in self._job.every("stageout"):
            for name in self._names(attribute):
                destination = self._far_end(name)
                inside = _name_of(destination) if name.startswith("/") or ":" in name else name
                source = self._inside(inside, attribute, attribute.place)
                yield Transfer(source, destination, attribute.name, attribute.place)
        for attribute in self._job.every("output_files"):
            for (name, target, *_), place in attribute.groups('(NAME URL) or (NAME "")', more=True):
                if name.startswith("@"):
                    raise place.error(
                        f"{attribute.name}: a list that the job writes is not read; name a folder"
                    )
                source = self._inside(name, attribute, place)
                yield Transfer(source, self._far_end(target or name.strip("/") or "."), attribute.name, place)

    def needed(self, attribute: Attribute, *, executable: bool = False) -> str:
        """The path of the executable or of stdin, which is staged if it would otherwise not be there."""
        end = self._end(attribute.text)
        path = end if end.startswith("/") else self._inside(_name_of(end), attribute, attribute.place)
        for index, transfer in enumerate(self.stage_in):
            if transfer.destination == path and path == end:
                self.stage_in[index] = transfer._replace(executable=executable or transfer.executable)
                return path
        in_a_folder = any(is_within(path, transfer.destination) for transfer in self.stage_in)
        if path != end and not self._is_temporary:
            path = f"{self._own}/{'executable' if executable else 'stdin'}/{_name_of(end)}"
        if not end.startswith("/"):
            self.stage_in.append(Transfer(end, path, attribute.name, attribute.place, executable))
        elif self._is_temporary and is_within(path, self.directory) and not in_a_folder:
            source = CLIENT + posixpath.relpath(path, self.directory)
            self.stage_in.append(Transfer(source, path, attribute.name, attribute.place, executable))
        return path

    def stdin(self) -> str | None:
        attribute = self._job.one("stdin")
        return self.needed(attribute) if attribute and attribute.text not in ("", _NOTHING) else None

    def stream(self, name: str) -> str | None:
        if not (attribute := self._job.one(name)) or attribute.text in ("", _NOTHING):
            return None
        end = self._end(attribute.text)
        path = end if end.startswith("/") else f"{self._own}/{name}"
        if scheme_of(end):
            self.streams_to[name] = end
        elif end.startswith(CLIENT):
            self.send_back(path, end, attribute)
        elif self._is_temporary and is_within(path, self.directory):
            self.send_back(path, CLIENT + posixpath.relpath(path, self.directory), attribute)
        return path

    def send_back(self, path: str, destination: str, attribute: Attribute) -> None:
        if not any(one.source == path and one.destination.startswith(CLIENT) for one in self.stage_out):
            self.stage_out.append(Transfer(path, destination, attribute.name, attribute.place, optional=True))

    def codebases(self) -> Iterator[Transfer]:
        named = ((one, word) for one in self._job.every("codebases") for word in _listed(one.words))
        for number, (attribute, word) in enumerate(named):
            source = self._far_end(word)
            if scheme_of(source) and source.endswith("/"):
                url = excerpt(without_secrets(source))
                raise attribute.error(f"the classes below {url} cannot be listed; name a jar of them")
            name = re.sub(r"[^\w.-]", "_", _name_of(source), flags=re.ASCII)
            yield Transfer(source, self._path(f"codebase{number}-{name}"), attribute.name, attribute.place)


def _listed(words: Iterable[str]) -> list[str]:
    return [item.strip() for word in words for item in word.split(",") if item.strip()]


def _name_of(end: str) -> str:
    return url_file_name(end) if scheme_of(end) else posixpath.basename(end.removeprefix(CLIENT).rstrip("/"))
