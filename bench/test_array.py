"""Joining, cutting and write loops on float32, beside NumPy, PyTorch, TensorFlow and numba."""

import pickle
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import tensorflow as tf
import torch

from tensorarray import TensorArray, concat, split, stack, unstack

from .race import OURS, Race, entries, run

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.random(shape, np.float32)


def joining(kind, count, shape, axis=0, with_out=False):
    arrays = [floats(*shape) for _ in range(count)]
    tensors, constants = list(map(torch.from_numpy, arrays)), list(map(tf.constant, arrays))
    stacking = kind == "stack"
    expected = (np.stack if stacking else np.concatenate)(arrays, axis)
    out = np.empty_like(expected) if with_out else None
    torch_out = torch.from_numpy(out) if with_out else None
    flat_out = out.reshape(-1, *shape[1:]) if with_out else None
    return expected, {
        OURS: partial(stack if stacking else concat, arrays, axis, out),
        "np.stack": partial(np.stack, arrays, axis, out),
        "np.array": lambda: (
            np.array(arrays) if stacking else np.array(arrays).reshape(expected.shape)
        ),
        "np.concatenate": lambda: np.concatenate(arrays, 0, flat_out).reshape(expected.shape),
        "torch": partial(torch.stack if stacking else torch.cat, tensors, axis, out=torch_out),
        "tf.stack": partial(tf.stack if stacking else tf.concat, constants, axis),
    }


def unstacking_last(count):
    whole = floats(2**18, count)
    tensor, constant = torch.from_numpy(whole), tf.constant(whole)
    return whole.T, {
        OURS: lambda: unstack(whole, -1),
        "np.ascontiguousarray": lambda: np.ascontiguousarray(whole.T),
        "np.unstack + copy": lambda: [x.copy() for x in np.unstack(whole, axis=-1)],
        "torch": lambda: tensor.T.contiguous(),
        "tf.unstack": lambda: tf.unstack(constant, axis=-1),
    }


def copying(count, unstacking):
    expected, entrants = (
        unstacking_last(count) if unstacking else joining("stack", count, (2**18,), -1)
    )
    return expected, entrants | {"memcpy": np.ascontiguousarray(expected).copy}


def small_pieces(lengths):
    whole = floats(10_000 if lengths is None else lengths.sum(), 16)
    tensor = torch.from_numpy(whole)
    if lengths is None:
        return list(whole), {
            OURS: lambda: unstack(whole),
            "numpy": lambda: np.unstack(whole),
            "torch": tensor.unbind,
        }
    cuts, sizes = np.cumsum(lengths)[:-1], lengths.tolist()
    return np.split(whole, cuts), {
        OURS: lambda: split(whole, lengths),
        "numpy": lambda: np.split(whole, cuts),
        "torch": lambda: tensor.split(sizes),
    }


def gathering():
    rows, order = floats(10_000, 16), RANDOM.permutation(10_000)
    array, tensor, index = unstack(rows), torch.from_numpy(rows), torch.from_numpy(order)
    constant, positions = tf.constant(rows), tf.constant(order)
    return rows[order], {
        OURS: lambda: array.gather(order),
        "numpy": lambda: np.take(rows, order, 0),
        "torch": lambda: tensor.index_select(0, index),
        "tf.gather": lambda: tf.gather(constant, positions),
    }


def scattering():
    rows, order = floats(10_000, 16), RANDOM.permutation(10_000)
    tensor, index = torch.from_numpy(rows), torch.from_numpy(order)

    def with_numpy():
        out = np.empty_like(rows)
        out[order] = rows
        return out

    return with_numpy(), {
        OURS: lambda: TensorArray(size=10_000).scatter(order, rows).stack(),
        "numpy": with_numpy,
        "torch": lambda: torch.empty_like(tensor).index_copy_(0, index, tensor),
    }


def pickling():
    lengths = RANDOM.integers(1, 40, 20_000)
    array = split(floats(lengths.sum(), 3), lengths)

    def by_hand():
        return split(*pickle.loads(pickle.dumps((array.concat(), array.lengths()), 5)))

    return list(array), {
        OURS: lambda: pickle.loads(pickle.dumps(array, 5)),
        "concat + split": by_hand,
    }


def write_loop(create, rows):
    array = create(size=len(rows))
    for index, row in enumerate(rows):
        array = array.write(index, row)
    return array.stack()


def python_loop():
    rows = list(floats(10_000, 16))
    constants = list(map(tf.constant, rows))
    return np.stack(rows), {
        OURS: partial(write_loop, TensorArray, rows),
        "list + np.stack": lambda: np.stack([row.copy() for row in rows]),
        "TensorFlow eager": partial(write_loop, partial(tf.TensorArray, tf.float32), constants),
    }


@numba.njit
def sized(xs):
    array = TensorArray(size=len(xs))
    for i in range(len(xs)):
        array = array.write(i, xs[i])
    return array.stack()


@numba.njit
def bare(xs):
    out = np.empty_like(xs)
    for i in range(len(xs)):
        out[i] = xs[i]
    return out


@numba.njit
def listed(xs):
    items = [xs[i].copy() for i in range(len(xs))]
    out = np.empty_like(xs)
    for i, item in enumerate(items):
        out[i] = item
    return out


def compiled_loop(count=10_000, width=16):
    xs = floats(count, width)
    constant = tf.constant(xs)

    def graph(xs):
        def step(i, array):
            return i + 1, array.write(i, xs[i])

        start = (0, tf.TensorArray(tf.float32, count))
        return tf.while_loop(lambda i, _: i < count, step, start)[1].stack()

    return xs, {
        OURS: partial(sized, xs),
        "bare out[i] = x": partial(bare, xs),
        "numba list": partial(listed, xs),
        "tf.function": partial(tf.function(graph), constant),
        "XLA": partial(tf.function(graph, jit_compile=True), constant),
    }


JOINERS = ("np.array", "np.concatenate", "torch", "tf.stack")
LISTS = [(4, (16,), 0.7, 1), (100, (16,), 5, 10), (10_000, (16,), 15, 40), (1000, (32, 32), 2, 4)]
UNSTACKERS = ("np.ascontiguousarray", "np.unstack + copy", "torch", "tf.unstack")
RACES = [
    *(
        Race(
            f"{kind} {count:,} x {list(shape)}",
            JOINERS + ("np.stack",) * (kind == "stack"),
            partial(joining, kind, count, shape),
            {"": (must, aim)},
        )
        for count, shape, must, aim in LISTS
        for kind in ("stack", "concat")
    ),
    Race(
        "stack 256 MB in 64 pieces",
        (*JOINERS, "np.stack"),
        partial(joining, "stack", 64, (1024, 1024)),
        {"": (1.2, 2)},
    ),
    Race(
        "stack 256 MB with out=",
        ("np.stack", "np.concatenate", "torch"),
        partial(joining, "stack", 64, (1024, 1024), with_out=True),
        {"": (1.5, 2)},
    ),
    *(
        Race(
            f"{'unstack' if unstacking else 'stack'} {count} x 1 MB, last axis",
            (*(UNSTACKERS if unstacking else ("np.stack", "torch", "tf.stack")), "memcpy"),
            partial(copying, count, unstacking),
            {"": (3, None), "memcpy": (None, 1)},
        )
        for unstacking in (False, True)
        for count in (2, 3, 4, 7, 8)
    ),
    Race("unstack into 10,000", ("numpy", "torch"), partial(small_pieces, None), {"": (20, 60)}),
    Race(
        "split into 10,000, ragged",
        ("numpy", "torch"),
        partial(small_pieces, RANDOM.integers(1, 4, 10_000)),
        {"": (20, 60)},
    ),
    Race("gather 10,000 rows", ("numpy", "torch", "tf.gather"), gathering, {"": (1, 1.5)}),
    Race("scatter 10,000 rows", ("numpy", "torch"), scattering, {"": (1, 1.5)}),
    Race("pickle 20,000 ragged elements", ("concat + split",), pickling, {"": (0.5, 1)}),
    Race(
        "Python: 10,000 writes, stack",
        ("list + np.stack", "TensorFlow eager"),
        python_loop,
        {"list": (0.7, 1.5), "TensorFlow": (15, None)},
    ),
    Race(
        "@njit: 10,000 writes, stack",
        ("bare out[i] = x", "numba list", "tf.function", "XLA"),
        compiled_loop,
        {"bare": (0.4, 0.8), "numba": (None, None), "XLA": (None, None)},
    ),
]

PUBLISHED = ("stack 10,000 x", "stack 256 MB in", "stack 4 x 1 MB", "gather", "pickle", "@njit")
RACES = [replace(r, table="array") if r.name.startswith(PUBLISHED) else r for r in RACES]


@entries(RACES)
def test_array(benchmark, race, entrant):
    run(benchmark, race, entrant)
