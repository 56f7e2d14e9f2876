"""What can be checked of the manual without running it."""

import importlib
import json
import re
import tomllib
from dataclasses import fields
from functools import cache

import click
import pytest
from lxml import etree

from gridcondor.languages.dag import read_dag
from gridcondor.languages.gram import Site, read_request
from gridcondor.local_host import LocalHost
from gridcondor.policy import Policy
from gridcontainer.cli import main
from gridcontainer.security.mapfile import Mapfile
from gridcontainer.settings import Settings
from gridcontainer.soap._names import _USUAL_PREFIXES
from gridcontainer.soap.contracts import Contracts
from tests.docs import reference
from tests.docs.elsewhere import ELSEWHERE
from tests.docs.pages import RUNNABLE, blocks_in, manual, names_in
from tests.languages.support import expand
from tests.pool import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PUBLIC_KEY = {"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": "A" * 43}
TABLES = PROJECT["entry-points"]["gridcontainer.settings"]


def settings_class(table):
    module, name = TABLES[table].split(":")
    return getattr(importlib.import_module(module), name)


def read_toml(path):
    def stand_in(found):
        """Settings are checked by opening the files that they name."""
        file = path.parent / found[1]
        if file.suffix == ".d":
            file.mkdir(0o700, exist_ok=True)
            (file / "POOL").write_text("a signing key of the test's own, which signs nothing")
            (file / "POOL").chmod(0o600)
        else:
            file.write_text(json.dumps({"keys": [PUBLIC_KEY]}) if file.suffix == ".jwks" else "# Empty.")
        return f'"{file}"'

    path.write_text(re.sub(r'"/etc/(?:[^"]*/)?([^"/]+)"', stand_in, path.read_text()))
    tables = tomllib.loads(path.read_text())
    if "project" in tables:
        assert all(group.startswith("gridcontainer.") for group in tables["project"]["entry-points"])
    else:
        for table in tables:
            Settings(path).table(table, settings_class(table))


def read_submit_file(path):
    (path.parent / "urls.txt").write_text("one\n")
    submission = expand(path.read_text(), LocalHost(path.parent), check_files=False)
    assert submission.jobs
    assert submission.warnings == []


def read_rsl(path):
    site = Site("/session", "/home/ada", "ada", str(path.parent))
    request = read_request(path.read_text(), source="job.rsl", site=site, variables={"PORT": "8000"})
    assert not request.warnings


def read_xml(path):
    prefixes = " ".join(
        f'xmlns:{prefix}="{uri}"' for uri, prefix in _USUAL_PREFIXES.items() if prefix != "xml"
    )
    Contracts().validate(etree.fromstring(f"<all {prefixes}>{path.read_text()}</all>")[0])


def read_mapfile(path):
    (path.parent / "mapfile.d").mkdir(exist_ok=True)
    Mapfile(path)


READERS = {
    "toml": read_toml,
    "submit": read_submit_file,
    "rsl": read_rsl,
    "xml": read_xml,
    "mapfile": read_mapfile,
    "dag": lambda path: read_dag(str(path), LocalHost(path.parent)),
    "policy": lambda path: Policy(str(path)),  # test_from_htcondor.py starts a container with them.
    "json": lambda path: json.loads(path.read_text()),
}
# Drawings and messages; HTCondor's configuration, which the deployment's test gives to it; Prometheus's.
ONLY_SHOWN = ("text", "conf", "yaml")


def test_every_block_has_a_language_that_is_run_or_read():
    known = {*RUNNABLE, *READERS, *ONLY_SHOWN}
    assert [one.place for page in manual().values() for one in page.blocks if one.language not in known] == []
    assert [page.name for page in manual().values() if "```" in page.prose] == []
    assert [
        one.place for one in blocks_in(*ONLY_SHOWN) if re.search(r"(?m)^(\$ |gridcontainer )", one.text)
    ] == []


def test_the_blocks_that_others_run_exist_and_are_read_from_their_pages():
    for name, start, file in ELSEWHERE:
        assert any(block.text.startswith(start) for block in manual()[name].blocks)
        assert f"{name}.md" in (ROOT / file).read_text()


@pytest.mark.parametrize("language", READERS)
def test_the_files_that_are_shown_are_accepted(language, tmp_path):
    assert blocks_in(language)
    for block in blocks_in(language):
        print(block.place)
        (path := tmp_path / "shown").write_text(block.text)
        READERS[language](path)


def test_a_table_of_settings_names_real_ones():
    for page in manual().values():
        for header, rows in page.tables():
            if found := re.fullmatch(r"`\[(\w+)\]`", header[0]):
                named = {name.split(".")[0] for row in rows for name in names_in(row[0])}
                assert named <= {field.name for field in fields(settings_class(found[1]))}, page.name


def test_the_configuration_page_lists_every_table():
    assert set(re.findall(r"\[`\[(\w+)\]`\]", manual()["configuration"].prose)) == set(TABLES)


@cache
def verbs(group=main):
    context = click.Context(group)
    return {name: group.get_command(context, name) for name in group.list_commands(context)}


def options_of(command):
    return {"--help", *(name for one in command.params for name in (*one.opts, *one.secondary_opts))}


def mistake_in(words):
    command = main
    for before, word in zip(["", *words], words, strict=False):
        if re.fullmatch(r"-[a-z]|--[a-z-]+", word):
            if word not in options_of(command):
                return f"{command.name} has no option {word}"
        elif isinstance(command, click.Group) and re.fullmatch("[a-z]+", word) and before != "--url":
            if word not in verbs(command):
                return f"{command.name} has no verb {word}"
            command = verbs(command)[word]
    return None


def test_each_command_in_the_prose_has_a_real_verb_and_options():
    mistakes = []
    for page in manual().values():
        for place, span in page.spans():
            first, *rest = words = re.sub(r"(?<!\S)\[|\]", "", span).split() or [""]
            if first == "gridcontainer" and "://" not in span:  # With a URL, it is a grid_resource.
                mistakes.append((place, mistake_in(rest)))
            elif first in verbs():
                mistakes.append((place, mistake_in(words)))
    assert [one for one in mistakes if one[1]] == []


def test_the_commands_page_has_every_verb_and_no_other_option():
    spans = [span for _, span in manual()["command"].spans()]
    assert set(verbs()) - {span.split()[0] for span in spans} == set()
    real = options_of(main).union(*map(options_of, verbs().values()))
    assert {span.split()[0] for span in spans if span.startswith("--")} - real == set()


def test_the_files_modules_and_extras_that_are_named_exist():
    absent = []
    for page in manual().values():
        for place, span in page.spans():
            paths = re.findall(r"(?<![\w/.])(?:benchmarks|examples|services|tests|wsdl|\.ci)/[\w./-]*", span)
            for name in re.findall(r"-m ((?:benchmarks|tests)\S*)", span):
                path = name.replace(".", "/")
                paths.append(f"{path}/__main__.py" if (ROOT / path).is_dir() else f"{path}.py")
            absent += [(place, path) for path in paths if "*" not in span and not (ROOT / path).exists()]
            extras = re.findall(r"gridcontainer\[(\w+)\]", span)
            absent += [(place, name) for name in extras if name not in PROJECT["optional-dependencies"]]
    assert absent == []


def test_every_link_leads_somewhere():
    anchors, broken = {page.path: page.anchors() for page in manual().values()}, []
    for page in manual().values():
        for link in re.finditer(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.prose):
            target = (page.path.parent / link[1]).resolve() if link[1] else page.path
            if not target.exists() or (link[2] and link[2] not in anchors.get(target, ())):
                broken.append(f"{page.place(link.start())} {link[0]}")
    assert broken == []


def test_the_readme_lists_every_page():
    ((_, rows),) = manual()["README"].tables()
    listed = [name for row in rows for name in re.findall(r"docs/([\w-]+)\.md", row[0])]
    assert sorted(listed) == sorted(set(manual()) - {"README"})


def test_the_service_reference_is_current_and_whole():
    made = reference.Reference()
    is_current = made.page() == reference.PAGE.read_text()
    assert is_current, "wsdl/ has changed: run `python -m tests.docs.reference`"
    interfaces = made.contracts.interfaces.values()
    parts = [part for one in interfaces for part in (one, *one.operations, *one.service_data)]
    assert [str(part.name) for part in parts if not part.documentation] == []
