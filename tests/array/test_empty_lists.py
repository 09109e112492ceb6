"""An empty list has no dtype, so it never decides that of other values."""

import pickle

import numba
import numpy as np
import pytest

from tensorarray import TensorArray, concat, from_arrays, map_fn, split, stack, unstack

BIG = 2**53 + 1


def free():
    return TensorArray(infer_shape=False)


STARTS = {
    "append": lambda: free().append([]).append(()).append(range(0)),
    "write": lambda: free().write(0, []).write(0, []),
    "insert": lambda: free().insert(0, []),
    "extend": lambda: free().extend([[], ()]),
    "extend by an array": lambda: free().extend(free().append([])),
    "scatter": lambda: free().scatter([1, 0], [[], []]),
    "unstack": lambda: free().unstack([[], []]),
    "split": lambda: free().split([], [0, 0]),
    "map_fn": lambda: map_fn(list, ["", ""]),
    "pickle": lambda: pickle.loads(pickle.dumps(free().append([]))),
}


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
@pytest.mark.parametrize("value", [[BIG, 2], np.int8([1, 2, 3]), [1j], ["a"]], ids=str)
def test_the_first_value_fixes_the_dtype(start, value):
    empty = start()
    assert empty.dtype is None and empty.concat().dtype == float
    array = empty.append(value).append([]).append(value)
    assert array.dtype == np.asarray(value).dtype
    assert [x.tolist() for x in array] == [*[[]] * len(empty), list(value), [], list(value)]


@numba.njit
def grown(array, value):
    for _ in range(100):
        array = array.append(value)
    return array


@pytest.mark.parametrize("value", [np.int8(3), np.int64(BIG), np.complex128(2j)], ids=str)
def test_an_array_of_no_elements_takes_any_item_size(value):
    scattered = TensorArray(size=2, dynamic_size=True).scatter([], [])
    for empty in (unstack([]), unstack(()).resize(3), scattered):
        expected = [0] * len(empty) + [value.item()] * 100
        assert empty.extend(np.full(100, value)).stack().tolist() == expected
        assert grown(empty, value).stack().tolist() == expected
        typed = empty.extend(TensorArray(value.dtype, size=1))
        assert typed.append(value).stack().tolist() == [0] * len(typed) + [value.item()]


def test_empty_elements_from_before_the_dtype_can_be_copied():
    early = free().append([]).extend(TensorArray(np.int8))
    array = free().append(np.int8([1, 2])).extend(early).append(np.int8([3]))
    assert (array.dtype, array.concat().tolist()) == (np.int8, [1, 2, 3])


def test_functions():
    assert concat([[], [BIG], ()]).tolist() == [BIG]
    assert concat([[], [BIG]], dtype=np.int64).tolist() == [BIG]
    assert concat([[], [BIG]], out=np.zeros(1, int)).tolist() == [BIG]
    assert concat([[[]], [[BIG]]], axis=1).tolist() == [[BIG]]
    assert stack([[], np.int8([])]).dtype == unstack([[], np.int8([])]).dtype == np.int8
    assert stack([[], []]).dtype == float
    assert from_arrays([[], [BIG]]).concat().tolist() == [BIG]
    assert from_arrays([[], []]).dtype is split([], [0]).dtype is None
    assert free().append([]).pad(BIG, shape=(1,)).tolist() == [[BIG]]
    assert free().append(np.zeros(0)).dtype == float
