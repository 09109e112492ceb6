"""A causal convolution is often written as one that pads both ends, and a slice that drops the
last steps. Taking the slice out of the padding leaves nothing to compute in `flush`."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.symbols import Symbol
from ...graph.builder import Builder
from ...graph.ir import Graph, Node, Value
from ...graph.ops.indexing import WHOLE, resolved
from ...graph.ops.rules import broadcast_axes, with_dim
from ..prune import prune
from ..rewrite import Rewriter


def trim_padding(graph: Graph, *, fold: bool) -> Graph:
    return prune(_Trimmer(graph, fold=fold).run())


class _Trimmer(Rewriter):
    def node(self, node: Node) -> Sequence[Value]:
        results = super().node(node)
        if node.op.name != "index" or not (cut := results[0].made_by("index")):
            return results
        x, parts = cut.inputs[0], resolved(cut.attributes["key"], cut.inputs)
        axes = [k for k, part in enumerate(parts) if part != WHOLE]
        if len(axes) != 1 or not isinstance(part := parts[axes[0]], slice) or not x.shape:
            return results
        stop, length = getattr(part.stop, "as_dim", part.stop), x.shape[axes[0]]
        if isinstance(stop, Symbol) and isinstance(length, Symbol):
            stop = stop - length
        if part != slice(part.stop) or not isinstance(stop, int) or stop >= 0:
            return results
        return [_trimmed(self.b, x, axes[0], -stop) or results[0]]


def _trimmed(b: Builder, x: Value, axis: int, count: int) -> Value | None:
    """Return `x` without its last steps, if padding that made them can be left out."""
    if not (node := x.node) or node.blocks:
        return None
    name, attributes, operands = node.op.name, node.attributes, list(node.inputs)
    if name == "conv" and 0 < axis <= len(attributes["strides"]):
        padding, dropped = attributes["padding"], count * attributes["strides"][axis - 1]
        if isinstance(padding, str) or padding[axis - 1][1] < dropped:
            return None
        before, after = padding[axis - 1]
        attributes = attributes | {
            "padding": with_dim(tuple(padding), axis - 1, (before, after - dropped))
        }
    elif name == "transpose" or node.op.elementwise:
        axes = [attributes["axes"][axis]] if name == "transpose" else broadcast_axes(node, axis)
        along = [(k, own) for k, own in enumerate(axes) if own is not None]
        inner = len(along) == 1 and _trimmed(b, operands[along[0][0]], along[0][1], count)
        if not inner:
            return None
        operands[along[0][0]] = inner
    else:
        return None
    with b.at(node.origin):
        result: Value = b(name, *operands, **attributes)
    result.name = result.name or x.name
    return result
