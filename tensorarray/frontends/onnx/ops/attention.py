"""Attention."""

from __future__ import annotations

import math
from typing import Any

from ....base.dtypes import BOOL
from ....base.errors import ShapeError
from ....base.shape import same_dim
from ....graph.composites.family import working_dtype
from ....graph.ir import Value
from ...table import OpTable
from ..call import Call

op = OpTable()


def _fits_the_composite(c: Call, query: Value, key_counts: Value | None) -> bool:
    precision = c.dtype("softmax_precision", query.dtype)
    is_windowed = any(c.get(f"{side}_window_size", -1) != -1 for side in ("left", "right"))
    return (
        not (key_counts or is_windowed or c["softcap"] or c.wants(3))
        and precision.itemsize <= working_dtype(query.dtype).itemsize
    )


def by_head(c: Call, x: Value, attribute: str) -> Value:
    """Return `x` as [batch, heads, positions, features]."""
    heads = c[attribute]
    if c.ranked(x, 3, 4).rank == 4:
        return x
    if heads is None or heads < 1:
        raise ShapeError(f"inputs of 3 dims need a positive {attribute}, but it is {heads}")
    batch, positions, width = c.dims(x)
    split = c("reshape", x, [batch, positions, heads, c("floor_div", width, heads)])
    return c.move_axis(split, 2, 1)


def joined_heads(c: Call, x: Value) -> Value:
    """Return [batch, heads, positions, features] as [batch, positions, heads * features]."""
    batch, heads, positions, features = c.dims(x)
    return c("reshape", c.move_axis(x, 1, 2), [batch, positions, c("mul", heads, features)])


def _for_each_query_head(c: Call, x: Value, heads: Value) -> Value:
    """Repeat each head of the keys or values for the group of query heads that shares it."""
    own = c.b.dim(x, 1)
    if same_dim(own.as_dim, heads.as_dim):
        return x
    divides = c("equal", c("mod", heads, own), 0)
    c("assert", divides, message="the query heads must be a multiple of the key and value heads")
    return c("take", x, c("floor_div", c.arange(heads), c("floor_div", heads, own)), axis=1)


def _hidden(c: Call, mask: Value) -> Value:
    return c.like(mask, False if mask.dtype == BOOL else -math.inf)


def _padded(c: Call, mask: Value, keys: Value) -> Value:
    """From opset 24 on, a mask may leave out the last keys, which it then hides."""
    own, zeros = c.b.dim(mask, -1), [0] * c.rank(mask)
    if c.opset < 24 or same_dim(own.as_dim, keys.as_dim):
        return mask
    after = [*zeros[1:], c("sub", keys, own)]
    return c("pad", mask, zeros, after, _hidden(c, mask), mode="constant")


@op("Attention", ignores="qk_matmul_output_mode")
def _attention(c: Call, *inputs: Any) -> list[Value]:
    query, key, value, *optional = inputs
    mask, past_key, past_value, key_counts = (*optional, *[None] * 4)[:4]
    if not _fits_the_composite(c, query, key_counts):
        results = c.by_definition(*(x and c.full_precision(x) for x in inputs))
        return [c.cast(y, x.dtype) for y, x in zip(results, (query, key, value, query))]
    if (past_key is None) != (past_value is None):
        raise ShapeError("Attention needs both past_key and past_value, or neither")
    queries = by_head(c, query, "q_num_heads")
    key, value = (by_head(c, x, "kv_num_heads") for x in (key, value))
    if past_key:
        key, value = c("concat", past_key, key, axis=2), c("concat", past_value, value, axis=2)
    _, heads, positions, _ = c.dims(queries)
    keys, causal = c.b.dim(key, 2), bool(c["is_causal"])
    if mask:
        mask = _padded(c, c.cast(mask, query.dtype) if mask.dtype.kind in "iu" else mask, keys)
    if causal and past_key:  # The composite would not count the past in a query's position.
        last_seen = c("add", c.arange(positions), c.b.dim(past_key, 2))
        seen = c("less_equal", c.arange(keys), c.along(last_seen, 0, 2))
        mask, causal = c("where", seen, mask, _hidden(c, mask)) if mask else seen, False
    shared = (_for_each_query_head(c, x, heads) for x in (key, value))
    y = c("attention", queries, *shared, mask, c["scale"], causal=causal)
    return [joined_heads(c, y) if query.rank == 3 else y, key, value]
