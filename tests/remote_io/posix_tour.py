"""An ordinary program that uses its working folder in many ways. It knows nothing of the pool."""

import ctypes
import errno
import mmap
import os
import signal
import sqlite3
import subprocess
import sys
import venv
from pathlib import Path

import beside


def fails(number, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        if error.errno == number:
            return
        raise
    raise AssertionError(f"{call} succeeded")


assert beside.VALUE == 7
assert "LC_CTYPE=" not in Path("/proc/self/environ").read_text()
assert Path("data/input").read_text() == Path("absolute").read_text() == "from the submit side"
fails(errno.ENOENT, os.stat, "../outside")
fails(errno.ECHILD, os.wait)
signal.signal(signal.SIGINT, signal.SIG_IGN)
os.kill(0, signal.SIGINT)

big = os.urandom(300_000)
Path("big").write_bytes(big)
assert Path("big").read_bytes() == big
with open("big", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[:6] = b"mapped"
os.truncate("big", 6)

with open("doomed", "w+") as file:
    os.rename("doomed", "renamed")
    os.unlink("renamed")
    file.write("still here")
    file.seek(0)
    assert file.read() == "still here"

with sqlite3.connect("numbers.db") as database:
    database.execute("CREATE TABLE numbers AS SELECT 42 AS n")

os.makedirs("a/b")
Path(name := os.fsdecode(b"a/b/\xff \n")).write_text("odd")
assert [f"a/b/{one}" for one in os.listdir("a/b")] == [name]
fails(errno.ENOTEMPTY, os.rmdir, "a/b")
fails(errno.EEXIST, os.open, "big", os.O_CREAT | os.O_EXCL)
for link, target in ("escape", "/etc/passwd"), ("a/up", "../big"), ("own", f"{os.getcwd()}/100%2E"):
    os.symlink(target, link)
    assert os.readlink(link) == target
assert Path("a/up").read_text() == "mapped"
venv.create("env", symlinks=True)
assert subprocess.check_output(["env/bin/python", "-c", "import sys; print(sys.prefix)"]).endswith(b"/env\n")
if renameat2 := getattr(ctypes.CDLL(None), "renameat2", None):
    assert renameat2(-100, b"big", -100, b"numbers.db", 2) == -1  # An exchange.
os.symlink("a/b", "down")
os.link("big", "hard")
os.chmod("hard", 0o444)
os.utime("hard", ns=(5, 1_500_000_000_123_456_789))
subprocess.run("echo one >> lines; echo two >> lines; cp -p hard copy; touch -a copy", shell=True, check=True)
assert os.statvfs(".").f_blocks
os.open("open at exit", os.O_CREAT)
os.unlink("open at exit")
print(*sys.argv[1:], sys.stdin.read())
