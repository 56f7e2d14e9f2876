import sys

from tests.promises.surface import PARTS, breaks, recorded, snapshot_of

today = {part: set(module.facts()) for part, module in PARTS.items()}
if broken := [line for part, facts in today.items() for line in breaks(recorded(part), facts)]:
    sys.exit("\n".join(["Nothing was recorded, since this breaks programs:", *broken]))
for part, facts in today.items():
    print(f"{part}: {len(facts)} facts, {len(facts - recorded(part))} new")
    snapshot_of(part).write_text("".join(f"{fact}\n" for fact in sorted(facts)))
