"""Weights of a few bits, which onnxruntime's quantiser packs into bytes."""

from __future__ import annotations

import math

import numpy as np

from ....base.dtypes import FLOAT32
from ....base.errors import ShapeError
from ....graph.ir import Value
from ....graph.narrow import BLOCKS, from_blocks
from ...table import OpTable
from ..call import Call
from ..protos import unpacked
from .quantization import in_blocks

op = OpTable()
_INT8_INPUTS = 4  # The accuracy_level that lets the input be rounded to integers.


def _rows(c: Call, x: Value, name: str, rows: int, width: int) -> np.ndarray:
    contents = c.known(x, name)
    if contents.size != rows * width:
        raise ShapeError(f"expected {rows} rows of {width} in {name}, but got {x.type}")
    return contents.reshape(rows, width)


@op("com.microsoft.MatMulNBits")
def _matmul(
    c: Call,
    x: Value,
    weights: Value,
    scale: Value,
    zero: Value | None,
    group: Value | None,
    bias: Value | None,
) -> Value:
    depth, columns, block, bits = c["K"], c["N"], c["block_size"], c["bits"]
    if min(depth, columns, block, bits) < 1 or bits > 8:
        raise ShapeError(
            "expected a positive K, N and block_size, and 1 to 8 bits, but got "
            f"{depth}, {columns}, {block} and {bits}"
        )
    may_round, wide = c["accuracy_level"] == _INT8_INPUTS, c.cast(x, FLOAT32)
    if c.known(weights, "B").size:
        y = _product(c, wide, weights, scale, zero, group, may_round)
    else:  # The layer is left out.
        y = c("fill", [*c.dims(x)[:-1], columns], c.like(wide, 0))
    return c.cast(c("add", y, c.cast(bias, FLOAT32)) if bias else y, x.dtype)


def _product(
    c: Call,
    x: Value,
    weights: Value,
    scale: Value,
    zero: Value | None,
    group: Value | None,
    may_round: bool,
) -> Value:
    depth, columns, block, bits = c["K"], c["N"], c["block_size"], c["bits"]
    count = -(-depth // block)
    blobs = _rows(c, weights, "B", columns, count * -(-block * bits // 8))
    values = unpacked(blobs.reshape(columns, count, -1), bits, block).reshape(columns, -1)
    values, scales = values[:, :depth].T, _rows(c, scale, "scales", columns, count).T
    if not zero:
        zeros = np.full(scales.shape, 2 ** (bits - 1), np.uint8)
    elif zero.dtype == np.uint8:
        zeros = unpacked(
            _rows(c, zero, "zero_points", columns, -(-count * bits // 8)), bits, count
        ).T
    else:
        zeros = _rows(c, zero, "zero_points", columns, count).T
    owners = usual = np.arange(depth) // block
    if group:
        owners = c.known(group, "g_idx").ravel()[:depth]
        if len(owners) < depth or owners.min() < 0 or owners.max() >= count:
            raise ShapeError(f"g_idx must give each of {depth} rows a block below {count}")
        order = np.argsort(owners, kind="stable")
        if not np.array_equal(owners, usual) and np.array_equal(owners[order], usual):
            x = c("ensure_shape", x, [*c.dims(x)[:-1], depth])
            x, values, owners = c("take", x, order, axis=-1), values[order], usual
    if (unit := math.gcd(block, max(BLOCKS))) in BLOCKS and np.array_equal(owners, usual):
        narrow = from_blocks(values, scales[owners[::unit]], zeros[owners[::unit]], unit, may_round)
        return c("matmul", x, narrow.widened(c.b, (depth, columns), weights.name))
    real = (values - zeros[owners].astype(FLOAT32)) * scales[owners].astype(FLOAT32)
    return c("matmul", x, c.b.constant(real, name=weights.name))


@op("com.microsoft.GatherBlockQuantized")
def _gather(c: Call, table: Value, indices: Value, scale: Value, zero: Value | None) -> Value:
    """An index past the table gives zeros."""
    bits, values = c.choice("bits", {2: 2, 4: 4, 8: 8}), c.known(table, "data")
    blocks = c.known(scale, "scales").shape
    if table.dtype == np.uint8 and not c.is_packed(0):
        values = unpacked(values, bits, values.shape[-1] * 8 // bits)
        zeros = np.full(blocks, 2 ** (bits - 1), np.uint8)
        zeros = unpacked(c.known(zero, "zero_points"), bits, blocks[-1]) if zero else zeros
        table, zero = c.b.constant(values, name=table.name), c.b.constant(zeros)
    along, axis = (c.axis(table, c[name]) for name in ("quantize_axis", "gather_axis"))
    real = in_blocks(c, table, scale, zero, along, c["block_size"], scale.dtype)
    places = c.from_front(indices, c.b.dim(table, axis))
    is_inside = c("and", c("greater_equal", places, 0), c("less", places, values.shape[axis]))
    rows = c("take", real, c("where", is_inside, places, 0), axis=axis)
    return c("where", c.b.index(is_inside, ..., *[None] * (values.ndim - 1 - axis)), rows, 0)
