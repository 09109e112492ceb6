"""Attention, and the fused layers of a transformer."""

from __future__ import annotations

import math
from typing import Any

from ....base.dtypes import BOOL
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ...imperative.values import known
from ...matrices import diagonal_offsets
from ...table import OpTable
from ..call import Call
from .activations import gelu, relu
from .linalg import linear, product, require_one_dtype
from .norms import dropped, layer_norm

op = OpTable()


@op("scaled_dot_product_attention")
def attention(
    c: Call,
    query: Value,
    key: Value,
    value: Value,
    /,
    attn_mask: Value | None = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    scale: Any = None,
    enable_gqa: Any = False,
) -> Value:
    for x in (key, value):
        require_one_dtype(c.inexact(query), x)
    if known(enable_gqa):  # Each head of the keys and values serves a group of the query's.
        heads = c.b.dim(query, -3)
        key, value = (
            c("take", x, c("floor_div", c("mul", c.arange(heads), c.b.dim(x, -3)), heads), axis=-3)
            for x in (key, value)
        )
    c.rank(key)
    mask, causal = attn_mask, is_causal is True
    if not isinstance(is_causal, bool):  # It is known only at run time.
        past = c("less_equal", diagonal_offsets(c, c.b.dim(query, -2), c.b.dim(key, -2)), 0)
        seen = c("or", past, c("not", c.value(is_causal)))
        if mask is None:
            mask = seen
        else:
            mask = c("where", seen, mask, False if mask.dtype == BOOL else -math.inf)
    scale = None if scale is None else c.as_float(scale)
    if dropout_p == 0:
        return c("attention", query, key, value, mask, scale, causal=causal)
    weights = c("attention_weights", query, key, mask, scale, causal=causal)
    return product(c, dropped(c, weights, dropout_p), value)


@op("_native_multi_head_attention")
def multi_head_attention(
    c: Call, query: Value, key: Value, value: Value, /, *settings: Any
) -> tuple[Value, Value]:
    width, heads, weight, bias, out_weight, out_bias, mask, _, average, mask_type = settings
    by_head = []
    for i, x in enumerate((query, key, value)):
        rows = slice(i * known(width), (i + 1) * width)
        x = linear(c, x, c.b.index(weight, rows), c.b.index(bias, rows))
        x = c("reshape", x, [*c.dims(x)[:2], known(heads), width // heads])
        by_head.append(c.move_axis(x, 2, 1))
    seen = mask and c("not", c.value(mask, BOOL))
    if seen and known(mask_type) == 1:  # It marks each sequence's padding.
        seen = c.b.index(seen, WHOLE, None, None)
    mixed, weights = c("attention", *by_head, seen), c("attention_weights", *by_head[:2], seen)
    if seen:  # Here a query that sees no key gives NaN, not zeros.
        sees = c.reduce("any", seen, -1, keepdims=True)
        mixed, weights = (c("where", sees, x, math.nan) for x in (mixed, weights))
    result = linear(c, c("reshape", c.move_axis(mixed, 1, 2), c.dims(query)), out_weight, out_bias)
    return result, c.reduce("mean", weights, 1) if known(average) else weights


@op("_transformer_encoder_layer_fwd")
def encoder_layer(c: Call, x: Value, /, *settings: Any) -> Value:
    attending, (use_gelu, norm_first, eps) = settings[:6], known(settings[6:9])
    norms, dense, (mask, mask_type) = settings[9:13], settings[13:17], settings[17:]

    def attend(y: Value) -> Value:
        return multi_head_attention(c, y, y, y, *attending, mask, False, False, mask_type)[0]

    def feed(y: Value) -> Value:
        return linear(c, (gelu if use_gelu else relu)(c, linear(c, y, *dense[:2])), *dense[2:])

    for layer, (weight, bias) in ((attend, norms[:2]), (feed, norms[2:])):
        if norm_first:
            x = c("add", x, layer(layer_norm(c, x, attending[0], weight, bias, eps)))
        else:
            x = layer_norm(c, c("add", x, layer(x)), attending[0], weight, bias, eps)
    return x
