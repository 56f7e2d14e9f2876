import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.languages import InputError
from gridcondor.languages.dag import Kind
from gridcondor.languages.host import HostError
from gridcondor.workflow import load_dag


def read(text, knobs=None, rescue=None, **others):
    files = {
        "x.dag": text,
        **{name.replace("__", "/").replace("_", "."): one for name, one in others.items()},
    }

    def content(name):
        if name not in files:
            raise HostError("No such file or directory")
        return files[name] if isinstance(files[name], bytes) else files[name].encode()

    return load_dag("x.dag", content, {}, knobs or {}, rescue)


def parents(dag):
    return {node.name: dag.parent_names(node, 1000) for node in dag.nodes}


def refusal(text, **files):
    with pytest.raises(InputError) as caught:
        read(text, **files)
    return str(caught.value)


DIAMOND = 'JOB a a.sub\nJOB b b.sub DIR "my dir"\nVARS b x="1 2"\nPARENT a CHILD b\n'


@pytest.mark.parametrize(
    "saved",
    [
        DIAMOND.replace("\n", "\r\n").encode("utf-8-sig"),
        DIAMOND.encode("utf-16"),
        b"# caf\xe9\n// too\n" + DIAMOND.rstrip().encode(),
        DIAMOND.replace("JOB ", "\n  job\t").replace("PARENT a CHILD", "Parent a \\\n  child").encode(),
        "".join(reversed(DIAMOND.splitlines(keepends=True))).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    dag = read(saved)
    (b,) = (node for node in dag.nodes if node.name == "b")
    assert parents(dag) == {"a": "", "b": "a"}
    assert (b.folder, b.variables[0][:2]) == ("my dir", ("x", "1 2"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "JOB a s\nJOB b s\nJOB c s\nPARENT a CHILD b\nPARENT c CHILD a\nPARENT b CHILD c",
            "6: this makes a cycle: c -> a -> b -> c",
        ),
        ("JOB a s\nPARENT a CHILD a", "2: this makes a cycle: a -> a"),
        ("JOB alpha s\n\nPARENT alpha CHILD Alpha", "3: there is no node Alpha; did you mean alpha?"),
        ("JOB a s\nRETRY b 1", "2: there is no node b"),
        ("JOB a s\nJOB a t", "2: a is defined already, at x.dag:1"),
        ("JOB a s\nPARNET a CHILD a", "2: PARNET is not a DAG command; did you mean PARENT?"),
        ("JOB a s\nPARENT a", "2: PARENT needs parents, then CHILD and children"),
        (
            "JOB a s\nRETRY a many",
            "2: the number of retries must be a whole number from 0 to 2,147,483,647, not 'many'",
        ),
        ("JOB a s extra", "1: JOB does not take 'extra'"),
        ('JOB a "s', '1: a quote is not closed in "s'),
        ("JOB a\\ s", "1: 'a\\' cannot be a name"),
        ("JOB a+b s", "1: 'a+b' cannot be a name"),
        ("JOB a {\nexecutable = x", "1: the inline description has no closing }"),
        (
            "JOB a s\nVARS a x=\u201c1\u201d",
            "2: expected NAME=\"VALUE\", not 'x=\u201c1\u201d'; the line has a curly quote",
        ),
        (
            "JOB\u00a0a s",
            "1: JOB\u00a0A is not a DAG command; did you mean JOB?; the line has a non-breaking space",
        ),
        ("JOB a s\nVARS a queue=1", "2: queue cannot be the name of a variable"),
        ("JOB a s\nSCRIPT PRE a p $RETURN", "2: a PRE script has no macro $RETURN"),
        ("JOB a s\nFINAL f s\nPARENT a CHILD f", "3: the FINAL node f cannot have parents or children"),
        ("FINAL f s\nRETRY f 1", "2: this does not apply to the FINAL node f"),
        ("JOB a s\nSPLICE p p.dag", "2: cannot read p.dag: No such file or directory"),
        ("JOB a s\nCONFIG c", "2: cannot read c: No such file or directory"),
        ("JOB a s\nINCLUDE x.dag", "2: x.dag would contain itself"),
        ("JOB a s\nMAXJOBS c 0", "2: the limit must be a whole number from 1"),
        ("PROVISIONER p s", "1: PROVISIONER is not supported"),
        ("# nothing", "1: the DAG has no nodes"),
    ],
)
def test_a_mistake_is_refused_with_its_line(text, message):
    assert refusal(text).startswith(f"x.dag:{message}")


def test_splices_are_joined_at_their_ends_and_keep_their_names_apart():
    dag = read(
        "JOB top s\nSPLICE L p.dag DIR d\nSPLICE R d/q.dag\nPARENT top CHILD L\nPARENT L CHILD R\n"
        "MAXJOBS +all 3\nMAXJOBS L+own 5\nPRIORITY ALL_NODES 7",
        d__p_dag="JOB a s DIR e\nSPLICE I q.dag\nPARENT a CHILD I\n"
        "CATEGORY a own\nMAXJOBS own 1\nMAXJOBS +all 9",
        d__q_dag="JOB x s\nJOB y s\nCATEGORY ALL_NODES +all",
    )
    assert parents(dag) == {
        "top": "",
        "L+a": "top",
        "L+I+x": "L+a",
        "L+I+y": "L+a",
        "R+x": "L+I+x,L+I+y",
        "R+y": "L+I+x,L+I+y",
    }
    assert [node.folder for node in dag.nodes] == ["", "d/e", "d", "d", "", ""]
    assert [node.category for node in dag.nodes[:3]] == [None, "L+own", "+all"]
    assert dag.max_jobs == {"L+own": 5, "+all": 3}
    assert [node.priority for node in dag.nodes] == [7, 0, 0, 0, 0, 0]


def test_pins_connect_splices():
    dag = read(
        "SPLICE A a.dag\nSPLICE B b.dag\nCONNECT A B",
        a_dag="JOB x s\nJOB y s\nPIN_OUT x 1\nPIN_OUT y 2",
        b_dag="JOB x s\nJOB y s\nPIN_IN x 2\nPIN_IN y 1",
    )
    assert parents(dag) == {"A+x": "", "A+y": "", "B+x": "A+y", "B+y": "A+x"}


def test_splices_that_would_blow_up_are_refused_before_any_node_is_made():
    levels = {f"{n}_dag": f"SPLICE a {n + 1}.dag\nSPLICE b {n + 1}.dag" for n in range(40)}
    assert "past the limit of 1,000,000 nodes" in refusal("SPLICE s 0.dag", **levels, **{"40_dag": "JOB n s"})


def test_all_nodes_leaves_out_final_and_service_nodes():
    dag = read("JOB a s\nSUBDAG EXTERNAL b d\nFINAL f s\nSERVICE v s\nRETRY all_nodes 2\nRETRY a 3")
    assert [(node.kind, node.retries) for node in dag.nodes] == list(zip(Kind, [3, 2, 0, 0], strict=True))


def test_knobs_come_from_the_config_file_and_then_the_command_line():
    config = "n = 2\ndagman_max_jobs_submitted = $(n) * 3\nDAGMAN_MAX_JOBS_IDLE = 1\nDAGMAN_VERBOSITY = 7"
    dag = read("JOB a s\nCONFIG c\nJOBSTATE_LOG j", {"DAGMAN_MAX_JOBS_IDLE": "4"}, c=config)
    assert (dag.knobs.max_jobs_submitted, dag.knobs.max_jobs_idle) == (6, 4)
    assert list(map(str, dag.warnings)) == [
        "c:4: warning: DAGMAN_VERBOSITY has no effect on a DAG here",
        "x.dag:3: warning: JOBSTATE_LOG has no effect here",
    ]
    assert refusal("JOB a s\nCONFIG c", c="DAGMAN_AUTO_RESCUE = perhaps").startswith(
        "c:1: DAGMAN_AUTO_RESCUE must be"
    )


def test_a_rescue_file_marks_nodes_done_and_forgives_those_that_have_gone():
    dag = read(
        "JOB a s\nJOB b s\nRETRY b 5", rescue="r", r="DONE a\nDONE old\nDONE _condor_join_node0\nRETRY b 2"
    )
    assert [(node.done, node.retries) for node in dag.nodes] == [(True, 0), (False, 2)]
    assert list(map(str, dag.warnings)) == ["r:2: warning: the DAG no longer has a node old"]


WORDS = """JOB SUBDAG EXTERNAL SPLICE FINAL SERVICE PARENT CHILD SCRIPT PRE POST DEFER DEBUG RETRY VARS DIR
    ALL_NODES DONE DOT INCLUDE ENV SET CONFIG PIN_IN CONNECT SET_JOB_ATTR NODE_STATUS_FILE
    a b x.dag 1 -1 { } @=e @e " ' \\ = x="y" $JOB"""


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(
        st.lists(st.sampled_from([*WORDS.split(), '""', "\u00e9"]), max_size=6).map(" ".join), max_size=4
    )
)
def test_any_text_gives_a_graph_or_an_error_with_its_line(lines):
    text = "\n".join(["JOB a s", "JOB b s", *lines])
    try:
        names = [node.name for node in read(text).nodes][:2]
    except InputError as error:
        names = ["a", "b"] if 1 <= error.line <= 2 + len(lines) else error
    assert names == ["a", "b"]


def test_a_dry_run_needs_no_container_and_no_submit_file(pool):
    pool.write("x.dag", DIAMOND)
    ads = json.loads(pool.cli("submit", "x.dag", "--dry-run", "--json").stdout)
    assert [(ad["DAGNodeName"], ad["DAGParentNodeNames"]) for ad in ads] == [("a", ""), ("b", "a")]
    pool.write("flow", DIAMOND + "PARENT b CHILD a")
    assert pool.cli("run", "flow", expect=2).stderr == "flow:5: this makes a cycle: a -> b -> a\n"
    assert pool.home.address() is None
