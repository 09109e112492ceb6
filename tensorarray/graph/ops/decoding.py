"""The beam search of connectionist temporal classification."""

from __future__ import annotations

from typing import Any

from ...base.dtypes import INT64
from ...base.errors import ShapeError
from ..ir import Value
from ..types import TensorType
from .rules import ranked, require_integers, runtime_op


def _beams_type(scores: Value, lengths: Value, *, width: int, count: int) -> tuple[Any, ...]:
    require_integers(lengths)
    if not 0 < count <= width < 2**31:
        raise ShapeError(f"cannot take the best {count} paths from a beam of width {width}")
    steps, batch, _ = ranked(scores, 3)
    return TensorType(INT64, (count, batch, steps)), TensorType(scores.dtype, (batch, count))


OPS = [runtime_op("ctc_beams", "scores lengths", "width count", _beams_type)]
