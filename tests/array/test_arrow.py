"""Arrow columns, against pyarrow's own reading of them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import DTypeError, ShapeError, TensorArray, from_arrays, from_arrow, split, unstack

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")
CUBE = np.arange(24, dtype=np.float32).reshape(4, 3, 2)


def listed(array):
    return [np.asarray(x).tolist() for x in array]


def test_equal_shapes_are_tensors_and_share_memory():
    array = unstack(CUBE)
    column = array.to_arrow()
    assert column.type == pa.fixed_shape_tensor(pa.float32(), (3, 2))
    assert_array_equal(column.to_numpy_ndarray(), CUBE)
    assert np.shares_memory(from_arrow(column).stack(), array.stack())
    turned = CUBE.transpose(0, 2, 1)
    assert listed(from_arrow(pa.FixedShapeTensorArray.from_numpy_ndarray(turned)[1:])) == listed(
        turned[1:]
    )


def test_a_free_first_dim_is_a_large_list():
    array = split(CUBE, [1, 0, 3])
    column = array.to_arrow()
    assert pa.types.is_large_list(column.type) and column.to_pylist() == listed(array)
    assert np.shares_memory(from_arrow(column).concat(), array.concat())


@pytest.mark.parametrize(
    "array",
    [
        unstack(CUBE),
        split(CUBE > 5, [3, 1]),
        unstack(np.arange(3)),
        from_arrays([["a", "bc"], ["é"]]),
        TensorArray().append({"obs": CUBE[0], "n": 1}).append({"obs": CUBE[1], "n": 2}),
    ],
)
def test_through_parquet(array, tmp_path):
    parquet.write_table(pa.table({"x": array.to_arrow()}), tmp_path / "x.parquet", row_group_size=1)
    back = from_arrow(parquet.read_table(tmp_path / "x.parquet")["x"])
    assert back.element_shape == array.element_shape
    assert_array_equal(back.pad(), array.pad())


def test_sliced_and_nested_lists():
    lists = [[[1, 2]], [], [[3, 4], [5, 6]]]
    assert listed(from_arrow(pa.array(lists)[1:])) == lists[1:]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: from_arrow(pa.array([[1], None])), DTypeError),
        (lambda: from_arrow(pa.array([[1, None]])), DTypeError),
        (lambda: from_arrow(pa.array([[[1], [1, 2]]])), ShapeError),
        (lambda: from_arrow(3), DTypeError),
        (lambda: from_arrays([CUBE, CUBE[:, :1]]).to_arrow(), ShapeError),
        (lambda: unstack([1j]).to_arrow(), DTypeError),
    ],
)
def test_what_has_no_counterpart_is_refused(call, error):
    with pytest.raises(error):
        call()


def test_the_type_does_not_depend_on_the_batch():
    ragged = TensorArray(np.int64, element_shape=[None])
    batches = [ragged, ragged.append([1, 2]), ragged.append([1, 2]).append([3])]
    batches.append(from_arrow(pa.array([[1, 2], [3, 4]])))
    assert {batch.to_arrow().type for batch in batches} == {pa.large_list(pa.int64())}
    assert TensorArray(str, element_shape=()).to_arrow().type == pa.string()


def test_strings_in_a_struct():
    assert from_arrow(pa.array([{"a": 1, "s": "x"}])[:0]).dtype["s"].kind == "U"
    with pytest.raises(DTypeError, match=r"'s'.*NUL"):
        from_arrow(pa.array([{"s": b"x\0"}]))


def encodings(plain):
    """Yield a column in each encoding, and those inside a list, a struct and a second chunk."""
    import pyarrow.compute as pc

    opaque = pa.ExtensionArray.from_storage(pa.opaque(plain.type, "name", "vendor"), plain)
    dictionary = pc.dictionary_encode(plain, "encode")
    for column in (dictionary, pc.run_end_encode(plain), opaque):
        yield column
        yield pa.chunked_array([column[:1], column[1:]])
        yield pa.ListArray.from_arrays([0, 1, len(plain)], column)
        yield pa.FixedSizeListArray.from_arrays(column, 1)
        yield pa.StructArray.from_arrays([column], ["x"])
    yield pa.DictionaryArray.from_arrays(pa.array(range(len(plain))), dictionary)


def test_encoded_values_are_exact_and_encoded_nulls_are_refused():
    values = [2**60 + 1, 3, 3]
    for column in encodings(pa.array(values)):
        array = from_arrow(column)
        whole = array.concat() if array.element_shape else array.stack()
        assert (whole["x"] if whole.dtype.names else whole).tolist() == values
    for column in encodings(pa.array([2**60 + 1, None, 3])):
        with pytest.raises(DTypeError, match="nulls"):
            from_arrow(column)
    for column in list(encodings(pa.array([None, 2**60 + 1, 3])))[::5]:
        assert from_arrow(column[1:]).stack().tolist() == [2**60 + 1, 3]


def test_unions_maps_and_unnamed_fields_are_refused():
    parts = [pa.array([1, 2]), pa.array([0.5, 1.5])]
    for column in (
        pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), parts),
        pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())),
        pa.StructArray.from_arrays(parts, ["", "b"]),
        pa.StructArray.from_arrays(parts, ["b", "b"]),
    ):
        with pytest.raises(DTypeError, match="from_arrow"):
            from_arrow(column)


def test_lists_of_nothing_leave_the_dtype_open():
    assert from_arrow(pa.array([[], []])).append([2**53 + 1]).concat().tolist() == [2**53 + 1]
