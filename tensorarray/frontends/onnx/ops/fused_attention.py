"""onnxruntime's attention layers, and its rotary embedding."""

from __future__ import annotations

import math

from ....base.dtypes import BOOL
from ....base.errors import ShapeError
from ....base.shape import same_dim
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ...integers import real_product
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .attention import by_head, joined_heads
from .quantization import by_column

op = OpTable()


def _refuse(**inputs: Value | None) -> None:
    for name, x in inputs.items():
        if x:
            raise Unsupported(f"its input {name}")


def _require(c: Call, holds: Value, message: str) -> None:
    c("assert", holds, message=f"{message}\n  at node {c.b.origin!r}")


def _are_both_given(names: str, first: Value | None, second: Value | None) -> bool:
    if (first is None) != (second is None):
        raise ShapeError(f"expected both {names}, or neither")
    return first is not None


def _kept_keys(c: Call, mask: Value, batch: Value, keys: Value) -> Value:
    """Return which keys count, as [batch, 1, 1 or queries, keys]."""
    if c.rank(mask) > 3:
        raise Unsupported("a mask of 4 dims")
    if c.ranked(mask, 1, 2, 3).rank != 1:
        return c.expand(c("greater", mask, 0), *[1] * (4 - c.rank(mask)))
    # It has each row's end, and then perhaps its start, or tables that only a GPU reads.
    count, rows, places = c.b.dim(mask, 0), c.arange(batch), c.arange(keys)
    has_starts = c("equal", count, c("mul", batch, 2))
    has_tables = c("equal", count, c("add", c("mul", batch, 3), 2))
    fits = c("or", c("equal", count, batch), c("or", has_starts, has_tables))
    _require(c, fits, "a mask of one dim must have a length of batch, 2 * batch or 3 * batch + 2")
    ends, starts = (
        c.along(c.cast(c("take", mask, at, axis=0)), 0, 4)
        for at in (rows, c("add", rows, c("sub", c("minimum", count, c("mul", batch, 2)), batch)))
    )
    is_started = c("greater_equal", places, c("where", has_starts, starts, 0))
    return c("and", is_started, c("less", places, ends))


def _attend(
    c: Call,
    query: Value,
    key: Value,
    value: Value,
    past: tuple[Value, Value] | None,
    mask: Value | None,
    bias: Value | None,
) -> list[Value]:
    """Take [batch, heads, positions, features]. Return the result, and all keys and values."""
    batch, _, count, _ = c.dims(query)
    is_square = not past and same_dim(count.as_dim, c.b.dim(key, 2).as_dim)
    earlier = c.b.dim(past[0], 2) if past else c.b.constant(0)
    if past:
        key, value = c("concat", past[0], key, axis=2), c("concat", past[1], value, axis=2)
    keys, filler, causal = c.b.dim(key, 2), c["mask_filter_value"], bool(c["unidirectional"])
    wide = c.full_precision(query)
    added = bias and c.full_precision(c.ranked(bias, 4))
    if mask:
        own = c("where", _kept_keys(c, mask, batch, keys), c.like(wide, 0), filler)
        added = c("add", added, own) if added else own
    if causal and not is_square:
        rows = c.along(c.arange(count), 0, 2)  # The last sees all, even if there are more keys.
        is_last = c("equal", rows, c("sub", count, 1))
        seen = c("or", c("less_equal", c.arange(keys), c("add", rows, earlier)), is_last)
        added, causal = c("where", seen, added, -math.inf) if added else seen, False
    y = c("attention", query, key, value, added, c["scale"] or None, causal=causal)
    return [joined_heads(c, y), key, value]


def _of_projection(
    c: Call, projected: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> list[Value]:
    projected, sizes = c.ranked(projected, 3), c["qkv_hidden_sizes"]
    if sizes and len(sizes) != 3:
        raise ShapeError(f"qkv_hidden_sizes must be 3 numbers, not {list(sizes)}")
    parts = c("split", projected, *sizes, axis=2) if sizes else c.split_evenly(projected, 3, 2)
    query, key, value = (by_head(c, x, "num_heads") for x in parts)
    past = past and c("ensure_shape", past, [2, -1, -1, -1, -1])
    halves = (c.b.index(past, 0), c.b.index(past, 1)) if past else None
    y, *present = _attend(c, query, key, value, halves, mask, bias)
    return [y, c("stack", *present, axis=0)] if c.wants(1) else [y]


@op("com.microsoft.Attention")
def _attention(
    c: Call,
    x: Value,
    weights: Value,
    bias: Value | None,
    mask: Value | None,
    past: Value | None,
    attention_bias: Value | None,
    past_length: Value | None,
) -> list[Value]:
    _refuse(past_sequence_length=past_length)
    projected = c("matmul", x, c.ranked(weights, 2))
    projected = c("add", projected, bias) if bias else projected
    return _of_projection(c, projected, mask, past, attention_bias)


@op("com.microsoft.QAttention")
def _quantized_attention(
    c: Call,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    scale: Value,
    mask: Value | None,
    x_zero: Value | None,
    zero: Value | None,
    past: Value | None,
) -> list[Value]:
    operands = by_column(c, x, x_scale, x_zero), by_column(c, weights, scale, zero)
    projected = real_product(c, *operands, c.full_precision(bias))
    return _of_projection(c, c.cast(projected, bias.dtype), mask, past, None)


@op("com.microsoft.MultiHeadAttention")
def _multi_head(
    c: Call,
    query: Value,
    key: Value | None,
    value: Value | None,
    bias: Value | None,
    mask: Value | None,
    attention_bias: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    past_length: Value | None,
    indirection: Value | None,
) -> list[Value]:
    _refuse(past_sequence_length=past_length, cache_indirection=indirection)
    _are_both_given("past_key and past_value", past_key, past_value)

    def unpacked(x: Value, count: int) -> list[Value]:
        x = c("ensure_shape", x, [-1, -1, c["num_heads"], count, -1])
        return [c.move_axis(c.pick(x, 3, k), 2, 1) for k in range(count)]

    if key and value:
        parts = [by_head(c, x, "num_heads") for x in (query, key, value)]
    else:
        parts = [by_head(c, query, "num_heads"), *unpacked(key, 2)] if key else unpacked(query, 3)
    if bias:
        widths = [c("mul", c.b.dim(x, 3), c["num_heads"]) for x in parts]
        biases = c("split", c.ranked(bias, 1), *widths, axis=0)
        # Keys and values that come by head are an earlier call's, and have their bias.
        for k, own in enumerate(biases[: 1 if key and key.rank == 4 else 3]):
            parts[k] = c("add", parts[k], c("reshape", own, [c["num_heads"], 1, -1]))
    past = (past_key, past_value) if past_key and past_value else None
    return _attend(c, parts[0], parts[1], parts[2], past, mask, attention_bias)


def _rotated(c: Call, x: Value, positions: Value, cos: Value, sin: Value, paired: bool) -> Value:
    """Turn the first features of [batch, heads, positions, features], by [batch, positions]."""
    half, wide = c.b.dim(c.ranked(cos, 2), 1), c.full_precision(x)
    cos, sin = (c.expand(c.full_precision(c("take", k, positions, axis=0)), 1) for k in (cos, sin))
    *outer, features = c.dims(x)
    width = c("mul", half, 2)
    _require(c, c("less_equal", width, features), "cos_cache is wider than half of a head")
    turned = c.pick(wide, 3, slice(width))
    pairs = c("reshape", turned, [*outer, *([half, 2] if paired else [2, half])])
    axis = 4 if paired else 3
    first, second = c.pick(pairs, axis, 0), c.pick(pairs, axis, 1)
    first, second = (
        c("sub", c("mul", first, cos), c("mul", second, sin)),
        c("add", c("mul", second, cos), c("mul", first, sin)),
    )
    turned = c("reshape", c("stack", first, second, axis=axis), [*outer, width])
    if not same_dim(width.as_dim, features.as_dim):
        turned = c("concat", turned, c.pick(wide, 3, slice(width, None)), axis=3)
    return c.cast(turned, x.dtype)


@op("com.microsoft.RotaryEmbedding")
def _rotary(c: Call, x: Value, positions: Value, cos: Value, sin: Value) -> Value:
    heads, width = c["num_heads"], c["rotary_embedding_dim"]
    cos = c("ensure_shape", cos, [-1, width // 2 if width else -1])
    if c.ranked(x, 3, 4).rank == 4 or heads or width:
        own = by_head(c, x, "num_heads")
    else:
        (batch, count, total), each = c.dims(x), c("mul", c.b.dim(cos, 1), 2)
        own = c.move_axis(c("reshape", x, [batch, count, c("floor_div", total, each), each]), 2, 1)
    if c.rank(positions) < 2:  # It is the first one.
        positions = c.expand(c("add", c.arange(c.b.dim(own, 2)), c.cast(c.scalar(positions))), 0)
    y = _rotated(c, own, c.ranked(positions, 2), cos, sin, bool(c["interleaved"]))
    return joined_heads(c, y) if x.rank == 3 else y


def _cache(c: Call, past: Value, new: Value, earlier: Value, room: Value) -> Value:
    """Return each row's `earlier` positions of the past, then the new ones, and then zeros."""
    batch, heads, count, features = c.dims(new)
    past = c("ensure_shape", past, [batch, heads, -1, features])
    after, zero = [0, 0, c("sub", room, c.b.dim(past, 2)), 0], c.like(new, 0)
    past = c("pad", past, [0] * 4, after, zero, mode="constant")
    place = c("sub", c.arange(room), c.along(earlier, 0, 3))
    lines = c("mul", batch, heads)
    firsts = c("reshape", c("mul", c.arange(lines), count), [batch, heads, 1])
    numbers = c("add", firsts, c.clamp(place, 0, c("sub", count, 1)))
    rows = c("take", c("reshape", new, [c("mul", lines, count), features]), numbers, axis=0)
    place = c.expand(place, 3)
    return c("where", c("less", place, 0), past, c("where", c("less", place, count), rows, zero))


def _capped_attention(
    c: Call, query: Value, key: Value, value: Value, mask: Value, sink: Value | None
) -> Value:
    """A sink is one more score for each head, whose value is 0."""
    query, key, value = map(c.full_precision, (query, key, value))
    scale = c["scale"] or c("div", 1, c("sqrt", c.cast(c.b.dim(query, -1), query.dtype)))
    scores = c("mul", c("matmul", query, c.move_axis(key, -1, -2)), scale)
    if (cap := c["softcap"]) > 0:
        scores = c("mul", c("tanh", c("div", scores, cap)), cap)
    scores = c("where", mask, scores, -math.inf) if mask.dtype == BOOL else c("add", scores, mask)
    if not sink:
        return c("matmul", c("softmax", scores, axis=-1), value)
    top = c("maximum", c.reduce("max", scores, -1, keepdims=True), sink)
    weights = c("exp", c("sub", scores, top))
    total = c("add", c.reduce("sum", weights, -1, keepdims=True), c("exp", c("sub", sink, top)))
    return c("div", c("matmul", weights, value), total)


@op("com.microsoft.GroupQueryAttention", ignores="qk_norm_epsilon q_norm_epsilon k_norm_epsilon")
def _grouped(
    c: Call,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    lasts: Value,
    total: Value,
    cos: Value | None,
    sin: Value | None,
    positions: Value | None,
    bias: Value | None,
    sink: Value | None,
    *rest: Value | None,
) -> list[Value]:
    names = "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"
    _refuse(**dict(zip(names, rest)))
    heads, shared, query = c["num_heads"], c["kv_num_heads"], c.ranked(query, 3)
    if min(heads, shared) < 1 or heads % shared:
        raise ShapeError(f"num_heads must be a multiple of kv_num_heads, not {heads} and {shared}")
    if not _are_both_given("key and value", key, value):
        each = c("floor_div", c.b.dim(query, 2), heads + 2 * shared)
        widths = (c("mul", each, k) for k in (heads, shared, shared))
        query, key, value = c("split", query, *widths, axis=2)
    assert key and value
    query = by_head(c, query, "num_heads")
    batch, _, count, features = c.dims(query)
    key, value = (
        c("ensure_shape", by_head(c, x, "kv_num_heads"), [batch, shared, count, features])
        for x in (key, value)
    )
    total, lengths = c.cast(c.scalar(total)), c("add", c.cast(c("reshape", lasts, [batch])), 1)
    # A first prompt may be padded on the right. Later, each row has a past of its own length.
    is_first = c("equal", total, count)
    earlier = c("where", is_first, 0, c("sub", lengths, count))
    has_past = _are_both_given("past_key and past_value", past_key, past_value)
    kept = c.b.dim(past_key, 2) if past_key else c.b.constant(0)
    room = c("maximum", total, kept) if has_past else count
    fits = c("and", c("greater_equal", earlier, 0), c("less_equal", earlier, kept))
    fits = c("and", fits, c("and", c("greater", lengths, 0), c("less_equal", lengths, room)))
    fits = c("and", fits, c("less_equal", count, total))
    _require(c, fits, "seqlens_k and total_sequence_length do not fit the past and the new keys")
    places = c("add", c.along(earlier, 0, 2), c.arange(count))
    paired = bool(c["rotary_interleaved"])
    if c["do_rotary"]:
        if not (cos and sin):
            raise ShapeError("do_rotary needs cos_cache and sin_cache")
        turns = places
        if positions:  # Of a first prompt's, only the first counts.
            given = c.cast(c.ranked(positions, 2))
            turns = c("where", is_first, c("add", places, c.b.index(given, 0, 0)), given)
        query, key = (_rotated(c, x, turns, cos, sin, paired) for x in (query, key))
    if past_key and past_value:
        key, value = (_cache(c, *x, earlier, room) for x in ((past_key, key), (past_value, value)))
    y = _by_groups(c, query, key, value, places, lengths, bias, sink)
    return [joined_heads(c, y), key, value]


def _by_groups(
    c: Call,
    query: Value,
    key: Value,
    value: Value,
    places: Value,
    lengths: Value,
    bias: Value | None,
    sink: Value | None,
) -> Value:
    """The queries are at `places`. A group of heads gets an axis, along which keys broadcast."""
    batch, _, count, features = dims = c.dims(query)
    groups = [c["kv_num_heads"], c["num_heads"] // c["kv_num_heads"]]
    # Only the positions in use are read, however long the buffers are.
    used = c("minimum", c.reduce("max", c("maximum", lengths, count), 0), c.b.dim(key, 2))
    keys, values = (c.expand(c.pick(x, 2, slice(used)), 2) for x in (key, value))
    queries = c("reshape", query, [batch, *groups, count, features])
    at, places = c.arange(c.b.dim(keys, 3)), c.b.index(places, WHOLE, None, None, WHOLE, None)
    mask = c("less", at, c.along(lengths, 0, 5))
    if c["causal"]:
        mask = c("less_equal", at, places)
        if (window := c["local_window_size"]) >= 0:
            mask = c("and", mask, c("greater", at, c("sub", places, window)))
    if bias:
        bias = c.pick(c.full_precision(c.ranked(bias, 4)), 3, slice(used))
        rows, _, *scores = c.dims(bias)
        bias = c("broadcast_to", bias, [rows, c["num_heads"], *scores])
        mask = c("where", mask, c("reshape", bias, [rows, *groups, *scores]), -math.inf)
    if sink:
        sink = c("reshape", c.full_precision(sink), [*groups, 1, 1])
    if c["smooth_softmax"] == 1:
        sink = sink or c.like(c.full_precision(query), 0)
    if c["softcap"] > 0 or sink:
        y = c.cast(_capped_attention(c, queries, keys, values, mask, sink), query.dtype)
    else:
        y = c("attention", queries, keys, values, mask, c["scale"] or None)
    return c("reshape", y, dims)
