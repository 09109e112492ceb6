"""What the manual says is refused, or works by a longer way, where no other test tries it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch
from torch import nn
from torch._higher_order_ops.associative_scan import associative_scan
from torch.nn import functional as F

import tensorarray
from tensorarray import ModelError, ShapeError, TensorArray, unstack
from tests.support.onnx import Fed, model_of, normal, parse

PINNED, FREE = (1, 1, 4, 4), (None, 1, None, 4)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def with_autocast(x):
    with torch.autocast("cpu"):
        return (x @ x).float()


def scanned(x):
    return associative_scan(torch.add, x, 2, combine_mode="generic")


def through_an_expanded_view(x):
    y = x.clone()
    y[:, :, :1].expand(1, 1, 1, 4).add_(1)
    return y


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (with_autocast, "autocast"),
        (scanned, "associative_scan"),
        (through_an_expanded_view, "expanded"),
        (lambda x: F.max_pool2d(x, 2, return_indices=True), "its indices"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=3), "divisor_override"),
    ],
)
def test_pytorch_refuses(function, reason):
    with pytest.raises(ModelError, match=reason):
        tensorarray.load(Calling(function), {"x": FREE}, jit=False)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (with_autocast, PINNED),
        (scanned, PINNED),
        (through_an_expanded_view, PINNED),
        (lambda x: F.unfold(x, 2), FREE),
        (lambda x: F.interpolate(x, scale_factor=2.0, mode="bicubic"), FREE),
        (lambda x: F.interpolate(x[None], scale_factor=2.0, mode="trilinear"), FREE),
    ],
)
def test_pytorch_takes_by_way_of_export(function, shape):
    model = tensorarray.load(Calling(function), {"x": shape}, jit=False)
    x = normal(*(dim or 7 for dim in shape))
    np.testing.assert_allclose(model(x), function(torch.from_numpy(x)), atol=1e-5)


def test_pytorch_takes_a_dict():
    module = Calling(lambda x: x["a"] - x["b"])
    model = tensorarray.load(module, {"x": {"a": (None, 2), "b": (2,)}}, jit=False)
    assert model({"a": [[3, 5]], "b": [1, 2]}).tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: jnp.linalg.svd(x[:1])[1], "'svd'"),
        (lambda x: jnp.linalg.eigvalsh(x.T @ x), "'eigh'"),
        (lambda x: jax.lax.reduce(x, 0.0, lambda a, b: a + b + a * b, (0,)), "'reduce'"),
        (lambda x: jax.lax.associative_scan(jnp.add, x), "give that dim as a number"),
    ],
)
def test_jax_refuses(function, reason):
    with pytest.raises(ModelError, match=reason):
        tensorarray.load(function, {"x": (None, 3)}, jit=False)


def test_tensorflow_refuses_nested_ragged_strings():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def function(x):
        rows = tf.RaggedTensor.from_nested_row_lengths(x, [[2], [1, tf.size(x) - 1]])
        return tf.map_fn(lambda row: row, rows).flat_values

    with pytest.raises(ModelError, match="ragged rows of strings"):
        tensorarray.load(function.get_concrete_function(), jit=False)


GROUPED = "y, k, v = ms.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, , , i, i"


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("y = ms.Attention<num_heads=1>(x, w, , , , , i)", "past_sequence_length"),
        ("y = ms.Attention<num_heads=1>(x, w, , mask)", "a mask of 4 dims"),
        ("y = ms.MultiHeadAttention<num_heads=1>(x, x, x, , , , , , , i)", "cache_indirection"),
        ("z, k, v, y = ms.MultiHeadAttention<num_heads=1>(x, x, x)", "more than 3 output"),
        (f"{GROUPED}, , , , , , , , w, w)", "q_norm_weight"),
        (f"{GROUPED}, , , , , , , , , , i)", "query_seqlens"),
        ("y = ms.MatMulBnb4(x, x, x)", "MatMulBnb4"),
        ("y = ms.MoE(x, x, x)", "MoE"),
        ("y = ms.BeamSearch(x, x)", "BeamSearch"),
        ("y = com.microsoft.nchwc.Conv(x, x)", "nchwc"),
        pytest.param(
            "y" + "".join(f", y{k}" for k in range(100_000)) + " = Split(x)",
            "100,000",
            id="outputs",
        ),
    ],
)
def test_onnx_refuses(node, reason):
    stored = {"w": normal(16, 6), "i": np.int32([1]), "mask": np.ones((1, 1, 2, 2), np.int32)}
    model, _ = model_of(node, "y", x=Fed(normal(1, 2, 16)), **stored)
    with pytest.raises(ModelError, match=reason):
        tensorarray.load(model, jit=False)


def a_set(x):
    return x * len({int(item) for item in x})


def a_choice_of_function(x):
    function = np.sin if x[0] > 0 else np.cos
    return function(x)


def an_iterator(x):
    factors, total = iter([1.0, 2.0, 3.0]), 0.0
    for item in x:
        total = total + item * next(factors)
    return total


def a_seeded_generator(x):
    generator, total = np.random.default_rng(0), 0.0
    for item in x:
        total = total + item * generator.normal()
    return total


def doubled(x):
    for item in x:
        yield item * 2


def a_generator_function(x):
    return sum(doubled(x))


def strings(x):
    return TensorArray().append("a")


def nested(x):
    return TensorArray().append(unstack(x))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (a_set, "known only at run time"),
        (a_choice_of_function, "by the path that the data takes"),
        (an_iterator, "index a list"),
        (a_seeded_generator, "draw before it"),
        (a_generator_function, "known only at run time"),
        (strings, "only numbers"),
        (nested, "nested arrays"),
    ],
)
def test_compile_refuses(function, reason):
    with pytest.raises(ModelError, match=rf"(?s){reason}.*test_refusals.py"):
        tensorarray.compile(function, {"x": "float32[?]"}, jit=False)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("seed", [3, [3, 4]])
def test_a_generator_that_is_seeded_before_a_loop_gives_numpys_numbers(make, seed):
    def function(x):
        return x + make(seed).normal(size=3)

    model = tensorarray.compile(function, {"x": "float64[3]"}, jit=False)
    assert model(np.ones(3)).tolist() == function(np.ones(3)).tolist()


def test_a_model_with_state_is_no_stream():
    total = np.zeros(1, np.float32)

    def counting(x):
        total[0] += 1
        return x + total

    with pytest.raises(ModelError, match="keeps state between calls"):
        tensorarray.compile(counting, {"x": "float32[?]"}, stream={"x": 0})


def test_export_refuses_strings_and_lists(tmp_path):
    joining = parse("g (string[N] x) => (string[N] y) { y = StringConcat(x, x) }", 20)
    listing = tensorarray.compile(unstack, {"x": "float32[?]"}, jit=False)
    for model, reason in [(joining, "because of strings"), (listing, "is a list")]:
        with pytest.raises(ModelError, match=reason):
            tensorarray.export(model, tmp_path / "net")


def test_an_element_has_at_most_32_dims():
    assert TensorArray().append(np.ones((1,) * 32)).stack().ndim == 33
    with pytest.raises(ShapeError, match="up to 32"):
        TensorArray().append(np.ones((1,) * 33))
