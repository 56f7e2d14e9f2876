"""What is written is read back, and anything else gives a clear error. Both are seeded.

ClassAds, a submit file's arguments and RSL's values have their round trips beside their other tests.
"""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.chirp import protocol
from gridcondor.languages.dag import NodeReport, NodeState, rescue_text
from gridcondor.policy import Policy
from gridcontainer.events._topics import Pattern, parse_topics, spell_topic
from gridcontainer.messages import wsn
from gridcontainer.settings import Settings
from gridcontainer.soap import QName
from gridinput import limits
from gridinput.text import text_of
from tests.dag.test_language import read as read_dag
from tests.fuzz.seeds import inputs_for, seeds_for
from tests.fuzz.targets import LOW_LIMITS, TARGETS

seeded = settings(max_examples=50, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("name", TARGETS)
def test_changed_samples_give_a_result_or_a_clear_error(name, request):
    """The fuzzer's targets and changes, without its guidance."""
    limits.apply(LOW_LIMITS)
    request.addfinalizer(lambda: limits.apply({}))
    assert any(map(TARGETS[name], seeds_for(name)))
    taken = [TARGETS[name](data) for data in inputs_for(name, 100)]
    assert name == "chirp" or not all(taken)  # Chirp answers a mistake with a number.


@seeded
@given(st.text("a é\n\u0100🙂", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_text(text, encoding):
    assert text_of(text.replace("\n", "\r\n").encode(encoding)) == text


@seeded
@given(st.lists(st.binary(min_size=1, max_size=4) | st.sampled_from([b"\\", b"\n", b" \\"]), max_size=4))
def test_chirps_words(words):
    line = protocol.line_of(*map(os.fsdecode, words))
    assert protocol.is_whole(line)
    assert list(map(os.fsencode, protocol.words_of(line))) == words


TOPICS = st.lists(st.sampled_from(["Job", "é.1", "_a-b"]), min_size=1, max_size=3).map(
    lambda names: tuple(QName("urn:example", name) for name in names)
)


@seeded
@given(st.lists(TOPICS, min_size=1, max_size=3))
def test_topics(topics):
    spelt = list(map(spell_topic, topics))
    union = wsn.Expression(" | ".join(one.text for one in spelt), wsn.FULL, spelt[0].scope)
    patterns = parse_topics(union)
    assert patterns == tuple(Pattern.of(*topic) for topic in topics) == sum(map(parse_topics, spelt), ())
    assert [pattern.depth(topic) for pattern, topic in zip(patterns, topics, strict=True)] == [
        *map(len, topics)
    ]


VALUES = st.text("a \t\"'\\#={}é$()", max_size=6)
NODES = st.dictionaries(
    st.text("aZ.-#{é", min_size=1, max_size=3), st.tuples(VALUES, st.booleans()), min_size=1
)


@seeded
@given(NODES, st.randoms(use_true_random=False))
def test_a_dag_and_its_rescue_file(nodes, random):
    def quoted(text):
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    names = list(nodes)
    parents = {name: random.choice(names[:n]) if n else "" for n, name in enumerate(names)}
    lines = [f"JOB {name} s\nVARS {name} v={quoted(value)}" for name, (value, _) in nodes.items()]
    lines += (f"PARENT {parent} CHILD {name}" for name, parent in parents.items() if parent)
    random.shuffle(lines)
    dag = read_dag(text := "\n".join(lines))
    reports = [NodeReport(NodeState.DONE if nodes[one.name][1] else NodeState.ERROR) for one in dag.nodes]
    again = read_dag(text, rescue="saved", saved=rescue_text(dag, reports, "x.dag", 0))
    assert {node.name: (node.variables[0].value, node.done) for node in again.nodes} == nodes
    assert {node.name: again.parent_names(node, 1000) for node in again.nodes} == parents


@seeded
@given(st.dictionaries(st.sampled_from(["a", "b_1", "start"]), VALUES.map(str.strip), min_size=1))
def test_the_policy_file_and_config_toml(tmp_path_factory, knobs):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    escaped = {name: value.replace("$", "$(DOLLAR)") for name, value in knobs.items()}
    path.write_text(
        "".join(f"{name.upper()} = {value}$(none:)\n" for name, value in escaped.items()), "utf-8"
    )
    assert dict(zip(knobs, map(Policy(str(path)).text, knobs), strict=True)) == knobs
    path.write_text(
        "[T]\n" + "".join(f"{name.upper()} = {json.dumps(value)}\n" for name, value in knobs.items())
    )
    assert Settings(path).written == {"t": knobs}
