"""Ops that combine the elements along some axes."""

from __future__ import annotations

from functools import partial, reduce

from ...base.dtypes import INT64
from ...base.shape import Shape, normal_axis
from ..emitter import Emitter
from ..expression import literal
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import all_but_own_axis, all_but_reduced_axes, common_dtype, runtime_op
from .sizes import is_stacked

Reduced = tuple[int, ...] | None  # None is every axis.
PAIRWISE = {
    "sum": "add",
    "prod": "mul",
    "max": "maximum",
    "min": "minimum",
    "all": "and",
    "any": "or",
}


def _reduced(shape: Shape, axes: Reduced, keepdims: bool) -> Shape:
    if shape is None:
        return () if axes is None and not keepdims else None
    gone = range(len(shape)) if axes is None else {normal_axis(a, len(shape)) for a in axes}
    if keepdims:
        return tuple(1 if axis in gone else dim for axis, dim in enumerate(shape))
    return tuple(dim for axis, dim in enumerate(shape) if axis not in gone)


def _reduce_type(x: Value, *, axes: Reduced, keepdims: bool) -> TensorType:
    return TensorType(common_dtype(x), _reduced(x.shape, axes, keepdims))


def _simplify(name: str, b: Emitter, x: Value, *, axes: Reduced, keepdims: bool) -> Value | None:
    if axes == () or x.rank == 0:
        return x
    if name in PAIRWISE and is_stacked(x) and (values := b.scalars(x)):
        result = reduce(partial(b, PAIRWISE[name]), values)
        return b("stack", result, axis=0) if keepdims else result
    if x.rank is not None:
        plain = tuple(range(x.rank) if axes is None else sorted({a % x.rank for a in axes}))
        return None if plain == axes else b(name, x, axes=plain, keepdims=keepdims)
    return None


def _reduce_source(node: Node, x: str) -> str:
    keep = ", keepdims=True" if node.attributes["keepdims"] else ""
    return f"rt.reduce_{node.op.name}({x}, {literal(node.attributes['axes'])}{keep})"


def _reduce_over_type(x: Value, axes: Value, *, kind: str, keepdims: bool) -> TensorType:
    kept = x.shape and tuple(1 if dim == 1 else None for dim in x.shape)
    return TensorType(common_dtype(x), kept if keepdims else None)


def _reduce_over_source(node: Node, x: str, axes: str) -> str:
    kind, keepdims = node.attributes["kind"], node.attributes["keepdims"]
    return f"rt.reduce_{kind}({x}, tuple(np.unique({axes})), {keepdims})"


def _along(x: Value, *, axis: int, **_options: bool) -> TensorType:
    if x.shape is not None:
        normal_axis(axis, len(x.shape))
    return TensorType(common_dtype(x), x.shape)


def _position_type(x: Value, *, axis: int) -> TensorType:
    return TensorType(INT64, _reduced(x.shape, (axis,), False))


OPS = [
    *(
        Op(
            name,
            "x",
            _reduce_type,
            _reduce_source,
            partial(_simplify, name),
            axes=all_but_reduced_axes,
        )
        for name in (*PAIRWISE, "mean")
    ),
    # For axes that are known only at run time. `kind` names one of the ops above.
    Op("reduce", "x axes", _reduce_over_type, _reduce_over_source),
    *(
        Op(name, "x", _position_type, f"np.{name}({{x}}, {{axis}})", axes=all_but_reduced_axes)
        for name in ("argmax", "argmin")
    ),
    *(
        runtime_op(name, "x", "axis exclusive reverse", _along, axes=all_but_own_axis)
        for name in ("cumsum", "cumprod")
    ),
]
