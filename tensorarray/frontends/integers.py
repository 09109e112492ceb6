"""The product of quantised matrices, as the frameworks share it."""

from __future__ import annotations

from typing import NamedTuple

from ..base.dtypes import FLOAT32
from ..graph.composites.quantized import as_stored
from ..graph.ir import Value
from .call import Call


class Integers(NamedTuple):
    """They stand for `(values - zero) * scale`."""

    values: Value
    scale: Value
    zero: Value | None


def real_product(c: Call, x: Integers, y: Integers, bias: Value | None = None) -> Value:
    values, zero = as_stored(c.b, y.values, y.zero)
    zeros = (z if z and (z.constant is None or z.constant.any()) else None for z in (x.zero, zero))
    total = c("integer_matmul", x.values, values, *zeros)
    result = c("dequantize", total, c("mul", x.scale, y.scale), dtype=FLOAT32)
    return result if bias is None else c("add", result, bias)
