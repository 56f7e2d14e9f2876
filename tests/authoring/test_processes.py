"""What only a process of its own can show."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gridcontainer
from tests.pool import ROOT, eventually

TICKER = """
    from gridcontainer.authoring import GridService, ServiceData, Topic
    from spyne import Integer, rpc

    class Ticker(GridService):
        value = ServiceData(Integer, default=0)
        ticked = Topic(Integer)

        @rpc(_returns=Integer)
        def tick(self):
            self.value += 1
            self.ticked.publish(self.value)
            return self.value
"""


def test_after_a_kill_the_state_agrees_with_the_answers_and_the_notifications(pool):
    pool.configure(f'[container]\nservices = []\nextra_services = ["{pool.write("t.py", TICKER)}:Ticker"]')
    answers = []

    def keep_ticking():
        with contextlib.suppress(ConnectionError):
            for _ in range(10_000):
                answers.append(ticker.tick())

    with gridcontainer.connect("TickerFactory", home=pool.up().home.path) as factory:
        ticker = factory.create()
        ticks, changes = ticker.subscribe("ticked"), ticker.subscribe("value")
        with ThreadPoolExecutor() as callers:
            for _ in range(4):
                callers.submit(keep_ticking)
            eventually(lambda: len(answers) > 100)
            pool.kill()
        pool.up()
        value = ticker.service_data("value")
        assert value >= max(answers)
        assert [one.value for one in ticks.pull()] == list(range(1, value + 1))
        assert len(changes.pull()) == value


def test_neither_the_plug_in_nor_the_container_loads_what_it_does_not_need():
    program = """
import sys, gridcontainer.testing
assert not {"aiohttp", "lxml", "spyne", "zeep"} & set(sys.modules)
import gridcontainer.server
assert "spyne" not in sys.modules
import spyne
assert all(hasattr(finder, "find_spec") for finder in sys.meta_path)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_tutorial_shows_the_example_whole():
    example = (ROOT / "examples/counter/counter.py").read_text()
    assert len(example.splitlines()) < 30
    assert example in (ROOT / "docs/authoring.md").read_text()
