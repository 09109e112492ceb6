"""Dicts as elements: their layout, their fields, batches of them, and quick writes."""

import pickle
import random

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import DTypeError, ShapeError, TensorArray, TensorArrayError, unstack
from tensorarray.array.elements import elements_of

STEP = {
    "done": False,
    "obs": np.ones(3, np.float32),
    "act": 1,
    "z": np.complex64(1),
    "k": np.int8(1),
}


def steps(count, first=0):
    n = np.arange(first, first + count)
    return {"done": n % 2 == 0, "obs": np.outer(n, [1, 2, 3]).astype(np.float32), "act": n}


def one_by_one(array, batches):
    for row in zip(*batches.values()):
        array = array.append(dict(zip(batches, row)))
    return array


@pytest.mark.parametrize("names", [list(STEP), ["z", "obs"], ["k", "z"], ["obs", "done"]])
def test_each_field_goes_to_pytorch_and_jax(names):
    import jax.numpy as jnp
    import torch

    step = {name: STEP[name] for name in names}
    array = TensorArray().extend([step] * 4)
    for name in names:
        expected = np.stack([step[name]] * 2)
        for batch in (array.gather([3, 0])[name], array[name].gather([3, 0])):
            assert_array_equal(torch.as_tensor(batch).numpy(), expected, strict=True)
            assert_array_equal(jnp.asarray(batch), expected)
        assert_array_equal(torch.from_dlpack(array[:2][name]).numpy(), expected)


def test_a_field_shares_its_records_memory():
    array = TensorArray().extend(steps(100))
    whole, field = array.stack(), array[10:]["obs"]
    assert (type(field), field.shape, field.dtype) == (TensorArray, (90, 3), np.float32)
    assert np.shares_memory(field.stack(copy=False), whole) and np.shares_memory(field[5], whole)
    assert not field.stack().flags.writeable
    del array, whole
    assert_array_equal(field.stack(), steps(100)["obs"][10:])


def test_a_field_is_an_array_like_any_other():
    records = TensorArray().extend(steps(9))
    field, rows = records["obs"], steps(9)["obs"]
    for result, expected in [
        (field.stack(1), rows.T),
        (field.stack(copy=True), rows),
        (field.concat(), rows.ravel()),
        (field.gather([8, 0]), rows[[8, 0]]),
        (field.pad(shape=[4]), np.pad(rows, [(0, 0), (0, 1)])),
        (field[::2], rows[::2]),
        (field[2:, 1], rows[2:, 1]),
        (list(field), rows),
        (field.append(rows[0]), [*rows, rows[0]]),
        (field.write(1, rows[0]), [rows[0], rows[0], *rows[2:]]),
        (field.erase(1), np.delete(rows, 1, 0)),
        (field.extend(field), [*rows, *rows]),
        (unstack(rows).extend(field), [*rows, *rows]),
        (pickle.loads(pickle.dumps(records["act"], 5)), range(9)),
        (field.to_arrow().to_numpy_ndarray(), rows),
        (records["act"].to_arrow().to_numpy(), range(9)),
    ]:
        assert_array_equal(result, expected)
    assert_array_equal(records.stack()["obs"], rows)


def test_fields_that_are_no_run_of_bytes():
    named = TensorArray().extend([{"at": {"x": n, "y": [n, 0.5]}, "name": "ab"} for n in range(3)])
    assert named["at"]["y"].stack().tolist() == [[0, 0.5], [1, 0.5], [2, 0.5]]
    assert named["name"].stack().tolist() == ["ab"] * 3
    table = TensorArray().extend(steps(6)).stack()
    assert_array_equal(unstack(table.reshape(3, 2))["act"], [[0, 1], [2, 3], [4, 5]])
    episodes = TensorArray().split(table, [1, 5])["obs"]
    assert episodes.lengths().tolist() == [1, 5]
    assert_array_equal(episodes.concat(), table["obs"])
    assert TensorArray(table.dtype)["obs"].stack().shape == (0, 3)
    assert_array_equal(TensorArray(table.dtype, 2)["act"], [0, 0])


@pytest.mark.parametrize("array", [TensorArray(), unstack([1.0]), TensorArray().append(STEP)])
def test_a_missing_field(array):
    with pytest.raises(KeyError, match="no field 'reward'") as error:
        array["reward"]
    assert isinstance(error.value, TensorArrayError)


def test_a_dict_of_batches_is_so_many_records():
    window = TensorArray(maxlen=5).extend(steps(3)).extend(steps(0)).extend(steps(4, 3))
    assert_array_equal(window.stack(), one_by_one(TensorArray(), steps(5, 2)).stack(), strict=True)
    nested = TensorArray().extend({"a": {"b": [[1, 2]] * 3}, "c": [0.5, 1, 2]})
    assert nested[2]["a"]["b"].tolist() == [1, 2] and nested["c"].stack().tolist() == [0.5, 1, 2]
    for batches, kind, message in [
        (steps(3) | {"act": [1, 2]}, ShapeError, "lengths are .*'act': 2"),
        (steps(3) | {"act": 1}, ShapeError, "a scalar"),
        (steps(3) | {"obs": np.ones((3, 1))}, ShapeError, "field 'obs'"),
        (steps(3) | {"act": [0.5] * 3}, DTypeError, "field 'act'"),
        ({"act": [1]}, DTypeError, "expected the fields"),
        ({}, ShapeError, "a batch"),
    ]:
        with pytest.raises(kind, match=message):
            window.extend(batches)


def test_other_records_are_matched_by_their_names():
    array = TensorArray().append({"a": 1.0, "b": 2.0, "c": True})
    other = np.array([(False, 4, 3)], [("c", "?"), ("b", "f8"), ("a", "f8")])
    for longer in (array.extend(other), array.append(other[0]), array.extend(unstack(other))):
        assert longer.stack().tolist() == [(1, 2, True), (3, 4, False)]
    with pytest.raises(DTypeError, match="expected the fields"):
        array.extend(np.zeros(1, [("x", "f8"), ("y", "f8"), ("c", "?")]))


NUMBERS = [
    True,
    np.True_,
    0,
    -1,
    127,
    128,
    256,
    2**24 + 1,
    -(2**31),
    2**31,
    2**53 + 1,
    2**62,
    2**63,
]
NUMBERS += [-(2**63), 2**70, 0.1, -0.0, 1e39, np.inf, np.nan, np.float32(0.1), np.float64(1e300)]
NUMBERS += [np.int32(-5), np.int64(300), np.uint8(7), np.float16(2), 1j, "1", None]
DTYPES = ["?", "i1", "u1", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (DTypeError, ShapeError) as error:
        return type(error)


def test_a_later_write_converts_as_the_first_does():
    """Only writes after the first take the kernels' short way."""
    choose = random.Random(0).choice
    for dtype in map(np.dtype, DTYPES):
        record = np.dtype([("k", "u1"), ("x", dtype, (2,)), ("in", [("y", dtype)])], align=True)
        for number in NUMBERS:
            pair = choose([list, tuple, np.array])([number, choose([number, True, 1])])
            for own, shape, value in [
                (dtype, (), number),
                (dtype, (2,), pair),
                (dtype, (2,), [number]),
                (dtype, (1, 2), [pair]),
                (record, (), {"in": {"y": number}, "x": pair, "k": 1}),
                (record, (), (1, pair, (number,))),
                (record, (), {"x": pair, "k": 1, "other": 0}),
            ]:
                first = outcome(TensorArray(own, element_shape=shape).append, value)
                later = outcome(unstack(np.zeros((1, *shape), own)).append, value)
                if isinstance(first, type):
                    assert later is first, (own, value)
                else:
                    expected = elements_of(own).encode(value)[1].tobytes()
                    assert later[1:].stack().tobytes() == expected, (own, value)


def test_a_record_longer_than_the_stack_holds():
    frames = np.random.default_rng(0).integers(0, 255, (3, 84, 84), np.uint8)
    array = one_by_one(TensorArray(), {"frame": frames[:, ::-1], "reward": [0.0, 1.0, 2.0]})
    assert_array_equal(array["frame"], frames[:, ::-1])


@numba.njit
def returns(array):
    rewards = array[1:]["act"]
    return array["obs"], rewards.stack().sum() + rewards[-1], rewards.append(7).stack()


def test_fields_in_compiled_code():
    obs, total, longer = returns(one_by_one(TensorArray(), steps(4)))
    assert_array_equal(obs, steps(4)["obs"])
    assert (total, longer.tolist()) == (9, [1, 2, 3, 7])
    with pytest.raises(numba.TypingError, match="no field 'act'"):
        returns(TensorArray().append({"obs": 1}))


@pytest.mark.parametrize("maxlen", [None, 6])
def test_random_histories_of_records(maxlen):
    """A field sees what its array did when it was taken: holes, overwrites and slices too."""
    take = numba.njit(lambda array: array["obs"])
    for seed in range(40):
        dice, zero = random.Random(seed), (0, [0.0, 0.0])
        array = TensorArray([("n", "i2"), ("obs", "f8", 2)], element_shape=(), maxlen=maxlen)
        model, kept = [], []
        for step in range(1, 60):
            item, at, op = (step, [step, -step]), dice.randrange(len(model) + 2), dice.randrange(8)
            if op < 2:
                array, model = array.append(dict(zip(["n", "obs"], item))), [*model, item]
            elif op < 4:
                model = model + [zero] * (at + 1 - len(model))
                array, model[at] = array.write(at, item), item
            elif op == 4:
                array = array.extend({"obs": [item[1]] * 2, "n": [step] * 2})
                model = [*model, item, item]
            elif op == 5:
                array, model = array.resize(at), (model + [zero] * at)[:at]
            elif op == 6 and maxlen is None:
                array, model = array[at // 3 :], model[at // 3 :]
            model = model[-maxlen:] if maxlen else model
            if dice.random() < 0.3:
                field = take(array) if step % 2 else array["obs"]
                kept = [*kept[-dice.randrange(3) :], (field, [x[1] for x in model])]
            assert array["n"].stack().tolist() == [x[0] for x in model], seed
            for field, expected in kept:
                assert field.stack().tolist() == [x.tolist() for x in field] == expected, seed
