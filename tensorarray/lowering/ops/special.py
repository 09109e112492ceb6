"""Ops that check a value."""

from __future__ import annotations

from ...base.dtypes import BOOL
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.folds import check_all
from ...loops.indices import same
from ...loops.tensors import Tensor, astype
from ...loops.views import integers
from ..form import Forms
from ..items import AnyTensor, elements, ranked

form = Forms()


@form("assert", any_rank=True)
def _assert(n: Builder, condition: AnyTensor, *, message: str) -> tuple[()]:
    check_all(n, astype(elements(condition), BOOL), "model", "{}", message)
    return ()


@form("ensure_shape", any_rank=True)
def _ensure_shape(n: Builder, x: AnyTensor, shape: Tensor) -> AnyTensor:
    if shape.rank == 0:
        return x
    wanted = integers(n, shape)
    x = ranked(n, x, len(wanted))
    fits = e.every(e.equal(want, -1) | e.equal(want, dim) for want, dim in zip(wanted, x.dims))
    shown = ["?" if same(dim, -1) else dim for dim in wanted]
    n.check(fits, "shape", "expected the shape {}, but the value has {}", shown, x.dims)
    # A size that is shared with other values spares their joins the allowance for broadcasting.
    dims = [
        want if not isinstance(dim, int) and e.is_count(want) else dim
        for want, dim in zip(wanted, x.dims)
    ]
    return Tensor(tuple(dims), x.term) if any(a is not b for a, b in zip(dims, x.dims)) else x
