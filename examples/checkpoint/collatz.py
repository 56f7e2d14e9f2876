#!/usr/bin/env python3
"""Finds the number below a limit whose Collatz sequence is longest, and can be stopped at any time.

Saving and loading are the program's own work. The pool only moves the file, and starts the program again.
"""

import json
import signal
import sys
from pathlib import Path

CHECKPOINTED = 85  # The submit file's checkpoint_exit_code.
STATE = Path("collatz.state")

asked = []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))  # Its CheckpointSig.

limit, every = map(int, sys.argv[1:])
first, best, longest = json.loads(STATE.read_text()) if STATE.exists() else (1, 1, 0)
print(f"going on from {first}", flush=True)

for start in range(first, limit):
    if asked or start == first + every:
        STATE.write_text(json.dumps([start, best, longest]))
        sys.exit(CHECKPOINTED)
    number, steps = start, 0
    while number != 1:
        number, steps = 3 * number + 1 if number % 2 else number // 2, steps + 1
    if steps > longest:
        best, longest = start, steps

print(f"{best} takes {longest} steps")
