"""Narrow weights."""

from __future__ import annotations

from ...loops.builder import Builder
from ...loops.tensors import Tensor
from ..form import Forms
from ..narrow import narrow_matrix

form = Forms()


@form("widen")
def _widen(
    n: Builder, *parts: Tensor, shape: tuple[int, ...], bits: int, may_round: bool
) -> Tensor:
    return narrow_matrix(n, parts, shape, bits, may_round)
