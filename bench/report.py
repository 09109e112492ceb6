"""Prints one table of ratios from pytest-benchmark's JSON files, and can draw it as a chart."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from .race import OURS

FLOORS = {"memcpy"}  # It does less work, so it is a bound and not a peer.


def rows(paths):
    """Yield (work, our time, peer, its time, must, aim). Each entrant counts at its best."""
    best, targets = defaultdict(dict), {}
    for path in paths:
        for entry in json.loads(Path(path).read_text())["benchmarks"]:
            group, entrant = best[entry["group"]], entry["extra_info"]["entrant"]
            group[entrant] = min(entry["stats"]["min"], group.get(entrant, float("inf")))
            targets[entry["group"]] = entry["extra_info"]["targets"]
    for work, group in best.items():
        ours = group.pop(OURS)
        for prefix, (must, aim) in (targets[work] or {"": (None, None)}).items():
            peers = [name for name in group if name.startswith(prefix)]
            peers = [name for name in peers if prefix or name not in FLOORS]
            peer = min(peers, key=group.get)
            yield work, ours, peer, group[peer], must, aim


def peaks(paths):
    """Yield a line for each entrant that ran in a process of its own."""
    for path in paths[:1]:
        for entry in json.loads(Path(path).read_text())["benchmarks"]:
            if megabytes := entry["extra_info"]["megabytes"]:
                yield f"{entry['group']}, {entry['extra_info']['entrant']}: {megabytes:.0f} MB"


def micros(seconds):
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def times(ratio):
    return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"


def table(results):
    lines = ["| Work | µs | Peer | µs | Ratio | Must | Aim |", "|---|--:|---|--:|--:|--:|--:|"]
    for work, ours, peer, theirs, must, aim in results:
        ratio = theirs / ours
        shown = times(ratio)
        must, aim = ("" if x is None else f"{x:g}" + " (missed)" * (ratio < x) for x in (must, aim))
        lines.append(
            f"| {work} | {micros(ours)} | {peer} | {micros(theirs)} | {shown} | {must} | {aim} |"
        )
    return "\n".join(lines)


def chart(results, path):
    import matplotlib.pyplot as plt

    results = [row for row in results if any(row[4:]) and row[2] not in FLOORS][::-1]
    figure, axes = plt.subplots(figsize=(9, 0.24 * len(results) + 1), layout="constrained")
    ratios = [theirs / ours for _, ours, _, theirs, _, _ in results]
    labels = [f"{work}  vs {peer}" for work, _, peer, *_ in results]
    colours = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, list(map(times, ratios)), padding=2, fontsize=7)
    axes.set(xscale="log", xlabel="times as fast as the peer", xlim=(0.3, 3 * max(ratios)))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=7)
    axes.margins(y=0.01)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--chart", metavar="PNG")
    arguments = parser.parse_args()
    results = list(rows(arguments.files))
    print(table(results), "", *peaks(arguments.files), sep="\n")
    if arguments.chart:
        chart(results, arguments.chart)
