"""Finds the products in a loop whose rows do not depend on its state, such as a cell's input's.

Such a product is taken for many steps at once, which is several times as fast.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..base.shape import same_dim, static_shape
from ..graph.ir import Graph, Node, Value
from ..graph.ops.indexing import WHOLE, Operand
from .rewrite import Rewriter

_MAY_FAIL = ("floor_div", "trunc_div", "mod", "pow")  # On a row that the loop never reaches.
_LARGEST_TABLE = 2**20  # Elements that multiplying a constant table by a matrix may add.
_DEEPEST = 16


class _Row(NamedTuple):
    """`whole[position]`."""

    whole: Value
    position: Value
    wrap: bool


def batch_products(graph: Graph, *, fold: bool) -> Graph:
    has_loop = any(node.op.name == "loop" for node in graph.body.walk())
    return _Batcher(graph, fold=fold).run() if has_loop else graph


class _Batcher(Rewriter):
    def start(self) -> None:
        self._owners: list[Node] = []  # The loops and branches that are open.
        self._varying: set[Value] = set()
        self._scanned: dict[object, int] = {}

    def _varies(self, value: Value) -> bool:
        """Whether a value may differ between the steps of the loop whose body is being built."""
        body = self.b.blocks[-1]
        self._varying.update(body.parameters)
        for node in body.nodes[self._scanned.get(body, 0) :]:
            if node.blocks or not node.op.pure or not self._varying.isdisjoint(node.inputs):
                self._varying.update(node.outputs)
        self._scanned[body] = len(body.nodes)
        return value in self._varying

    def node(self, node: Node) -> Sequence[Value]:
        if node.blocks:
            outer = self._varying, self._scanned
            self._varying, self._scanned = set(), {}
            self._owners.append(node)
            results = super().node(node)
            self._owners.pop()
            self._varying, self._scanned = outer
            return results
        if node.op.name == "matmul" and self._owners and self._owners[-1].op.name == "loop":
            if product := self._product(*self.mapped(node.inputs)):
                return [product]
        return super().node(node)

    def _product(self, x: Value, w: Value) -> Value | None:
        b, shape = self.b, static_shape(w.shape)
        if not shape or len(shape) != 2 or not x.rank or self._varies(w) or not self._varies(x):
            return None
        joined = x.made_by("concat")
        is_wide = joined and joined.attributes["axis"] % x.rank == x.rank - 1
        parts = joined.inputs if joined and is_wide else (x,)
        widths = static_shape(tuple((part.shape or (None,))[-1] for part in parts))
        rows = [self._row(part, shape[1]) for part in parts]
        if not any(rows) or widths is None or (len(parts) > 1 and w.made_by("widen")):
            return None
        terms, start = [], 0
        for part, width, row in zip(parts, widths, rows):
            folds, b.fold = b.fold, False  # A folded slice would be stored beside its whole.
            matrix = b.index(w, slice(start, start := start + width)) if len(parts) > 1 else w
            b.fold = folds
            if row is None:
                terms.append(b("matmul", part, matrix))
            elif row.whole.constant is not None and matrix.constant is not None and b.fold:
                table = b.constant(row.whole.constant @ matrix.constant, x.dtype)
                terms.append(b("take", table, row.position, axis=0, wrap=row.wrap))
            elif row.position.rank == 0:
                terms.append(b("row_product", row.whole, row.position, matrix, wrap=row.wrap))
            else:
                terms.append(b("matmul", part, matrix))
        # Adding would broadcast where joining would have refused.
        sizes = [b.dim(terms[0], axis) for axis in range(x.rank)]
        return reduce(lambda total, term: b("add", total, b("ensure_shape", term, sizes)), terms)

    def _row(self, x: Value, columns: int, depth: int = 0) -> _Row | None:
        """If `x` is a row of something that every step could compute alike, compute that."""
        node = x.node
        if node is None or not self._varies(x) or depth > _DEEPEST or not x.rank:
            return None
        if row := self._taken(node):
            return row if self._is_worth_it(row, columns) else None
        if not node.op.elementwise or node.op.name in _MAY_FAIL:
            return None
        rows = [self._row(v, columns, depth + 1) for v in node.inputs if self._varies(v)]
        first = rows[0]
        if first is None or first.position.rank:
            return None
        for row in rows:
            if row is None or row[1:] != first[1:] or row.whole.rank != x.rank + 1:
                return None
            lengths = ((each.whole.shape or (None,))[0] for each in (row, first))
            if row.whole is not first.whole and not same_dim(*lengths):
                return None
        wholes = (row.whole for row in rows if row)
        operands = [next(wholes) if self._varies(value) else value for value in node.inputs]
        return first._replace(whole=self.b(node.op.name, *operands, **node.attributes))

    def _taken(self, node: Node) -> _Row | None:
        key = node.attributes["key"] if node.op.name == "index" else ()
        moving = [(axis, part) for axis, part in enumerate(key) if part != WHOLE]
        whole = node.inputs[0] if node.inputs else None
        if whole is None or not whole.rank or self._varies(whole):
            return None
        if node.op.name == "take":
            axis, wrap = node.attributes["axis"] % whole.rank, node.attributes.get("wrap", False)
        elif len(moving) == 1 and isinstance(moving[0][1], Operand):
            axis, wrap = moving[0][0], True
        else:
            return None
        if axis == whole.rank - 1 or (axis and node.inputs[1].rank != 0):
            return None
        others = (other for other in range(whole.rank) if other != axis)
        return _Row(self.b("transpose", whole, axes=(axis, *others)), node.inputs[1], wrap)

    def _is_worth_it(self, row: _Row, columns: int) -> bool:
        """Most rows should be used: the loop counts through them, or they are a small table."""
        if (table := row.whole.constant) is not None and self.b.fold:
            return table.size // max(table.shape[-1], 1) * columns <= _LARGEST_TABLE
        trips, length = self.new[self._owners[-1].inputs[0]].as_dim, (row.whole.shape or (0,))[0]
        is_short = isinstance(trips, int) and not same_dim(trips, length) and trips < 2**31
        return row.position.rank == 0 and _counts(row.position) and not is_short and trips != 1


def _counts(index: Value) -> bool:
    node = index.made_by("add", "sub", "cast", "neg")
    return index.is_counter or bool(node and any(map(_counts, node.inputs)))
