"""Exported libraries and converted folders: their start, size, clones and steps."""

import subprocess
import time
import tracemalloc
from functools import cache, partial

import numba
import numpy as np
import pytest

import tensorarray

from .catalogue import FLOAT
from .processes import answer, new_folder, onnxruntime_opening, process, stored_inputs
from .race import OURS, Race, entries, figure, run
from .runtimes import session, with_onnxruntime

MODELS = {
    "silero-vad": FLOAT["silero-vad, one chunk"],
    "GTCRN": FLOAT["GTCRN, one frame"],
    "LSTM": FLOAT["LSTM, 64 units, batch 1"],
}
STEP = FLOAT["One step of a 40-unit LSTM"]


@cache
def shipped(name):
    """Return a folder that holds the packages `exported` and `converted`."""
    entry, folder = MODELS[name], new_folder()
    ports = session(entry.file(), 1).get_inputs()
    shapes = {port.name: x.shape for port, x in zip(ports, entry.arrays())}
    tensorarray.export(entry.file(), folder / "exported", shapes)
    tensorarray.convert(entry.file(), folder / "converted", shapes)
    return folder


def starting(name, package):
    inputs = stored_inputs(MODELS[name].arrays())
    theirs = process(answer(onnxruntime_opening(MODELS[name].file()), inputs))
    ours = process(answer(f"from {package} import model", inputs), shipped(name))
    return theirs(), {OURS: ours, "onnxruntime": theirs}


@numba.njit
def unroll(model, x, h, c, steps):
    for _ in range(steps):
        h, c = model(x, h, c)
    return h


def stepping(steps=1000):
    opened, (x, *first) = session(STEP.file(), 1), STEP.arrays()
    names = [port.name for port in opened.get_inputs()]

    def theirs():
        state = first
        for _ in range(steps):
            state = opened.run(None, dict(zip(names, (x, *state))))
        return state[0]

    ours = partial(unroll, tensorarray.load(STEP.file()), x, *first, steps)
    return theirs(), {OURS: ours, "onnxruntime": theirs}


RACES = [
    *(
        Race(
            f"Import {name}, {package}",
            ("onnxruntime",),
            partial(starting, name, package),
            {"": targets},
            1e-4,
            "waiting" if name == "silero-vad" else None,
            7,
        )
        for name in MODELS
        for package, targets in (("exported", (1, 2)), ("converted", (1 / 3, 1)))
    ),
    Race(
        "A 40-unit LSTM, 1,000 calls from @njit",
        ("onnxruntime",),
        stepping,
        {"": (20, None)},
        1e-4,
        "models",
    ),
]


@entries(RACES)
def test_shipping(benchmark, race, entrant):
    run(benchmark, race, entrant)


def times_of(work, count):
    clock = np.array([(work(), time.perf_counter())[1] for _ in range(count + 1)])
    return np.diff(clock)


def code_sizes(folder):
    """Return the kilobytes of the largest target's code, and of the kernels."""
    lines = subprocess.check_output(["size", folder / "libexported.a"], text=True).splitlines()
    sizes = {row[5]: (int(row[0]) + int(row[1])) / 1000 for row in map(str.split, lines[1:])}
    return max(size for name, size in sizes.items() if "64" in name) + sizes["kernels.o"]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.published] * (x != "LSTM")) for x in MODELS]
)
def test_a_library(benchmark, name):
    def measure():
        folder, arrays = shipped(name) / "exported", MODELS[name].arrays()
        build = ["cc", "example.c", "libexported.a", "-lm", "-pthread", "-o", "../example"]
        subprocess.run(build, cwd=folder, check=True)
        start = times_of(partial(subprocess.check_output, folder.parent / "example"), 20).min()
        model = tensorarray.load(folder.parent / "converted", trust=True, threads=1)
        cloning = times_of(model.clone, 1000).sum()
        tracemalloc.start()
        _clones = [model.clone() for _ in range(1000)]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        works = partial(model, *arrays), with_onnxruntime(MODELS[name].file(), arrays, 1)
        ours, theirs = (np.quantile(times_of(work, 10_000), 0.999) * 1e6 for work in works)
        return (
            f"The export of {name} has at most {code_sizes(folder):.0f} KB of code for a target, "
            f"and its C example runs from start to end in {start * 1e3:.1f} ms. Making 1,000 "
            f"clones takes {cloning * 1e3:.0f} ms and {held / 1e6:.1f} MB. On one thread, 99.9% of "
            f"its calls end within {ours:,.0f} µs, and onnxruntime's within {theirs:,.0f} µs."
        )

    figure(benchmark, "waiting", measure)
