"""What only Python offers: warnings, any dtype, and Python's own habits."""

import copy
import gc
import pickle
import threading
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import (
    DroppedWriteWarning,
    DTypeError,
    ModelError,
    OutOfRangeError,
    ShapeError,
    TensorArray,
    TensorArrayError,
    get_data,
    relay,
    split,
    unstack,
)

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)


def test_errors_are_also_pythons_own():
    bases = {ShapeError: ValueError, DTypeError: TypeError, OutOfRangeError: IndexError}
    for error, base in (bases | {ModelError: ValueError}).items():
        assert issubclass(error, TensorArrayError) and issubclass(error, base)


def test_a_dropped_write_is_named():
    array = TensorArray(np.int32, size=4, element_shape=())
    for index, value in enumerate([1, 3, 4, 6]):
        array.write(index, value)
    for use in (array.stack, lambda: array.read(0), lambda: array.gather([1])):
        with pytest.warns(DroppedWriteWarning, match=r"a = a\.write") as caught:
            use()
        assert caught[0].filename == __file__
    array = TensorArray()
    array.append(1)
    with pytest.raises(ShapeError, match=r"a = a\.write"):
        array.stack()
    with pytest.raises(OutOfRangeError, match=r"a = a\.write"):
        array.read(0)


@pytest.mark.parametrize("value", [1.0, 1, np.float32(1)])  # The first takes the built-in way.
def test_results_that_a_builtin_collects_are_not_dropped(value):
    first, kept = unstack(np.arange(3.0)), []
    kept.extend(map(first.append, [value]))
    kept.extend(map(lambda x: first.write(0, x), [value]))  # noqa: C417
    kept.extend(map(first.extend, [[value]]))
    kept.pop()
    kept.clear()
    assert first.stack().tolist() == [0, 1, 2]
    (lambda: first.append(value))()
    with pytest.warns(DroppedWriteWarning):
        first.stack()


def test_a_result_that_was_used_is_no_mistake():
    array = unstack(ROWS)
    assert len(array.append(ROWS[0])) == 5
    with pytest.raises(ShapeError):
        array.append(ROWS)
    assert_array_equal(array.stack(1), ROWS.T)


@pytest.mark.parametrize(
    "dtype",
    [*"?bBhHiIlLefdgFDG", ml_dtypes.bfloat16, "M8[s]", "m8[ms]", [("a", "u1"), ("b", "f8")]],
)
def test_every_fixed_size_dtype(dtype):
    rows = np.arange(6).reshape(2, 3).astype(dtype)
    array = TensorArray(size=3).write(2, rows[1]).write(0, rows[0])
    expected = np.stack([rows[0], np.zeros(3, dtype), rows[1]])
    for result in (array, pickle.loads(pickle.dumps(array, 5))):
        assert result.dtype == rows.dtype
        assert_array_equal(result.stack(), expected, strict=True)


def test_values_are_converted_with_care():
    assert TensorArray().append(np.arange(2, dtype=">i4")).stack().tolist() == [[0, 1]]
    assert TensorArray("bfloat16").append(1.5).read(0) == 1.5
    assert TensorArray(float).append(10**30).read(0) == 1e30
    assert TensorArray(np.int8).append([]).element_shape == (0,)
    for dtype, value in [
        (None, 10**30),
        (np.int64, 10**30),
        (float, "1"),
        (float, None),
        (float, {"a": 1}),
        (None, ["a", 1]),
        (str, 1),
        (str, b"a"),
        (np.int32, np.ones(1, ml_dtypes.bfloat16)),
        (None, np.ma.array([1, 2], mask=[0, 1])),
    ]:
        with pytest.raises(DTypeError):
            TensorArray(dtype).append(value)
    with pytest.raises(ShapeError, match="ragged"):
        TensorArray().append([[1], [1, 2]])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: TensorArray(3), DTypeError),
        (lambda: TensorArray(size=1.5), DTypeError),
        (lambda: TensorArray(size=10**30), OutOfRangeError),
        (lambda: TensorArray(element_shape=[-2]), ShapeError),
        (lambda: TensorArray(element_shape=[1] * 100), ShapeError),
        (lambda: TensorArray(element_shape=[2**40] * 2), MemoryError),
        (lambda: TensorArray(size=2**31 - 1).write(0, np.zeros(2**20)), MemoryError),
        (lambda: TensorArray(size=2**31 - 1, element_shape=[2**20]).stack(), MemoryError),
        (lambda: TensorArray().write(2**40, 1), OutOfRangeError),
        (lambda: TensorArray(size=1).unstack(ROWS), OutOfRangeError),
        (lambda: TensorArray().scatter([0], ROWS), ShapeError),
        (lambda: unstack(np.broadcast_to(0.0, (2**30, 2**29))), MemoryError),
        (lambda: unstack(1.0), ShapeError),
        (lambda: unstack(ROWS, 2), ShapeError),
        (lambda: unstack(ROWS).read(1.0), DTypeError),
        (lambda: unstack(ROWS).read(10**30), OutOfRangeError),
        (lambda: unstack(ROWS)[-5], OutOfRangeError),
        (lambda: unstack(ROWS)[1.0:], DTypeError),
        (lambda: unstack(ROWS).gather([0.0]), DTypeError),
        (lambda: unstack(ROWS).gather([True]), DTypeError),
        (lambda: unstack(ROWS).gather([[0]]), ShapeError),
        (lambda: unstack(ROWS).gather([10**30]), OutOfRangeError),
        (lambda: unstack(ROWS).stack(out=np.zeros((4, 3))), DTypeError),
        (lambda: unstack(ROWS).stack(out=unstack(ROWS).stack()), ShapeError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error) as caught:
        call()
    assert isinstance(caught.value, TensorArrayError)


def test_strings_are_never_truncated():
    short = TensorArray().append("a")
    longer = short.append("a longer one").append("nul\0").write(4, "é")
    assert longer.stack().tolist() == ["a", "a longer one", "nul\0", "", "é"]
    assert short.dtype == "U1" and longer.read(1) == "a longer one"
    assert TensorArray("S1", 2).write(1, b"xyz").stack().tolist() == [b"", b"xyz"]
    words = np.array([["to", "be"], ["or", "not"]])
    assert_array_equal(unstack(words, 1).stack(), words.T, strict=True)
    pieces = pickle.loads(pickle.dumps(split(words.ravel(), [1, 3])))
    assert [piece.tolist() for piece in pieces] == [["to"], ["be", "or", "not"]]


def test_arrays_nest():
    inner = unstack(ROWS)
    outer = TensorArray().append(inner).append(TensorArray().append("x"))
    assert len(inner.append(ROWS[0])) == 5
    for array in (outer, pickle.loads(pickle.dumps(outer))):
        assert_array_equal(array.read(0).stack(), ROWS)
        assert array[1][0] == "x" and array.element_shape == ()
    with pytest.raises(DTypeError):
        outer.append(1)


def test_ranks_may_differ_without_inference():
    array = TensorArray(infer_shape=False).append(1.0).append(ROWS).write(0, ROWS[None])
    assert array.element_shape is None
    assert [x.shape for x in copy.deepcopy(array)] == [(1, 4, 3), (4, 3)]


def test_split_frees_the_axis_that_it_cut():
    array = split(ROWS, [2, 2])
    assert array.element_shape == (2, 3)
    assert array.append(ROWS).element_shape == (None, 3)
    with pytest.raises(ShapeError):
        array.append(ROWS.T)
    with pytest.raises(ShapeError):
        TensorArray(element_shape=(2, 3)).split(ROWS, [1, 3])
    assert split(ROWS[:0], []).concat().shape == (0, 3)


def test_habits():
    array = TensorArray(element_shape=[None, 3]).append(ROWS[:1]).append(ROWS[:2]).append(ROWS)
    assert repr(array) == "TensorArray<float32[?, 3]>(size=3)"
    assert repr(TensorArray()) == "TensorArray<?[...]>(size=0)"
    assert [len(x) for x in reversed(copy.copy(array))] == [4, 2, 1]
    assert array.close() is None and array.dynamic_size and not TensorArray(size=1).dynamic_size
    rows = unstack(ROWS)
    assert np.shares_memory(np.asarray(rows), get_data(rows)) and np.array(rows).flags.writeable
    assert np.asarray(rows, np.int8).dtype == np.int8
    assert not np.shares_memory(np.from_dlpack(rows), rows.stack())
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # Which added `copy=`.
        assert np.shares_memory(np.from_dlpack(rows, copy=False), rows.stack())
    with pytest.raises(ValueError, match="WRITEABLE"):
        rows.stack().flags.writeable = True


def test_a_view_outlives_its_array():
    view = unstack(np.arange(10**6), borrow=True).stack()
    owned = unstack(np.arange(10**6)).read(5)
    gc.collect()
    np.ones(10**6, np.int64)
    assert view[-1] == 10**6 - 1 and owned == 5


def test_a_pickle_holds_no_dead_rows_and_its_buffers_travel_out_of_band():
    array = TensorArray(size=4)
    for step in range(50):
        array = array.write(step % 4, np.full(1000, step, ml_dtypes.bfloat16))
    buffers = []
    message = pickle.dumps(array, 5, buffer_callback=buffers.append)
    assert len(message) < 1000 and [b.raw().nbytes for b in buffers] == [8000]
    assert_array_equal(pickle.loads(message, buffers=buffers).stack(), array.stack())


def test_stored_pickles_open():
    path = Path(__file__).parents[1] / "formats" / "arrays_v1.pickle"
    rows, ragged, words, nested = pickle.loads(path.read_bytes())
    assert_array_equal(rows.stack(), ROWS, strict=True)
    assert (len(ragged), ragged.element_shape, ragged[2].tolist()) == (3, (None,), [2, 3])
    assert words.stack().tolist() == ["a", "", "bcd"]
    assert_array_equal(nested[0].stack(), ROWS)


def peak_bytes(work):
    work(3)
    tracemalloc.start()
    try:
        work(None)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "values",
    [[np.ones(64)], [np.ones(64), np.ones(3)], ["text" * 100]],
    ids=["rows", "ragged", "text"],
)
def test_overwrites_hold_constant_memory(values):
    def work(steps):
        array = TensorArray(size=4, infer_shape=False)
        for step in range(steps or 20_000):
            array = array.write(step % 4, values[step % len(values)])

    work(1000)
    assert peak_bytes(work) < 400_000


def test_a_sized_write_loop_peaks_near_its_data():
    row = np.ones(256, np.float32)

    def work(steps):
        array = TensorArray(size=steps or 4000)
        for index in range(len(array)):
            array = array.write(index, row)
        array.stack()

    assert 4000 * row.nbytes < peak_bytes(work) < 1.1 * 4000 * row.nbytes


def test_popping_gives_memory_back():
    unstack(np.ones((100, 1000))).resize(1)
    tracemalloc.start()
    array = unstack(np.ones((1000, 1000)))
    while len(array) > 1:
        array = array.pop()[0]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000


@pytest.mark.parametrize("width", [4, 200_000])  # Long writes release the GIL.
def test_threads_racing_on_one_handle_each_get_a_branch(width):
    for _ in range(20):
        base = TensorArray(size=4).write(0, np.zeros(width))
        results, start = {}, threading.Barrier(4)

        def race(number, base=base, results=results, start=start):
            value = np.full(width, number, float)
            start.wait()
            results[number] = base.write(1, value).write(0, value).write(2, value).write(3, value)

        threads = [threading.Thread(target=race, args=(number,)) for number in range(1, 5)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert [np.unique(results[n].stack()).tolist() for n in range(1, 5)] == [[1], [2], [3], [4]]
        assert not base.read(0).any()


def test_a_full_ring_peaks_near_its_data():
    row = np.ones(1024, np.float32)

    def work(steps):
        ring = TensorArray(size=2000)
        for step in range(steps or 7000):
            ring = ring.write(step % 2000, row)

    assert peak_bytes(work) < 1.05 * 2000 * row.nbytes


def test_every_argument_of_tensorflows_array_is_taken():
    given = {"colocate_with_first_write_call": False, "handle": None, "flow": None, "name": "a"}
    assert len(TensorArray(np.float32, 2, False, True, tensor_array_name="a", **given)) == 2
    with pytest.raises(DTypeError, match="unstack"):
        TensorArray(flow=0.0)


def test_relay():
    array = relay.tensor_array_split(relay.tensor_array(2), ROWS, [1, 3])
    assert relay.get_tensor_array_shape(array) == (None, 3)
    assert_array_equal(relay.tensor_get_data(relay.tensor_array_concat(array)), ROWS)
    array = relay.tensor_array_scatter(array, [1, 0], [ROWS[:2], ROWS[2:]])
    assert_array_equal(relay.tensor_array_gather(array, [1]), ROWS[None, :2])
    assert_array_equal(relay.tensor_array_stack(array), [ROWS[2:], ROWS[:2]])
    rows = relay.tensor_array_write(relay.tensor_array_unstack(ROWS), 0, ROWS[0, :1])
    assert relay.tensor_array_read(rows, 0).shape == (1,)
    joined = relay.tensor_concatenate(
        relay.tensor_take(ROWS, 1, 2), relay.tensor_expand_dims(ROWS[0])
    )
    assert_array_equal(joined, ROWS[[1, 0]])
    with pytest.raises(OutOfRangeError):
        relay.tensor_take(ROWS, 1, 5)
    with pytest.raises(ShapeError):
        relay.tensor_array_write(array, 0, ROWS.T)


def test_relay_split_keeps_the_trailing_slots():
    before = relay.tensor_array_write(relay.tensor_array(4), 2, ROWS[:2])
    array = relay.tensor_array_split(before, ROWS, [1, 3])
    assert len(array) == 4
    for slot, expected in enumerate([ROWS[:1], ROWS[1:], ROWS[:2]]):
        assert_array_equal(relay.tensor_array_read(array, slot), expected)


@pytest.mark.parametrize("name", ["float16", "float64", "bfloat16", "float8_e5m2", "complex64"])
def test_a_dtype_by_name(name):
    assert TensorArray(name).dtype.name == name
