"""Attention as one kernel: a block of one head's rows at a time, so its scores stay cached."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...base.dtypes import BOOL
from ...graph.ir import Node
from ...graph.types import is_float
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size, Term
from ...loops.folds import fold
from ...loops.indices import ceil, count_of, same, slope
from ...loops.nests import assign, cheap, copy, early, is_invariant, stored, unravel
from ...loops.statements import REGION_WORK
from ...loops.tensors import AXES, Tensor, astype, in_layout, widened
from ...loops.views import broadcast, broadcast_dims, expand_dims, mapped, move_axis
from ..form import Forms
from ..lone_queries import attend_one_by_one, masked_score
from ..tiles import Panels, multiply_by_tiles, pack

form = Forms()

_BLOCK_ROWS = 48  # A multiple of every tile's height. 2,048 scores for each fit the second cache.
_FEWEST_SCORES = 2**10  # For fewer in a head, vectors are fuller if they run across the heads.
_FEW_ROWS = 4  # Up to here, packing the keys and values costs more than it saves.
_LONE_WIDTHS = range(8, 257)  # Features that fill a vector, and few enough to be unrolled.


def _suits_lone_queries(*widths: object) -> bool:
    return all(isinstance(width, int) and width in _LONE_WIDTHS for width in widths)


def _is_worth_it(node: Node) -> bool:
    query, key, value = operands = node.inputs[:3]
    if any(x.rank is None for x in node.inputs) or any((x.rank or 0) < 2 for x in operands):
        return False
    rows, length = ((x.shape or ())[-2] for x in (query, key))
    is_few = isinstance(rows, int) and isinstance(length, int) and rows * length < _FEWEST_SCORES
    has_kernel = rows != 1 or _suits_lone_queries(*((x.shape or ())[-1] for x in (query, value)))
    return is_float(query.dtype) and has_kernel and not is_few


@form("attention", claims=_is_worth_it)
def _attention(
    n: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    scale: Tensor | None = None,
    *,
    causal: bool = False,
) -> Tensor:
    (rows, features), (length, outputs) = query.dims[-2:], value.dims[-2:]
    n.check_dims(key.dims[-2:], (length, features))
    heads = broadcast_dims(n, *(x.dims[:-2] for x in (query, key, value, mask or query)))
    dtype = widened(query).dtype

    def for_each_head(x: Tensor, *dims: Size) -> Tensor:
        return broadcast(n, x if x.dtype == BOOL else astype(x, dtype), (*heads, *dims))

    if scale is None:
        scale = n.full([], e.apply("div", 1, e.apply("sqrt", e.cast(features, dtype))))
    queries = mapped(n, operator.mul, astype(cheap(n, query), dtype), astype(scale, dtype))
    queries, mask = (
        for_each_head(queries, rows, features),
        mask and for_each_head(mask, rows, length),
    )
    result = n.new(query.dtype, (*heads, rows, outputs))
    is_few = _suits_lone_queries(features, outputs) and e.plain(rows <= _FEW_ROWS)
    if is_few is not True and is_invariant(n, key):  # They are packed once, ahead of the loop.
        is_few = False

    def operands(prepared: Callable[[Builder, Tensor], Tensor]) -> list[Tensor]:
        pairs = (key, features), (value, outputs)
        return [queries, *(for_each_head(prepared(n, x), length, width) for x, width in pairs)]

    if is_few is True:
        attend_one_by_one(n, result, operands(_in_rows), mask, causal)
    elif is_few is False:
        _by_blocks(n, result, operands(_in_memory), mask, causal)
    else:
        with n.when(is_few):
            attend_one_by_one(n, result, operands(_in_rows), mask, causal)
        with n.otherwise():
            _by_blocks(n, result, operands(_in_memory), mask, causal)
    return result


def _in_memory(n: Builder, x: Tensor) -> Tensor:
    """It need not be a view: a group of heads may share their rows."""
    return x if x.term.op == "load" else stored(n, x)


def _in_rows(n: Builder, x: Tensor) -> Tensor:
    """Return `x` with each row adjacent in memory."""
    if is_invariant(n, x) and x.start() is None:  # Then each head's are adjacent too.
        return early(n, x)
    line = slope(x.term.args[0], AXES[x.rank - 1]) if x.term.op == "load" else None
    return x if line and same(line[0], 1) else copy(n, x, range(x.rank))


def _by_blocks(
    n: Builder, result: Tensor, operands: Sequence[Tensor], mask: Tensor | None, causal: bool
) -> None:
    (queries, keys, values), (*heads, rows, outputs) = operands, result.dims
    (length, features), dtype = keys.dims[-2:], queries.dtype
    key_panels = pack(n, move_axis(n, keys, -1, -2), len(heads))
    value_panels = pack(n, values, len(heads))
    counts, most = (*heads, n.size(ceil(rows, _BLOCK_ROWS))), n.size(e.minimum(rows, _BLOCK_ROWS))
    is_long = e.cast(result.count, float) * e.cast(length, float) >= REGION_WORK
    with n.tasks_apart(n.size(count_of(counts)), is_long) as task:
        *head, block = unravel(n, task, counts)
        first = n.size(block * _BLOCK_ROWS)
        count = n.size(e.minimum(rows - first, _BLOCK_ROWS))
        seen = n.size(e.minimum(length, first + count)) if causal else length

        def part(x: Tensor, columns: Size) -> Tensor:
            return n.tensor((count, columns), lambda i, j: x[(*head, first + i, j)])

        def room(width: Size, columns: Size) -> Tensor:
            """As large for every block, so that a smaller input never needs more memory."""
            memory = n.new(dtype, (most, width))
            return n.tensor((count, columns), lambda i, j: memory[i, j])

        scaled, scores, mixed = room(features, features), room(length, seen), room(outputs, outputs)
        assign(n, scaled, part(queries, features))
        multiply_by_tiles(n, scores, scaled, _of_head(n, key_panels, head, seen), 0, 1)
        masked = _masked(n, scores, mask and part(mask, seen), first if causal else None)
        largest = expand_dims(n, fold(n, "maximum", masked, [1]), 1)
        assign(n, scores, mapped(n, lambda x, top: e.routine("exp", x - top), masked, largest))
        totals = expand_dims(n, fold(n, "add", scores, [1], is_product=True), 1)
        multiply_by_tiles(n, mixed, scores, _of_head(n, value_panels, head, outputs), 0, 1)

        def mean(x: Term, total: Term, top: Term) -> Scalar:
            is_blind = e.equal(top, -math.inf) if mask else e.equal(length, 0)
            return e.cast(e.where(is_blind, 0, x / total), result.dtype)

        assign(n, part(result, outputs), mapped(n, mean, mixed, totals, largest))


def _of_head(n: Builder, panels: Panels, head: Sequence[Size], columns: Size) -> Panels:
    own = n.tensor(panels.tensor.dims[len(head) :], lambda *i: panels.tensor[(*head, *i)])
    return replace(panels, tensor=own, columns=columns)


def _masked(n: Builder, scores: Tensor, mask: Tensor | None, first: Size | None) -> Tensor:
    """`first` is the number of the block's first row, if each row sees only the keys up to it."""

    def element(i: Size, j: Size) -> Scalar:
        score = scores[i, j] if first is None else e.where(j <= first + i, scores[i, j], -math.inf)
        return masked_score(score, mask[i, j]) if mask else score

    return in_layout(n.tensor(scores.dims, element), (0, 1))
