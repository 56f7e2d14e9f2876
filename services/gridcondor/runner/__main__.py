"""Start the runner process, as `python -I -S __main__.py DIRECTORY` with its first client on stdin."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    # A stand-in package lets the siblings import each other without loading the project or asyncio.
    package = types.ModuleType("runner")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules["runner"] = package
    importlib.import_module("runner.server").main(sys.argv[1])
