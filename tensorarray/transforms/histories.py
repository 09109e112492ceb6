"""Finds the histories that a model keeps by hand, so that they too are kept in place.

    steps = concat(state, piece)    becomes    steps = recall(state, piece)
    state = steps[-k:]                         state = remember(steps, maxlen=k)

A state that becomes all of `steps` is a `recall` alone.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..base.shape import static_shape
from ..graph.ir import Graph, Node, Value
from ..graph.ops.indexing import WHOLE
from ..graph.ops.rules import with_dim
from .prune import prune
from .rewrite import Rewriter


def _is_idle(node: Node) -> bool:
    """Whether it fits a value to a shape that it is known to have, as reading or writing may."""
    if node.op.name not in ("ensure_shape", "broadcast_to"):
        return False
    shape, wanted = node.inputs[0].shape, node.inputs[1].constant
    if shape is None or wanted is None or wanted.shape != (len(shape),):
        return False
    is_check = node.op.name == "ensure_shape"
    return all(dim == own or (is_check and dim == -1) for dim, own in zip(wanted.tolist(), shape))


def _unchecked(value: Value) -> Value:
    while value.node and _is_idle(value.node):
        value = value.node.inputs[0]
    return value


def _keeps_last(cut: Node, axis: int, count: int) -> bool:
    """Whether an `index` takes the last `count` steps of an axis that has as many, and no more."""
    key, shape = cut.attributes["key"], cut.inputs[0].shape or ()
    if len(key) != len(shape) or not all(isinstance(part, slice) for part in key):
        return False
    if any(part != WHOLE for k, part in enumerate(key) if k != axis):
        return False
    if key[axis] == slice(-count, None):
        return True
    length = shape[axis]
    return isinstance(length, int) and key[axis] in (
        slice(length - count, None),
        slice(length - count, length),
    )


def _history(old: Value, new: Value) -> tuple[Node, int | None] | None:
    """Return the `concat` by which a variable is a history, and its `maxlen`."""
    cut = new.made_by("index")
    join = _unchecked(cut.inputs[0] if cut else new).made_by("concat")
    if not join or len(join.inputs) != 2 or _unchecked(join.inputs[0]) is not old or not old.shape:
        return None
    axis, piece = join.attributes["axis"] % len(old.shape), join.inputs[1]
    # `recall` takes an empty history of any shape, where `concat` would refuse it.
    others = static_shape(with_dim(old.shape, axis))
    if old.is_array or others is None or not all(others) or piece.rank != old.rank:
        return None
    if static_shape(with_dim(piece.shape or (), axis)) != others:
        return None
    if not cut:
        return join, None
    count = old.shape[axis]
    if isinstance(count, int) and count > 0 and _keeps_last(cut, axis, count):
        return join, count
    return None


class _Raiser(Rewriter):
    def __init__(self, graph: Graph, fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self.joins: set[Node] = set()
        self.windows: dict[Node | None, tuple[Node, int]] = {}  # By the node of the next state.
        body = graph.body
        olds, news = body.parameters[len(graph.inputs) :], body.results[len(graph.outputs) :]
        for old, new in zip(olds, map(_unchecked, news)):
            if found := _history(old, new):
                join, count = found
                self.joins.add(join)
                self.windows |= {new.node: (join, count)} if count else {}

    def node(self, node: Node) -> Sequence[Value]:
        if _is_idle(node):
            return [self.new[node.inputs[0]]]
        if node in self.joins:
            return [self.b("recall", *self.mapped(node.inputs), axis=_axis_of(node))]
        if node in self.windows:
            join, count = self.windows[node]
            return [self.b("remember", self.new[join.output], axis=_axis_of(join), maxlen=count)]
        return super().node(node)


def _axis_of(join: Node) -> int:
    return int(join.attributes["axis"]) % len(join.inputs[0].shape or ())


def raise_histories(graph: Graph, *, fold: bool = True) -> Graph:
    raiser = _Raiser(graph, fold)
    return prune(raiser.run()) if raiser.joins else graph
