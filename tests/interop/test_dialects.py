"""Stubs reach the right one of two operations whose elements differ only by case and namespace.

Each program in `dialects/` is given two pull points and a consumer. It subscribes to the first in both
dialects, sends it a one-way message and reads that back, destroys one in each dialect, and then tries again.
"""

import queue
import re
import shutil
from pathlib import Path

import pytest
from lxml import etree

from gridcontainer import Consumer, connect
from tests.interop import tools
from tests.relay import Relay

PROGRAMS = Path(__file__).with_name("dialects")
OGSI = "{http://www.gridforum.org/namespaces/2003/03/OGSI}"
WSN = "{http://docs.oasis-open.org/wsn/b-2}"
LIFETIME = "{http://docs.oasis-open.org/wsrf/rl-2}"
TYPED_FAULTS = ["ResourceUnknownFaultType", "ServiceHasTerminatedFaultType"]


def java(name, generate, jars):
    def build(wsdl, folder):
        generate(wsdl, folder)
        shutil.copy(PROGRAMS / f"{name}.java", folder)
        tools.javac(folder, jars)
        return ["java", *tools.QUICK_JVM, "-cp", f"{folder}:{tools.class_path(jars)}", name]

    return build


def php(wsdl, folder):
    tools.need_php()
    return ["php", PROGRAMS / "dialects.php"]


@pytest.mark.parametrize(
    ("build", "faults"),
    [
        pytest.param(java("JaxWs", tools.wsimport, tools.JAXWS_JARS), TYPED_FAULTS, id="jaxws"),
        pytest.param(java("Axis", tools.wsdl2java, tools.AXIS_JARS), TYPED_FAULTS, id="axis"),
        pytest.param(php, ["ResourceUnknownFault", "fault"], id="php"),
    ],
)
def test_both_dialects_from_one_stub(shared_pool, build, faults, tmp_path):
    received = queue.Queue()
    with Relay(shared_pool.url) as relay, Consumer(lambda one: received.put(one.name)) as consumer:
        factory = connect("PullPointFactory", url=relay.url, token=shared_pool.token)
        first, second = factory.create().url, factory.create().url
        command = build(f"{shared_pool.url}/services/PullPoint?wsdl", tmp_path)
        relay.sent = b""
        environment = tools.direct_environment(GRIDCONTAINER_TOKEN=shared_pool.token)
        output = tools.run(*command, first, second, consumer.url, env=environment)
        assert output.splitlines()[-3:] == ["wsrf-rl:ResourceTermination", *faults], output
        awaited = {"TerminationNotification", "serviceDataValues"}
        while awaited:
            awaited.discard(received.get(timeout=30))
    envelopes = (match[0] for match in re.finditer(rb"(?s)<([\w-]+:Envelope)\b.*?</\1>", relay.sent))
    sent = [etree.fromstring(text).find("{*}Body/*").tag for text in envelopes]
    assert [tag for tag in sent if tag != f"{WSN}GetMessages"] == [  # Axis asks until its Notify has arrived.
        *(f"{WSN}Subscribe", f"{OGSI}subscribe", f"{WSN}Notify"),
        *(f"{OGSI}destroy", f"{LIFETIME}Destroy", f"{LIFETIME}Destroy", f"{OGSI}destroy"),
    ]
