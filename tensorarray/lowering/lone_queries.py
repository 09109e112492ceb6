"""Attention for a decoder's step: each query reads the keys and values where they lie.

Packing them, as a matrix product would, costs more than so few queries gain from it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from ..base.dtypes import BOOL
from ..base.memory import CACHE_LINE
from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Scalar, Size, Term, as_term
from ..loops.folds import SHORT_SUM
from ..loops.indices import count_of, estimate
from ..loops.nests import in_vectors, narrowed, unravel
from ..loops.statements import Prefetch
from ..loops.templates import once_for_tensors
from ..loops.tensors import Tensor
from ..loops.vectors import across, active, lanes, width_of
from .tiles import sums_under_way

_AHEAD = 8  # Keys by which a prefetch leads.


def masked_score(score: Scalar, mask: Term) -> Scalar:
    return e.where(mask, score, -math.inf) if mask.dtype == BOOL else score + mask


def attend_one_by_one(
    n: Builder, result: Tensor, operands: Sequence[Tensor], mask: Tensor | None, causal: bool
) -> None:
    """`operands` are the scaled queries, the keys and the values. All have the result's heads."""
    scores = n.new(operands[0].dtype, (*result.dims[:-1], operands[1].dims[-2]))
    tensors = [result, scores, *operands, *filter(None, [mask])]
    once_for_tensors(n, partial(_attend, n, causal), ("attention", causal), tensors)


def _in_vectors(n: Builder, x: Tensor) -> list[Term]:
    """Return the places of a row, whose length is fixed, a vector at a time."""
    length = x.dims[-1]
    assert isinstance(length, int)
    width = narrowed(n.target.vector_bytes // x.dtype.itemsize, length)
    return [as_term(first + lanes(width, length - first)) for first in range(0, length, width)]


def _attend(
    n: Builder,
    causal: bool,
    result: Tensor,
    scores: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
) -> None:
    rows, length = result.dims[:-1], keys.dims[-2]
    features, outputs = _in_vectors(n, queries), _in_vectors(n, values)
    work = count_of(rows) * length * (len(features) + len(outputs) + 8) // 2
    with n.nest(work, n.size(count_of(rows))) as task:
        *head, row = unravel(n, task, rows)
        seen = n.size(e.minimum(length, row + 1)) if causal else length
        own = n.tensor([seen], lambda j: scores[(*head, row, j)])
        query = [n.let(queries[(*head, row, at)]) for at in features]
        with n.range(seen) as j:
            _prefetch_row(n, keys, (*head, j + _AHEAD))
            _prefetch_row(n, values, (*head, j))  # Memory gives more to two streams than to one.
            total = n.variable(e.constant(0, own.dtype), lanes(width_of(features[0])))
            for factor, at in zip(query, features):
                term = e.apply("fma", factor, keys[(*head, j, at)], total)
                n.set(total, e.where(active(at.lanes or at), term, total))
            n.store(own[j], across("add", total))
        hidden = mask and n.tensor([seen], lambda j: mask[(*head, row, j)])
        weight, is_blind = _softmax(n, own, hidden)
        for first in range(0, len(outputs), sums_under_way(n)):
            places = outputs[first : first + sums_under_way(n)]
            for at, x in zip(places, _mixed(n, own, values, head, places)):
                mean = e.cast(e.where(is_blind, 0, x / weight), result.dtype)
                n.store(result[(*head, row, at)], mean)


def _prefetch_row(n: Builder, x: Tensor, row: Sequence[Size]) -> None:
    if (first := x[(*row, 0)]).op == "load":
        for at in range(0, estimate(x.dims[-1]), CACHE_LINE // x.dtype.itemsize):
            n.emit(Prefetch(e.load(first.buffer, first.args[0] + at, x.dtype)))


def _softmax(n: Builder, scores: Tensor, mask: Tensor | None) -> tuple[Scalar, Scalar]:
    """Replace a row by its weights. Return their sum, and whether no key is seen."""
    (length,), width = scores.dims, n.target.vector_bytes // scores.dtype.itemsize

    def combined(op: str, start: float, element: Callable[[Size], Scalar]) -> Scalar:
        total = n.variable(e.constant(start, scores.dtype), lanes(width))

        def step(at: Size, own: Term | None) -> None:
            n.store(scores[at], item := n.let(element(at)))
            n.set(total, e.apply(op, total, e.where(active(own) if own else True, item, start)))

        in_vectors(n, length, width, step)
        return n.let(across(op, total))

    top = combined(
        "maximum", -math.inf, lambda j: masked_score(scores[j], mask[j]) if mask else scores[j]
    )
    total = combined("add", 0, lambda j: e.routine("exp", scores[j] - top))
    return total, e.equal(top, -math.inf) if mask else e.equal(length, 0)


def _mixed(
    n: Builder, weights: Tensor, values: Tensor, head: Sequence[Size], places: Sequence[Term]
) -> list[Term]:
    """Each stage of the keys sums from zero, as a running sum's error grows with it."""
    (length,), zero = weights.dims, e.constant(0, weights.dtype)
    totals = [n.variable(zero, at.lanes) for at in places]
    with n.range(length, 0, SHORT_SUM) as start:
        sums = [n.variable(zero, at.lanes) for at in places]
        with n.range(e.minimum(start + SHORT_SUM, length), start) as j:
            weight = n.let(weights[j])
            for total, at in zip(sums, places):
                n.set(total, e.apply("fma", weight, values[(*head, j, at)], total))
        for total, own in zip(totals, sums):
            n.set(total, total + own)
    return totals
