"""Matrix products."""

from __future__ import annotations

from ...base.dtypes import INT32, is_half
from ...base.errors import ShapeError
from ...base.shape import Shape, broadcast, format_shape, merge_dim
from ..expression import literal
from ..ir import Axes, Node, Op, Value
from ..types import TensorType
from .rules import broadcast_axes, common_dtype


def matmul_type(x: Value, y: Value) -> TensorType:
    """NumPy's rule: a vector counts as one row or column, and batch dims broadcast."""
    dtype = common_dtype(x, y)
    if x.shape is None or y.shape is None:
        return TensorType(dtype, None)
    try:
        merge_dim(x.shape[-1], y.shape[-2 if len(y.shape) > 1 else 0])
    except (ShapeError, IndexError):
        shapes = f"{format_shape(x.shape)} by {format_shape(y.shape)}"
        raise ShapeError(f"cannot multiply {shapes}: the inner dims must match") from None
    columns = y.shape[-1:] if len(y.shape) > 1 else ()
    batch = broadcast(x.shape[:-2], y.shape[:-2]) or ()
    return TensorType(dtype, batch + x.shape[-2:-1] + columns)


def _matmul_source(node: Node, x: str, y: str) -> str:
    if node.output.dtype.name == "bfloat16":  # NumPy multiplies these in float32.
        return f"({x} @ {y}).astype(rt.bfloat16)"
    return f"{x} @ {y}"


def _einsum_type(*operands: Value, equation: str) -> TensorType:
    """`equation` names its result after an arrow, and writes an ellipsis as `...`."""
    left, arrow, result = equation.replace("...", ".").partition("->")
    terms = left.split(",")
    if not arrow or len(terms) != len(operands) or not set(result) <= {*left, "."}:
        raise ShapeError(f"the equation {equation!r} does not fit {len(operands)} operand(s)")
    dims: dict[str, Shape] = {".": ()}
    for term, operand in zip(terms, operands):
        spare = 1 if operand.shape is None else len(operand.shape) - len(term) + 1
        if spare < 0 or (spare != 1 and "." not in term):
            raise ShapeError(f"{term!r} does not fit the shape {format_shape(operand.shape)}")
        rest = iter(operand.shape or ())
        for letter in term:
            own = tuple(next(rest, None) for _ in range(spare if letter == "." else 1))
            unknown = letter == "." and operand.shape is None
            dims[letter] = broadcast(dims.get(letter, ()), None if unknown else own)
    parts = [dims[letter] for letter in result]
    shape = None if None in parts else tuple(dim for part in parts for dim in part or ())
    return TensorType(common_dtype(*operands), shape)


def _einsum_source(node: Node, *operands: str) -> str:
    is_narrow = is_half(node.output.dtype)  # NumPy would round between the products.
    texts = ", ".join(f"np.float32({x})" if is_narrow else x for x in operands)
    call = f"np.einsum({node.attributes['equation']!r}, {texts}, optimize=True)"
    return f"{call}.astype({literal(node.output.dtype)})" if is_narrow else call


def einsum_letters(node: Node) -> list[list[str]]:
    """Return a letter for each axis of the operands and the result. Those of `...` are digits."""
    terms = node.attributes["equation"].replace("->", ",").split(",")
    letters = []
    for term, value in zip(terms, (*node.inputs, node.output)):
        before, _, after = term.partition("...")
        spare = (value.rank or 0) - len(before) - len(after)
        letters.append([*before, *map(str, reversed(range(spare))), *after])
    return letters


def einsum_axes(node: Node, letter: str) -> Axes | None:
    """Return each operand's axis of a letter, unless one takes a diagonal along it."""
    terms = einsum_letters(node)[:-1]
    if any(term.count(letter) > 1 for term in terms):
        return None
    places = [term.index(letter) if letter in term else None for term in terms]
    return [
        k if k is not None and (x.shape or ())[k] != 1 else None
        for k, x in zip(places, node.inputs)
    ]


def _byte_matmul_type(x: Value, y: Value) -> TensorType:
    return TensorType(INT32, matmul_type(x, Value(TensorType(x.dtype, y.shape))).shape)


def _matmul_axes(node: Node, axis: int) -> Axes | None:
    (x, y), rank = node.inputs, node.output.rank or 0
    if axis == rank - 1 or min(x.rank or 0, y.rank or 0) < 2:
        return None
    return broadcast_axes(node, axis) if axis < rank - 2 else [(x.rank or 0) - 2]


OPS = [
    # uint8 by int8. NumPy has no fast integer product, and float64 holds these sums exactly.
    Op(
        "byte_matmul",
        "x y",
        _byte_matmul_type,
        "np.matmul({x}, {y}, dtype=np.float64).astype(np.int32)",
        axes=_matmul_axes,
    ),
    Op("matmul", "x y", matmul_type, _matmul_source, axes=_matmul_axes),
    Op(
        "einsum",
        "*operands",
        _einsum_type,
        _einsum_source,
        axes=lambda node, axis: einsum_axes(node, einsum_letters(node)[-1][axis]),
    ),
]
