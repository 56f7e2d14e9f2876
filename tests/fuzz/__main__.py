"""Fuzzes one parser with atheris: `python -m tests.fuzz TARGET --seconds N`. See docs/limits.md."""

import argparse
import collections
import logging
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

try:
    import atheris
except ImportError:
    sys.exit("fuzzing needs atheris: pip install -e '.[fuzz]'")

with atheris.instrument_imports(include=["gridcondor", "gridcontainer", "gridinput"]):
    import gridcondor.classad._compiler  # noqa: F401  It would be loaded later, and so not be followed.
    from gridinput import limits
    from tests.fuzz.seeds import mutated, seeds_for
    from tests.fuzz.targets import LOW_LIMITS, TARGETS

LONGEST_INPUT = 4096
SLOW_SECONDS = 5  # Of processor time, for one input under instrumentation.


class Campaign:
    """It goes on after a finding, and keeps the first input that reaches each place."""

    def __init__(self, name, seconds, findings):
        self._name, self._seconds, self._findings = name, seconds, findings
        self._places, self._runs, self._taken = set(), 0, 0
        self._good = collections.deque(seeds_for(name), maxlen=5000)
        self._started = time.process_time()

    def try_one(self, data):
        before = time.process_time()
        try:
            if TARGETS[self._name](data):
                self._taken += 1
                self._good.append(data)
            assert time.process_time() - before < SLOW_SECONDS, "it is slow"
        except Exception as error:
            self._note(data, error)
        self._runs += 1
        if before - self._started > self._seconds:
            print(f"{self._name}: {self._runs:,} inputs, {self._taken:,} taken, {len(self._places)} findings")
            sys.stdout.flush()
            os._exit(1 if self._places else 0)

    def _note(self, data, error):
        last = traceback.extract_tb(error.__traceback__)[-1]
        if (place := (type(error), last.filename, last.lineno)) not in self._places:
            self._places.add(place)
            self._findings.mkdir(parents=True, exist_ok=True)
            (path := self._findings / f"{self._name}-{len(self._places)}").write_bytes(data)
            print(f"{path}:", *traceback.format_exception(error, limit=-3), sep="\n", flush=True)

    def mutate(self, data, longest, seed):
        """libFuzzer's corpus is mostly of refusals, so half the time it starts from what was taken."""
        if seed % 2:
            seeds = self._good if seed % 3 else seeds_for(self._name)
            return mutated(self._name, seeds[seed // 6 % len(seeds)], seed)[:longest]
        return (mutated(self._name, data, seed) if seed % 4 else atheris.Mutate(data, longest))[:longest]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=90, help="of processor time")
    parser.add_argument("--corpus", type=Path, help="a folder of more seeds, which is only read")
    parser.add_argument("--findings", type=Path, default=Path("fuzz-findings"), help="where to keep them")
    given = parser.parse_args()
    limits.apply(LOW_LIMITS)
    logging.disable()  # A mapfile's warnings would bury the findings.
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        if child := os.fork():  # libFuzzer ends its process, and would leave the folders behind.
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        tempfile.tempdir, corpus = folder, Path(folder, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds_for(given.target)):
            (corpus / str(number)).write_bytes(seed)
        campaign = Campaign(given.target, given.seconds, given.findings)
        options = [
            f"-max_len={LONGEST_INPUT}",
            "-timeout=600",
            "-verbosity=0",
            f"-artifact_prefix={given.findings}-",
        ]
        folders = map(str, filter(None, (corpus, given.corpus)))
        atheris.Setup([sys.argv[0], *options, *folders], campaign.try_one, custom_mutator=campaign.mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
