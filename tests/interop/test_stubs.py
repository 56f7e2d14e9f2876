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


def test_zeep(saved, caplog):
    for file, operations in saved.items():
        with warnings.catch_warnings(action="error"), caplog.at_level(logging.WARNING):
            assert sorted(name for name, _ in zeep.Client(str(file)).service) == operations
    assert caplog.records == []


# What `wsimport` and `WSDL2Java` do for a file. One JVM does it for all, since it starts slowly.
DRIVER = "class Driver { public static void main(String[] all) throws Exception { for (var file : all) {%s}}}"
WSIMPORT = """
    new com.sun.tools.ws.wscompile.WsimportTool(System.out)
        .run(new String[] {"-quiet", "-Xnocompile", "-d", ".", file});
"""
WSDL2JAVA = """
    var emitter = new org.apache.axis.wsdl.toJava.Emitter();
    emitter.setNowrap(true);
    emitter.setAllWanted(true);
    emitter.run(file);
"""


@pytest.mark.parametrize(
    ("generate", "generator", "jars"),
    [(WSIMPORT, ["jaxws-tools"], tools.JAXWS_JARS), (WSDL2JAVA, tools.AXIS_JARS, tools.AXIS_JARS)],
    ids=["jaxws", "axis"],
)
def test_java(saved, generate, generator, jars, tmp_path):
    """In one source tree, as in a program that calls several services."""
    (driver := tmp_path / "Driver.java").write_text(DRIVER % generate)
    java = ["java", *tools.QUICK_JVM, "-cp", tools.class_path(generator)]
    assert tools.run(*java, driver, *saved, cwd=tmp_path) == ""
    driver.unlink()
    tools.javac(tmp_path, jars)
    port_types = {etree.parse(file).find("{*}portType").get("name") for file in saved}
    assert {file.stem for file in tmp_path.rglob("*PortType.class")} == port_types


def test_gsoap(saved, tmp_path):
    """In one header, since compiling the types that all share takes ten seconds each time."""
    tools.need_gsoap()
    output = tools.run("wsdl2h", "-o", "service.h", *saved, cwd=tmp_path)
    output += tools.run(
        "soapcpp2", "-j", "-C", "-L", "-x", "-I/usr/share/gsoap/import", "service.h", cwd=tmp_path
    )
    # wsimport needs that element, and wsdl2h remarks on any that it does not know.
    assert re.findall(r"(?i).*(?:warning|error).*", output) == [
        "Warning: unexpected element 'jaxws:bindings' at level 1 is skipped (safe to ignore)"
    ] * len(saved)
    proxies = sorted(tmp_path.glob("*Proxy.cpp"))
    methods = set(re.findall(r"Proxy::send_(\w+?)_*\(", "".join(proxy.read_text() for proxy in proxies)))
    assert methods == {name for operations in saved.values() for name in operations}
    included = (word for proxy in proxies for word in ("-include", proxy))
    assert tools.run("g++", "-fsyntax-only", *included, "soapC.cpp", cwd=tmp_path) == ""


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
        for (const file of process.argv.slice(1)) {
            const client = await (await import('soap')).createClientAsync(file);
            const [service] = Object.values(client.describe());
            console.log(JSON.stringify(Object.keys(Object.values(service)[0]).sort()));
        }
    """
    output = tools.run("node", "--input-type=module", "-e", program, *saved, cwd=node_modules.parent)
    assert list(map(json.loads, output.splitlines())) == list(saved.values())
