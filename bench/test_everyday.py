"""The array in everyday loops, beside what people use in its place."""

import time
import tracemalloc
from dataclasses import replace
from functools import partial

import jax
import numba
import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from tensorarray import TensorArray, from_arrays, scan, stack, unstack

from .race import OURS, Race, entries, figure, run

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.random(shape, np.float32)


def windows(length=16_000, steps=30_000):
    rows = list(floats(steps, 16))

    def ours():
        window = TensorArray(maxlen=length)
        for row in rows:
            window = window.append(row)
            last = window.stack()[-1, 0]
        return window.stack() + last

    def ring():  # Each row is written twice, so that the window is always one slice.
        memory = np.empty((2 * length, 16), np.float32)
        for step, row in enumerate(rows):
            at = step % length
            memory[at] = memory[at + length] = row
            last = memory[at + 1 : at + 1 + length][-1, 0]
        return memory[at + 1 : at + 1 + length] + last

    return ring(), {OURS: ours, "NumPy ring": ring}


def padding():
    pieces = [floats(length, 8) for length in RANDOM.integers(5, 60, 5000)]
    array, tensors = from_arrays(pieces), list(map(torch.from_numpy, pieces))
    whole, lengths = array.concat(), array.lengths()

    def by_loop():
        out = np.zeros((len(pieces), lengths.max(), 8), np.float32)
        for number, piece in enumerate(pieces):
            out[number, : len(piece)] = piece
        return out

    def by_mask():
        out = np.zeros((len(pieces), lengths.max(), 8), np.float32)
        out[np.arange(out.shape[1]) < lengths[:, None]] = whole
        return out

    by_torch = partial(pad_sequence, tensors, batch_first=True)
    entrants = {"NumPy loop": by_loop, "NumPy mask": by_mask, "pad_sequence": by_torch}
    return by_loop(), {OURS: array.pad, **entrants}


def smooth(carry, x):
    carry = np.float32(0.9) * carry + np.float32(0.1) * x
    return carry, carry


def scanning():
    xs, step, start = floats(100_000), numba.njit(smooth), np.float32(0)
    ours = numba.njit(lambda xs: scan(step, start, xs)[1])
    theirs, placed = jax.jit(lambda xs: jax.lax.scan(smooth, start, xs)[1]), jax.numpy.asarray(xs)
    entrants = {OURS: partial(ours, xs), "jax.lax.scan": lambda: theirs(placed).block_until_ready()}
    return np.asarray(theirs(placed)), entrants


def appended(values):
    array = TensorArray()
    for value in values:
        array = array.append(value)
    return array.stack()


def listed(values):
    items = []
    for value in values:
        items.append(value)
    return np.array(items)


def appending(values, mode=lambda function: function):
    entrants = {OURS: mode(appended), "list + np.array": mode(listed)}
    return np.array(values), {name: partial(work, values) for name, work in entrants.items()}


@numba.njit
def firsts(array):
    total = 0.0
    for i in range(len(array)):
        total += array[i][0]
    return total


def indexing():
    rows = floats(100_000, 4)
    return firsts(rows), {OURS: partial(firsts, unstack(rows)), "ndarray": partial(firsts, rows)}


def tensors():
    items = list(torch.from_numpy(floats(256, 16)))
    entrants = {OURS: stack, "np.stack": np.stack, "torch": torch.stack}
    return np.stack(items), {name: partial(join, items) for name, join in entrants.items()}


def strided():
    pieces = [floats(128, 128)[:, ::2] for _ in range(256)]
    return np.stack(pieces), {OURS: partial(stack, pieces), "np.stack": partial(np.stack, pieces)}


LISTS = ("list + np.array",)
RACES = [
    Race("Window of 16,000 rows: append and stack", ("NumPy ring",), windows, {"": (0.2, 1)}),
    Race(
        "pad 5,000 sequences", ("NumPy loop", "NumPy mask", "pad_sequence"), padding, {"": (3, 10)}
    ),
    Race("@njit: scan of a small step", ("jax.lax.scan",), scanning, {"": (1, 3)}, 1e-5),
    Race(
        "Append vectors, stack",
        LISTS,
        lambda: appending(list(floats(10_000, 16))),
        {"": (0.6, 1.2)},
    ),
    Race("Append floats, stack", LISTS, lambda: appending(floats(10_000).tolist()), {"": (0.5, 1)}),
    Race("@njit: a[i][0]", ("ndarray",), indexing, {"": (0.33, 0.8)}),
    Race(
        "stack 256 torch tensors",
        ("np.stack", "torch"),
        tensors,
        {"np": (1, None), "torch": (0.9, 1.2)},
    ),
    Race("stack 256 strided pieces", ("np.stack",), strided, {"": (1.2, 2)}),
]

RACES = [x if "strided" in x.name else replace(x, table="array") for x in RACES]


@entries(RACES)
def test_everyday(benchmark, race, entrant):
    run(benchmark, race, entrant)


@pytest.mark.published
def test_a_full_ring(benchmark):
    def measure(slots=50_000):
        row, longest = floats(1000), 0
        tracemalloc.start()
        ring = TensorArray(size=slots)
        for step in range(4 * slots):
            start = time.perf_counter()
            ring = ring.write(step % slots, row)
            longest = max(longest, time.perf_counter() - start)
        peak = tracemalloc.get_traced_memory()[1] / (slots * row.nbytes)
        tracemalloc.stop()
        return (
            f"A ring of 200 MB, overwritten three times, peaks at {peak:.2f} times its data, and "
            f"its longest write takes {longest * 1e3:.1f} ms."
        )

    figure(benchmark, "array", measure)


def looking_at_each_step(steps):
    ring, pile, trials = unstack(floats(steps, 4)), TensorArray(), TensorArray()
    pieces, row = TensorArray(element_shape=[None]), floats(4)
    for step in range(steps):
        ring, pile = ring.write(step, row), pile.append(row)
        pieces, trial = pieces.append(row[: step % 4]), trials.append(row)
        trials, pile = trial if step % 2 else trials, pile if step % 9 else pile.pop()[0]
        ring.stack(), pile.stack(), pieces.concat()


@pytest.mark.parametrize("steps", [10_000, 40_000, 160_000])
def test_time_is_in_proportion_to_the_steps(benchmark, steps):
    benchmark.pedantic(looking_at_each_step, (steps,), rounds=2)
