"""A race's figures as rows of a Markdown table, and all the ratios as a plot."""

import math
import statistics

from benchmarks.races.model import OURS

HEAD = "| Work | gridcontainer | Peers | Times better | Target | Met |\n|---|---|---|---|---|---|"


def number(value):
    """Three figures."""
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0)}f}" if value > 0 else "0"


def spread(values):
    extremes = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(statistics.median(values)) + extremes


def figures_of(row, results):
    """Ours, each peer's, and our lead over each, round by round."""
    peers = {
        name: [one[row.key] for one in rounds] for name, rounds in results.items() if row.key in rounds[0]
    }
    ours = peers.pop(OURS)
    return (
        ours,
        peers,
        {
            name: list(map(row.lead, ours, theirs))
            for name, theirs in peers.items()
            if all(ours) and all(theirs)
        },
    )


def line(row, results):
    ours, peers, leads = figures_of(row, results)
    targets = [f"{least:.2g}x {peer}" for peer, least in row.leads.items()]
    targets += [f"{row.bound:,g} {row.unit}"] if row.bound is not None else []
    cells = (
        f"{row.title}, {row.unit}",
        spread(ours),
        "; ".join(f"{name} {spread(values)}" for name, values in peers.items()),
        "; ".join(map(spread, leads.values())),
        ", ".join(targets),
        {True: "yes", False: "**no**", None: ""}[row.is_met(ours, leads)],
    )
    return f"| {' | '.join(cells)} |"


def plot(rows, path):
    """`rows` are pairs of a row and its race's results."""
    from matplotlib.figure import Figure

    bars = [
        (f"{row.title.replace('`', '')}: {peer}", leads, row.leads.get(peer))
        for row, results in rows
        for peer, leads in figures_of(row, results)[2].items()
    ][::-1]
    axes = Figure((10, 1 + len(bars) / 4), layout="constrained").subplots()
    for place, (_, leads, target) in enumerate(bars):
        middle = statistics.median(leads)
        axes.barh(place, middle - 1, left=1, color="tab:blue" if middle >= 1 else "tab:orange")
        axes.plot((min(leads), max(leads)), (place, place), color="black", linewidth=1)
        if target:
            axes.plot(target, place, "|", color="tab:red", markersize=12, markeredgewidth=2)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_yticks(range(len(bars)), [label for label, *_ in bars], fontsize=8)
    axes.set(xscale="log", xlabel="Times better than the peer. Black: the range. Red: the target.")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.figure.savefig(path, dpi=100)
