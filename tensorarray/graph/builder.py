"""Builds a graph node by node, inferring each value's type as it goes."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.dtypes import is_half
from ..base.errors import DTypeError, ModelError, ShapeError
from ..base.limits import MAX_BLOCK_DEPTH, MAX_NODES
from ..base.shape import Dim, static_shape
from ..base.symbols import Axis, Symbol
from . import control
from .composites import COMPOSITES
from .expression import evaluate
from .ir import FOREVER, Block, Graph, Node, Op, Value
from .ops import OPS, indexing, sizes
from .types import STRING, ArrayType, TensorType, Type

_FOLD_ELEMENTS = 2**16  # Folding may grow a constant to this size, and no further.
_LONGEST_SHAPE = 8  # A longer vector of integers is taken for data.


class Builder:
    """Call it to add a node: `b("add", x, 1)`, `b("transpose", x, axes=(1, 0))`.

    `cells` holds what the source changes in place (variables, mutable arrays, lists) under any
    key. Loops and branches thread the cells that they change, so the graph has only values.
    With `fold=False` constants are still known to inference, but their nodes stay in the graph.
    Unless it is `replaceable`, a weight is a constant like any other.
    """

    def __init__(
        self, name: str = "model", *, fold: bool = True, replaceable: bool = False
    ) -> None:
        self.name = name
        self.fold = fold
        self.expands = False  # If so, a composite is added as its expansion.
        self.cells: dict[Hashable, Any] = {}
        self.origin = ""
        self.blocks = [Block()]
        self.loop_memory = control.LoopMemory()
        self._shared: list[dict[Hashable, Any]] = [{}]
        self._inputs: dict[str, Value] = {}
        self._state: dict[str, tuple[Value, np.ndarray]] = {}
        self.node_count, self.most_nodes = 0, MAX_NODES
        self.weights: dict[str, np.ndarray] | None = {} if replaceable else None
        self._may_fix = replaceable
        self._seeds: dict[Value, np.ndarray] = {}  # The weights that variables start as.
        self._fixed: set[int] = set()  # The ids of the weights that have become constants.
        self._half_dtypes: set[str] = set()

    @classmethod
    def beside(cls, graph: Graph, *, fold: bool = True) -> Builder:
        """Return a builder whose nodes may read the values of `graph`, which stays as it is."""
        b = cls(graph.name, fold=fold)
        b._inputs = dict(zip(graph.inputs, graph.body.parameters))
        return b

    def input(self, name: str, type_: Type) -> Value:
        """Add an input. Each free dim of a tensor becomes a symbol."""
        if name in self._inputs:
            raise ModelError(f"input {name!r} is named twice")
        if isinstance(type_, ArrayType):
            type_ = replace(type_, origins=frozenset([name]))
        elif type_.shape is not None:
            dims = enumerate(type_.shape)
            shape = tuple(d if isinstance(d, int) else Symbol.of(Axis(name, i)) for i, d in dims)
            type_ = TensorType(type_.dtype, shape)
        self._inputs[name] = Value(type_, name)
        return self._inputs[name]

    def is_input(self, value: Value) -> bool:
        return self._inputs.get(value.name) is value

    def state(self, name: str, initial: np.ndarray, type_: Type | None = None) -> Value:
        """Add a variable that lasts between calls. Assign to it through `cells[name]`.

        Its type is that of `initial`, unless a looser one is given.
        """
        value = Value(type_ or TensorType(initial.dtype, initial.shape), name)
        self._state[name] = value, initial
        self.cells[name] = value
        return value

    def finish(self, outputs: dict[str, Value]) -> Graph:
        body = self.blocks[0]
        for name, (value, _) in self._state.items():
            final = self.cells[name]
            if not control.covers(value.type, final.type):
                with self.at(name):
                    self.cells[name] = self("ensure_shape", final, self.shape_of_dims(value.shape))
        body.parameters = [*self._inputs.values(), *(value for value, _ in self._state.values())]
        body.results = [*outputs.values(), *(self.cells[name] for name in self._state)]
        state = {name: initial for name, (_, initial) in self._state.items()}
        weights = self.weights and self._remaining(self.weights, body)
        graph = Graph(self.name, body, list(self._inputs), list(outputs), state, weights=weights)
        return replace(graph, half_dtypes=frozenset(self._half_dtypes))

    def _remaining(self, weights: dict[str, np.ndarray], body: Block) -> dict[str, np.ndarray]:
        """Leave out those that have become constants, or that only start a variable."""
        read = {*body.results, *(x for node in body.nodes for x in node.uses())}
        gone = self._fixed | {id(x) for value, x in self._seeds.items() if value not in read}
        return {name: x for name, x in weights.items() if id(x) not in gone}

    def at(self, origin: str) -> _At:
        """Attribute the nodes and errors made in a `with` block to the source's node `origin`."""
        return _At(self, origin)

    @contextmanager
    def block(self, parameters: Sequence[Value] = ()) -> Iterator[Block]:
        if len(self.blocks) > MAX_BLOCK_DEPTH:
            raise ModelError(f"loops and branches nest deeper than the limit of {MAX_BLOCK_DEPTH}")
        self.blocks.append(Block(list(parameters)))
        self._shared.append({})
        try:
            yield self.blocks[-1]
        finally:
            self.blocks.pop()
            self._shared.pop()

    @contextmanager
    def outside(self, level: int) -> Iterator[None]:
        """Add nodes to an enclosing block, ahead of the open one. Level 0 is the graph."""
        blocks, shared = self.blocks, self._shared
        self.blocks, self._shared = blocks[: level + 1], shared[: level + 1]
        try:
            yield
        finally:
            self.blocks, self._shared = blocks, shared

    def constant(self, contents: Any, dtype: Any = None, name: str = "") -> Value:
        contents = np.asarray(contents, dtype)
        if contents.dtype.kind in "SU":
            contents = contents.astype(STRING)
        small = contents.size <= 8 and contents.dtype != STRING
        key = (contents.dtype, contents.shape, contents.tobytes() if small else id(contents))
        if key not in self._shared[0]:
            node = Node(OPS["constant"], (), {}, self.origin)
            type_ = TensorType(contents.dtype, contents.shape)
            node.outputs = (Value(type_, name or self.origin, node, contents),)
            self.blocks[0].nodes.append(node)
            self._shared[0][key] = node.output
        return self._shared[0][key]

    def weight(self, name: str, contents: np.ndarray) -> Value:
        """Add what the source calls `name`. One array under several names is one weight."""
        if self.weights is None or not (self.weights.get(name) is contents or is_weight(contents)):
            return self.constant(contents, name=name)
        own, number = (name := name or "weight"), 1
        while self.weights.setdefault(own, contents) is not contents:  # Two scopes share a name.
            own, number = f"{name}_{number}", number + 1
        type_ = TensorType(contents.dtype, contents.shape)
        return self.weight_node("weight", type_, own, contents=contents)

    def weight_node(self, op_name: str, type_: Type, hint: str, **attribute: Any) -> Value:
        """Add a `weight` or a `derived` node once. Like a constant, it lies in no inner block."""
        key = (op_name, *map(id, attribute.values()))
        if key not in self._shared[0]:
            node = Node(OPS[op_name], (), attribute, self.origin)
            node.outputs = (Value(type_, hint, node, from_weights=True),)
            self.blocks[0].nodes.append(node)
            self._shared[0][key] = node.output
        return self._shared[0][key]

    def fix(self, value: Value) -> np.ndarray | None:
        """Return a value's contents, if known. The weights that they need become constants."""
        if (node := value.node) and value.from_weights and self._may_fix:
            if node.op.name == "weight":
                self._fixed.add(id(contents := node.attributes["contents"]))
                node.op, node.attributes = OPS["constant"], {}
                value.constant, value.from_weights = contents, False
            elif node.op.source and all(self.fix(x) is not None for x in node.inputs):
                for output, contents in zip(node.outputs, evaluate(node) or ()):
                    output.constant, output.from_weights = contents, False
        return value.constant

    def first_contents(self, value: Value) -> np.ndarray | None:
        """Return the contents that a variable starts with, if they are known."""
        if node := value.made_by("weight"):
            return self._seeds.setdefault(value, node.attributes["contents"])
        return self.fix(value)

    def __call__(self, op_name: str, /, *operands: Any, **attributes: Any) -> Any:
        """Add a node and return its value, or a tuple if the op gives several."""
        if op_name in COMPOSITES:
            return self._composite(COMPOSITES[op_name], operands, attributes)
        op = OPS[op_name]
        inputs = self._values(operands, op.elementwise)
        for position in op.shape_operands:
            if position < len(inputs):
                self.fix(inputs[position])
                inputs[position] = sizes.shape_operand(self, inputs[position])
        if op_name == "dims":
            for size in inputs:
                self.fix(size)
        key = (op_name, *inputs, _spelled(attributes) if attributes else "")
        for shared in self._shared:
            if key in shared:
                return shared[key]
        types = op.infer(*inputs, **attributes)
        made = types if isinstance(types, tuple) else (types,)
        result = op.simplify(self, *inputs, **attributes) if op.simplify else None
        if result is None:
            node = Node(op, tuple(inputs), attributes, self.origin)
            values = self._add(node, made)
            result = values if isinstance(types, tuple) else values[0]
        if op.pure and ArrayType not in map(type, made):  # Arrays keep their origins.
            self._shared[-1][key] = result
        return result

    def index(self, x: Value, *key: Any) -> Value:
        """Return `x[key]`, by NumPy's basic indexing. Indices and bounds may be scalar values."""
        return indexing.index(self, x, key)

    def dim(self, x: Value, axis: int) -> Value:
        return self("dim", x, axis=axis)

    def scalars(self, vector: Value) -> list[Value] | None:
        """Return a short vector's items, or None if its length is not known."""
        return sizes.scalars(self, vector)

    def dim_value(self, dim: Dim) -> Value:
        """Return the int64 scalar that a dim stands for, -1 if it is unknown."""
        if not isinstance(dim, Symbol):
            return self.constant(-1 if dim is None else dim)

        def measure(x: Axis | int) -> Value:
            return (
                self.constant(x)
                if isinstance(x, int)
                else self.dim(self._inputs[x.input], x.position)
            )

        result = dim.evaluate(measure, self)
        result.is_size = True  # Some tensor has an axis this long.
        return result

    def shape_of_dims(self, dims: Sequence[Dim] | None) -> Value:
        """Return a shape operand, with -1 for an unknown dim and a lone -1 for an unknown rank."""
        return self.constant(-1) if dims is None else self("dims", *map(self.dim_value, dims))

    def loop(
        self,
        body: Callable[..., Sequence[Any]],
        initial: Sequence[Any],
        *,
        trips: Any = FOREVER,
        proceed: Any = True,
    ) -> list[Any]:
        """Add a loop; `body(index, *carried)` returns `(proceed, *carried)`.

        `body` is called again until the carried types settle, so it must act only through this
        builder. What it returns unchanged is not carried, and may be any object.
        """
        trips, proceed = self._values([trips, proceed], False)
        return control.loop(self, body, initial, trips, proceed)

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Any]],
        otherwise: Callable[[], Sequence[Any]],
    ) -> list[Any]:
        """Add an `if`. One side may give None for a result that is never used on that side."""
        return control.branch(self, condition, then, otherwise)

    def append(self, node: Node, types: Sequence[Type]) -> tuple[Value, ...]:
        """Add `node` as it is, with outputs of these types."""
        self.node_count += 1
        if self.node_count > self.most_nodes:
            raise ModelError(f"the model has more than the limit of {self.most_nodes:,} nodes")
        node.outputs = tuple([Value(self._traced(type_), "", node) for type_ in types])
        self.blocks[-1].nodes.append(node)
        if _needs_only_weights(node):
            for value in node.outputs:
                value.from_weights = True
        return node.outputs

    def _composite(self, op: Op, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        """The node holds only the operands that are given; its `absent` names the others."""
        absent = attributes.pop("absent", ())
        named = dict(zip(op.operand_names(len(operands), absent), operands, strict=True))
        named = {name: x for name, x in named.items() if x is not None}
        inputs = [x if isinstance(x, Value) else self.constant(x, float) for x in named.values()]
        arguments = list(map(dict(zip(named, inputs)).get, op.operands.split()))
        assert op.expand
        if self.expands or (self.fold and all(x.constant is not None for x in inputs)):
            return op.expand(self, *arguments, **attributes)
        with self.block():
            traced = op.expand(self, *arguments, **attributes)
        if absent := tuple(name for name in op.operands.split() if name not in named):
            attributes["absent"] = absent
        types = [value.type for value in (traced if isinstance(traced, tuple) else [traced])]
        values = self.append(Node(op, tuple(inputs), attributes, self.origin), types)
        return values if isinstance(traced, tuple) else values[0]

    def _traced(self, type_: Type) -> Type:
        if isinstance(type_, ArrayType) and not type_.origins:
            return replace(type_, origins=frozenset([self.origin]))
        return type_

    def _add(self, node: Node, types: Sequence[Type]) -> tuple[Value, ...]:
        values = self.append(node, types)
        if len(values) == 1 and values[0].dtype.kind in "iu":
            values[0].symbol = sizes.symbol_of(node)
            values[0].is_size = sizes.gives_size(node)
        contents = evaluate(node) if _foldable(node) else None
        if contents is None:
            return values
        if self.fold and node.op.name != "dims":
            self.blocks[-1].nodes.pop()
            if node.op.name == "cast" and is_half(node.inputs[0].dtype) and node.output.rank:
                self._half_dtypes.add(node.inputs[0].dtype.name)
            name = next((v.name for v in node.inputs if v.rank), "")
            return tuple(self.constant(item, name=name) for item in contents)
        for value, item in zip(values, contents):
            value.constant, value.type = item, TensorType(item.dtype, item.shape)
        return values

    def _values(self, operands: Sequence[Any], elementwise: bool) -> list[Value]:
        """Make constants of plain operands. In an elementwise op they take a neighbour's dtype."""
        typed = [operand for operand in operands if isinstance(operand, Value)]
        if len(typed) == len(operands):
            return typed
        dtype = typed[-1].dtype if elementwise and typed else None

        def value(operand: Any) -> Value:
            if isinstance(operand, Value):
                return operand
            if isinstance(operand, list | tuple):
                return self("dims", *operand)
            return self.constant(operand, None if hasattr(operand, "dtype") else dtype)

        return [value(operand) for operand in operands]


class _At:
    """A class, since a generator's overhead shows when it is entered for every node."""

    def __init__(self, b: Builder, origin: str) -> None:
        self._b, self._origin, self._outer = b, origin, b.origin

    def __enter__(self) -> None:
        self._b.origin = self._origin

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._b.origin = self._outer
        if isinstance(error, ShapeError | DTypeError):
            raise ModelError(f"{error}\n  at node {self._origin!r}") from None


def _spelled(attributes: dict[str, Any]) -> str:
    """Text tells 1 from 1.0 and True. NumPy is slow to spell a dtype, but not its scalar type."""
    return repr(
        sorted([(k, x.type if isinstance(x, np.dtype) else x) for k, x in attributes.items()])
    )


def _foldable(node: Node) -> bool:
    known = [value.constant for value in node.inputs if value.constant is not None]
    if len(known) < len(node.inputs) or not node.op.source:
        return False
    return _may_be_kept(node, sum(contents.size for contents in known))


def is_weight(contents: np.ndarray) -> bool:
    """Whether a model's tensor holds numbers to compute with, and not sizes, axes or a flag."""
    if contents.dtype.kind in "OSU":
        return False
    is_short = contents.ndim < 2 and contents.size <= _LONGEST_SHAPE
    return not is_short or contents.dtype.kind not in "iub" or contents.dtype in ("i1", "u1")


def _needs_only_weights(node: Node) -> bool:
    if node.blocks or not any(x.from_weights for x in node.inputs):
        return False
    if not all(x.from_weights or x.constant is not None for x in node.inputs):
        return False
    return _may_be_kept(node, sum(math.prod(static_shape(x.shape) or ()) for x in node.inputs))


def _may_be_kept(node: Node, operand_elements: int) -> bool:
    """Whether a node's results may be computed once and stored, if its operands never change."""
    op = node.op
    if not (op.pure and op.folds) or op.effect or any(value.is_array for value in node.outputs):
        return False
    budget = max(_FOLD_ELEMENTS, operand_elements)
    shapes = [static_shape(value.shape) for value in node.outputs]
    return all(shape is not None and math.prod(shape) <= budget for shape in shapes)
