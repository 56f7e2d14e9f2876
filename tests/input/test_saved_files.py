"""Every reader of files, with every way in which people save one."""

import codecs
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from gridcondor.classad import format_ads, parse_ads
from gridcondor.cli.evaluate import _read_ad
from gridcondor.cli.join import _add_settings
from gridcondor.client.source import read_source
from gridcondor.languages.dag import read_dag
from gridcondor.languages.gram import Site, read_request
from gridcondor.local_host import LocalHost
from gridcondor.policy import Policy
from gridcontainer.cli import _values
from gridcontainer.events._topics import parse_topics
from gridcontainer.home import Home
from gridcontainer.messages import wsn
from gridcontainer.queries import BadQuery
from gridcontainer.queries._xpath import XPath
from gridcontainer.security import dialling, pki
from gridcontainer.security._callers import Identity
from gridcontainer.security.jwts._key_sets import read_key_file
from gridcontainer.security.mapfile import Mapfile
from gridcontainer.settings import Settings
from gridcontainer.soap import NotAuthorized
from tests.languages.support import expand
from tests.pki import Grid

PLACE = "déjà vu"

WAYS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "Notepad's Unicode": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "no final newline": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: (text.replace("\n", " \t\n") + "\n\n").encode(),
}


def text_in(path):
    return read_source(LocalHost(), str(path))[1]


def told(read):
    """Its warnings go to the log, as a mapfile's do."""
    for warning in read.warnings:
        logging.warning("%s", warning)
    return read


def submit_file(path):
    (job,) = expand(text_in(path), LocalHost(path.parent), check_files=False).jobs
    return job["Out"]


def included(path):
    return expand(f"include : {path}", LocalHost(path.parent), check_files=False).jobs[0]["Out"]


def items(path):
    text = f"executable = x\noutput = $(b)\nqueue a, b from {path}"
    return [job["Out"] for job in told(expand(text, LocalHost(path.parent), check_files=False)).jobs]


def dag(path, top=None, **options):
    if top:
        (path := path.with_name("top.dag")).write_text(top, "utf-8")
    return told(read_dag(str(path), LocalHost(path.parent), **options))


def request(path):
    site = Site("/session", "/home/ann", "ann", "/home/ann")
    return told(read_request(text_in(path), source="job", site=site)).jobs[0].arguments


def token(path):
    path.rename(path.with_name("token"))
    return Home(path.parent).token()


class Reader(NamedTuple):
    read: Callable[[Path], object]
    text: str  # `·` is a space that may be a tab, and «these» words may be in any case.
    expected: object


SUBMIT = f'# Café\n«executable»·=·x\n«output»·=·{PLACE}\n+Site = "north"\n«queue»\n'
DAG = f'# Café\n«job»·a·a.sub·«dir»·"{PLACE}"\n'
AD = parse_ads(f'Place = "{PLACE}"')
KEY = json.dumps({"kty": "OKP", "crv": "Ed25519", "kid": PLACE, "x": "A" * 43}, ensure_ascii=False)
READERS = {
    "submit file": Reader(submit_file, SUBMIT, PLACE),
    "its include": Reader(included, SUBMIT, PLACE),
    "its items": Reader(items, f"1·{PLACE}\n2,·b\n", [PLACE, "b"]),
    "DAG": Reader(lambda path: dag(path).nodes[0].folder, DAG, PLACE),
    "splice": Reader(lambda path: dag(path, f'SPLICE s "{path}"').nodes[0].folder, DAG, PLACE),
    "DAG's script": Reader(
        lambda path: dag(path).nodes[0].scripts[0].words,
        'JOB a s\n«script pre» a x·"1 2"\n',
        ("x", '"1', '2"'),
    ),
    "rescue file": Reader(
        lambda path: dag(path, "JOB é s", rescue_file=str(path)).nodes[0].done, "# Café\n«done»·é\n", True
    ),
    "DAG's configuration": Reader(
        lambda path: dag(path, f'JOB a s\nCONFIG "{path}"').knobs.max_jobs_idle,
        "# Café\n«dagman_max_jobs_idle»·=·7\n",
        7,
    ),
    "RSL": Reader(request, f'(* Café *)\n&·(«executable»·=·x)\n(«arguments»·=·"{PLACE}")\n', (PLACE,)),
    "GT4 job": Reader(
        request,
        '<?xml·version="1.0" encoding="UTF-8"?>\n<!-- Café -->\n<job>\n'
        f"·<«executable»>x</«executable»>\n·<argument>{PLACE}</argument>\n</job>\n",
        (PLACE,),
    ),
    "ad, long": Reader(
        lambda path: _read_ad(LocalHost(), str(path))["Place"], f'# Café\n«place»·=·"{PLACE}"\n', PLACE
    ),
    **{
        f"ad, {form}": Reader(lambda path: [_read_ad(LocalHost(), str(path))], format_ads(AD, form), AD)
        for form in ("new", "json", "xml")
    },
    "policy": Reader(
        lambda path: Policy(str(path)).expression("PLACE").evaluate(), f'# Café\n«place»·=·"{PLACE}"\n', PLACE
    ),
    "config.toml": Reader(
        lambda path: Settings(path).written["policy"]["file"],
        f'# Café\n[«policy»]\n«file»·=·"{PLACE}"\n',
        PLACE,
    ),
    "mapfile": Reader(
        lambda path: Mapfile(path).user_for(Identity("SSL", f"/CN={PLACE}")),
        f'# Café\n«ssl»·"/CN={PLACE}"·ann\n',
        "ann",
    ),
    "key set": Reader(lambda path: list(read_key_file(path)), f'{{\n"keys":·[{KEY}]\n}}\n', [PLACE]),
    "token": Reader(token, f"{'t' * 40}\n", "t" * 40),
    "call's JSON": Reader(
        lambda path: _values.read_request(str(path)), f'{{\n"text":·"{PLACE}"\n}}\n', {"text": PLACE}
    ),
    "call's XML": Reader(
        lambda path: _values.read_request(str(path)).get("a"),
        f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- Café -->\n<echo·a="{PLACE}"/>\n',
        PLACE,
    ),
}


def typed(text, blank=" ", case=str):
    first, *rest = text.replace("·", blank).split("«")
    return first + "".join(case(word) + after for word, after in (part.split("»") for part in rest))


@pytest.fixture
def path(tmp_path):
    (tmp_path / PLACE).mkdir()
    return tmp_path / PLACE / "mon fichier é"


@pytest.mark.parametrize("name", READERS)
def test_a_file_reads_the_same_however_it_was_saved(name, path):
    read, text, expected = READERS[name]
    variants = {way: save(typed(text)) for way, save in WAYS.items()} | {
        "clean": typed(text).encode(),
        "tabs": typed(text, "\t").encode(),
        "capitals": typed(text, case=str.upper).encode(),
        "a Latin-1 comment": typed(text).encode().replace("Café".encode(), b"Caf\xe9"),
    }
    for way, data in variants.items():
        path.write_bytes(data)
        assert read(path) == expected, way


def with_curly_quotes(text):
    first, *rest = text.split('"')
    return first + "".join("\u201c\u201d"[n % 2] + part for n, part in enumerate(rest))


PASTED = {
    "non-breaking space": lambda text: typed(text, "\u00a0"),
    "curly quote": lambda text: with_curly_quotes(typed(text)),
}


@pytest.mark.parametrize("name", READERS)
def test_a_pasted_character_is_named_unless_it_does_no_harm(name, path, caplog):
    read, text, expected = READERS[name]
    for character, paste in PASTED.items():
        path.write_text(paste(text), "utf-8")
        caplog.clear()
        try:
            with caplog.at_level(logging.WARNING):
                said = character if read(path) == expected else caplog.text
        except Exception as error:
            said = str(error)
        assert character in said


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("GT4 job", "<!-- \u2013 -->\n<job><executable>x</executable><argument>\u2013v</argument></job>"),
        ("RSL", '(* \u2013 *) &(executable = "\u2013")\n(arguments = \u2013v)'),
        ("DAG", 'JOB a "\u2013"\nSCRIPT PRE a x \u2013v'),
        ("mapfile", "# \u2013\nSSL a\u2013b ann"),
    ],
)
def test_a_pasted_character_that_may_be_meant_is_a_warning(name, text, path, caplog):
    path.write_text(text, "utf-8")
    READERS[name].read(path)
    (message,) = caplog.messages
    assert ":2: " in message
    assert "typographic dash" in message


def test_pasted_characters_are_named_in_queries():
    with pytest.raises(BadQuery, match="curly quote"):
        XPath("a = \u201cb c\u201d", {})
    with pytest.raises(wsn.InvalidTopicExpression, match="typographic dash"):
        parse_topics(wsn.Expression("Job\u2013Held", wsn.FULL, ()))


def test_a_declared_encoding_is_believed(path):
    path.write_bytes('<?xml version="1.0" encoding="ISO-8859-2"?><a>Łódź</a>'.encode("iso-8859-2"))
    assert _values.read_request(str(path)).text == "Łódź"


@pytest.mark.parametrize("way", WAYS)
def test_join_adds_to_a_configuration_however_it_was_saved(way, tmp_path):
    (home := Home(tmp_path)).config.write_bytes(WAYS[way]('[log]\nlevel = "é"\n'))
    _add_settings(home, "\n[startd]\ncpus = 2\n")
    assert Settings(home.config).written == {"log": {"level": "é"}, "startd": {"cpus": 2}}


def test_certificates_keys_crls_and_signing_policies(tmp_path):
    grid = Grid(tmp_path)
    good, revoked = grid.user("ann"), grid.user("bob")
    grid.revoke(revoked)
    (authority,) = grid.folder.glob("*.0")
    authority.with_suffix(".signing_policy").write_text(
        "access_id_CA X509 '/O=Test/CN=CA'\npos_rights globus CA:sign\n"
        "cond_subjects globus '/O=Test/OU=Users/*'\n"
    )
    own = grid.file(good)
    clean = {path: f"# Café\n{path.read_text()}" for path in (own, *grid.folder.iterdir())}
    for way in "Notepad's Unicode", "BOM", "Latin-1", "CR", "no final newline":
        for path, text in clean.items():
            path.write_bytes(WAYS[way](text))
        assert pki.read_chain(own) == good.chain
        trust = grid.trust
        assert pki.verify_chain(good.chain, trust).subject.endswith("CN=ann")
        for chain, cause in (revoked.chain, "revoked"), (grid.host().chain, "does not let it issue"):
            with pytest.raises(NotAuthorized, match=cause):
                pki.verify_chain(chain, trust)
        context = dialling.verifying((grid.folder,), (own, own), system_too=False)
        assert context.cert_store_stats()["x509_ca"] == (way != "no final newline")  # Else OpenSSL finds it.
    own.write_bytes(WAYS["Notepad's Unicode"](clean[own]))
    assert pki.Credential.read(own).chain == good.chain


@pytest.mark.slow
def test_accents_in_paths_need_no_locale(pool):
    pool.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    pool.write(f"{PLACE}/entrée", "café")
    paths = f"initialdir = {PLACE}\ninput = entrée\noutput = résultat\nlog = journée"
    pool.write("tâche.sub", f"executable = /bin/cat\n{paths}\nqueue")
    pool.cli("run", "tâche.sub")
    assert (pool.folder / PLACE / "résultat").read_text() == "café"
    assert "Job terminated" in (pool.folder / PLACE / "journée").read_text()
