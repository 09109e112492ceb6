"""Prints the ratios in pytest-benchmark's JSON files, and can write the performance page."""

import argparse
import json
import re
import textwrap
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from .catalogue import FLOAT
from .race import OURS

FLOORS = {"memcpy"}  # It does less work, so it is a bound and not a peer.
DOCS = Path(__file__).parents[1] / "docs"
PACKAGES = ("numpy", "numba", "onnxruntime", "openvino", "torch", "tensorflow", "jax")
TABLES = ("array", "models", "streams", "decoders", "web", "waiting")
CHARTS = ("array", "models", "waiting")
HEADLINES = (
    "stack 10,000 x [16]",
    "Append a dict of four fields",
    "10 GB of 4 KB rows to a file",
    "@njit: append 100,000 floats",
    "GTCRN, one frame",
    "silero-vad, one chunk",
    "Attention decoder, 1,000 tokens",
    "LSTM, 64 units, batch 1",
    "LSTM, 128 units, batch 32",
    "MiniLM, 128 tokens",
    "CRNN",
    "SmolLM2, int8",
    "compile: the README's loop",
    "Read and compile GTCRN",
    "Import silero-vad, exported",
)


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    facts: dict

    @property
    def ratio(self):
        return self.theirs / self.ours


def rows(results):
    """Yield each race's row against any peer, "", and against each kind that has a target."""
    best, facts = defaultdict(dict), {}
    for entry in results:
        if entrant := entry["extra_info"].get("entrant"):
            group, facts[entry["group"]] = best[entry["group"]], entry["extra_info"]
            group[entrant] = min(entry["stats"]["min"], group.get(entrant, float("inf")))
    for work, group in best.items():
        ours = group.pop(OURS, None)
        for prefix in dict.fromkeys(["", *facts[work]["targets"]]):
            peers = [x for x in group if x.startswith(prefix) and (prefix or x not in FLOORS)]
            if ours and peers:
                peer = min(peers, key=group.get)
                yield prefix, Row(work, ours, peer, group[peer], facts[work])


def duration(seconds):
    unit, size = next(x for x in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= x[1])
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"


def table(own):
    lines = ["| Work | Time | Strongest peer | Times as fast |", "|---|--:|---|--:|"]
    for row in own:
        ratio = times(row.ratio) + " (a loss)" * (round(row.ratio, 2) < 1)
        lines.append(f"| {row.work} | {duration(row.ours)} | {row.peer} | {ratio} |")
    return "\n".join(lines)


def chart(own, path):
    import matplotlib.pyplot as plt

    ratios = [row.ratio for row in own[::-1]]
    figure, axes = plt.subplots(figsize=(8, 0.26 * len(own) + 0.8), layout="constrained")
    colours = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios]
    bars = axes.barh(
        [row.work for row in own[::-1]], [x - 1 for x in ratios], left=1, color=colours
    )
    axes.bar_label(bars, list(map(times, ratios)), padding=2, fontsize=8)
    limits = min(*ratios, 1) / 1.6, 1.6 * max(ratios)
    axes.set(xscale="log", xlabel="times as fast as the strongest peer", xlim=limits)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=8)
    axes.margins(y=0.01)
    figure.savefig(path, dpi=90)


def replace_part(path, name, text):
    """Each part lies between two comments."""
    start, end = f"<!-- {name} -->\n", "\n<!-- end -->"
    pattern = re.compile(f"{start}.*?{end}", re.DOTALL)
    path.write_text(pattern.sub(lambda _: start + text + end, path.read_text()))


def write_pages(machine, results):
    found = [row for prefix, row in rows(results) if not prefix]
    facts = [entry["extra_info"] for entry in results]
    figures = {(x["table"], x["figure"]): x["figure"] for x in facts if "figure" in x}
    mean = geometric_mean(row.ratio for row in found if row.work in FLOAT)
    figures["models", "mean"] = (
        f"The geometric mean of the {len(FLOAT)} float ONNX models is {mean:.1f}."
    )
    peak = max(x.get("peak", 0) for x in facts)
    shares = (
        f"{row.work}, {rate / row.ours:.0%} (its peer, {rate / row.theirs:.0%})"
        for row in found
        if (rate := (row.facts["gigaflop"] or 0) / peak)
    )
    figures["models", "peak"] = (
        f"The cores' measured peak is {peak:.0f} GFLOP/s. The models that arithmetic bounds reach "
        f"these shares of it: {'; '.join(shares)}."
    )
    page = DOCS / "performance.md"
    for name in TABLES:
        own = [row for row in found if row.facts["table"] == name]
        parts = [table(own)]
        if name in CHARTS:
            chart(own, DOCS / f"{name}.png")
            parts.append(f"![The ratios as bars]({name}.png)")
        notes = (
            textwrap.fill(f"- {x}", 100, subsequent_indent="  ")
            for k, x in figures.items()
            if k[0] == name
        )
        replace_part(page, name, "\n\n".join([*parts, "\n".join(notes)]).rstrip())
    cpu, packages = machine["cpu"], ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "no AVX-512"
    python = machine["python_version"]
    about = f"{cpu['count']} cores of {cpu['brand_raw']} ({vectors}), Python {python}"
    replace_part(page, "machine", textwrap.fill(f"**Machine.** {about}, {packages}.", 100))
    by_name = {row.work: row for row in found}
    replace_part(DOCS.parent / "README.md", "speed", table(map(by_name.get, HEADLINES)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--pages", action="store_true", help="write the README's and the manual's")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.files]
    results = [entry for each in runs for entry in each["benchmarks"]]
    for prefix, row in rows(results):
        if prefix in row.facts["targets"] or not row.facts["targets"]:
            wanted = zip(("must", "aim"), row.facts["targets"].get(prefix, ()))
            marks = [f"{kind} {x:.3g}" + " MISSED" * (row.ratio < x) for kind, x in wanted if x]
            print(f"{row.work:44}{duration(row.ours):>9}{row.ratio:8.2f} {row.peer:24}", *marks)
    if arguments.pages:
        write_pages(runs[0]["machine_info"], results)
