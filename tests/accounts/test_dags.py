from tests.accounts.support import ALICE

DAG = """
JOB a {
    include command : /bin/sh who.sh
    executable = /bin/echo
    arguments = $(reader)
    output = job.out
}
SCRIPT PRE a script.sh
SCRIPT POST a /bin/false
"""


def test_a_dags_scripts_and_files_are_its_owners(alice, bob):
    alice.write("who.sh", "echo reader = $(id -u)")
    alice.write("script.sh", "#!/bin/sh\nid -u > script.out", executable=True)
    alice.write("x.dag", DAG)
    for options in ["--no-spool"], ["--force", "--upload", "who.sh"]:
        assert "its POST script exited with 1" in alice.cli("run", "x.dag", *options, expect=1).stderr
        for name in "job.out", "script.out":
            assert (alice.folder / name).read_text() == f"{ALICE}\n"
            (alice.folder / name).unlink()
        if "--no-spool" in options:
            assert (alice.folder / "x.dag.rescue001").stat().st_uid == ALICE

    bob.write("x.dag", f"INCLUDE {alice.folder}/x.dag")
    refusal = bob.cli("run", "x.dag", "--no-spool", expect=2).stderr
    assert refusal == f"x.dag:1: cannot read {alice.folder}/x.dag: Permission denied\n"
