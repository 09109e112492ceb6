"""The layers of dynamic quantisation: weights are int8, and each input is scaled to its range."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ....base.dtypes import FLOAT32
from ....graph.composites.quantized import UINT8
from ....graph.composites.recurrent import Product, Weights
from ....graph.ir import Value
from ...imperative.values import DTypeNeeded, Object, Place, known
from ...integers import Integers, real_product
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import to_numpy

op = OpTable()
_LEAST_SCALE = 6.1e-5  # PyTorch keeps a scale within the normal range of float16.


class Layer(NamedTuple):
    matrix: Value | Integers  # It multiplies from the right. Packed float16 is a plain matrix.
    bias: Value | None


def _layer(c: Call, packed: Any, name: str) -> Layer:
    weight, bias = packed.__getstate__()[0][:2]
    bias = None if bias is None else c.b.constant(to_numpy(bias), name=f"{name}.bias")
    if not weight.is_quantized:
        return Layer(c.b.constant(to_numpy(weight.t()), name=name), bias)
    if weight.qscheme() == torch.per_tensor_affine:
        scale, zero = weight.q_scale(), weight.q_zero_point()
    else:
        scale, zero = weight.q_per_channel_scales(), weight.q_per_channel_zero_points()
    values = c.b.constant(to_numpy(weight.int_repr().t()), name=name)
    scale, zero = np.asarray(scale).astype(FLOAT32), np.asarray(zero).astype(values.dtype)
    return Layer(Integers(values, c.b.constant(scale), c.b.constant(zero)), bias)


def _unpacked(c: Call, owner: Object, *, is_cell: bool = False) -> Any:
    """Return a packed layer, or a cell's two layers and whether it narrows its inputs' range."""
    if "" not in owner.attributes:  # Each use must share the same constants.
        if is_cell:
            kind, _, _, flags, packed = owner.source.__getstate__()[0]
            if kind not in ("quantized_dynamic", "quantized_fp16"):
                raise Unsupported(f"with weights of the kind {kind!a}")
            layers = (_layer(c, part, f"{owner.name}.{i}") for i, part in enumerate(packed))
            owner.attributes[""] = Place((*layers, any(flags)))
        else:
            owner.attributes[""] = Place(_layer(c, owner.source, owner.name))
    return owner.attributes[""].initial


def _quantized(c: Call, x: Value, is_narrow: bool) -> Integers:
    """A narrow range has 7 bits, which keeps x86's 16-bit sums from saturating."""
    low = c("minimum", c("min", x, axes=None, keepdims=False), 0)
    high = c("maximum", c("max", x, axes=None, keepdims=False), 0)
    span = c("sub", c.as_float(high), c.as_float(low))
    scale = c("where", c("equal", span, 0), 0.1, c("div", span, 127 if is_narrow else 255))
    zero = c("quantize", c("neg", low), scale, dtype=UINT8)
    scale = c.cast(c("maximum", scale, _LEAST_SCALE), FLOAT32)
    return Integers(c("quantize", x, scale, zero, dtype=UINT8), scale, zero)


def _product(c: Call, matrix: Value | Integers, is_narrow: bool, x: Value) -> Value:
    if x.dtype != FLOAT32:
        raise DTypeNeeded(x, FLOAT32)
    if isinstance(matrix, Value):
        return c("matmul", x, matrix)
    return real_product(c, _quantized(c, x, is_narrow), matrix)


@op("quantized::linear_dynamic quantized::linear_dynamic_fp16")
@op("quantized::linear_relu_dynamic quantized::linear_relu_dynamic_fp16")
def linear(c: Call, x: Value, packed: Object, /, reduce_range: Any = False) -> Value:
    matrix, bias = _unpacked(c, packed)
    result = _product(c, matrix, known(reduce_range), x)
    result = result if bias is None else c("add", result, bias)
    return c("relu", result) if "relu" in c.node.kind else result


def cell_weights(c: Call, packed: list[Object]) -> Weights:
    """A layer packs its two products together, and a lone cell packs each."""
    if len(packed) == 1:
        *layers, is_narrow = _unpacked(c, packed[0], is_cell=True)
    else:
        layers, is_narrow = [_unpacked(c, part) for part in packed[:2]], True
    first, second = (
        x if isinstance(x, Value) else Product(x.values, partial(_product, c, x, is_narrow))
        for x, _ in layers
    )
    return Weights(first, second, *(layer.bias for layer in layers))
