from tests.pool import eventually, is_alive

# Each node tells its pid, and exits with what the test writes in its file.
NODE = """
    #!/bin/sh
    echo "node $_CONDOR_PROCNO waits" >&2
    echo $$ >> "$1.$_CONDOR_PROCNO.starts"
    until [ -s "$1.$_CONDOR_PROCNO.go" ]; do sleep 0.05; done
    exit $(cat "$1.$_CONDOR_PROCNO.go")
"""


def parallel(count, *lines):
    return "\n".join(("universe = parallel", f"machine_count = {count}", *lines, ""))


class Gang:
    def __init__(self, condor, count, *lines, name="gang"):
        self.condor, self.count, self.name = condor, count, name
        if not (condor.folder / "node.sh").exists():
            condor.write("node.sh", NODE, executable=True)
        text = parallel(count, "executable = node.sh", f"arguments = {condor.folder / name}", *lines)
        self.ids = condor.submit_all(text)
        self.id = self.ids[0]

    def starts(self):
        return [self.condor.starts(f"{self.name}.{node}") for node in range(self.count)]

    def until_started(self, times=1):
        eventually(lambda: all(len(one) == times for one in self.starts()))
        eventually(lambda: self.condor.types(self.id).count("Execute") == times)
        return self

    def exit(self, code, *nodes):
        for node in nodes or range(self.count):
            self.condor.write(f"{self.name}.{node}.go", str(code))

    def alive(self):
        return [pid for pids in self.starts() for pid in pids if is_alive(pid)]
