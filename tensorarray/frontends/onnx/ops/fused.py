"""The layers that onnxruntime's optimiser fuses."""

from __future__ import annotations

from collections.abc import Sequence

from ....base.dtypes import FLOAT32, INT32
from ....base.errors import ShapeError
from ....graph.ir import Value
from ....transforms.quantized import dequantized
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .activations import NAMED
from .linalg import gemm
from .windows import conv

op = OpTable()

_ACTIVATIONS = {name: (own, tuple(given.items())) for name, (own, given) in NAMED.items()} | {
    "HardSwish": ("hard_swish", ()),
    "Selu": ("elu", (("alpha", 1.6732632), ("gamma", 1.050701))),
}

op("com.microsoft.Gelu")(lambda c, x: c("gelu", x))
op("com.microsoft.QuickGelu")(lambda c, x: c("swish", x, c["alpha"]))


def _sum(c: Call, first: Value, *others: Value | None) -> Value:
    total = c.full_precision(first)
    for x in filter(None, others):
        total = c("add", total, c.full_precision(x))
    return total


@op("com.microsoft.FastGelu com.microsoft.BiasGelu")
def _gelu(c: Call, x: Value, bias: Value | None) -> Value:
    return c.cast(c("gelu", _sum(c, x, bias), approximate=c.node.op == "FastGelu"), x.dtype)


@op("com.microsoft.FusedMatMul com.microsoft.TransposeMatMul")
def _matmul(c: Call, x: Value, y: Value) -> Value:
    def operand(own: Value, side: str) -> Value:
        own = c.move_axis(own, 0, -2) if c[f"transBatch{side}"] else own
        return c.move_axis(own, -1, -2) if c[f"trans{side}"] and c.rank(own) > 1 else own

    dtype = x.dtype
    if c["alpha"] != 1:  # A 16-bit product may overflow before it is scaled.
        x, y = c.full_precision(x), c.full_precision(y)
    return c.cast(c("mul", c("matmul", operand(x, "A"), operand(y, "B")), c["alpha"]), dtype)


def _activation(c: Call) -> tuple[str, Sequence[tuple[str, float]]]:
    if c["activation"] not in _ACTIVATIONS:
        raise Unsupported(f"activation={c['activation']!r}")
    return _ACTIVATIONS[c["activation"]]


@op("com.microsoft.FusedGemm")
def _gemm(c: Call, x: Value, y: Value, bias: Value | None) -> Value:
    result = gemm(c, x, y, bias)
    if not c["activation"]:
        return result
    name, parameters = _activation(c)
    return c(name, result, *(c.get(f"activation_{key}", usual) for key, usual in parameters))


@op("com.microsoft.FusedConv")
def _conv(c: Call, x: Value, weights: Value, bias: Value | None, residual: Value | None) -> Value:
    y, kind, given = conv(c, x, weights, bias), c["activation"], c["activation_params"] or ()
    y = c("add", y, residual) if residual else y
    if not kind:
        return y
    count = 2 if kind == "Clip" else len(_activation(c)[1])
    if count and len(given) != count:
        raise ShapeError(f"{kind} takes {count} activation_params, but got {list(given)}")
    return c.clamp(y, *given) if kind == "Clip" else c(_activation(c)[0], y, *given[:count])


@op("com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization")
def _skip_norm(c: Call, x: Value, skip: Value, gain: Value, *rest: Value | None) -> list[Value]:
    total, epsilon = _sum(c, x, skip, rest[-1]), c["epsilon"]
    if c.node.op == "SkipLayerNormalization":
        y = c("layer_norm", total, epsilon, gain, rest[0], axes=(-1,))
        mean, power = c("moments", total, axes=(-1,))
    else:
        y = c("rms_norm", total, epsilon, gain, axes=(-1,))
        power = c.reduce("mean", c("square", total), -1, keepdims=True)
        mean = c.full_like(power, 0)
    statistics = mean, c("div", 1, c("sqrt", c("add", power, epsilon)))
    return [c.cast(y, x.dtype), *(c.cast(k, FLOAT32) for k in statistics), c.cast(total, x.dtype)]


@op("com.microsoft.EmbedLayerNormalization", ignores="mask_index_type")
def _embed(
    c: Call,
    tokens: Value,
    segments: Value | None,
    word_table: Value,
    position_table: Value,
    segment_table: Value | None,
    gain: Value,
    bias: Value,
    mask: Value | None,
    positions: Value | None,
) -> list[Value]:
    if (segments is None) != (segment_table is None):
        raise ShapeError("expected both segment_ids and segment_embedding, or neither")
    batch, length = c.dims(c.ranked(tokens, 2))

    def rows(table: Value | None, numbers: Value | None) -> Value | None:
        return table and c("take", c.ranked(table, 2), numbers, axis=0)

    words = c("take", c.ranked(word_table, 2), tokens, axis=0)
    places = rows(position_table, positions or c.arange(length))
    total = _sum(c, words, places, rows(segment_table, segments))
    y = c("layer_norm", total, c["epsilon"], gain, bias, axes=(-1,))
    if mask:
        counts = c.reduce("sum", c.cast(c("equal", c.ranked(mask, 2), 1), INT32), 1)
    else:
        counts = c("fill", [batch], c.like(tokens, 0))
    return [c.cast(y, words.dtype), counts, c.cast(total, words.dtype)]


@op("com.microsoft.QEmbedLayerNormalization")
def _quantized_embed(c: Call, tokens: Value, segments: Value | None, *rest: Value) -> list[Value]:
    words, places, kinds, gain, bias = (
        x and dequantized(c.b, x, c.scalar(scale), zero and c.scalar(zero), FLOAT32)
        for x, scale, zero in zip(rest[:5], rest[6:11], rest[11:])
    )
    return _embed(c, tokens, segments, words, places, kinds, gain, bias, rest[5], None)[:2]
