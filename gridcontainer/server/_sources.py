"""Loading a service from `FILE.py:Class` or `package.module:Class`, and again when its files change."""

import contextlib
import importlib
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from gridcontainer.hosting import Service
from gridcontainer.settings import BadSetting, SettingsError

Stamps: TypeAlias = dict[Path, tuple[int, int, int] | None]

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_OWN_PACKAGES = ("gridcontainer", "gridcondor")


def stamps_of(files: Iterable[Path]) -> Stamps:
    stamps: Stamps = {}
    for file in files:
        try:
            status = file.stat()
            stamps[file] = (status.st_mtime_ns, status.st_size, status.st_ino)
        except OSError:
            stamps[file] = None
    return stamps


def deployable(loaded: object) -> type[Service]:
    if isinstance(loaded, type) and issubclass(loaded, Service):
        return loaded
    from gridcontainer.authored import factory_of

    return factory_of(loaded)


@dataclass
class _Script:
    module: ModuleType
    helpers: set[str]  # The modules that it imported from its own folder.
    stamps: Stamps


class Sources:
    def __init__(self) -> None:
        self._scripts: dict[Path, _Script] = {}
        self._tried: Stamps = {}  # Every file as it was last read, whether or not it loaded.
        self.scripted: set[str] = set()  # The names of the services that have come from files.
        self.given: dict[str, type[Service]] = {}  # By whoever runs the container in their own process.

    def changed(self) -> bool:
        return stamps_of(self._tried) != self._tried

    def load(self, references: Iterable[str], folder: Path) -> list[type[Service]]:
        """A file that has not changed since it was last loaded gives the same classes."""
        self._tried = stamps_of(self._tried)
        stale = [file for file, one in self._scripts.items() if stamps_of(one.stamps) != one.stamps]
        # A helper is imported once, by whichever file came first, so its change concerns them all.
        for file in list(self._scripts) if any(self._scripts[one].helpers for one in stale) else stale:
            for name in self._scripts.pop(file).helpers:
                sys.modules.pop(name, None)
        return [*(self._load(reference, folder) for reference in references), *self.given.values()]

    def _load(self, reference: str, folder: Path) -> type[Service]:
        source, _, name = reference.rpartition(":")
        file = (folder / source).resolve() if source.endswith(".py") else None
        try:
            module = self._script(file) if file else importlib.import_module(source)
            if not hasattr(module, name):
                raise LookupError(f"there is no class {name}")
            service = deployable(getattr(module, name))
        except SettingsError:
            raise
        except (Exception, SystemExit) as error:
            raise self._explained(error, file or source) from None
        if file:
            self.scripted.add(service.__name__)
        return service

    def _script(self, file: Path) -> ModuleType:
        if file not in self._scripts:
            stamps = stamps_of([file])  # Before reading it, so that no later save is missed.
            self._tried |= stamps
            module = ModuleType(f"{file.stem}@{file.parent}".replace(".", "_"))
            module.__file__ = str(file)
            sys.modules[module.__name__] = module  # Dataclasses look for it there.
            with self._importing_from(file.parent) as helpers:
                exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
            self._scripts[file] = _Script(module, set(helpers), stamps | stamps_of(helpers.values()))
        return self._scripts[file].module

    @contextlib.contextmanager
    def _importing_from(self, folder: Path) -> Iterator[dict[str, Path]]:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that nothing there hides a module of the container's.
        importlib.invalidate_caches()
        helpers: dict[str, Path] = {}
        # Cached bytecode goes by whole seconds, and would hide a quick second save.
        before, no_bytecode, sys.dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode, True
        failed = True
        try:
            yield helpers
            failed = False
        finally:
            sys.dont_write_bytecode = no_bytecode
            for name in set(sys.modules) - before:
                file = Path(getattr(sys.modules[name], "__file__", None) or "/")
                if _is_authors(file) and file.is_relative_to(folder) and not name.startswith(_OWN_PACKAGES):
                    helpers[name] = file
                    self._tried |= stamps_of([file])
                    if failed:
                        del sys.modules[name]

    def _explained(self, error: BaseException, source: Path | str) -> Exception:
        """The innermost line of the author's, if there is one. Otherwise the reference is at fault."""
        frames = [(Path(one.filename), one.lineno) for one in traceback.extract_tb(error.__traceback__)]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):
            frames.append((Path(error.filename or source), error.lineno or 1))
            cause = f"{type(error).__name__}: {error.msg}"
        ours = Path(__file__).parent.parent
        if theirs := [one for one in frames if _is_authors(one[0]) and not one[0].is_relative_to(ours)]:
            self._tried = stamps_of(file for file, _ in theirs) | self._tried
            return SettingsError(f"{theirs[-1][0]}:{theirs[-1][1]}: {cause}")
        return BadSetting("extra_services", f"{source}: {getattr(error, 'strerror', None) or error}")


def _is_authors(file: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & {*file.parts} or file.is_relative_to(_STANDARD_LIBRARY)
    return file.is_absolute() and not installed
