"""Tuple keys, `shape` and `in`, against NumPy on the stacked elements."""

import tracemalloc

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_array_equal

from tensorarray import DTypeError, OutOfRangeError, ShapeError, TensorArray, from_arrays, unstack

WHOLE = np.arange(120.0).reshape(5, 2, 3, 4)
STEP = np.dtype([("obs", np.float32, (2,)), ("done", bool)])
RECORDS = np.array([([1, 2], False), ([0.1, 4], True)], STEP)


def scattered(whole):
    """Return an array whose stack is no view, and the older one that keeps it so."""
    old = unstack(whole).write(1, whole[0])
    return old.write(1, whole[1]), old


def ragged():
    return from_arrays([WHOLE[0, 0], WHOLE[1, 0, :1], WHOLE[2, 0, :0]])


def same(actual, expected):
    assert type(actual) is type(expected)
    assert_array_equal(actual, expected, strict=True)


SHAPES = npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
PART = st.one_of(
    st.integers(-6, 5),
    st.slices(5),
    st.sampled_from([None, ..., True, False, np.int8(1), [], [1, -1], range(2)]),
    npst.arrays(np.int16, SHAPES, elements=st.integers(-2, 1)),
    npst.arrays(bool, st.sampled_from([(5,), (5, 2), (2,), (3,), (3, 4)])),
)


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(
    st.lists(PART, max_size=4).map(tuple), st.sampled_from([WHOLE, WHOLE[:, 0, 0, 0].astype(str)])
)
def test_a_tuple_gives_what_numpy_gives(key, whole):
    moved, _old = scattered(whole)
    for array in (unstack(whole), moved):
        try:
            expected = array.stack()[key]
        except IndexError:
            with pytest.raises(OutOfRangeError):
                array[key]
        else:
            same(array[key], expected)


def test_wrong_keys_raise_the_library_s_errors():
    array = unstack(WHOLE)
    for key in [(0, 1.5), (0.0, 1), (0, "x"), (slice(0.5), 0), (0, [1.0])]:
        with pytest.raises(DTypeError):
            array[key]
    with pytest.raises(ShapeError):
        array[::0, 0]
    with pytest.raises(OutOfRangeError, match="index -6 is out of range for axis 0, of size 5"):
        array[-6, 0]


def test_only_the_elements_that_are_named_are_touched():
    same(ragged()[1, -1, 2], WHOLE[1, 0, 0, 2])
    same(ragged()[[0, 0], 1], WHOLE[0, 0, [1, 1]])
    with pytest.raises(ShapeError, match="one shape"):
        ragged()[:, 0]
    huge = TensorArray(np.float64, size=10**6, element_shape=[1000])
    tracemalloc.start()
    results = huge[-1, 5], huge[:4, 5].sum(), huge[[7] * 1000, 5].sum()
    sizes = huge.shape, huge.nbytes, np.size(huge), np.size(huge, 1), np.ndim(huge), 0 in huge
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results == (0, 0, 0) and peak < 10**6
    assert sizes == ((10**6, 1000), 8 * 10**9, 10**9, 1000, 2, True)


def by_keys(a, i, m):
    return (
        a[-1, 1, 2, 3], a[1, :, i], a[:, i], a[i, i], a[::-2, ..., 1], a[None, 3, [1, 0]],
        a[:, i, None, 0], a[m], a[1:, i, ..., i, :],
    )  # fmt: skip


def test_compiled_keys_give_what_numpy_gives():
    compiled, i, m = numba.njit(by_keys), np.array([[1], [-2]]), WHOLE[:, :, 0, 0] % 36 == 0
    moved, _old = scattered(WHOLE)
    for array in (unstack(WHOLE), moved):
        for actual, expected in zip(compiled(array, i, m), by_keys(WHOLE, i, m), strict=True):
            assert_array_equal(actual, expected, strict=True)
    for wrong in [(i + 1, m), (i, m[1:]), (i, m[:, 1:].copy())]:
        with pytest.raises(OutOfRangeError, match="axis"):
            compiled(moved, *wrong)


def test_compiled_keys_are_checked():
    item = numba.njit(lambda a, t, k: a[t, k, 0])
    assert item(ragged(), -2, 0) == WHOLE[1, 0, 0, 0]
    for t, k in [(3, 0), (1, 1), (0, -4), (2, 0)]:
        with pytest.raises(OutOfRangeError):
            item(ragged(), t, k)
    with pytest.raises(numba.TypingError, match="has 1 dimensions"):
        item(unstack([1, 2]), 0, 0)


def sizes(a):
    return a.shape, np.shape(a), a.ndim, np.ndim(a), a.nbytes, np.size(a)


@pytest.mark.parametrize("mode, free", [(lambda f: f, None), (numba.njit, -1)], ids=["py", "njit"])
def test_sizes_and_searches(mode, free):
    measured, holds = mode(sizes), mode(lambda a, x: x in a)
    rows, holes = unstack(WHOLE[:, 0]), ragged().resize(5)
    assert measured(rows) == sizes(WHOLE[:, 0])
    assert measured(rows[:0]) == sizes(WHOLE[:0, 0])
    assert measured(holes) == ((5, free, 4), (5, free, 4), 3, 3, 128, 16)
    assert holds(rows, WHOLE[3, 0]) and not holds(rows, WHOLE[3, 1])
    assert holds(holes, WHOLE[1, 0, :1]) and not holds(holes, WHOLE[0, 0, :1])
    assert holds(holes, 27.0) and not holds(holes, 28.0) and not holds(rows[:0], 0.0)
    assert holds(rows.resize(6), np.zeros((3, 4))) and not holds(rows, np.zeros((3, 4)))
    assert holds(unstack(np.float32([0.1])), 0.1)
    records = unstack(RECORDS)
    assert holds(records, RECORDS[1]) and not holds(records[:1], RECORDS[1])
    assert holds(records, ((1, 2), False)) and not holds(records, ((1, 2), True))


def test_what_only_python_holds():
    records, words = unstack(RECORDS), unstack([["a", "bc"], ["d", "e"]])
    assert {"done": False, "obs": [1, 2]} in records
    for other in [{"done": False, "obs": 1}, {"done": False}, 1, None, "obs"]:
        assert other not in records
    assert "bc" in words and ["d", "e"] in words and sizes(words) == sizes(words.stack())
    for other in ["b", ["a", "e"], 1, None, {"a": 1}, [["a"], "b"]]:
        assert other not in words
    nested = TensorArray().append(ragged())
    assert ragged() in nested and ragged()[1:] not in nested
    assert WHOLE[0, 0, 0] not in unstack(WHOLE[:, 0])  # A row is never broadcast.


def test_an_unknown_rank_has_no_shape():
    empty = TensorArray()
    assert (np.size(empty), empty.nbytes, 0 in empty) == (0, 0, False)
    assert not hasattr(empty, "shape")
    with pytest.raises(ShapeError, match="declare element_shape"):
        np.ndim(empty)


def test_numpy_s_other_functions_see_the_stack():
    import dask.array

    array = unstack(WHOLE)
    for function in (np.mean, np.flip, np.concatenate, np.stack, np.zeros_like, np.transpose):
        same(function(array), function(WHOLE))
    same(np.concatenate(ragged()), ragged().concat())
    same(np.where(WHOLE > 9, array, 0), np.where(WHOLE > 9, WHOLE, 0))
    joined = np.concatenate([array, dask.array.from_array(WHOLE)])
    same(joined.compute(), np.concatenate([WHOLE, WHOLE]))
