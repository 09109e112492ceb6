"""Scaled dot-product attention, over [..., positions, features]."""

from __future__ import annotations

import math

from ...base.dtypes import BOOL
from ...base.errors import ShapeError
from ..emitter import Emitter
from ..ir import Value
from .activations import softmax
from .family import Family

composite = Family()


@composite
def attention_weights(
    b: Emitter,
    query: Value,
    key: Value,
    mask: Value | None = None,
    scale: Value | None = None,
    *,
    causal: bool = False,
) -> Value:
    """A bool mask says which keys count, and any other is added to the scores.

    With `causal`, query i sees keys 0 to i. A query from which the mask hides every key gives
    zeros. The default scale is one over the root of the number of features.
    """
    if key.rank is None or key.rank < 2:
        raise ShapeError(f"keys need a known rank of 2 or more, but they are {key.type}")
    scale = scale or b("div", 1, b("sqrt", b("cast", b.dim(query, -1), dtype=query.dtype)))
    columns = b("transpose", key, axes=(*range(key.rank - 2), key.rank - 1, key.rank - 2))
    scores = b("matmul", b("mul", query, scale), columns)
    hidden = b.constant(-math.inf, scores.dtype)
    if causal:
        asking, asked = (b("range", 0, b.dim(x, -2), 1) for x in (query, key))
        seen = b("less_equal", asked, b.index(asking, slice(None), None))
        scores = b("where", seen, scores, hidden)
    if mask is None:
        return softmax(b, scores, axis=-1)
    scores = b("where", mask, scores, hidden) if mask.dtype == BOOL else b("add", scores, mask)
    is_blind = b("equal", b("max", scores, axes=(-1,), keepdims=True), hidden)
    return b("where", is_blind, 0, softmax(b, scores, axis=-1))


@composite
def attention(
    b: Emitter,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    scale: Value | None = None,
    *,
    causal: bool = False,
) -> Value:
    return b("matmul", attention_weights(b, query, key, mask, scale, causal=causal), value)
