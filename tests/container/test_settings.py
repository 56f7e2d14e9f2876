from dataclasses import dataclass, field

import pytest

from gridcontainer.home import Home
from gridcontainer.server._settings import ContainerSettings, wants_tls
from gridcontainer.settings import Settings, SettingsError
from tests.pki import Grid


@dataclass(frozen=True)
class Farm:
    acres: float = 1.0
    animals: dict[str, int] = field(default_factory=dict)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, overrides=None):
        path = tmp_path.joinpath("c.toml").relative_to(tmp_path)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings = Settings(path, overrides)
        tables = settings.table("container", ContainerSettings), settings.table("farm", Farm)
        settings.refuse_unread_tables()
        return tables

    return read


TEXT = '# Zoë\n[container]\nport = 8080\n\n[farm]\nacres = 2\nanimals = { "Zoë" = 3 }\n'


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("latin-1"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("container", "Container").replace("port", "PORT"),
        TEXT.replace("[container]\n", "container."),
    ],
    ids=range(8),
)
def test_files_as_editors_save_them(read, content):
    assert read(content) == (ContainerSettings(port=8080), Farm(2, {"Zoë": 3}))


def test_the_command_line_wins_and_its_errors_name_no_line(read):
    assert read(TEXT, {"container.port": 1})[0].port == 1
    with pytest.raises(SettingsError, match=r"^container\.port: must be from 0 to 65535"):
        read(TEXT, {"container.port": -1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[container\n", "1: Expected ']' at the end of a table declaration"),
        ("[container]\n\nhost = localhost\n", "3: Invalid value, in 'host = localhost'"),
        ("[container]\nport =\xa01\n", r"2: Invalid value, in 'port =\xa01'"),
        ("[container]\nservices = [\n", "2: Invalid value"),
        ("[container]\nport = 1\nport = 2\n", "3: Cannot overwrite a value"),
        ("[container]\nport = 1\nPort = 2\n", "3: Port is given twice"),
        ("[container]\nport = 1\n[Container]\n", "3: Container is given twice"),
        (f"[container]\nport = {'9' * 5000}\n", "2: a value is too long"),
        (f"[container]\nport = {'[' * 5000}\n", "2: a value is too long or too deeply nested"),
        ("\nport = 1\n", "2: port must be inside a table such as [container]"),
        ("# containr\n\n[containr]\n", "3: no deployed service reads [containr]; did you mean container?"),
        (
            "[container]\nforce-soap = true\n",
            "2: [container] has no setting force-soap; did you mean force_soap?",
        ),
        ("[container]\n[container.tls]\n", "2: [container] has no setting tls"),
        ('[container]\n# port = 1\n"port" = "80"\n', "3: container.port must be a whole number, not '80'"),
        ("[container]\nport = true\n", "2: container.port must be a whole number, not True"),
        ('[container]\npublic_url = "http://a/port"\nport = 70000\n', "3: container.port: must be from"),
        ('[container]\npublic_url = "http://a.port.b/"\nport = 70000\n', "3: container.port: must be from"),
        ("[farm]\nanimals = { port = 1 }\n[container]\nport = -1\n", "4: container.port: must be from"),
        ("\ncontainer = { force_soap = true, port = -1 }\n", "2: container.port: must be from"),
        ("container.force_soap = true\ncontainer.port = -1\n", "2: container.port: must be from"),
        ('[container]\nservices = [\n  "Master",\n]\nport = -1\n', "5: container.port: must be from"),
        ('[container]\nservices = "Master"\n', "2: container.services must be a list, each item a string"),
        ('[container]\n\nservices = ["Mister"]\n', "3: container.services: Mister is not among"),
        (
            '[container]\npublic_url = "grid.example"\n',
            "2: container.public_url: must be an http or https URL",
        ),
        ("[container]\nmax_message_bytes = 1024\n", "2: container.max_message_bytes: must be at least"),
        ('[farm]\nanimals = { a = "x" }\n', "2: farm.animals must be a table, each item a whole number"),
        ("[farm]\nacres = nan\n", "2: farm.acres must be a number, not nan"),
    ],
    ids=range(27),
)
def test_a_bad_file_is_told_its_line(read, content, message):
    with pytest.raises(SettingsError) as caught:
        read(content)
    assert str(caught.value).startswith(f"c.toml:{message}")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "2001:db8::1", "127.0.0.1.example", "0"])
def test_a_listener_beyond_loopback_needs_tls(tmp_path, host):
    (path := tmp_path / "c.toml").write_text(text := f'[container]\nhost = "{host}"\n')
    with pytest.raises(SettingsError, match=r"c\.toml:2: container\.host: .* is not a loopback address"):
        wants_tls(Home(tmp_path), Settings(path))
    path.write_text(text + Grid(tmp_path).settings())
    assert wants_tls(Home(tmp_path), Settings(path))


@pytest.mark.parametrize(
    ("host", "address"), [("LocalHost", "127.0.0.1"), ("127.0.0.2", "127.0.0.2"), ("::1", "::1")]
)
def test_a_listener_on_loopback_is_allowed(read, host, address):
    assert read(f'[container]\nhost = "{host}"')[0].address == address
