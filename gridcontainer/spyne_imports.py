"""Makes spyne 2.14 importable on Python 3.12 and later. Private.

Its copy of `six` serves `six.moves` through a finder with only the methods that 3.12 removed.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_SIX = "spyne.util.six"


class _Moves:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        six = sys.modules.get(_SIX) if name.startswith(f"{_SIX}.") else None
        if six is None or name not in six._importer.known_modules:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        importer = sys.modules[_SIX]._importer
        if importer in sys.meta_path:  # pytest, for one, calls `find_spec` on all that are there.
            sys.meta_path.remove(importer)
        # Most are the standard library's own modules, which must not be given this spec.
        del sys.modules[module.__name__]
        importer.load_module(module.__name__)


def mend_spyne_imports() -> None:
    """Call before anything imports spyne. This itself imports nothing."""
    if not any(isinstance(finder, _Moves) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Moves())
