"""Files by name and checksum, seen as the folders that they came from."""

import errno
import json
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gridcondor.classad import ClassAd
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import Tree

SUBMIT_FOLDER = "/gridcontainer-spool"  # Stands in for the folder of a job that came with none.


class Manifest:
    """A name is an absolute path on the client, or is relative to the folder of whichever job asks."""

    def __init__(self, files: Iterable[FileInfo] = ()) -> None:
        self._files: dict[str, FileInfo] = {}
        self._children: dict[str, set[str]] = defaultdict(set)
        self.add(files)

    def add(self, files: Iterable[FileInfo]) -> None:
        for file in files:
            self._files[path := posixpath.normpath(file.name)] = file
            while (name := posixpath.basename(path)) not in ("", ".", ".."):
                self._children[path := posixpath.dirname(path) or "."].add(name)

    def __iter__(self) -> Iterator[FileInfo]:
        return iter(self._files.values())

    def __len__(self) -> int:
        return len(self._files)

    def get(self, name: str) -> FileInfo | None:
        return self._files.get(posixpath.normpath(name))

    def checksums(self) -> set[str]:
        return {file.sha256 for file in self if file.sha256}

    def text(self) -> str:
        return json.dumps(
            [(file.name, file.size, file.sha256, file.executable, file.directory) for file in self]
        )

    @classmethod
    def read(cls, text: str | None) -> "Manifest":
        return cls(FileInfo(*fields) for fields in json.loads(text or "[]"))

    def seen_by(self, job: ClassAd) -> Tree:
        folder = job.get_str("Iwd")
        return _View(
            self._files,
            self._children,
            SUBMIT_FOLDER if f"{folder}/".startswith(f"{SUBMIT_FOLDER}/") else folder,
        )


class _View:
    def __init__(self, files: dict[str, FileInfo], children: dict[str, set[str]], folder: str) -> None:
        self._files, self._children, self._folder = files, children, folder

    def _names_for(self, path: str) -> tuple[str, str]:
        return posixpath.normpath(path), posixpath.relpath(path, self._folder)

    def describe(self, path: str) -> FileInfo:
        names = self._names_for(path)
        if file := self._files.get(names[0]) or self._files.get(names[1]):
            return file
        if any(name in self._children for name in names):
            return FileInfo(path, directory=True)
        raise OSError(errno.ENOENT, "it was not sent with the job", os.path.relpath(path, self._folder))

    def names_in(self, path: str) -> list[str]:
        return list({child for name in self._names_for(path) for child in self._children.get(name, ())})
