"""Every toolkit reads every WSDL without complaint, from the saved copy and with the container gone."""

import json
import logging
import re
import warnings

import pytest
import zeep
from lxml import etree

from tests.interop import tools
from tests.pool import Pool

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The names of the operations in each WSDL file."""
    pool = Pool(tmp_path_factory.mktemp("saved"))
    try:
        pool.up().cli("wsdl", "contracts")
    finally:
        pool.close()
    files = sorted((pool.folder / "contracts").glob("*.wsdl"))
    assert {"Scheduler", "Registry", "Shadow"} <= {file.stem for file in files}
    # A private Scheduler's differs from the pool's only in its address.
    files = {etree.parse(file).find("{*}portType").get("name"): file for file in files}.values()
    return {
        file: sorted(
            operation.get("name") for operation in etree.parse(file).iterfind("{*}portType/{*}operation")
        )
        for file in files
    }


def covering(saved):
    """For the slow toolkits: all but those, such as most factories, that a larger one has whole."""

    def requests(file):
        return {part.get("element") for part in etree.parse(file).iterfind("{*}message/{*}part")}

    kept = {}
    for file in sorted(saved, key=lambda file: -len(saved[file])):
        if not any(requests(file) <= other for other in kept.values()):
            kept[file] = requests(file)
    return kept


def test_zeep(saved, caplog):
    for file, operations in saved.items():
        with warnings.catch_warnings(action="error"), caplog.at_level(logging.WARNING):
            assert sorted(name for name, _ in zeep.Client(str(file)).service) == operations
    assert caplog.records == []


@pytest.mark.parametrize(
    ("generate", "jars"),
    [(tools.wsimport, tools.JAXWS_JARS), (tools.wsdl2java, tools.AXIS_JARS)],
    ids=["jaxws", "axis"],
)
def test_java(saved, generate, jars, tmp_path):
    """In one source tree, as in a program that calls several services."""
    for file in (saved := covering(saved)):
        assert generate(file, tmp_path) == "", file.name
    tools.javac(tmp_path, jars)
    port_types = {etree.parse(file).find("{*}portType").get("name") for file in saved}
    assert {file.stem for file in tmp_path.rglob("*PortType.class")} == port_types


def test_gsoap(saved, tmp_path):
    tools.need_gsoap()
    for file in covering(saved):
        (folder := tmp_path / file.stem).mkdir()
        output = tools.run("wsdl2h", "-o", "service.h", file, cwd=folder)
        output += tools.run(
            "soapcpp2", "-j", "-C", "-L", "-x", "-I/usr/share/gsoap/import", "service.h", cwd=folder
        )
        # wsimport needs that element, and wsdl2h remarks on any that it does not know.
        assert re.findall(r"(?i).*(?:warning|error).*", output) == [
            "Warning: unexpected element 'jaxws:bindings' at level 1 is skipped (safe to ignore)"
        ], file.name
        (proxy,) = folder.glob("*Proxy.cpp")
        assert tools.run("g++", "-fsyntax-only", "-include", "soapC.cpp", proxy, cwd=folder) == ""


def test_php(saved):
    tools.need_php()
    program = (
        "echo json_encode((new SoapClient($argv[1], ['cache_wsdl' => WSDL_CACHE_NONE]))->__getFunctions());"
    )
    for file, operations in saved.items():
        functions = json.loads(tools.run("php", "-d", "display_errors=1", "-r", program, file))
        assert sorted(re.search(r"(\w+)\(", function)[1] for function in functions) == operations
        assert len({name.lower() for name in operations}) == len(operations), "PHP ignores case"


def test_node(saved, node_modules):
    program = """
        const client = await (await import('soap')).createClientAsync(process.argv[1]);
        const [service] = Object.values(client.describe());
        console.log(JSON.stringify(Object.keys(Object.values(service)[0])));
    """
    for file, operations in saved.items():
        output = tools.run("node", "--input-type=module", "-e", program, file, cwd=node_modules.parent)
        assert sorted(json.loads(output)) == operations
