from gridcondor.messages import scheduler
from tests.pool import eventually

# Takes a checkpoint when it is signalled or the test says so, and ends when the test says so.
STEPPER = """
    #!/bin/sh
    step=$(cat state/step 2>/dev/null || echo 0)
    save() { mkdir -p state; echo $((step + 1)) > state/step; exit 85; }
    trap save USR1
    echo "step $step"
    echo "$step $PWD" >> "$1/starts"
    until [ -e "$1/finish" ]; do
        rm "$1/checkpoint" 2>/dev/null && save
        sleep 0.02
    done
"""
ON_EXIT = "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state\n"
ON_SIGNAL = f'{ON_EXIT}+WantCheckpointSignal = true\n+CheckpointSig = "SIGUSR1"\n'


class Stepper:
    def __init__(self, condor, text, **options):
        self.condor = condor
        condor.write("stepper.sh", STEPPER, executable=True)
        program = "/bin/sh\narguments = stepper.sh" if options else "stepper.sh\narguments ="
        self.id = condor.submit(
            f"executable = {program} {condor.folder}\noutput = out\nlog = log\n{text}", **options
        )
        self.until_start(1)

    def starts(self):
        """The step and the folder of each."""
        path = self.condor.folder / "starts"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def until_start(self, count):
        eventually(lambda: len(self.starts()) >= count)
        return int(self.starts()[-1][0])

    def after(self, action):
        """The step that it next starts from."""
        count = len(self.starts())
        action()
        return self.until_start(count + 1)

    def checkpoint(self):
        return self.after((self.condor.folder / "checkpoint").touch)

    def vacate(self):
        return self.after(lambda: self.condor.call(scheduler.VacateJobs((self.id,))))

    def finish(self):
        (self.condor.folder / "finish").touch()
        return self.condor.finish(self.id)

    def remarks(self):
        return [event.reason for event in self.condor.events(self.id) if event.type == "Generic"]


def kept(pool, folder="checkpoints"):
    """The oldest first."""
    return sorted(path for path in (pool.home.path / folder).rglob("*") if path.is_file())


def tear(path):
    with path.open("r+b") as file:
        file.seek(600)
        file.write(b"torn")
