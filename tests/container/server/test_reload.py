"""New settings and new code, in a container that is up."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import gridcontainer
from gridcontainer.messages.core import ListDeployments
from tests.authoring.support import fault
from tests.container.cli.test_lifecycle import verb
from tests.container.wire import ECHO, SERVICES
from tests.pool import ROOT, eventually

COUNTER = ROOT / "examples/counter/counter.py"


def reload(pool, toml, expect=0):
    pool.configure(toml)
    result = verb(pool, "master", "reload", "--json", expect=expect)
    return (
        {key: names for key, names in json.loads(result.stdout).items() if names}
        if not expect
        else result.stderr
    )


def test_a_configuration_takes_effect_whole_or_not_at_all(own):
    pool = own.pool
    config = pool.home.config
    pool.up("--host", "localhost")
    path = own.counter(start=3).handles[0].split("/", 3)[3]
    assert verb(pool, "master", "reload").stdout == "Nothing has changed.\n"

    public = '[container]\npublic_url = "https://grid.example"\n'
    for toml, refusal in [
        (public + "port = eighty", f"{config}:3: Invalid value"),
        (public + "services = []\n[notification]\nkeep_events = 1", f"{config}:5: notification.keep_events"),
        (public + 'services = ["Club"]\n[startd]', f"{config}:4: no deployed service reads [startd]"),
        (public + 'services = ["Collector", "Startd"]\n[startd]\ncpus = 0', f"{config}:5: startd.cpus"),
        (public + 'services = ["Unfinished"]', "Unfinished does not implement"),
        (
            public + 'services = []\nextra_services = ["gone.py:S"]',
            f"{config}:4: {config.parent}/gone.py: No such",
        ),
    ]:
        assert reload(pool, toml, expect=2).startswith(refusal)
        assert (own.exists(path), own.exists("Collector")) == (True, False)
        assert b"grid.example" not in own.http("GET", "/services/Master?wsdl").body

    toml = (
        public
        + 'port = 1\nhost = "::1"\nservices = ["Club", "Collector"]\n[notification]\ndeny = ["0.0.0.0/0"]'
    )
    assert reload(pool, toml) == {
        "changed": [
            "container.public_url",
            "container.services",
            "container.max_message_bytes",
            "notification.deny",
        ],
        "added": ["Collector"],
        "removed": ["CounterFactory", "Shelf"],
        "pending": ["container.port"],  # The host is still the command line's.
    }
    assert (own.exists(path), own.exists("Collector")) == (False, True)
    assert b"https://grid.example/services/Master" in own.http("GET", "/services/Master?wsdl").body
    consumer = f"<wsnt:ConsumerReference><wsa:Address>{pool.url}/sink</wsa:Address></wsnt:ConsumerReference>"
    assert (
        "do not permit 127.0.0.1" in own.send(f"<wsnt:Subscribe>{consumer}</wsnt:Subscribe>", "Club").reason
    )
    large = ECHO.replace("hello", "x" * 9_000_000)
    assert "has no service" in own.send(large).reason

    assert reload(pool, SERVICES)["added"] == ["CounterFactory", "Shelf"]
    assert own.send("<s:increment><s:by>1</s:by></s:increment>", path).texts("value") == ["4"]
    assert "past the limit of 8,388,608 bytes" in own.send(large).reason


@pytest.fixture
def edit(pool):
    """Saves as editors do, by moving a new file into place."""

    def edit(name, old, new):
        file = pool.folder / name
        assert old in file.read_text()
        pool.write("draft", file.read_text().replace(old, new)).replace(file)

    return edit


def test_a_service_is_served_while_it_is_written(pool, edit):
    def last_error():
        return pool.client.call("Master", ListDeployments()).services[-1].last_error

    pool.configure("[container]\nservices = []")
    file = shutil.copy(COUNTER, pool.folder)
    helper = pool.write("rules.py", "FACTOR = 1\n")
    edit("counter.py", "from gridcontainer", "import spyne, rules\nfrom gridcontainer")
    assert "there is no file to watch" in verb(pool, "up", "--reload", expect=2).stderr
    pool.up("--service", "counter.py:Counter", "--reload")
    counter = gridcontainer.connect("CounterFactory", home=pool.home.path).create(5)

    twice = "    @rpc(_returns=Integer)\n    def scaled(self):\n        return self.value * rules.FACTOR\n\n"
    edit("counter.py", "    @rpc(Integer(ge=0))\n", twice + "    @rpc(Integer(ge=0))\n")
    eventually(lambda: hasattr(counter, "scaled"))
    assert counter.scaled() == 5

    edit("rules.py", "1", "1 +")
    assert eventually(last_error) == f"{helper}:1: SyntaxError: invalid syntax"
    edit("rules.py", "1 +", "2")
    eventually(lambda: last_error() is None)
    assert counter.scaled() == 10

    edit("counter.py", "Integer, default=0", "Integer(le=4), default=0")
    eventually(lambda: pool.home.log.read_text().count("the old code is still serving") == 2)
    assert last_error().startswith(f"{file}:10: in the stored Counter/")
    assert counter.add(1) == 6
    with fault("BelowZero"):
        counter.add(-7)
    assert (
        f"{helper}:1: SyntaxError: invalid syntax; the old code is still serving" in pool.home.log.read_text()
    )
    counter.close()


def test_an_entry_point_deploys_a_class_whose_hung_call_does_not_keep_the_process(pool):
    pool.write("site/oven-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: oven\nVersion: 1\n")
    pool.write("site/oven-1.dist-info/entry_points.txt", "[gridcontainer.services]\nOven = oven:Oven\n")
    source = f"""
        import pathlib, threading
        from spyne import rpc
        from gridcontainer.authoring import GridService

        class Oven(GridService):
            @rpc()
            def bake(self):
                pathlib.Path("{pool.folder}/baking").touch()
                threading.Event().wait()
    """
    pool.write("site/oven.py", source)
    pool.environment["PYTHONPATH"] = str(pool.folder / "site")
    pool.configure('[container]\nservices = ["Oven"]')
    with (
        gridcontainer.connect("OvenFactory", home=pool.up().home.path) as ovens,
        ThreadPoolExecutor() as caller,
    ):
        call = caller.submit(ovens.create().bake)
        eventually((pool.folder / "baking").exists)
        assert verb(pool, "down").stdout == "Stopped.\n"
        with fault("Unavailable", "the container is stopping"):
            call.result()
