"""Each race does the same work in this project and in its peers. `python -m benchmarks` runs them."""

from benchmarks.races import calls, commands, events, files, gram, jobs, negotiation, queue, scale

RACES = {
    race.name: race
    for module in (jobs, commands, queue, calls, events, negotiation, files, scale, gram)
    for race in module.RACES
}
