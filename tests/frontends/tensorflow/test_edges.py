"""Inputs and attributes at which TensorFlow parts from the obvious formula."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf

import tensorarray
from tensorarray import ModelError
from tests.support.compare import assert_converts, assert_same
from tests.support.tensorflow import check_function, normal

raw, NAN, INF = tf.raw_ops, np.nan, np.inf
f32, i32 = partial(np.array, dtype=np.float32), partial(np.array, dtype=np.int32)
GAPS = f32([[NAN, 1, 2], [1, NAN, 2], [2, 1, NAN], [NAN] * 3, [-INF] * 3, [1, INF, 2]])
COMPLEX = normal(3, 4) + 1j * normal(3, 4, seed=1)
SQUARES = normal(3, 3, 3) + 3 * np.eye(3, dtype=np.float32)
TEXTS = np.array([b"a,b", b"", b" a  b c ", b"a ", b" "], object)


def with_items(x, items):
    x = x.copy()
    for place, item in items.items():
        x[place] = item
    return x


def free(*inputs):
    return [tf.TensorSpec([None] * x.ndim, x.dtype) for x in inputs]


def max_pools(x):
    windows = tf.nn.max_pool1d(x, 3, 3, "VALID"), tf.nn.max_pool1d(x, 2, 1, "SAME")
    return windows, tf.nn.max_pool1d(tf.cast(x, tf.float64), 3, 3, "VALID")


def scatters(x, updates):
    rows = [[0], [1], [0], [1], [2], [2]]
    return tf.tensor_scatter_nd_min(x, rows, updates), tf.tensor_scatter_nd_max(x, rows, updates)


def changed_rows(x, rows):
    ops = raw.InplaceAdd, raw.InplaceSub, raw.InplaceUpdate
    return [op(x=x * k, i=rows, v=tf.ones((2, 3))) for k, op in enumerate(ops, 2)]


def fake_quantized(x, low, high):
    options = {"num_bits": 4, "narrow_range": True}
    return (
        raw.FakeQuantWithMinMaxArgs(inputs=x, min=-2, max=6, **options),
        raw.FakeQuantWithMinMaxVarsPerChannel(inputs=x[:, None], min=[low], max=[high], **options),
        raw.FakeQuantWithMinMaxVars(inputs=x, min=low, max=high, **options),
        raw.FakeQuantWithMinMaxVars(inputs=x, min=high + 1, max=high, **options),
    )


def complex_ops(z):
    gradients = raw.TanhGrad(y=z, dy=z + 1), raw.SigmoidGrad(y=z, dy=z + 1)
    low, high = (tf.constant(limit, z.dtype) for limit in (-0.5 - 0.2j, 0.1 + 0.6j))
    clipped = raw.ClipByValue(t=z, clip_value_min=low, clip_value_max=high)
    return gradients, clipped, tf.cast(z - tf.math.conj(z), tf.bool)


def triangular_solves(a, b):
    flags = [(lower, adjoint) for lower in (False, True) for adjoint in (False, True)]
    return [tf.linalg.triangular_solve(a, b, *pair) for pair in flags]


def splits(texts):
    options = [{"sep": sep, "maxsplit": most} for sep in ("", ",") for most in (0, 1, 2, 3)]
    return [raw.StringSplitV2(input=texts, **own) for own in options]


def ragged_map(x):
    spec = tf.RaggedTensorSpec([None], ragged_rank=0)
    kept = tf.map_fn(lambda row: tf.boolean_mask(row, row > 0), x, fn_output_signature=spec)
    doubled = tf.map_fn(lambda row: row * 2, kept)
    return doubled.row_splits, doubled.to_tensor()


def ragged_map_of_matrices(x):
    spec = tf.RaggedTensorSpec([None, None], ragged_rank=0)
    return tf.map_fn(lambda row: row[:, None] * row, x, fn_output_signature=spec).row_splits


CASES = {
    "max-pool": (max_pools, GAPS[..., None]),
    "scatter": (scatters, with_items(normal(3, 3), {(0, 0): NAN}), GAPS),
    "wrapped-rows": (changed_rows, normal(3, 3), i32([-1, 4])),
    "lower-bound": (lambda x: tf.searchsorted([-INF, 1, 2], x), GAPS.ravel()),
    "fake-quantisation": (fake_quantized, f32(np.arange(-9, 26) / 4), f32(-2), f32(6)),
    "complex": (complex_ops, COMPLEX.astype(np.complex64)),
    "powers-of-zero": (lambda z: tf.math.is_finite(abs((0 * z) ** z)), np.complex64([2, -2])),
    "dct": (lambda x: tf.signal.dct(x, norm="ortho"), normal(2, 8)),
    "lrn": (
        lambda x: tf.nn.lrn(x, 1),
        with_items(normal(1, 1, 3, 7), {(0, 0, 0, 1): NAN, (0, 0, 1, 3): INF}),
    ),
    "deep-lrn": (lambda x: tf.nn.lrn(x, 1), with_items(normal(1, 1, 1, 400), {(0, 0, 0, 9): NAN})),
    "greedy-ctc": (
        lambda x: raw.CTCGreedyDecoder(inputs=x, sequence_length=[3, 3]),
        GAPS.reshape(3, 2, 3),
    ),
    "one-logit": (
        lambda x, y: raw.SoftmaxCrossEntropyWithLogits(features=x, labels=y),
        normal(3, 1),
        f32(np.eye(3, 4)),
    ),
    "no-class": (lambda x: tf.random.categorical(x, 2), f32([[NAN, -INF], [-INF, 0]])),
    "binary-count": (
        lambda x, w: raw.DenseBincount(input=x, size=4, weights=w, binary_output=True),
        i32([[1, 3, 1], [0, 9, 2]]),
        f32([[0.5, -2, 0], [NAN, 1, 0]]),
    ),
    "unsigned-mean": (tf.reduce_mean, np.uint64([2**63, 2**62, 5])),
    "wide-ragged-range": (
        lambda x: raw.RaggedRange(starts=x, limits=2**31 - 1, deltas=2**30),
        i32([-(2**31), 5]),
    ),
    "triangular": (triangular_solves, SQUARES, with_items(normal(3, 2), {(1, 0): NAN})),
    "matrices": (
        lambda x: (tf.linalg.inv(x[:2]), tf.linalg.slogdet(x)[0], tf.linalg.svd(x)[0]),
        with_items(SQUARES, {(1, 0, 2): NAN, (2, 1, 1): INF}),
    ),
    "boxes": (
        lambda x: tf.image.combined_non_max_suppression(
            x[None, :, None], [[[4.0], [3], [2], [1]]], 4, 4
        )[1],
        f32([[NAN, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, NAN], [0, 0, 1, 0.9]]),
    ),
    "nearest-crop": (
        lambda x: tf.image.crop_and_resize(x, [[0, 0, 1, 1]], [0], [4, 4], "nearest"),
        GAPS[None, ..., None],
    ),
    "same-size": (lambda x: tf.image.resize(x, [6, 3]), GAPS[None, ..., None]),
    "splits": (splits, TEXTS),
    "signs": (lambda x: [tf.as_string(x, fill=fill) for fill in "+ 0"], i32([3, 0, -4])),
    "empty-join": (
        lambda x: tf.strings.reduce_join(x, [1, 0], separator="-"),
        TEXTS[:, None][:, :0],
    ),
    "empty-reshape": (
        lambda x: (tf.reshape(x, [0, -1]), tf.reshape(x, [-1, tf.shape(x)[0], 2])),
        normal(0, 3, 4),
    ),
    "ragged-map-of-nothing": (ragged_map, normal(0, 3)),
    "ragged-matrices-of-nothing": (ragged_map_of_matrices, normal(0, 3)),
}


@pytest.mark.parametrize("name", CASES)
def test_edge(name):
    function, *inputs = CASES[name]
    check_function(function, inputs, specs=free(*inputs))


@pytest.mark.parametrize(
    "function",
    [
        tf.sort,
        lambda x: tf.math.top_k(x, 1),
        lambda x: raw.NthElement(input=x, n=1),
        tf.linalg.qr,
        lambda x: tf.image.non_max_suppression(x, [1.0, 2], 2),
    ],
)
@pytest.mark.parametrize("jit", [False, True])
def test_nan_is_refused_where_tensorflow_has_no_rule_for_it(function, jit):
    x = normal(2, 4)
    model = tensorarray.load(tf.function(function).get_concrete_function(x), jit=jit)
    model(x)
    with pytest.raises(ModelError, match=r"NaN|finite"):
        model(with_items(x, {(1, 2): NAN}))


def test_equality_of_shapes_that_may_not_broadcast():
    def compare(x, y):
        return x == y, x != y

    pairs = [(2, 3), (3, 3), (1, 3), (0, 2)]
    check_function(compare, *([np.ones(n, "f4"), np.ones(m, "f4")] for n, m in pairs))


@pytest.mark.parametrize("names", [("w", "w_2", "w"), ("w_2", "w", "w")])
def test_variables_of_one_name_stay_apart(names):
    a, b, c = (tf.Variable(float(k), name=name) for k, name in enumerate(names, 1))
    check_function(lambda x: x * a + 10 * b + 100 * c, [f32([1])])


@pytest.mark.parametrize("keys", [np.int64([7, 8, 3, 1, 4, 5]), TEXTS.tolist() + [b"z"]])
def test_dense_hash_table(keys, tmp_path):
    keys, module = tf.constant(keys), tf.Module()
    module.table = tf.lookup.experimental.DenseHashTable(
        keys.dtype, tf.int64, -1, *keys[:2].numpy(), 8
    )
    module.table.insert(keys[2:5], np.int64([30, 0, 40]))
    module.table.remove(keys[4:5])
    find = tf.function(lambda x: (module.table.lookup(x), module.table.size()))
    concrete = find.get_concrete_function(tf.TensorSpec([None], keys.dtype))
    tf.saved_model.save(module, str(tmp_path), concrete)
    expected = np.int64([30, 0, -1, -1]), np.int64(2)
    assert_converts(concrete, [([keys[2:].numpy()], expected)])
    for pair in zip(tensorarray.load(tmp_path, jit=False)(keys[2:].numpy()), expected):
        assert_same(*pair)
