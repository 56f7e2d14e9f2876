"""Each target reads any bytes. It returns whether they were taken, and raises only for a fault of ours."""

import atexit
import contextlib
import functools
import json
import re
import tempfile
from pathlib import Path
from unittest import mock

from gridcondor import policy as policy_module
from gridcondor.classad import (
    ClassAd,
    ClassAdSyntaxError,
    format_ads,
    from_json_object,
    parse_ads,
    parse_again,
    parse_expr,
    to_json_object,
    unparse,
)
from gridcondor.languages import InputError, decode_text
from gridcondor.languages.dag import NodeReport, NodeState, dot_text, read_dag, rescue_text, status_text
from gridcondor.languages.gram import Site, impossible_transfers, job_ads, read_request, understood
from gridcondor.languages.host import FileFacts, HostError
from gridcondor.languages.submit import (
    complete_job_ad,
    expand_submit,
    needs_of,
    substitute_match,
    unsupported_features,
)
from gridcondor.messages.common import Ad
from gridcontainer import plugins
from gridcontainer.events._topics import DIALECTS, parse_topics, spell_topic
from gridcontainer.messages import wsn
from gridcontainer.queries import BadQuery
from gridcontainer.queries._xpath import XPath
from gridcontainer.security._callers import Identity
from gridcontainer.security.mapfile import Mapfile
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import AnyElement, NotAuthorized, QName, decode
from gridinput.limits import already_accepted
from tests.classad.generator import MY, TARGET
from tests.fuzz.chirp import converse

# So that the time goes on many inputs, and not on one that is large and right.
LOW_LIMITS = {"submit_jobs": 50, "dag_nodes": 500, "classad_steps": 20_000, "expanded_characters": 2_000_000}
NEXT_FILE = b"\f"

_LONGEST_MESSAGE = 10_000
_MY, _TARGET = parse_ads(MY + TARGET)
_SITE = Site("/state/7f", "/home/ann", "ann", "/home/ann/here")
_OPEN_OTHER_FILES = ("idtokens", "logins", "policy")

TARGETS = {}


def _check_refusal(error, data):
    assert 0 < len(str(error)) < _LONGEST_MESSAGE + len(data) // 2
    assert getattr(error, "line", 1) >= 1


def target(*refusals):
    def enter(read):
        @functools.wraps(read)
        def checked(data):
            try:
                read(data)
            except refusals as error:
                _check_refusal(error, data)
                return False
            return True

        TARGETS[read.__name__.replace("_", "-")] = checked
        return checked

    return enter


@contextlib.contextmanager
def our_own_text():
    """What we wrote ourselves is never the user's mistake."""
    try:
        with already_accepted():
            yield
    except (ClassAdSyntaxError, InputError) as error:
        raise AssertionError(f"what was written cannot be read: {error}") from error


class Files:
    """A host with no disk. The input holds several files, and the last digit in a name chooses among them."""

    cwd = "/work"

    def __init__(self, data):
        self.files = data.split(NEXT_FILE)

    def read(self, path):
        number = int((re.findall("[0-9]", path) or "0")[-1])
        if number >= len(self.files):
            raise HostError("No such file or directory")
        return self.files[number]

    run = read

    def read_start(self, path, size):
        return self.read(path)[:size]

    def read_stdin(self):
        return self.files[-1]

    def environment(self):
        return {"HOME": "/home/ann", "ODD": "a 'b' \"c\";\n\udcff"}

    def glob(self, pattern):
        return ["a.in", "b c.in", "d/"]

    def inspect(self, path, *, measure=False):
        return None if "9" in path else FileFacts("." not in path, 1000)

    def now(self):
        return 1.7e9


def _text(data):
    return data.decode(errors="surrogateescape")


def _travels(ad):
    """To the store and back, and through a reply in each of its forms."""
    with our_own_text():
        assert from_json_object(json.loads(json.dumps(to_json_object(ad), allow_nan=False))) == ad
        assert decode(AnyElement.of(Ad(text=ad)).element(), Ad).text == ad
        decode(AnyElement.of(Ad.typed(ad)).element(), Ad).parsed()


@target(ClassAdSyntaxError)
def classad(data):
    expr = parse_expr(_text(data), old_syntax=len(data) % 2 == 1)
    value = expr.evaluate(_MY, _TARGET)
    expr.target_references(_MY), expr.conjuncts()
    with our_own_text():
        assert parse_again(str(expr)) == expr
        assert parse_expr(unparse(expr, old_syntax=True), old_syntax=True) == expr
        parse_again(unparse(value))
    _travels(ClassAd({"Given": expr, "Value": value}))


@target(ClassAdSyntaxError)
def ads(data):
    read = parse_ads(_text(data))
    for ad in read:
        for name in ad:
            ad.evaluate(name, _TARGET)
        _travels(ad)
    for form in "long", "new", "json", "xml":
        if full := [ad for ad in read if ad]:
            with our_own_text():
                again = parse_ads(written := format_ads(full, form).encode().decode())
            # XML has no way to spell a control character in a name.
            assert again == full or (form == "xml" and "\ufffd" in written), form


def _goes_on(job):
    """What the Scheduler does with it next."""
    needs_of(job), unsupported_features(job)
    with contextlib.suppress(InputError):
        complete_job_ad(job)
    with contextlib.suppress(ValueError):
        substitute_match(job, _TARGET)
    _travels(job)


@target(InputError)
def submit(data):
    host = Files(data)
    text = decode_text(host.files[0], "job.sub")
    for job in expand_submit(text, source="job.sub", host=host, owner="ann").jobs[:2]:
        _goes_on(job)


@target(SettingsError)
def policy(data):
    with mock.patch.object(policy_module, "LocalHost", return_value=Files(data)):
        read = policy_module.Policy("/policy")
    for name in list(read.knobs)[:20]:
        for reading in read.expression, functools.partial(read.number, default=0):
            with contextlib.suppress(SettingsError):
                reading(name)
    read.warnings(), list(read.entries())


@functools.cache
def _scratch():
    folder = tempfile.TemporaryDirectory(prefix="fuzz-")
    atexit.register(folder.cleanup)
    return Path(folder.name)


def _saved(data):
    (path := _scratch() / "file").write_bytes(data)
    return path


@target(SettingsError)
def settings(data):
    read = Settings(_saved(data))
    for name, entry in plugins.installed("settings").items():
        if name in read.written and name not in _OPEN_OTHER_FILES:
            read.table(name, entry.load())
    for name in read.written.keys() - _OPEN_OTHER_FILES - read.known.keys():
        read.place(name)


@target(SettingsError, NotAuthorized)
def mapfile(data):
    read = Mapfile(_saved(data.replace(b"@", b"") if b"@i" in data.lower().replace(b"\0", b"") else data))
    for method in "SSL", "SCITOKENS", "IDTOKENS":
        read.user_for(Identity(method, "/O=Grid/CN=Ann Lee"))


@target(InputError)
def dag(data):
    host = Files(data)
    read = read_dag("0.dag", host, rescue_file="3.rescue" if len(host.files) > 3 else None)
    reports = [NodeReport(NodeState.DONE if node.number % 2 else NodeState.ERROR) for node in read.nodes]
    dot_text(read, reports, 0)
    host.files += [b""] * 8
    host.files[8] = rescue_text(read, reports, "0.dag", 0).encode()
    with our_own_text():
        status = parse_ads(status_text(read, reports, "0.dag", NodeState.ERROR, 0))
        assert {ad["Node"] for ad in status[1:-1]} <= {node.name for node in read.nodes}
        if read.knobs.auto_rescue and data.count(NEXT_FILE) < 8 and b"8" not in data:
            again = read_dag("0.dag", host, rescue_file="8.rescue")
            assert all(node.done for node in again.nodes if node.number % 2 and node.kind.is_ordinary)


@target(InputError)
def rsl(data):
    """And xRSL, and GT4's XML."""
    request = read_request(decode_text(data, "job"), source="job", site=_SITE)
    impossible_transfers(request, ("http", "https"))
    for job in request.jobs[:2]:
        _travels(understood(job))
        _goes_on(job_ads(job, grid_resource=(None, "fork")[len(data) % 2], owner="ann")[0])


@target(wsn.InvalidTopicExpression)
def topics(data):
    scope = (("tns", "urn:example"), ("", "urn:default"))
    for pattern in parse_topics(
        wsn.Expression(data.decode(errors="replace"), DIALECTS[len(data) % 3], scope)
    ):
        pattern.depth((QName("urn:example", "Job"), QName("urn:example", "Held")))
        if pattern.namespace and all(not skips and name.isidentifier() for skips, name in pattern.steps):
            topic = tuple(QName(pattern.namespace, name) for _, name in pattern.steps)
            assert parse_topics(spell_topic(topic)) == (pattern,)


@target(BadQuery)
def xpath(data):
    """Our own analysis of an expression. Evaluating it is libxml2's work."""
    XPath(data.decode(errors="replace"), {"s": "urn:example"}).needs(QName("urn:example", "a"), {})


@target()
def chirp(data):
    converse(data)
