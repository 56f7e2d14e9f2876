"""The toolkits, on the WSDL that the container writes for an author's classes."""

import pytest
from lxml import etree

from tests.interop import tools
from tests.interop.test_stubs import test_gsoap, test_java, test_node, test_php, test_zeep  # noqa: F401
from tests.pool import ROOT, Pool

pytestmark = pytest.mark.timeout(900)

CLIENT = """
import example.counter.*;
import java.math.BigInteger;
import javax.xml.ws.BindingProvider;

public class Client {
    static <T> T at(T port, String url) {
        var context = ((BindingProvider) port).getRequestContext();
        context.put(BindingProvider.ENDPOINT_ADDRESS_PROPERTY, url);
        context.put(BindingProvider.USERNAME_PROPERTY, "anyone");
        context.put(BindingProvider.PASSWORD_PROPERTY, System.getenv("TOKEN"));
        return port;
    }

    public static void main(String[] arguments) throws Exception {
        var creation = new CreateCounterRequest();
        creation.setStart(BigInteger.TEN);
        var factory = at(new CounterFactoryService().getCounterFactorySoap(), arguments[0]);
        var counter = at(new CounterService().getCounterSoap(), factory.createCounter(creation).getUrl());
        var request = new AddRequest();
        request.setAmount(BigInteger.valueOf(-6));
        System.out.println(counter.add(request).getAddResult());
        try {
            counter.add(request);
        } catch (BelowZeroFaultMessage refusal) {
            System.out.println("short by " + refusal.getFaultInfo().getShortfall());
        }
    }
}
"""


@pytest.fixture(scope="module")
def authored(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("authored"))
    pool.configure("[container]\nservices = []")
    services = ["examples/counter/counter.py:Counter", "tests/authoring/library.py:Library"]
    yield pool.up(*(f"--service={ROOT / service}" for service in services))
    pool.close()


@pytest.fixture(scope="module")
def saved(authored):
    authored.cli("wsdl", "contracts")
    files = [authored.folder / f"contracts/{name}.wsdl" for name in ("Library", "LibraryFactory")]
    return {
        file: sorted(one.get("name") for one in etree.parse(file).iterfind("{*}portType/{*}operation"))
        for file in files
    }


def test_a_java_client_creates_calls_and_catches_a_declared_fault(authored, tmp_path):
    for name in "Counter", "CounterFactory":
        assert tools.wsimport(f"{authored.url}/services/{name}?wsdl", tmp_path) == ""
    (tmp_path / "Client.java").write_text(CLIENT)
    tools.javac(tmp_path, tools.JAXWS_JARS)
    command = ["java", *tools.QUICK_JVM, "-cp", f"{tmp_path}:{tools.class_path(tools.JAXWS_JARS)}", "Client"]
    environment = tools.direct_environment(TOKEN=authored.token)
    output = tools.run(*command, f"{authored.url}/services/CounterFactory", env=environment)
    assert output.splitlines()[-2:] == ["4", "short by 2"]
