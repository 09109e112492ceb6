"""The smallest forms of what the random cases have found."""

import itertools

import numpy as np
import pytest

import tensorarray
from tensorarray import ModelError
from tests.support.functions import assert_compiles, floats
from tests.support.pieces import assert_flat, assert_streams
from tests.support.tools import require


def shorter(x):
    z = np.zeros(len(x) - 3)
    for t in range(len(z)):
        z[t] = x[t : t + 3].sum()
    return z


def shorter_by_one(x):
    return np.repeat(x[::2], 2)[1:] + np.ones((len(x) + 1) // 2 * 2 - 1)


def from_the_first(x):
    return np.concatenate([x[:2], x - x[0]])


def padded_twice(x):
    return np.pad(np.pad(x, (5, 0)), (1, 2), "reflect")


def faded_in(x):
    z = x.copy()
    z[1:4] *= 0.5
    return z


@pytest.mark.parametrize(
    "function",
    [
        shorter,
        shorter_by_one,
        from_the_first,
        padded_twice,
        faded_in,
        lambda x: x[1 : 2**62],
        lambda x: x[-(10**9) : 10**9],
    ],
)
def test_a_stream(function):
    model = tensorarray.compile(function, {"x": "float64[?]"}, stream={"x": 0}, jit=False)
    assert_flat(model)
    for x in map(floats, (4, 5, 30)):
        assert_streams(model, {"x": x}, {"x": 0}, function(x), [0], seed=len(x))


def test_a_stream_fails_where_it_passes_a_far_bound():
    model = tensorarray.compile(
        lambda x: x[:5_000_000], {"x": "int8[?]"}, stream={"x": 0}, jit=False
    )
    assert len(model(np.zeros(5_000_000, np.int8))) == 5_000_000
    with pytest.raises(ModelError, match="passed its bound of 5,000,000 steps"):
        model(np.zeros(1, np.int8))


def halvings(x):
    for k in itertools.count(10, 3):  # noqa: B007
        x = x / 2
        if np.abs(x).sum() < 0.01:
            break
    return x, k


@pytest.mark.parametrize("jit", [False, True])
def test_one_step_of_what_a_short_clip_leaves_empty(jit):
    def joined(x):
        y = np.diff(x, 2)
        return np.concatenate([y[:1], y, y[-1:]])

    def repeated(x):
        y = np.diff(x, 2)
        return np.concatenate([y, np.tile(y[-1:], 3)])

    def led(x):
        return np.concatenate([np.tile(x[:-2][:1], 3), x[:-2]])

    def centred(x):
        return x[:-2] - x[:-2][:1]

    for function in (joined, repeated, led, centred):
        model = tensorarray.compile(function, {"x": "float64[?]"}, stream={"x": 0}, jit=jit)
        for x in map(floats, range(1, 6)):
            if function in (repeated, led) and len(x) < 3:
                model(x)
                with pytest.raises(ModelError, match="needs 1 step"):
                    model.flush()
                model.reset()
            else:
                assert_streams(model, {"x": x}, {"x": 0}, function(x), [0])


def test_a_step_that_a_short_clip_lacks_is_not_broadcast():
    model = tensorarray.compile(lambda x: x - x[2:3], {"x": "float64[?]"}, stream={"x": 0})
    x = floats(4)
    assert_streams(model, {"x": x}, {"x": 0}, x - x[2], [0])
    model(x[:2])
    with pytest.raises(ModelError, match="needs 1 step"):
        model.flush()


def counts_on(x):
    counter = itertools.count()
    for k in counter:
        if k > x.sum():
            break
    return next(counter)


def test_a_count_that_the_data_ends():
    assert_compiles(halvings, {"x": "float64[?]"}, [(floats(n),) for n in (0, 1, 40)])
    with pytest.raises(ModelError, match="counter has been advanced"):
        tensorarray.compile(counts_on, {"x": "float64[?]"})


def rolled(x, by):
    return np.roll(x, by, 1), np.roll(x, -by)


def test_a_roll_that_the_data_decides_has_a_fixed_size(tmp_path):
    calls = [(floats(2, n), np.int64(by)) for n in (0, 1, 5) for by in (0, 2, -7)]
    assert_compiles(rolled, {"x": "float64[2, ?]", "by": "int64[]"}, calls)
    require("ziglang")
    model = tensorarray.compile(rolled, {"x": "float32[2, 5]", "by": "int64[]"}, jit=False)
    tensorarray.export(model, tmp_path / "net", targets="cortex-m4")
    assert (tmp_path / "net" / "libnet.a").exists()
