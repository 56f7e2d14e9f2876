"""An author's mistake is named with its file and line, when the class is loaded."""

import sys
import textwrap

import pytest

from gridcontainer.home import Home
from gridcontainer.server import Catalogue, Sources
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap.contracts import ContractError

HEAD = """from gridcontainer.authoring import *
import spyne
from spyne import ComplexModel, Integer, Unicode, rpc
"""
PLAIN = "class S(GridService):\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(content, *references):
        file = tmp_path / "s.py"
        file.write_bytes(
            content if isinstance(content, bytes) else (HEAD + textwrap.dedent(content)).encode()
        )
        config = tmp_path / "c.toml"
        config.write_text(f"[container]\nservices = []\nextra_services = {list(references or ['s.py:S'])}")
        return Catalogue.read(Home(config.parent), Settings(config), Sources())

    return load


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("class S(GridService:", 4, "SyntaxError"),
        ("import absent_module", 4, "ModuleNotFoundError: No module named 'absent_module'"),
        ("raise SystemExit(3)", 4, "SystemExit: 3"),
        (PLAIN + " x = State(int)", 5, "State takes a spyne type such as Integer"),
        (PLAIN + " x = State(Integer, default='a')", 5, "the default of x does not fit its type"),
        (PLAIN + " x = Topic(Integer(max_occurs=2))", 5, "a topic's message is one value"),
        (PLAIN + " zoë = ServiceData(Integer)", 5, "must be ASCII"),
        (PLAIN + " x = ServiceData(Integer)\n X = Topic(Integer)", 6, "X is too like x"),
        (PLAIN + " @rpc()\n def Destroy(self): pass", 5, "every service has an operation Destroy already"),
        (PLAIN + " @rpc()\n async def f(self): pass", 5, "must not be async"),
        (PLAIN + " @rpc(Integer)\n def f(self): pass", 4, "has 0 argument(s) but its decorator has 1"),
        (PLAIN + " @rpc(_mtom=True)\n def f(self): pass", 5, "spyne's _mtom would have no effect"),
        (PLAIN + " @rpc(_throws=KeyError)\n def f(self): pass", 5, "_throws takes subclasses of Fault"),
        (PLAIN + " @requires('root')\n def f(self): pass", 5, "the level must be one of read, write"),
        (PLAIN + " @requires('read')\n def helper(self): pass", 5, "helper is not an operation"),
        (PLAIN + " def __init__(self): pass", 5, "in place of __init__"),
        (PLAIN + " def on_create(self, n): pass", 5, "give on_create's parameters their types"),
        (PLAIN + " def on_creat(self): pass", 5, "on_creat is no hook; did you mean on_create?"),
        (
            "class Unavailable(Fault): pass\n" + PLAIN + " @rpc(_throws=Unavailable)\n def f(self): pass",
            6,
            "a name of its own",
        ),
        (
            "class F(Fault): timestamp = Integer\n" + PLAIN + " @rpc(_throws=F)\n def f(self): pass",
            6,
            "a field timestamp",
        ),
        ("class S(GridService, lifespan=5): pass", 4, "a service has no option lifespan"),
        ("class S(GridService, lifetime=0): pass", 4, "lifetime must be a number of seconds above 0"),
        ("class S(GridService, namespace='my things'): pass", 4, "the namespace must be a URI"),
        ("class S(GridService, namespace='urn:gridcontainer:core:1'): pass", 4, "is the container's own"),
    ],
)
def test_in_the_class(load, tmp_path, text, line, cause):
    with pytest.raises(SettingsError) as caught:
        load(text)
    assert str(caught.value).startswith(f"{tmp_path}/s.py:{line}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("references", "cause"),
    [
        (["absent.py:S"], "absent.py: No such file or directory"),
        (["absent.module:S"], "absent.module: No module named 'absent'"),
        (["s.py:T"], "s.py: there is no class T"),
        (["s.py:Plain"], "is not a subclass of gridcontainer.authoring.GridService"),
        (["s.py"], "is not FILE.py:Class or module:Class"),
        (["s.py:S", "s.py:Twin"], "two services would be named SFactory"),
    ],
)
def test_in_the_reference(load, tmp_path, references, cause):
    with pytest.raises(SettingsError, match=r"c\.toml:3: ") as caught:
        load(
            PLAIN + " pass\nclass Plain(spyne.Service): pass\nclass Twin(S): __service_name__ = 'S'",
            *references,
        )
    assert cause in str(caught.value)


def test_services_share_a_namespace_unless_they_disagree(load):
    text = """
        class S(GridService, namespace="urn:x"):
            size = ServiceData(Integer)
        class Child(S):
            colour = ServiceData(Unicode)
        class Rival(S):
            size = ServiceData(Unicode)
    """
    contracts = load(text, "s.py:S", "s.py:Child").contracts()
    (child,) = (one for name, one in contracts.interfaces.items() if name.local == "Child")
    assert [data.name.local for data in child.service_data] == ["size", "colour"]
    with pytest.raises(
        ContractError, match="two services give size different meanings in the namespace urn:x"
    ):
        load(text, "s.py:S", "s.py:Rival").contracts()


def test_a_file_as_windows_saves_it(load):
    text = HEAD + "class S(GridService):\n\t'''Zoë'''\n\n"
    assert "SFactory" in load(text.replace("\n", "\r\n").encode("utf-8-sig")).classes
