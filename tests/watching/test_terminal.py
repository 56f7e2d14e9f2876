"""Completion in real shells, bars on a terminal, and plain words everywhere else."""

import contextlib
import os
import re
import select
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from gridcontainer import plugins
from tests.cli.support import cluster_in
from tests.outside import need_program
from tests.pool import COMMAND
from tests.watching.support import on_a_terminal, terminal

pytestmark = pytest.mark.slow


def shell_environment(case):
    path = f"{Path(COMMAND).parent}:{os.environ['PATH']}"
    kept = {name: value for name, value in case.pool.environment.items() if not name.startswith("XDG_")}
    return {**kept, "PATH": path, "HOME": str(case.folder), "TERM": "xterm"}


@contextlib.contextmanager
def typing_into(case, argv, setup):
    """Gives a function that types a line with its Tabs, and returns the words that it came to."""
    ours, theirs = terminal()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = shell_environment(case)
    with subprocess.Popen(argv, env=environment, cwd=case.folder, start_new_session=True, **streams) as shell:

        def run(keys):
            os.write(ours, keys.encode())
            shown = ""
            while not (found := re.search(r"RESULT=(.*)=END", shown)):
                assert select.select([ours], [], [], 30)[0], shown
                shown += os.read(ours, 4096).decode(errors="replace")
            return found[1]

        try:
            run(f"""{setup}; show() {{ shift; printf 'RES%s=%s=END\\n' ULT "$*"; }}; show a\n""")
            yield lambda line: run(f"gridcontainer {line}\x01show \n")
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)


def test_bash_completes_words_files_and_what_the_container_has(case):
    case.job("true")
    job = f"{case.submit('--hold')}.0"
    with typing_into(case, ["bash", "--norc", "-i"], 'eval "$(gridcontainer completion bash)"') as typed:
        assert typed("doc\t--js\t") == "doctor --json"
        assert typed("up --engine slu\t--role exe\t") == "up --engine slurm --role execute"
        assert typed("submit job.su\t") == "submit job.sub"
        assert typed("release \t") == f"release {job}"
        assert typed("vacate \t") == "vacate"
        assert typed("call Negot\tfindS\t") == "call Negotiator findServiceData"
        assert typed("config startd.cp\t") == "config startd.cpus"


def test_zsh_and_fish(case):
    case.job("true")
    job = f"{case.submit('--hold')}.0"
    setup = 'bindkey -e; autoload compinit; compinit -uD; eval "$(gridcontainer completion zsh)"'
    with typing_into(case, [need_program("zsh"), "-fi"], setup) as typed:
        assert typed("relea\t\t") == f"release {job}"
    script = "gridcontainer completion fish | source; complete -C 'gridcontainer rm '"
    fish = [need_program("fish"), "--no-config", "-c", script]
    shown = subprocess.run(fish, env=shell_environment(case), capture_output=True, text=True, timeout=30)
    assert (shown.stdout.lower(), shown.stderr) == (f"{job}\theld job.sh\n", "")


def test_a_tab_is_silent_and_starts_nothing_when_no_container_answers(pool):
    tab = {"_GRIDCONTAINER_COMPLETE": "bash_complete", "COMP_WORDS": "gridcontainer rm ", "COMP_CWORD": "2"}
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}"
        for more in ({}, {"GRIDCONTAINER_URL": url, "GRIDCONTAINER_TOKEN": "a"}):
            began, done = time.monotonic(), pool.cli(env=tab | more)
            assert (done.stdout.strip(), done.stderr) == ("", "")
            assert time.monotonic() - began < 5
    assert not pool.home.path.exists()


@contextlib.contextmanager
def slow_way_to(url):
    """A line that carries 16 MB a second."""

    def carry(source, sink):
        with contextlib.suppress(OSError), source:
            while block := source.recv(2**16):
                sink.sendall(block)
                time.sleep(len(block) / 16e6)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                near, far = (
                    listener.accept()[0],
                    socket.create_connection(("127.0.0.1", int(url.split(":")[2]))),
                )
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_long_transfers_have_a_bar_on_a_terminal_and_nowhere_else(case):
    (case.folder / "[b]ig.in").write_bytes(content := os.urandom(24_000_000))
    case.job("head -c 16000000 *.in > big.out", "transfer_input_files = [b]ig.in", "request_disk = 50MB")
    with slow_way_to(case.pool.url) as url:
        remote = {**case.remote, "GRIDCONTAINER_URL": url}
        shown = on_a_terminal(case, "run", "job.sub", **remote, NO_COLOR="1")
        assert re.search(r"\d/24\.0 MB.*MB/s.*Sending \[b\]ig\.in", shown)
        assert re.search(r"\d/16\.0 MB.*MB/s.*Fetching big\.out", shown)
        assert not re.search(r"\x1b\[[0-9;]*\b(3\d|9[0-7])\b[0-9;]*m", shown), "NO_COLOR"
        assert (case.folder / "big.out").read_bytes() == content[:16_000_000]
        fetch = ("fetch", cluster_in(shown), "--to", "again")
        assert "Fetching big.out" in on_a_terminal(case, *fetch, **remote)
        assert re.fullmatch(
            r"Job .*: fetched 1 file to \S+\r\n", on_a_terminal(case, *fetch, **remote, TERM="dumb")
        )


@pytest.mark.parametrize("file", ["a.dag", "a.rsl"])
def test_the_uploads_of_a_dag_and_of_rsl_have_one_too(case, file):
    (case.folder / "big.in").write_bytes(os.urandom(20_000_000))
    case.job("true", "transfer_input_files = big.in")
    case.write("a.dag", "JOB A job.sub")
    case.write("a.rsl", f'&(executable=/bin/true)(stdin=$(GLOBUSRUN_GASS_URL) # "{case.folder}/big.in")')
    with slow_way_to(case.pool.url) as url:
        shown = on_a_terminal(case, "submit", "--hold", file, **{**case.remote, "GRIDCONTAINER_URL": url})
    assert "Sending big.in" in shown


def test_piped_output_is_plain_and_a_closed_pipe_is_no_error(case):
    case.job("echo hello", "output = out", '+Note = "' + "long " * 40 + '"')
    env = {"TERM": "xterm", "FORCE_COLOR": "1", "COLUMNS": "20"}
    ran = case.cli("run", "job.sub", env=env).stdout
    job = cluster_in(ran)
    for arguments in (("history", job, "--attributes", "Note"), ("doctor",), ("config",), ("tail", job)):
        done = case.cli(*arguments, env=env)
        ran += done.stdout + done.stderr
        reader, writer = os.pipe()
        os.close(reader)
        with case.popen(*arguments, stdout=writer) as process:
            os.close(writer)
            assert process.stderr.read() == "", arguments
    assert "long " * 39 in ran
    assert not re.search("[\x1b\r━]", ran)
    assert "\x1b[32mok" in on_a_terminal(case, "doctor")


def test_only_the_progress_module_can_draw():
    """So no verb, of today or later, can have a bar or a colour that a pipe would get."""
    root = Path(plugins.__file__).parents[1]
    sources = (*root.glob("gridcontainer/**/*.py"), *root.glob("services/**/*.py"))
    drawing = re.compile(r"(from|import) rich|click\.(secho|style|progressbar)")
    assert {one.name for one in sources if drawing.search(one.read_text())} == {"_progress.py", "doctor.py"}
