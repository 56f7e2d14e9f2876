import asyncio
import inspect

import pytest
import uvloop

from tests.runner.harness import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run the coroutine tests of this folder on the loop that the container uses."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}

    async def run():
        try:
            await asyncio.wait_for(test(**arguments), 60)
        finally:
            await arguments["site"].clear_up()

    uvloop.run(run())
    return True
