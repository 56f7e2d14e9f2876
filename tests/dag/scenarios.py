"""DAGs, and how each ends under HTCondor's own DAGMan, as tests/htcondor checks.

Every job and script is `step.sh NAME CODES WORDS...`. It adds a line of its words to the file NAME.trace, and
exits with the next of its comma-separated codes, or the last. The code `wait` sleeps until it is killed.
"""

import re
import textwrap
from typing import NamedTuple

STEP = """#!/bin/sh
name=$1 codes=$2
shift 2
printf "%s\\n" "$*" >> "$name.trace"
code=$(echo "$codes" | tr , '\\n' | head -n "$(wc -l < "$name.trace")" | tail -n 1)
case $code in
    wait) exec sleep 300 ;;
    kill) kill -9 $$ ;;
    after-*) until [ -e "${code#after-}.trace" ]; do sleep 0.05; done; exit 5 ;;
esac
exit "$code"
"""
JOB = """
universe = scheduler
executable = step.sh
arguments = $(JOB) $(codes:0) $(words:)
queue
"""


class Ending(NamedTuple):
    exit_code: int
    traces: dict  # By name, the lines.
    rescued: str | None = None  # The nodes that the last rescue file has as done.


class Scenario(NamedTuple):
    dag: str
    endings: list  # Of one run after another.
    files: dict = {}  # noqa: RUF012

    def write(self, folder):
        files = {"x.dag": self.dag, "job.sub": JOB, "step.sh": STEP, **self.files}
        for name, text in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.parent.chmod(0o777)
            path.write_text(textwrap.dedent(text).lstrip("\n"))
            path.chmod(0o755)


def ending_in(folder, exit_code):
    traces = {
        str(path.relative_to(folder).with_suffix("")): path.read_text().splitlines()
        for path in folder.rglob("*.trace")
    }
    rescues = sorted(folder.glob("x.dag.rescue???"))
    done = re.findall(r"(?m)^DONE (?!.*_condor_join)(\S+)", rescues[-1].read_text()) if rescues else None
    return Ending(exit_code, traces, None if done is None else " ".join(sorted(done)))


ONCE, TWICE = [""], ["", ""]

SCENARIOS = {
    "retries": Scenario(
        """
        JOB lucky job.sub
        VARS lucky codes="1,1,0" words="$(RETRY)"
        RETRY lucky 3
        SCRIPT PRE lucky step.sh pre 0 $NODE $RETRY $MAX_RETRIES
        JOB unlucky job.sub
        VARS unlucky codes="4"
        RETRY unlucky 1
        JOB fatal job.sub
        VARS fatal codes="1,7,0"
        Retry fatal 5 Unless-Exit 7
        JOB after job.sub
        PARENT lucky unlucky CHILD after
        """,
        [
            Ending(
                1,
                {
                    "lucky": ["0", "1", "2"],
                    "pre": ["lucky 0 3", "lucky 1 3", "lucky 2 3"],
                    "unlucky": TWICE,
                    "fatal": TWICE,
                },
                "lucky",
            )
        ],
    ),
    "rescue": Scenario(
        """
        JOB a job.sub
        JOB b job.sub
        JOB c job.sub
        JOB d job.sub
        VARS b codes="3,0"
        VARS d words="$(DAG_PARENT_NAMES)"
        PARENT a CHILD b c
        PARENT b c CHILD d
        """,
        [
            Ending(1, {"a": ONCE, "b": ONCE, "c": ONCE}, "a c"),
            Ending(0, {"a": ONCE, "b": TWICE, "c": ONCE, "d": ["b,c"]}, "a c"),
        ],
    ),
    "scripts": Scenario(
        """
        JOB saved job.sub
        VARS saved codes="3"
        SCRIPT PRE saved step.sh saved.pre 0
        SCRIPT POST saved step.sh saved.post 0 $JOB $RETURN $PRE_SCRIPT_RETURN $SUCCESS $JOB_COUNT "a b"
        JOB spoilt job.sub
        SCRIPT POST spoilt step.sh spoilt.post 2 $RETURN $PRE_SCRIPT_RETURN $SUCCESS
        JOB barred job.sub
        SCRIPT PRE barred step.sh barred.pre 1
        SCRIPT POST barred step.sh barred.post 0
        JOB skipped job.sub
        SCRIPT PRE skipped step.sh skipped.pre 9
        SCRIPT POST skipped step.sh skipped.post 1
        PRE_SKIP skipped 9
        JOB killed job.sub
        VARS killed codes="kill"
        SCRIPT POST killed step.sh killed.post 0 $RETURN
        JOB deferred job.sub
        SCRIPT DEFER 4 1 PRE deferred step.sh deferred.pre 4,0
        JOB idle missing.sub NOOP
        SCRIPT POST idle step.sh idle.post 0 $RETURN
        """,
        [
            Ending(
                1,
                {
                    **dict.fromkeys(["saved", "saved.pre", "spoilt", "barred.pre", "skipped.pre"], ONCE),
                    **dict.fromkeys(["killed", "deferred"], ONCE),
                    "saved.post": ['saved 3 0 False 1 "a b"'],
                    "spoilt.post": ["0 -1 True"],
                    "killed.post": ["-9"],
                    "deferred.pre": TWICE,
                    "idle.post": ["0"],
                },
                "deferred idle killed saved skipped",
            )
        ],
    ),
    "always run post": Scenario(
        """
        CONFIG x.config
        INCLUDE a.inc
        SCRIPT PRE a step.sh pre 6
        SCRIPT POST a step.sh post 0 $RETURN $PRE_SCRIPT_RETURN
        """,
        [Ending(0, {"pre": ONCE, "post": ["-1004 6"]})],
        {"x.config": "DAGMAN_ALWAYS_RUN_POST = true\n", "a.inc": "JOB a job.sub\n"},
    ),
    "abort": Scenario(
        """
        JOB first job.sub
        JOB slow job.sub
        VARS slow codes="wait"
        JOB alarm job.sub
        VARS alarm codes="after-slow"
        RETRY alarm 3
        ABORT-DAG-ON alarm 5 RETURN 2
        JOB never job.sub
        PARENT first CHILD slow alarm
        PARENT slow CHILD never
        """,
        [Ending(2, {"first": ONCE, "slow": ONCE, "alarm": ONCE}, "first")],
    ),
    "abort as success": Scenario(
        """
        JOB found job.sub
        JOB never job.sub
        PARENT found CHILD never
        SCRIPT POST found step.sh post 8
        ABORT-DAG-ON found 8 RETURN 0
        """,
        [Ending(0, {"found": ONCE, "post": ONCE})],
    ),
    "final mends": Scenario(
        """
        JOB good job.sub
        JOB bad job.sub
        JOB after job.sub
        VARS bad codes="1"
        PARENT bad CHILD after
        FINAL last job.sub
        VARS last words="$(DAG_STATUS) $(FAILED_COUNT)"
        SCRIPT PRE last step.sh pre 0 $DAG_STATUS $FAILED_COUNT $FUTILE_COUNT $DONE_COUNT $NODE_COUNT
        """,
        [Ending(0, {"good": ONCE, "bad": ONCE, "last": ["2 1"], "pre": ["2 1 1 1 4"]}, "good")],
    ),
    "final fails": Scenario(
        """
        JOB good job.sub
        FINAL last job.sub
        VARS last codes="4" words="$(DAG_STATUS)"
        """,
        [Ending(1, {"good": ONCE, "last": ["0"]}, "good")],
    ),
    "final after an abort": Scenario(
        """
        JOB alarm job.sub
        SCRIPT PRE alarm step.sh pre 2
        ABORT-DAG-ON alarm 2
        FINAL last job.sub
        VARS last words="$(DAG_STATUS)"
        """,
        [Ending(0, {"pre": ONCE, "last": ["3"]}, "")],
    ),
    "submit fails": Scenario(
        """
        JOB absent missing.sub
        RETRY absent 2
        SCRIPT POST absent step.sh post 1 $RETURN
        JOB late late.sub
        SCRIPT PRE late /bin/cp job.sub late.sub
        JOB before job.sub DONE
        PARENT before CHILD late
        """,
        [Ending(1, {"post": ["-1001"], "late": ONCE}, "before late")],
    ),
    "several jobs": Scenario(
        """
        JOB many {
            universe = scheduler
            executable = step.sh
            arguments = many$(Process) $(code)
            queue code in wait, after-many0
        }
        SCRIPT POST many step.sh post 0 $RETURN $JOB_COUNT $JOB_ABORT_COUNT $EXIT_CODES $EXIT_CODE_COUNTS
        """,
        [Ending(0, {"many0": ONCE, "many1": ONCE, "post": ["5 2 1 5 5:1"]})],
    ),
    "parts": Scenario(
        """
        JOB top job.sub
        SPLICE left part.dag DIR inner
        SUBDAG EXTERNAL below below.dag
        RETRY below 1
        SERVICE beside job.sub
        VARS beside codes="wait"
        JOB bottom job.sub
        VARS ALL_NODES words="all"
        VARS bottom codes="after-beside"
        PARENT top CHILD left below
        PARENT left below CHILD bottom
        """,
        [
            Ending(
                1,
                {
                    **dict.fromkeys(["inner/left+a", "inner/left+b", "sub1", "beside"], ONCE),
                    "sub2": TWICE,
                    "top": ["all"],
                    "bottom": ["all"],
                },
                "below left+a left+b top",
            )
        ],
        {
            "inner/part.dag": "JOB a job.sub\nJOB b job.sub\nPARENT a CHILD b\n",
            "inner/job.sub": JOB,
            "inner/step.sh": STEP,
            "below.dag": 'JOB sub1 job.sub\nJOB sub2 job.sub\nVARS sub2 codes="1,0"\n'
            "PARENT sub1 CHILD sub2\n",
        },
    ),
    "variables": Scenario(
        r"""
        SUBMIT-DESCRIPTION shared @=end
            universe = scheduler
            executable = step.sh
            word = file
            arguments = "$(JOB) 0 $(word) $(other)"
            queue
        @end
        JOB plain shared
        VARS plain word="dag" other="'two  blanks'"
        JOB appended shared
        VARS appended APPEND word="dag" \
            other = "\"\"q\"\" back\\slash"
        """,
        [Ending(0, {"plain": ["file two  blanks"], "appended": ['dag "q" back\\slash']})],
    ),
}
