"""The array as a replay buffer and as a long log, in memory and in a file."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.lib import format as npy

from tensorarray import TensorArray
from tests.support.processes import run_python

from .race import OURS, Race, entries, figure, run
from .test_everyday import LISTS, RANDOM, appending

WIDTH, BATCH = 1024, 256  # Of float32, so a row is 4 KB and a batch 1 MB.
ROWS = RANDOM.random((BATCH, WIDTH), np.float32)
FOLDER = Path(__file__).parents[1] / "build"  # The system's temporary folder may be in memory.


def replaying(slots=1000, steps=5000):
    observations = list(RANDOM.random((steps, 4), np.float32))
    records = [
        {"obs": obs, "act": n % 3, "reward": n / 7, "done": n % 50 == 0}
        for n, obs in enumerate(observations)
    ]
    dtype = TensorArray().append(records[0]).dtype

    def ours():
        buffer = TensorArray(maxlen=slots)
        for record in records:
            buffer = buffer.append(record)
        return list(map(buffer.stack().__getitem__, dtype.names))

    def ring():
        memory = np.zeros(slots, dtype)
        for step, record in enumerate(records):
            memory[step % slots] = tuple(record.values())
        return [memory[name] for name in dtype.names]

    def columns():
        obs, act, reward, done = (np.zeros(slots, dtype[name]) for name in dtype.names)
        for step, record in enumerate(records):
            at = step % slots
            obs[at], act[at] = record["obs"], record["act"]
            reward[at], done[at] = record["reward"], record["done"]
        return [obs, act, reward, done]

    return ring(), {OURS: ours, "NumPy ring": ring, "a ring for each field": columns}


@numba.njit
def jumps(rates):
    """As in a Gillespie simulation, no loop knows how long it will run."""
    total = 0.0
    for rate in rates:
        times, now = TensorArray(), 0.0
        while now < 1:
            now += rate
            times = times.append(now)
        total += times.stack()[-1]
    return total


@numba.njit
def listed_jumps(rates):
    total = 0.0
    for rate in rates:
        times, now = [], 0.0
        while now < 1:
            now += rate
            times.append(now)
        total += np.array(times)[-1]
    return total


def jumping():
    rates = 1 / RANDOM.integers(20, 2000, 1000)
    return listed_jumps(rates), {
        OURS: partial(jumps, rates),
        LISTS[0]: partial(listed_jumps, rates),
    }


def to_tensorarray(path, batches):
    log, rows = TensorArray(file=path), list(ROWS)
    for _ in range(batches):
        for row in rows:
            log = log.append(row)
    log.close()
    return np.load(path, mmap_mode="r")


def to_file(path, batches):
    rows = list(ROWS)
    with open(path, "xb") as file:
        shape = batches * BATCH, WIDTH
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for _ in range(batches):
            for row in rows:
                file.write(row)
        file.flush()
        os.fsync(file.fileno())
    return np.load(path, mmap_mode="r")


def in_pieces(batches, length):
    """Collect rows in a buffer, as users of a chunked store learn to."""
    buffer, rows = np.empty((length, WIDTH), np.float32), list(ROWS)
    for _ in range(batches):
        for number, row in enumerate(rows):
            buffer[number % length] = row
            if number % length == length - 1:
                yield buffer


def to_h5py(path, batches, length):
    import h5py

    with h5py.File(path, "x") as file:
        options = {"maxshape": (None, WIDTH), "chunks": (BATCH, WIDTH)}
        data = file.create_dataset("log", (0, WIDTH), "f4", **options)
        for number, piece in enumerate(in_pieces(batches, length)):
            data.resize((number + 1) * length, 0)
            data[number * length :] = piece
    os.sync()
    return h5py.File(path)["log"]


def to_zarr(path, batches, length):
    import zarr

    options = {"dtype": "f4", "chunks": (length, WIDTH), "compressors": None}
    data = zarr.create_array(str(path), shape=(0, WIDTH), **options)
    for piece in in_pieces(batches, length):
        data.append(piece)
    os.sync()
    return data


class Written:
    """A finished file. It is read and deleted by the check, which is not timed."""

    def __init__(self, write, *arguments):
        FOLDER.mkdir(exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(dir=FOLDER)
        self._data = write(Path(self._folder.name) / "log", *arguments)

    def __array__(self, dtype=None, copy=None):
        with self._folder:
            rows, self._data = np.array(self._data[::997]), None
        os.sync()
        return rows


def logging(batches, length=None):
    peers = {"file.write": partial(Written, to_file, batches)}
    peers |= {"h5py": partial(Written, to_h5py, batches, length)}
    peers |= {"zarr": partial(Written, to_zarr, batches, length)}
    expected = ROWS[np.arange(0, batches * BATCH, 997) % BATCH]
    return expected, {OURS: partial(Written, to_tensorarray, batches), **peers}


def scalars(count):
    return appending(RANDOM.random(count), numba.njit)


STORES, SHOWN = ("h5py", "zarr"), {100: "array", 100_000: "array", 10_000_000: "array"}
RACES = [
    Race(
        "Append a dict of four fields",
        ("NumPy ring", "a ring for each field"),
        replaying,
        {"": (0.5, 1)},
        table="array",
    ),
    *(
        Race(
            f"@njit: append {count:,} floats",
            LISTS,
            partial(scalars, count),
            {"": (0.7, 1)},
            table=SHOWN.get(count),
        )
        for count in (10**k for k in range(2, 8))
    ),
    Race("@njit: 1,000 logs of unknown length", LISTS, jumping, {"": (0.7, 1)}, table="array"),
    *(
        Race(name, peers, partial(logging, *sizes), {"": targets}, table="array", rounds=1)
        for name, peers, sizes, targets in [
            ("10 GB of 4 KB rows to a file", ("file.write",), [10_000], (0.7, 1.2)),
            ("20 MB of them, one at a time", STORES, [20, 1], (3, 10)),
            ("1 GB of them, which the peer takes in batches", STORES, [1000, BATCH], (None, None)),
        ]
    ),
]


@entries(RACES)
def test_logs(benchmark, race, entrant):
    run(benchmark, race, entrant)


GROWING = """
import os, time, numpy as np
from tensorarray import TensorArray

def memory(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])

row, longest = np.ones(1024, np.float32), 0
TensorArray().append(row).append(row)
before, log = memory("VmRSS"), TensorArray(file=os.environ["LOG"] or None)
for _ in range(int(os.environ["ROWS"])):
    start = time.perf_counter()
    log = log.append(row)
    longest = max(longest, time.perf_counter() - start)
print(longest, memory("VmHWM") - before, log.nbytes)
"""


@pytest.mark.published
def test_growing_in_memory(benchmark):
    def measure():
        longest, peak, size = map(float, run_python(GROWING, LOG="", ROWS=str(10**9 // 4096)))
        return (
            f"Appending 1 GB in rows of 4 KB peaks at {peak / size:.2f} times the data, and the "
            f"longest append takes {longest * 1e3:.1f} ms."
        )

    figure(benchmark, "array", measure)


@pytest.mark.published
def test_growing_in_a_file(benchmark):
    def measure():
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            words = run_python(GROWING, LOG=f"{folder}/log.npy", ROWS=str(10**10 // 4096))
        return f"Appending 10 GB to a file takes {float(words[1]) / 1e6:.0f} MB of memory at most."

    figure(benchmark, "array", measure)
