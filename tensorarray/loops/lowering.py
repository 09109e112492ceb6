"""Turns a graph into statements, node by node, by each op's loop form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.shape import Axis, Symbol
from ..deploy.machine_code import HostStep, Place, Target
from ..graph.ir import Block, Graph, Node, Value
from ..graph.ops import OPS
from ..graph.passes.chains import Chain, chains_in
from ..graph.passes.independence import are_a_pair
from ..graph.types import STRING, TensorType, dtype_name
from . import expressions as e
from .fusion import Fusion
from .host import is_opaque
from .ownership import Progress
from .regions import Regions
from .statements import Call, Statement
from .tensors import Item, Opaque, Rankless, Tensor, packed, same
from .terms import Buffer, Variable, as_term, constant
from .writer import NeverPasses

_RANKLESS = "an unknown rank"


@dataclass
class Lowered:
    body: list[Statement]
    preparation: list[Statement]  # Runs once, as the model is opened.
    inputs: list[Place]
    outputs: list[Place]
    steps: list[HostStep]
    objects: dict[int, np.ndarray]  # The constants that only Python can hold.
    faults: list[tuple[str, str]]
    ports: int
    handles: int
    on_host: dict[str, set[str]]  # The ops that run as NumPy, by the reason.


def lower(graph: Graph, target: Target) -> Lowered:
    return _Lowering(graph, target).run()


class _Lowering(Regions):
    """An op's loop form gets this as `n`."""

    node: Node

    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(target)
        self._graph, self._fusion = graph, Fusion(graph.body)
        self._constants: dict[int, np.ndarray] = {}
        self._reasons: dict[str, set[str]] = defaultdict(set)

    def run(self) -> Lowered:
        body, outputs, reached = self._graph.body, [], set[Buffer]()
        inputs = [self.place_for(value.type) for value in body.parameters]
        self.open.append(Progress(body))
        with suppress(NeverPasses):
            for value, place in zip(body.parameters, inputs):
                self.origin = value.name
                self._define(value, self._input(value, self.received(place, value.type)))
            self._nodes(body)
            outputs = [self.sent(self.items_of[value], reached) for value in body.results]
            self.emit(Call(None, (), frozenset(reached)))
        return Lowered(
            self.scopes[0].statements,
            self.preparation,
            inputs,
            outputs,
            self.steps,
            self._constants,
            list(self.faults),
            self.port_count,
            next(self.handle_count),
            self._reasons,
        )

    def _input(self, value: Value, item: Item) -> Item:
        for axis, dim in enumerate(value.shape or () if isinstance(item, Tensor) else ()):
            if dim == Symbol((Axis(value.name, axis),)):
                self.axes[Axis(value.name, axis)] = item.dims[axis]  # type: ignore[union-attr]
        return item

    def op(self, name: str, *operands: Any, **attributes: Any) -> Any:
        """Apply another op's loop form."""
        return OPS[name].loops(self, *operands, **attributes)  # type: ignore[misc]

    def block(self, block: Block, parameters: Sequence[Item], holders: Sequence[Item]) -> None:
        self.open.append(Progress(block))
        try:
            for value, item in zip(block.parameters, parameters):
                self.bind(value, item)
            self._nodes(block)
            self.hand_over(holders, self.results_of(block.results))
        finally:
            self.open.pop()

    def hoist(self, body: Block) -> None:
        self.is_hoisting = True
        try:
            for node in body.nodes:
                if node in self._fusion.hoisted:
                    self._lower(node)
        finally:
            self.is_hoisting = False

    def _nodes(self, block: Block) -> None:
        chains, done = {next(iter(chain)): chain for chain in chains_in(block)}, set[Node]()
        for self.open[-1].position, node in enumerate(block.nodes):
            if node not in done and node not in self._fusion.hoisted:
                done.update(self._together(node, block, chains.get(node)) or self._alone(node))
        self.open[-1].position = len(block.nodes)

    def _alone(self, node: Node) -> list[Node]:
        self._lower(node)
        return [node]

    def _together(self, node: Node, block: Block, chain: Chain | None) -> list[Node]:
        """Lower a chain or a pair of loops that starts here, and return its nodes."""
        start = self.open[-1].position
        following = block.nodes[start : start + (len(chain) if chain else 2)]
        results: dict[Value, Tensor] | None = None
        if chain and following == list(chain) and self._fusion.hoisted.isdisjoint(chain):
            result = self.by_blocks(chain, self._lower)
            results = result and {following[-1].output: result}  # type: ignore[assignment]
        elif len(following) == 2 and are_a_pair(*following):
            results = self.side_by_side(following)
        for value, item in (results or {}).items():
            self.node = node
            self._define(value, item)
        return [] if results is None else following

    def _lower(self, node: Node) -> None:
        self.node, self.origin = node, node.origin
        operands = self.lane_operands(node, [self.items_of[value] for value in node.inputs])
        if node.op.name == "constant":
            return self.bind(node.output, self._constant(np.asarray(node.output.constant)))
        results: Sequence[Item]
        if node.blocks:
            results = (self.loop_by_rows if node.op.name == "loop" else self.branch)(
                node, *operands
            )
        else:
            results = self._by_form(node, operands)
        for value, item in zip(node.outputs, results, strict=True):
            if item is not None:
                self._define(value, item)
        return None

    def _by_form(self, node: Node, operands: list[Item]) -> Sequence[Item]:
        types = [value.type for value in (*node.inputs, *node.outputs)]
        try:
            if opaque := next(filter(is_opaque, types), None):
                is_text = opaque.dtype == STRING and not getattr(opaque, "item", None)
                is_nested = opaque.dtype.name in ("object", "void")
                raise NotImplementedError(
                    "strings"
                    if is_text
                    else "nested arrays"
                    if is_nested
                    else dtype_name(opaque.dtype)
                )
            if not node.op.any_rank and any(isinstance(x, Rankless) for x in operands):
                raise NotImplementedError(_RANKLESS)
            if node.op.loops is None:
                raise NotImplementedError("no loop form")
            results = node.op.loops(self, *operands, **node.attributes)
        except NotImplementedError as reason:
            self._reasons[str(reason)].add(node.op.name)
            return self.on_host(node, operands)
        return results if isinstance(results, tuple) else (results,)

    def _constant(self, contents: np.ndarray) -> Item:
        if is_opaque(TensorType(contents.dtype, ())):
            self._constants[(item := self.opaque()).number] = contents
            return item
        tensor = packed(Buffer("constant", contents), contents.dtype, contents.shape)
        # All alike, as zeros are, it needs no memory. The ends are looked at first, to be quick.
        if contents.size and contents.flat[0].tobytes() == contents.flat[-1].tobytes():
            if contents.tobytes() == contents.flat[0].tobytes() * contents.size:
                tensor = Tensor(contents.shape, constant(contents.flat[0], contents.dtype))
        tensor.known = contents
        return tensor

    def _define(self, value: Value, item: Item) -> None:
        if not isinstance(item, Opaque) and not value.is_array and value.shape is not None:
            item = self._as_inferred(self.ranked(item, len(value.shape)), value)  # type: ignore[arg-type]
        if isinstance(item, Tensor):
            assert item.dtype == value.dtype, f"{self.node.op.name} gave {item.dtype} for {value}"
            if item.rank == 0:
                item = Tensor((), as_term(self.let(item.term)))
            elif self._fusion.stores(value, item):
                item = self.copy(item)
        self.bind(value, item)

    def _as_inferred(self, x: Tensor, value: Value) -> Tensor:
        """Use the dims that inference found, which are simpler. They are checked, not trusted."""
        dims = [own if size is None else size for own, size in zip(x.dims, self.sizes_of(value))]
        if all(map(same, x.dims, dims)):
            return x
        self.check_dims(x.dims, dims)
        renamed = {own: size for own, size in zip(x.dims, dims) if isinstance(own, Variable)}
        return self.tensor(dims, lambda *i: as_term(e.substitute(x[i], renamed), x.dtype))
