import pytest

from gridcondor.local_host import LocalHost
from tests.languages.support import column, expand, job, refusal, warnings, whole
from tests.outside import need_module

DEFINITIONS = """
n = 3
sum = $(n)*2+1
word = abcdef
path = /a/b/c.tar.gz
name = c.txt
folder = d/e/
list = a,b,c,d
pointer = word
joined = strcat("a", "b")
grown = 1
grown = $(grown)2
grown += 3
grown +,= 4
late = $(later)
later = found
"""
EXPANSIONS = {
    "$(n) $(N) $(sum) $(late)": "3 3 3*2+1 found",
    "$(grown)": "12 3,4",
    "[$(none)] $(none:x y) $(none:$(n)) $(n:9) [$(none:)]": "[] x y 3 3 []",
    "$($(pointer))": "abcdef",
    "$(DOLLAR)(n) $ $x $(date +%s) $NOPE(n) $(open": "$(n) $ $x $(date +%s) $NOPE(n) $(open",
    "$$(Memory) $$([1+$(n)])": "$$(Memory) $$([1+3])",
    "$INT(sum) $INT(sum,%04d) $INT(255,%x) $INT(7.9)": "7 0007 ff 7",
    "$REAL(sum) $REAL(sum,%.2f) $REAL(1/2.0) $REAL(n,%g)": "7 7.00 0.5 3.0",
    "$STRING(joined) $STRING(n,<%3s>) $EVAL(sum) $EVAL(joined)": "ab <  3> 7 ab",
    "$CHOICE(n,list) $CHOICE(1,x,y,z)": "d y",
    "$SUBSTR(word,2) $SUBSTR(word,1,3) $SUBSTR(word,-2) $SUBSTR(word,0,-2)": "cdef bcd ef abcd",
    "$Fp(path) $Fpb(path) $Fd(path) $Fdd(path) $Fdb(path)": "/a/b/ /a/b b/ a/b/ b",
    "$Fn(path) $Fx(path) $Fxb(path) $Fnx(path) $Fpn(path)": "c.tar .gz gz c.tar.gz /a/b/c.tar",
    "$Fqn(path) $Fqa(name) $Fw(folder)x [$Fp(name)] $Fdb(folder)": "\"c.tar\" 'c.txt' d\\e\\x [] e",
    "$BASENAME(path) $BASENAME(path,.tar.gz) $DIRNAME(path)": "c.tar.gz c /a/b/",
    "$RANDOM_CHOICE(x,x) $RANDOM_INTEGER(4,4)": "x 4",
}


def expanded(text, lines=DEFINITIONS, **options):
    return job(f"{lines}\ndescription = {text}", **options)["JobDescription"]


@pytest.mark.parametrize(("text", "result"), EXPANSIONS.items())
def test_expansion(text, result):
    assert expanded(text) == result


@pytest.mark.parametrize("text", EXPANSIONS)
def test_expansion_agrees_with_htcondor(text):
    theirs = need_module("htcondor2").Submit(f"{DEFINITIONS}\ndescription = {text}\n")
    assert expanded(text) == theirs.expand("description")


def test_a_default_may_hold_any_text_and_calls_may_nest():
    assert expanded("$(none:--mode=fast) $INT($(n)*$INT(sum),%03d)") == "--mode=fast 021"


def test_a_macro_may_give_itself_a_default():
    assert job("request_memory = $(request_memory:1GB)")["RequestMemory"] == 1024


def test_built_in_macros():
    text = "$(Cluster).$(ProcId) $(JobId) $(SUBMIT_FILE) $(IsWindows)"
    assert expanded(text, "", cluster_id=7) == "7.0 7.0 job.sub 0"


def test_a_counter_stays_live_when_defined_as_itself_and_yields_to_the_files_own_macro():
    assert column("process = $(Process)\nstep = 9\narguments = $(process) $(Step)\nqueue 2") == ["0 9", "1 9"]


@pytest.mark.parametrize(
    "macro", ["$RANDOM_INTEGER(10,30,10)", "$RANDOM_CHOICE(10,20,30)", "$INT(10+10*random(3))"]
)
def test_random_values_are_drawn_for_each_job(macro):
    assert set(column(f"seed = {macro}\narguments = $(seed)\nqueue 200")) == {"10", "20", "30"}


def test_percent_signs_and_macros_within_items_survive_the_fast_path():
    lines = "y = 5\narguments = 100%s $(x)\nqueue x in (\na %d $(y) b\n)"
    assert column(lines) == ["100%s a", "100%s %d", "100%s 5", "100%s b"]


def test_the_environment(tmp_path):
    host = LocalHost(tmp_path, {"A": "1"})
    text = "$ENV(A) $ENV(B) $ENV(B:2) $Ff(name)"
    assert expanded(text, host=host, check_files=False) == f"1 UNDEFINED 2 {tmp_path}/c.txt"


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("true", True),
        ("No", False),
        ("0", False),
        ("! 0", True),
        ("$(n)", True),
        ("$(none)", False),
        ("defined n", True),
        ("defined none", False),
        ("!defined none", True),
        ("defined $(pointer)", True),
        ("version >= 8.1", True),
        ("version < 9.0.1", False),
        ("$EVAL($(n) > 2)", True),
    ],
)
def test_conditions(condition, holds):
    assert job(f"{DEFINITIONS}if {condition}\n+Holds = true\nelse\n+Holds = false\nendif")["Holds"] is holds


def test_only_the_first_true_branch_is_read():
    lines = "if 0\n if 1\n  junk\n endif\nelif 1\n+A = 1\nelif $INT(bad)\n+A = 2\nelse\nerror : no\nendif"
    assert job(lines)["A"] == 1


def test_continued_lines_may_have_comments_among_them():
    assert job("arguments = a \\\n  b \\\n# c \\\n# d\n  e\n# f \\\n+A = 1")["Args"] == "a b e"


def test_a_value_may_span_lines():
    assert job("+A @=end\n{1,\n2}\n@end")["A"] == (1, 2)


def test_a_file_may_warn_its_user():
    assert warnings("x = now\nwarning : look $(x)") == ["look now"]


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("if true", 2, "no `endif`"),
        ("else", 2, "no `if`"),
        ("if 1\nelse\nelif 1\nendif", 4, "cannot follow `else`"),
        ("if 0\nelse if 1\nendif", 3, "`elif`"),
        ("if 2 > 1\nendif", 2, "$EVAL"),
        ("x = 1\nerror : stop $(x)", 3, "stop 1"),
        ("x = $INT(word)\narguments = $(x)", 2, "'word' is not an integer"),
        ("arguments = $INT(1,%s)", 2, "one conversion"),
        ("arguments = $CHOICE(2,a,b)", 2, "outside the list"),
        ("arguments = $RANDOM_INTEGER(2,1)", 2, "min <= max"),
        ("a = $(b)\nb = $(a)\narguments = $(a)", 3, "a -> b -> a"),
        ("a @=end", 2, "no closing line"),
        ("output: out", 2, "did you mean `output = out`?"),
        ("\x1b[32mqueue", 2, "'\\x1b[32mqueue' is neither"),
        ("JOB A a.sub", 2, "DAG"),
        ("--flag = 1", 2, "missing on the line before"),
        ("use template : big", 2, "template"),
    ],
)
def test_mistakes_are_refused_at_their_line(lines, line, cause):
    error = refusal(lines)
    assert (error.source, error.line) == ("job.sub", line)
    assert cause in error.cause


def test_variables_yield_to_the_file_and_overrides_beat_it():
    lines = "a = file\nb = file\narguments = $(a) $(b) $(c)"
    ad = job(lines, variables={"a": "given", "c": "given"}, overrides={"B": "set", "+Extra": "1"})
    assert (ad["Args"], ad["Extra"]) == ("file set given", 1)


def test_an_override_beats_other_spellings_and_queue_variables_and_may_extend_the_file():
    assert job("request_memory = 9", overrides={"RequestMemory": "5"})["RequestMemory"] == 5
    assert column("arguments = $(x)\nqueue x in a b", overrides={"x": "z"}) == ["z", "z"]
    assert job("arguments = a", overrides={"arguments": "$(arguments) -v"})["Args"] == "a -v"


@pytest.mark.parametrize(
    ("lines", "used"),
    [
        ("output = o.$(Process)", False),
        ("unused = $(Cluster)", False),
        ("output = o.$(ClusterId)", True),
        ("output = $(JobId)", True),
        ("if $(Cluster)\nendif", True),
    ],
)
def test_use_of_the_cluster_id_is_reported(lines, used):
    assert expand(whole(lines)).uses_cluster_id is used
