"""Pooling over the axes between the batch and the channels.

`window`, `strides`, `dilations` and `padding` are those of the `pool` op. `ceil_mode` adds a last,
partial window, unless that would start past the end of the input.
"""

from __future__ import annotations

import math
from typing import Any

from ...base.dtypes import INT64
from ..emitter import Emitter
from ..ir import Value
from ..types import is_float
from .family import Family

composite = Family()


def rounded_up(sliding: dict[str, Any], ceil_mode: bool) -> dict[str, Any]:
    """Return the settings with as much more padding as the partial window needs."""
    if not ceil_mode or isinstance(sliding["padding"], str):
        return sliding
    axes = zip(*(sliding[name] for name in ("padding", "window", "strides", "dilations")))
    padding = tuple(
        (before, after + max(min(stride - 1, (window - 1) * dilation - after), 0))
        for (before, after), window, stride, dilation in axes
    )
    return sliding | {"padding": padding}


@composite.as_given
def max_pool(
    b: Emitter, x: Value, *, ceil_mode: bool = False, skips_nan: bool = False, **sliding: Any
) -> Value:
    kind = "nanmax" if skips_nan and is_float(x.dtype) else "max"
    return b("pool", x, kind=kind, **rounded_up(sliding, ceil_mode))


@composite
def average_pool(
    b: Emitter, x: Value, *, ceil_mode: bool = False, counts_padding: bool = False, **sliding: Any
) -> Value:
    """An average of integers is rounded toward zero."""
    padding, wider = sliding["padding"], rounded_up(sliding, ceil_mode)
    is_whole = x.dtype.kind in "iu"
    if not counts_padding and not is_whole:
        return b("pool", x, kind="mean", **wider)
    total = b("pool", b("cast", x, dtype=INT64) if is_whole else x, kind="sum", **wider)
    count = b.constant(math.prod(sliding["window"]), total.dtype)
    if not counts_padding or wider is not sliding:
        sizes = [b.dim(x, axis + 1) for axis in range(len(sliding["window"]))]
        if counts_padding:  # The padding that was asked for counts, and what rounding adds not.
            sizes = [b("add", size, sum(sides)) for size, sides in zip(sizes, padding)]
            added = tuple((0, new[1] - old[1]) for old, new in zip(padding, wider["padding"]))
            wider = wider | {"padding": added}
        ones = b("fill", [1, *sizes, 1], b.constant(1, total.dtype))
        count = b("pool", ones, kind="sum", **wider)
    return b("cast", b("trunc_div" if is_whole else "div", total, count), dtype=x.dtype)


@composite
def lp_pool(b: Emitter, x: Value, *, p: float, ceil_mode: bool = False, **sliding: Any) -> Value:
    total = b("pool", b("pow", b("abs", x), p), kind="sum", **rounded_up(sliding, ceil_mode))
    return b("pow", total, 1 / p)
