"""Every path of the kernels against NumPy, with each buffer flush against a forbidden page."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import DTypeError, ShapeError, TensorArray, concat, split, stack, unstack
from tests.support.guards import guarded

DTYPES = ["u1", "f2", "f4", "f8", "c16", "V3", ml_dtypes.bfloat16]


def with_any_strides(rng, shape, dtype):
    style = rng.integers(6) if shape else 0
    if style == 3:
        order = rng.permutation(len(shape))
        return guarded(rng, [shape[i] for i in order], dtype).transpose(np.argsort(order))
    if style == 4:
        return guarded(rng, (*shape[:-1], 2 * shape[-1]), dtype)[..., ::-2]
    return guarded(rng, shape, dtype)


def same_bytes(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def check_joins(rng, arrays, axis):
    expected = np.stack(arrays, axis)
    same_bytes(stack(arrays, axis), expected)
    out = with_any_strides(rng, expected.shape, expected.dtype)
    assert stack(tuple(arrays), axis, out) is out
    same_bytes(out, expected)
    array = unstack(out, axis)
    same_bytes(array.stack(), np.stack(arrays))
    out = with_any_strides(rng, expected.shape, expected.dtype)
    same_bytes(array.stack(axis, out=out), expected)


@pytest.mark.parametrize("seed", range(10))
def test_random_shapes_strides_and_dtypes(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        dtype, count = DTYPES[rng.integers(len(DTYPES))], rng.choice([1, 2, 3, 9, 40])
        shape = tuple(rng.choice([0, 1, 1, 2, 3, 5, 17, 70], rng.integers(4)).tolist())
        draw = guarded if rng.random() < 0.6 else with_any_strides
        arrays = [draw(rng, shape, dtype) for _ in range(count)]
        check_joins(rng, arrays, int(rng.integers(-len(shape) - 1, len(shape) + 1)))
        if not shape:
            continue
        axis, lengths = int(rng.integers(len(shape))), rng.integers(0, 4, count)
        pieces = [draw(rng, (*shape[:axis], n, *shape[axis + 1 :]), dtype) for n in lengths]
        expected = np.concatenate(pieces, axis)
        same_bytes(concat(pieces, axis), expected)
        whole = concat(pieces, axis, with_any_strides(rng, expected.shape, dtype))
        array = split(whole, lengths, axis, borrow=rng.random() < 0.5)
        for actual, piece in zip(array, pieces, strict=True):
            same_bytes(actual, piece)
        same_bytes(array.concat(axis), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("count", range(2, 10))
def test_a_few_pieces_on_the_last_axis(dtype, count):
    rng = np.random.default_rng(count)
    for length in (256, 301, 200_003):
        arrays = [guarded(rng, (length,), dtype) for _ in range(count)]
        whole = stack(arrays, -1, guarded(rng, (length, count), dtype))
        same_bytes(whole, np.stack(arrays, -1))
        same_bytes(unstack(whole, -1).stack(), np.stack(arrays))


@pytest.mark.parametrize(
    ("count", "shape", "axis"),
    [
        (5000, (7,), 0),
        (3, (700, 301), 1),
        (300, (1001,), 1),
        (5, (1_000_003,), 0),
        (70, (9, 9999), 1),
    ],
)
def test_sizes_that_use_threads_and_streaming(count, shape, axis):
    rng = np.random.default_rng(0)
    check_joins(rng, list(guarded(rng, (count, *shape), "f4")), axis)
    check_joins(rng, [x.T for x in guarded(rng, (count, *shape[::-1]), "f4")], axis)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 16, 31, 64, 65, 512, 513, 5000])
def test_gather_and_scatter(width):
    rng = np.random.default_rng(width)
    rows = guarded(rng, (1000, width), "u1")
    for indices in (rng.permutation(1000), rng.integers(0, 1000, 1000), rng.integers(0, 1000, 9)):
        same_bytes(unstack(rows, borrow=True).gather(indices), rows[indices])
        expected = np.zeros_like(rows)
        for index, row in zip(indices, rows):
            expected[index] = row
        array = TensorArray(size=1000).scatter(indices, rows[: len(indices)])
        same_bytes(array.stack(), expected)


class Tagged(np.ndarray):
    pass


ONES = np.ones(2, np.float32)
ODD_LISTS = {
    "mixed dtypes": [ONES, np.arange(2)],
    "a late odd one": [ONES] * 5000 + [np.arange(2)],
    "byte orders": [ONES, ONES.astype(">f4")],
    "all big-endian": [ONES.astype(">f4")] * 2,
    "equal dtypes": [np.ones(2, "l"), np.ones(2, "q")],
    "subclass": [ONES.view(Tagged)] * 2,
    "masked": [np.ma.array(ONES, mask=[0, 1])] * 2,
    "nested lists": [[1, 2], ONES],
    "strings": [np.array(["a", "b"]), np.array(["cd", "e"])],
    "objects": [np.array([None, 1])] * 2,
    "variable strings": [np.array(["a" * 99], np.dtypes.StringDType())] * 2,
    "records": [np.zeros(2, np.dtype([("a", "u1"), ("b", ">f8")], align=True))] * 2,
    "times": [np.array([1, 2], "M8[s]"), np.array([1, 2], "M8[ms]")],
    "unaligned": [np.zeros(9, "u1")[1:].view("f4")] * 2,
    "broadcast": [np.broadcast_to(ONES[:1], (2,)), ONES],
    "an ndarray": np.eye(2),
}


@pytest.mark.parametrize("name", ODD_LISTS)
def test_odd_lists_give_what_numpy_gives(name):
    for ours, numpys in ((stack, np.stack), (concat, np.concatenate)):
        actual, expected = ours(ODD_LISTS[name], np.int8(0)), numpys(ODD_LISTS[name])
        assert type(actual) is type(expected)
        assert_array_equal(actual, expected, strict=True)
        assert_array_equal(ours(ODD_LISTS[name]), expected, strict=True)


def test_bad_lists():
    buffer = np.zeros((2, 2), np.float32)
    for call, error, text in [
        (lambda: stack([]), ShapeError, "at least one"),
        (lambda: stack(3), DTypeError, "sequence"),
        (lambda: stack([ONES, ONES[:1]]), ShapeError, r"\[2\].*element 1 is \[1\]"),
        (lambda: stack([[1, 2], [1]]), ShapeError, r"\[2\], \[1\]"),
        (lambda: stack([ONES], 10**30), ShapeError, "axis"),
        (lambda: stack([ONES], 1.0), DTypeError, "axis"),
        (lambda: concat([ONES, buffer]), ShapeError, r"\[2\].*\[2, 2\]"),
        (lambda: concat([np.array(1.0)]), ShapeError, "scalars"),
        (lambda: stack([ONES], out=buffer), ShapeError, r"\[1, 2\].*\[2, 2\]"),
        (lambda: stack([ONES] * 2, out=buffer.astype(int)), DTypeError, "float32.*int64"),
        (lambda: stack([ONES] * 2, out=[]), DTypeError, "list"),
        (lambda: stack([ONES] * 2, out=np.broadcast_to(ONES, (2, 2))), ShapeError, "read-only"),
        (lambda: stack([ONES, buffer[0]], out=buffer), ShapeError, "overlaps"),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert not buffer.any()
