"""Weights that are stored in fewer bits than they are computed in."""

from __future__ import annotations

import math

from ...base.dtypes import FLOAT32, INT32
from ...base.errors import ShapeError
from ...base.shape import static_shape
from ...runtime.narrow import PANEL
from ..ir import Value
from ..types import TensorType
from .rules import runtime_op


def _widen_type(
    panels: Value, *blocks: Value, shape: tuple[int, ...], bits: int, may_round: bool
) -> TensorType:
    """Machine code trusts this layout."""
    depth, count = math.prod(shape[:-1]), -(-shape[-1] // PANEL)
    own, *others = (static_shape(x.shape) or () for x in (panels, *blocks))
    fits = len(shape) > 1 and min(shape) > 0
    fits = fits and all(len(x) == 3 and x[::2] == (count, PANEL) for x in (own, *others))
    if fits and blocks:
        fits = panels.dtype == INT32 and bits in (4, 8) and len(set(others)) == 1
        fits = fits and own[1] * 32 // bits >= depth and others[0][1] > 0
        fits = fits and own[1] * 32 // bits % (16 * others[0][1]) == 0
    elif fits:
        rows = {"float16": depth, "int32": -(-depth // 2)}.get(panels.dtype.name)
        fits = bits == 16 and own[1] == rows
    if not fits:
        raise ShapeError(
            f"panels of {panels.type} do not hold {list(shape)} weights of {bits} bits"
        )
    return TensorType(FLOAT32, tuple(shape))


OPS = [runtime_op("widen", "panels scales zeros", "shape bits may_round", _widen_type, folds=False)]
