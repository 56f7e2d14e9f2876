"""Programs and libraries from outside the project, which a user's machine may lack."""

import importlib
import os
import shutil

import pytest


def missing(reason):
    """Skip on a user's machine; fail in CI, where everything is installed."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the Python module {name} is not installed")


def need_program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")
