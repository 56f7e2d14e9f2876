"""How a program of ours is run inside a job: under this container's interpreter."""

import json
import sys

_BOOT = (
    "import json, runpy, sys; sys.path[:] = json.loads(sys.argv.pop(1));"
    " runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def command_for(module: str) -> list[str]:
    """It ignores the job's own PYTHONPATH and the like."""
    return [sys.executable, "-I", "-S", "-B", "-c", _BOOT, json.dumps(list(filter(None, sys.path))), module]
