"""A model's integers wrap round, also those that it computes from sizes and positions."""

import numpy as np
import pytest
import tensorflow as tf
import torch

import tensorarray
from tests.support.onnx import assert_like_onnxruntime, parse
from tests.support.tensorflow import check_function

HASHES = {
    "mod": lambda i: i * i * i * 2654435761 % 1000,
    "sign": lambda i: i * i * i * 2654435761 < 0,
    "clip": lambda i: tf.maximum(i * i * i * 2654435761, 0),
    "exact division": lambda i: i * i * i * 2654435761 // 2654435761,
    "round trip": lambda i: tf.cast(tf.cast(i * 2**20, tf.int32), tf.int64),
    "int32 sign": lambda i: tf.cast(i, tf.int32) * 1000 * tf.cast(i, tf.int32) // 8 < 0,
    "int32 clip": lambda i: tf.maximum(tf.cast(i, tf.int32) * 1000 * tf.cast(i, tf.int32), 0),
    "int32 equal": lambda i: tf.equal((k := tf.cast(i, tf.int32)) * k * k // 1, k * k * k),
}


@pytest.mark.parametrize("source", ["size", "positions"])
@pytest.mark.parametrize("name", HASHES)
def test_arithmetic_on_a_size_wraps(name, source):
    def function(x):
        size = tf.shape(x, tf.int64)[0]
        return HASHES[name](size if source == "size" else tf.range(size))

    check_function(function, *([np.zeros(size, "f4")] for size in (3, 1600, 4000)))


def test_a_range_with_a_large_step_wraps():
    def function(x):
        return torch.arange(x.size(0)) * 549755813887 * x.size(0) * x.size(0) % 1000

    x = torch.zeros(3000)
    got = tensorarray.load(torch.jit.trace(function, x), {"x": (None,)})(x)
    np.testing.assert_array_equal(got, function(x))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("step", [1, -1])
def test_a_counter_never_passes_the_end_of_its_dtype(dtype, step):
    def steps(i, limit):
        def goes_on(i, count):
            return (i <= limit if step > 0 else i >= limit) & (count < 10)

        return tf.while_loop(goes_on, lambda i, count: (i + step, count + 1), (i, 0))

    end = np.iinfo(dtype).max if step > 0 else np.iinfo(dtype).min
    limits = (end, end - step)
    check_function(steps, *([dtype(end - 3 * step), dtype(limit)] for limit in limits))


@pytest.mark.parametrize("jit", [False, True])
def test_dividing_by_a_free_size_of_zero_is_an_error(jit):
    text = """g (float[N,M] x) => (float[K] y) <int64 zero = {0}, int64 one = {1}> {
        dims = Shape(x)  n = Gather(dims, zero)  m = Gather(dims, one)
        both = Mul(n, m)  again = Div(both, m)  all = Range(zero, again, one)
        size = Shape(all)  y = ConstantOfShape(size) }"""
    model = tensorarray.load(parse(text), jit=jit)
    assert model(np.zeros((3, 2), "f4")).shape == (3,)
    with pytest.raises(tensorarray.ModelError, match="division by zero"):
        model(np.zeros((3, 0), "f4"))


@pytest.mark.parametrize("stop", [2**31 - 1, 2**31, 2**40])
def test_a_slice_stops_where_it_says_on_a_very_long_axis(stop):
    x = np.zeros((0, 2**31 + 5), np.uint8)
    check_function(
        lambda x: tf.shape(x[:, np.int64(0) : np.int64(stop)], tf.int64), [x], [x[:, :7]]
    )
    text = "g (uint8[A,B] x) => (uint8[A,C] y) { y = Slice(x, start, stop, axis) }"
    bounds = {"start": np.int64([0]), "stop": np.int64([stop]), "axis": np.int64([1])}
    assert_like_onnxruntime(parse(text, **bounds), [x], [x[:, :7]])
