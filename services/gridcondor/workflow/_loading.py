from collections.abc import Callable, Mapping
from pathlib import Path

from gridcondor.common.collecting import without_collecting
from gridcondor.languages.dag import Dag, read_dag
from gridcondor.languages.host import FileFacts, HostError
from gridcondor.local_host import LocalHost


class _OnlyReading(LocalHost):
    """A DAG is read in the container too, where it may reach nothing but through `read`."""

    def __init__(self, read: Callable[[str], bytes], environment: Mapping[str, str]) -> None:
        super().__init__(Path("/"), environment)
        self._read = read

    def read_start(self, path: str, size: int) -> bytes:
        return self._read(path)[:size]

    def run(self, command: str) -> bytes:
        raise HostError("a DAG's configuration cannot run commands")

    def inspect(self, path: str, *, measure: bool = False) -> FileFacts | None:
        try:
            return FileFacts(is_folder=False, size=len(self.read(path)))
        except HostError:
            return None


def load_dag(
    file: str,
    read: Callable[[str], bytes],
    environment: Mapping[str, str],
    knobs: Mapping[str, str],
    rescue_file: str | None,
) -> Dag:
    """`read` raises HostError, and this InputError."""
    with without_collecting():
        return read_dag(file, _OnlyReading(read, environment), knobs=knobs, rescue_file=rescue_file)
