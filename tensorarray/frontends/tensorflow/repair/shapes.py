"""Works out the shape of an array's elements at the place where the array is made.

Inference gives most dims as numbers or as axes of inputs. Any other is followed back from what is
written, through the ops that make it, to tensors that exist before the array does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ....base.errors import TensorArrayError
from ....base.shape import Dim
from ....base.symbols import Axis, Symbol
from ....graph.ir import Node, Value
from ....graph.lineage import Lineage
from ....graph.ops.indexing import resolved
from ....graph.ops.sizes import is_stacked
from ....graph.types import TensorType
from .flow import Flow, sides
from .sizes import ARITHMETIC, Place, Size, Unknown, combine, fold

Source = tuple[Value, int]  # A tensor and one of its axes.
Probe = Callable[[Node, int, int], list[Source]]
_UNEVEN = "its elements may differ in dim {}, and both targets need them to have one shape"


def written(lineage: Lineage) -> Iterator[tuple[Value, int]]:
    """Yield each tensor that goes into an array, and how many leading axes count its elements."""
    for value in lineage.values:
        if node := value.made_by("write", "append"):
            yield node.inputs[-1], 0
        elif node := value.made_by("scatter"):
            yield node.inputs[-1], 1
        elif node := value.made_by("unstack"):
            yield node.inputs[0], 1
        elif node := value.made_by("split_array"):
            yield value, 0


def _positive(size: Size) -> Size:
    return combine("maximum", size, 0)


class Shapes:
    """`is_even` says that the model itself fails unless all elements have one shape."""

    def __init__(
        self, place: Place, flow: Flow, arrays: dict[str, Lineage], probe: Probe, is_even: bool
    ) -> None:
        self._place, self._flow, self._arrays = place, flow, arrays
        self._probe, self._is_even = probe, is_even
        self._active: set[Source] = set()

    def element(self, lineage: Lineage) -> tuple[Size, ...]:
        if lineage.type.shape is None:
            raise Unknown("the rank of its elements is not known; pin the inputs with --input")
        dims: list[Size] = []
        for axis, dim in enumerate(lineage.type.shape):
            if dim is not None:
                dims.append(dim if isinstance(dim, int) else self._place.symbol(dim))
                continue
            try:
                dims.append(self._largest([(x, axis + skip) for x, skip in written(lineage)]))
            except Unknown:
                raise Unknown(_UNEVEN.format(axis)) from None
        return tuple(dims)

    def scalar(self, value: Value) -> Size:
        found = self._place.scalar(value)
        if found is not None:
            return found
        if node := value.made_by("dim"):
            return self._largest([(node.inputs[0], node.attributes["axis"])])
        if (node := value.made_by("cast")) and node.inputs[0].dtype.kind in "iu":
            return self.scalar(node.inputs[0])
        if (node := value.made_by(*ARITHMETIC)) and value.rank == 0:
            left, right = map(self.scalar, node.inputs)
            if right != 0 or node.op.name != "floor_div":
                return combine(node.op.name, left, right)
        raise Unknown

    def _largest(self, sources: list[Source]) -> Size:
        """Return the dim that some tensors share, or that they broadcast to."""
        if self._active.intersection(sources):
            raise Unknown  # It is computed from itself, so it changes from step to step.
        self._active.update(sources)
        try:
            found = self._leaves(sources)
        finally:
            self._active.difference_update(sources)
        numbers = [size for size in found if isinstance(size, int)]
        if not found or len(numbers) > 1 or (len(found) > 1 and not self._is_even):
            raise Unknown
        return fold("maximum", found)

    def _leaves(self, sources: list[Source]) -> list[Size]:
        """In a broadcast a 1 gives way, and one operand that is known stands for the others."""
        found: dict[Size, None] = {}
        pending, seen = [(*source, False) for source in sources], set()
        while pending:
            item = value, axis, is_broadcast = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            try:
                step = self._step(value, axis)
            except Unknown:
                if is_broadcast and self._is_even:
                    continue
                raise
            if isinstance(step, list):
                spreads = bool(value.node and value.node.op.elementwise and len(step) > 1)
                pending += [(*source, is_broadcast or spreads) for source in step]
            elif step != 1 or not is_broadcast:
                found[step] = None
        return list(found)

    def _step(self, value: Value, axis: int) -> Size | list[Source]:
        """Return a dim, or the dims that it comes from."""
        if value.shape is None:
            raise Unknown
        axis %= len(value.shape)
        known = self._place.dim(value, axis)
        if known is not None:
            return known
        if carried := self._flow.carried.get(value):
            return [(carried.initial, axis), (carried.result, axis)]
        if choices := list(sides(value)):
            return [(choice, axis) for choice in choices]
        node = value.node
        if node is None:
            raise Unknown
        if node.op.elementwise:
            back = axis - len(value.shape)
            spread = [x for x in node.inputs if x.shape is None or len(x.shape) >= -back]
            return [(x, back) for x in spread if x.shape is None or x.shape[back] != 1]
        if node.op.name in ("read", "pop", "stack_array", "gather") and not value.is_array:
            return self._from_array(node, axis - (node.op.name not in ("read", "pop")))
        if node.op.name == "index":
            return self._sliced(node, axis)
        if node.op.name == "unsupported":
            return self._probe(node, node.outputs.index(value), axis)
        return self._by_inference(node, value, axis)

    def _sliced(self, node: Node, axis: int) -> Size | list[Source]:
        key = resolved(node.attributes["key"], node.inputs)
        position = [i for i, part in enumerate(key) if part is None or isinstance(part, slice)][
            axis
        ]
        part, source = key[position], (node.inputs[0], position - key[:position].count(None))
        if part.start is part.stop is None and part.step in (None, -1):
            return [source]
        if part.step is not None:
            raise Unknown
        if isinstance(part.start, Value) and isinstance(part.stop, Value):
            width = part.stop.made_by("add")  # A window that moves, as in x[i : i + 3].
            others = [x for x in width.inputs if x is not part.start] if width else []
            if len(others) == 1 and (self._is_even or others[0].as_dim == 1):
                return self.scalar(others[0])
        if isinstance(part.start, Value) or isinstance(part.stop, Value):
            raise Unknown
        whole = self._largest([source])

        def clipped(end: int) -> Size:
            return (
                combine("minimum", whole, end)
                if end >= 0
                else _positive(combine("add", whole, end))
            )

        stop = whole if part.stop is None else clipped(part.stop)
        return _positive(combine("sub", stop, clipped(part.start))) if part.start else stop

    def _from_array(self, node: Node, axis: int) -> Size | list[Source]:
        if axis < 0 and node.op.name == "gather":
            return [(node.inputs[1], 0)]
        lineage = self._arrays[min(node.inputs[0].type.origins)]  # type: ignore[union-attr]
        if axis >= 0:
            return [(x, axis + skip) for x, skip in written(lineage)]
        made = lineage.values[0].made_by("new_array", "unstack")
        if not made or lineage.grows:
            raise Unknown
        return [(made.inputs[0], 0)] if made.op.name == "unstack" else self.scalar(made.inputs[0])

    def _by_inference(self, node: Node, value: Value, axis: int) -> Size | list[Source]:
        """Give each unknown dim of the operands a symbol, and see what the op's rule does."""
        meanings: dict[Axis, tuple[Value, int | None]] = {}

        def fresh(x: Value, position: int | None) -> Symbol:
            meanings[name := Axis("", len(meanings))] = x, position
            return Symbol.of(name)

        def named(x: Value) -> Value:
            if x.is_array or x.shape is None or x.constant is not None:
                return x
            if x.node and is_stacked(x):
                return replace(x, node=replace(x.node, inputs=tuple(map(named, x.node.inputs))))
            if x.rank == 0 and x.dtype.kind == "i":
                return replace(x, symbol=x.symbol or fresh(x, None))
            dims = [fresh(x, i) if dim is None else dim for i, dim in enumerate(x.shape)]
            return replace(x, type=TensorType(x.dtype, tuple(dims)))

        try:
            types = node.op.infer(*map(named, node.inputs), **node.attributes)
        except TensorArrayError:
            raise Unknown from None
        shape = (types[node.outputs.index(value)] if isinstance(types, tuple) else types).shape
        dim: Dim = shape[axis] if shape else None
        if not isinstance(dim, Symbol):
            raise Unknown

        def size(name: Axis | int) -> Size:
            if isinstance(name, int):
                return name
            if name not in meanings:
                return self._place.symbol(Symbol.of(name))
            x, position = meanings[name]
            return self.scalar(x) if position is None else self._largest([(x, position)])

        x, position = meanings.get(dim.axis or Axis("", -1), (value, None))
        return dim.evaluate(size, combine) if position is None else [(x, position)]
