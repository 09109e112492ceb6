"""The beam search of connectionist temporal classification."""

from __future__ import annotations

import math

from ...base.dtypes import INT64
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Operand, Scalar, Size
from ...loops.nests import stored
from ...loops.tensors import Tensor, astype
from ...loops.views import pick
from ...runtime.decoding import BAD_LENGTH, TOO_FEW_PATHS
from ..form import Forms
from ..items import ranked
from .sorting import insert_best

form = Forms()
_NEVER, _NONE = -math.inf, -1
# Prefixes are the nodes of a tree, so each has one number however often it leaves the beam.
_PARENT, _LABEL, _FIRST_CHILD, _SIBLING, _PLACE = range(5)
_TOTAL, _BLANK, _SAID = range(3)  # A beam's scores, as in the NumPy form.


def _log_sum(n: Builder, x: Scalar, y: Scalar) -> Scalar:
    high, low = n.let(e.maximum(x, y)), n.let(e.minimum(x, y))
    return e.where(low > _NEVER, high + e.routine("log1p", e.routine("exp", low - high)), high)


class _Search:
    """One sequence's search. The beams are in order, and `pool` holds those of the next step."""

    def __init__(self, n: Builder, scores: Tensor, width: int) -> None:
        self.n, self.width, (steps, _, self.classes) = n, width, scores.dims
        self.tree = n.new(INT64, n.checked_sizes([steps * width + 1, 5]))
        self.nodes, self.order = n.new(INT64, [width]), n.new(INT64, [width + 1])
        self.beams, self.pool = (n.new(scores.dtype, [width, 3]) for _ in range(2))
        # Each of the pool's is a node and no label, or a node and the label that it gains.
        self.stems, self.gains = n.new(INT64, [width]), n.new(INT64, [width])
        self.ended, self.held = n.new(INT64, [width]), n.new(INT64, [self.classes])

    def start(self) -> None:
        n = self.n
        self.size, self.used = n.variable(1), n.variable(1)
        self._put(self.tree, 0, _NONE, _NONE, _NONE, _NONE, 0)
        self._put(self.beams, 0, 0.0, 0.0, _NEVER)
        n.store(self.nodes[0], 0)
        with n.range(self.classes) as label:
            n.store(self.held[label], _NONE)

    def _put(self, table: Tensor, row: Size, *fields: Operand) -> None:
        for column, field in enumerate(fields):
            self.n.store(table[row, column], field)

    def advance(self, scores: Tensor) -> None:
        n, size = self.n, self.n.let(self.size)
        with n.range(size) as k:
            self._stay(k, scores)
        self.worst, self.bar = n.variable(0), n.variable(e.cast(_NEVER, scores.dtype))
        self._find_worst()
        with n.range(size) as k:
            is_promising = self.beams[k, _TOTAL] > self.bar
            with n.when(e.equal(self.ended[k], 0) & is_promising):
                self._grow(k, size, scores)
        with n.range(size) as k:
            n.store(self.tree[self.nodes[k], _PLACE], _NONE)
        self._keep()

    def _reach(self, k: Size, label: Size, scores: Tensor) -> Scalar:
        repeats = e.equal(self.tree[self.nodes[k], _LABEL], label)
        return e.where(repeats, self.beams[k, _BLANK], self.beams[k, _TOTAL]) + scores[label]

    def _stay(self, k: Size, scores: Tensor) -> None:
        n, node = self.n, self.n.let(self.nodes[k])
        said, label = n.variable(self.beams[k, _SAID]), n.let(self.tree[node, _LABEL])
        with n.when(node > 0):
            n.set(said, said + scores[label])
            shorter = n.let(self.tree[self.tree[node, _PARENT], _PLACE])
            with n.when(shorter > _NONE):
                n.set(said, _log_sum(n, said, self._reach(shorter, label, scores)))
        blank = n.let(self.beams[k, _TOTAL] + scores[self.classes - 1])
        self._put(self.pool, k, _log_sum(n, blank, said), blank, said)
        for table, field in ((self.stems, node), (self.gains, _NONE), (self.ended, 0)):
            n.store(table[k], field)

    def _find_worst(self) -> None:
        """Until the pool is full, the place to take is a new one, and any score will do."""
        n = self.n
        with n.when(self.size < self.width):
            n.set(self.worst, self.size)
        with n.otherwise():
            n.set(self.worst, 0)
            n.set(self.bar, self.pool[0, _TOTAL])
            with n.range(self.width) as k, n.when(self.pool[k, _TOTAL] < self.bar):
                n.set(self.worst, k)
                n.set(self.bar, self.pool[k, _TOTAL])

    def _grow(self, k: Size, size: Size, scores: Tensor) -> None:
        n, node = self.n, self.n.let(self.nodes[k])
        with n.range(size) as other, n.when(e.equal(self.tree[self.nodes[other], _PARENT], node)):
            n.store(self.held[self.tree[self.nodes[other], _LABEL]], other)
        with n.range(self.classes - 1) as label:
            longer, said = n.let(self.held[label]), n.let(self._reach(k, label, scores))
            with n.when(longer > _NONE):
                # As in TensorFlow, one that is pushed out by now grows no further.
                n.store(self.ended[longer], e.cast(self.gains[longer] > _NONE, INT64))
                n.store(self.held[label], _NONE)
            with n.otherwise(), n.when(said > self.bar):
                self._put(self.pool, self.worst, said, _NEVER, said)
                n.store(self.stems[self.worst], node)
                n.store(self.gains[self.worst], label)
                n.set(self.size, e.minimum(self.size + 1, self.width))
                self._find_worst()

    def _keep(self) -> None:
        n, size = self.n, self.n.let(self.size)

        def precedes(first: Size, second: Size) -> Scalar:
            return self.pool[first, _TOTAL] > self.pool[second, _TOTAL]

        insert_best(n, self.order.__getitem__, size, size, precedes)
        with n.range(size) as k:
            at = n.let(self.order[k])
            node, label = n.variable(self.stems[at]), n.let(self.gains[at])
            with n.when(label > _NONE):
                n.set(node, self._child(n.let(node), label))
            n.store(self.nodes[k], node)
            n.store(self.tree[node, _PLACE], k)
            self._put(self.beams, k, *(self.pool[at, column] for column in range(3)))

    def _child(self, node: Size, label: Size) -> Scalar:
        n, tree = self.n, self.tree
        child = n.variable(tree[node, _FIRST_CHILD])
        with n.while_(e.guarded(child > _NONE, e.not_(e.equal(tree[child, _LABEL], label)), False)):
            n.set(child, tree[child, _SIBLING])
        with n.when(e.equal(child, _NONE)):
            n.set(child, self.used)
            n.set(self.used, self.used + 1)
            self._put(tree, child, node, label, _NONE, tree[node, _FIRST_CHILD])
            n.store(tree[node, _FIRST_CHILD], child)
        return child


@form("ctc_beams")
def _ctc_beams(
    n: Builder, scores: Tensor, lengths: Tensor, *, width: int, count: int
) -> tuple[Tensor, Tensor]:
    scores, lengths = stored(n, ranked(n, scores, 3)), astype(ranked(n, lengths, 1), INT64)
    steps, batch, classes = scores.dims
    fits = e.equal(lengths.count, batch) & (classes > 0)
    n.check(fits, "shape", "cannot decode {} with lengths {}", scores.dims, lengths.dims)
    labels, totals = n.new(INT64, [count, batch, steps]), n.new(scores.dtype, [batch, count])
    search = _Search(n, scores, width)
    with n.nest(scores.count * width), n.range(batch) as row:
        n.check(lengths[row] <= steps, "model", BAD_LENGTH, lengths[row], steps)
        search.start()
        with n.range(lengths[row]) as step:
            n.poll(width * (width + classes))
            search.advance(pick(n, pick(n, scores, 0, step), 0, row))
        n.check(search.size >= count, "model", TOO_FEW_PATHS, search.size, count)
        with n.range(count) as rank:
            n.store(totals[row, rank], search.beams[rank, _TOTAL])
            node = n.variable(search.nodes[rank])
            with n.range(steps) as back:
                n.store(labels[rank, row, steps - 1 - back], search.tree[node, _LABEL])
                n.set(node, e.maximum(search.tree[node, _PARENT], 0))
    return labels, totals
