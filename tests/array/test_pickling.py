"""A pickle or a deep copy of a ragged array has its elements, its holes and its rules."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import ShapeError, TensorArray, from_arrays

FIELDS = [("done", bool), ("reward", float)]
DTYPES = [float, ml_dtypes.bfloat16, "U3", np.dtype(FIELDS), np.dtype(FIELDS, align=True)]
SHAPES = {
    "first dim": [(2, 3), (0, 3), (4, 3)],
    "middle dim": [(2, 1, 3), (2, 4, 3), (2, 0, 3)],
    "two dims": [(2, 3), (1, 1), (0, 2)],
    "no items": [(2, 0), (1, 0), (5, 0)],
    "ranks": [(), (2,), (1, 3)],
}
FORMS = [
    ({}, [0, 1, 2]),
    ({"maxlen": 3}, [0, 1, 2]),
    ({"size": 5}, [0, 1, 2]),
    ({"size": 6}, [4, 1, 2]),
    ({"maxlen": 6}, [5, 0, 3]),
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_a_copy_is_like_the_array(dtype, shapes):
    items = [(100 + np.arange(np.prod(x), dtype=int)).reshape(x).astype(dtype) for x in shapes]
    for options, slots in FORMS:
        array = TensorArray(dtype, infer_shape=False, **options)
        for slot, item in zip(slots, items):
            array = array.write(slot, item)
        copies = [pickle.loads(pickle.dumps(array, protocol)) for protocol in (2, 4, 5)]
        for other in (*copies, copy.deepcopy(array)):
            for name in ("dtype", "element_shape", "dynamic_size", "maxlen", "nbytes"):
                assert getattr(other, name) == getattr(array, name)
            assert len(other) == len(array)
            assert other.write(0, items[2]).read(0).shape == shapes[2]
            for slot, item in zip(slots, items):
                assert_array_equal(other.read(slot), item, strict=True)
            for hole in set(range(len(array))) - set(slots):
                with pytest.raises(ShapeError, match="never written"):
                    other.read(hole)


def test_a_slice_takes_only_its_own_elements_and_keeps_its_rules():
    array = from_arrays([np.ones((n, 100)) for n in (1, 2, 1000)])
    data = pickle.dumps(array[:2])
    assert len(data) < 4000
    with pytest.raises(ShapeError):
        pickle.loads(data).append(np.ones((1, 99)))
