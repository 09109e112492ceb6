"""The ops that onnxruntime's optimiser and its model builders write."""

import numpy as np
import pytest

import tensorarray
from tensorarray import ModelError, frontends
from tensorarray.frontends.request import Request
from tests.support.onnx import Fed, assert_like_its_nodes, model_of, normal

X = Fed(normal(2, 5, 16), normal(1, 1, 16))


def check(nodes, outputs, opset=21, **tensors):
    return assert_like_its_nodes(*model_of(nodes, outputs, opset, **tensors), tolerance=3e-4)


def test_activations_and_products():
    check(
        """a = ms.FastGelu(x, bias) b = ms.FastGelu(x) c = ms.BiasGelu(x, bias) d = ms.Gelu(x)
        e = ms.QuickGelu(x) f = ms.QuickGelu<alpha=1.0>(x)
        g = ms.FusedMatMul<transB=1, alpha=0.5>(x, w)
        h = ms.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, x)
        rows = Flatten<axis=2>(x)
        i = ms.FusedGemm<transB=1, activation="LeakyRelu", activation_alpha=0.3>(rows, w, few)
        j = ms.FusedGemm<transB=1, beta=2.0, activation="Tanh">(rows, w, few)""",
        "a b c d e f g h i j",
        x=X,
        bias=normal(16),
        w=normal(3, 16),
        few=normal(3),
    )


def test_convolutions():
    check(
        """a = ms.FusedConv<activation="Relu", pads=[1,1,1,1]>(x, w, bias, x)
        b = ms.FusedConv<activation="Clip", activation_params=[0.0, 6.0], strides=[2,1]>(x, w)
        c = ms.FusedConv<activation="HardSigmoid", activation_params=[0.1, 0.4]>(x, w, bias)""",
        "a b c",
        x=Fed(normal(2, 4, 5, 6)),
        w=normal(4, 4, 3, 3),
        bias=normal(4),
    )


def test_norms_in_an_opset_that_has_none():
    check(
        """a, , , b = ms.SkipLayerNormalization<epsilon=0.1>(x, skip, gain, shift, bias)
        c, , , d = ms.SkipSimplifiedLayerNormalization(x, x, gain, bias)
        e = SimplifiedLayerNormalization<epsilon=0.01>(x, gain)
        f = LayerNormalization(x, gain, shift)""",
        "a b c d e f",
        opset=13,
        x=X,
        skip=Fed(normal(1, 5, 16), normal(1, 1, 16, seed=1)),
        **{name: normal(16, seed=k) for k, name in enumerate(["gain", "shift", "bias"])},
    )


def test_embeddings():
    check(
        """a, b, c = ms.EmbedLayerNormalization(ids, mask, words, places, kinds, gain, shift, mask)
        d, e = ms.EmbedLayerNormalization(ids, , words, places, , gain, shift, , ids)""",
        "a b c d e",
        ids=Fed(np.int32([[3, 0, 6], [1, 1, 2]])),
        mask=Fed(np.int32([[1, 1, 1], [1, 0, 0]])),
        words=normal(7, 8),
        places=normal(9, 8),
        kinds=normal(2, 8),
        gain=normal(8),
        shift=normal(8, seed=1),
    )


MASKS = {
    "ends": np.int32([7, 4]),
    "ends and starts": np.int32([7, 6, 2, 0]),
    "keys": np.int32([[1, 1, 0, 1, 1, 1, 1], [1, 0, 1, 1, 0, 0, 0]]),
    "pairs": (normal(2, 5, 7) > -0.5).astype(np.int32) | (np.arange(7) == 0),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(mask):
    causal = int(mask != "ends and starts")
    check(
        f"y, now = ms.Attention<num_heads=2, unidirectional={causal}>(x, w, bias, mask, past)",
        "y now",
        x=Fed(normal(2, 5, 16)),
        mask=Fed(MASKS[mask]),
        past=Fed(normal(2, 2, 2, 2, 8)),
        w=normal(16, 48) / 4,
        bias=normal(48),
    )


def test_attention_with_narrower_values_and_a_bias():
    check(
        """a = ms.Attention<num_heads=2, qkv_hidden_sizes=[16,16,4], scale=0.2>(x, w, b, , , extra)
        c = ms.Attention<num_heads=3, unidirectional=1>(x, w, b)""",
        "a c",
        x=X,
        extra=Fed(normal(1, 2, 5, 5), normal(1, 2, 1, 1)),
        w=normal(16, 36) / 4,
        b=normal(36),
    )


def test_multi_head_attention():
    check(
        """a = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(x, k, v, bias, mask)
        b = ms.MultiHeadAttention<num_heads=2>(x, by_head, by_head, bias)
        c, d, e = ms.MultiHeadAttention<num_heads=2, unidirectional=1>
            (x, x, x, bias, , , by_head, by_head)""",
        "a b c d e",
        x=Fed(normal(2, 5, 16), normal(2, 1, 16)),
        k=Fed(normal(2, 7, 16)),
        v=Fed(normal(2, 7, 16, seed=1)),
        by_head=Fed(normal(2, 2, 3, 8)),
        mask=Fed(MASKS["keys"]),
        bias=normal(48),
    )


def test_packed_heads_are_the_same_as_separate_ones():
    """onnxruntime takes them only on a GPU."""
    x = normal(2, 5, 2, 3, 8)
    parts = {name: Fed(x[:, :, :, k].reshape(2, 5, 16)) for k, name in enumerate("qkv")}
    nodes = """a = ms.MultiHeadAttention<num_heads=2>(q, k, v)
        b = ms.MultiHeadAttention<num_heads=2>(x) c = ms.MultiHeadAttention<num_heads=2>(q, kv)"""
    model, (inputs,) = model_of(nodes, "a b c", x=Fed(x), kv=Fed(x[:, :, :, 1:]), **parts)
    separate, *packed = tensorarray.load(model)(*inputs)
    np.testing.assert_allclose(packed, [separate] * 2, atol=1e-5)


def test_rotary_embedding():
    check(
        """a = ms.RotaryEmbedding(x, at, cos, sin)
        b = ms.RotaryEmbedding<interleaved=1>(heads, first, cos, sin)
        c = ms.RotaryEmbedding<num_heads=1, rotary_embedding_dim=8>(x, at, cos, sin)""",
        "a b c",
        x=Fed(normal(2, 3, 16)),
        heads=Fed(normal(2, 2, 3, 8)),
        at=Fed([[0, 5, 2], [8, 1, 1]]),
        first=Fed([4]),
        cos=normal(9, 4),
        sin=normal(9, 4, seed=1),
    )


# For each call: the new positions, the room in the past, and each row's length afterwards.
STEPS = [(6, 0, [6, 6]), (1, 6, [7, 4]), (3, 4, [7]), (1, 12, [3, 9]), (5, 12, [5])]


def grouped(attributes, inputs="q, k, v", rest="", steps=STEPS, width=64, **tensors):
    def each(make):
        return Fed(*(make(len(lengths), new, room, lengths) for new, room, lengths in steps))

    given = {
        "q": each(lambda rows, new, *_: normal(rows, new, width)),
        "k": each(lambda rows, new, *_: normal(rows, new, 32, seed=1)),
        "v": each(lambda rows, new, *_: normal(rows, new, 32, seed=2)),
        "pk": each(lambda rows, _, room, __: normal(rows, 2, room, 16)),
        "pv": each(lambda rows, _, room, __: normal(rows, 2, room, 16, seed=1)),
        "lasts": each(lambda *step: np.int32(step[3]) - 1),
        "total": each(lambda *step: np.int32(max(step[3]))),
    }
    node = f"""y, keys, values = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>
        ({inputs}, pk, pv, lasts, total{rest})"""
    return model_of(node, "y keys values", **given, **tensors)


TABLES = {"cos": normal(12, 8), "sin": normal(12, 8, seed=1)}
GROUPED = {
    "plain": grouped(""),
    "rotary": grouped(", do_rotary=1, local_window_size=3", rest=", cos, sin", **TABLES),
    "packed": grouped(
        ", do_rotary=1, rotary_interleaved=1, scale=0.1",
        "q, , ",
        ", cos, sin, at",
        width=128,
        at=Fed(*(np.arange(new) + np.full((len(rows), 1), 2) for new, _, rows in STEPS)),
        **TABLES,
    ),
    "capped": grouped(", softcap=2.0", rest=", , , , , sink", sink=normal(4)),
    "biased": grouped(
        ", smooth_softmax=1",
        rest=", , , , bias",
        bias=Fed(*(normal(1, 4, new, max(rows)) for new, _, rows in STEPS)),
    ),
}


@pytest.mark.parametrize("case", GROUPED)
def test_grouped_attention(case):
    assert_like_its_nodes(*GROUPED[case], tolerance=3e-4)


def test_grouped_keys_are_not_repeated():
    nodes = frontends.read(GROUPED["plain"][0], Request()).body.nodes
    (node,) = (x for x in nodes if x.op.name == "attention")
    assert [x.shape[1:3] for x in node.inputs[:3]] == [(2, 2), (2, 1), (2, 1)]


def test_a_length_past_the_cache_is_an_error():
    model, (inputs,) = grouped("", steps=[(1, 4, [9])])
    with pytest.raises(ModelError, match="seqlens_k"):
        tensorarray.load(model)(*inputs)


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("sliding_window_cache", grouped(", sliding_window_cache=1")),
        ("k_scale", grouped("", rest=", , , , , , s, s", s=normal(1))),
        (
            "do_rotary",
            model_of("y = ms.Attention<num_heads=1, do_rotary=1>(x, w)", "y", x=X, w=normal(16, 6)),
        ),
        (
            "Swish",
            model_of(
                'y = ms.FusedConv<activation="Swish">(x, w)',
                "y",
                x=Fed(normal(1, 2, 3)),
                w=normal(1, 2, 1),
            ),
        ),
    ],
)
def test_what_is_not_followed_is_named(name, case):
    with pytest.raises(ModelError, match=name):
        tensorarray.load(case[0])


def test_an_exported_phase_is_pi_in_a_negative_first_bin():
    x = normal(1, 40, 1) - 3
    model, _ = model_of(
        """both = STFT(x, size, , size) real = Gather<axis=3>(both, first)
        imag = Gather<axis=3>(both, second) ratio = Div(imag, real) angle = Atan(ratio)
        up = Add(angle, pi) down = Sub(angle, pi) is_above = Greater(imag, nil)
        turned = Where(is_above, up, down) is_left = Less(real, nil)
        y = Where(is_left, turned, angle)""",
        "y",
        x=Fed(x),
        size=20,
        first=0,
        second=1,
        pi=np.float32(np.pi),
        nil=np.float32(0),
    )
    expected = np.angle(np.fft.rfft(x.reshape(1, 2, 20)))[..., :-1]  # The last bin's sign is noise.
    np.testing.assert_allclose(tensorarray.load(model)(x)[..., :-1], expected, atol=1e-4)
