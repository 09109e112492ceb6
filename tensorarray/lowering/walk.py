"""Turns a graph into statements, node by node, by each op's loop form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..base.shape import static_shape
from ..base.symbols import Symbol
from ..deploy.machine_code import HostStep, Place
from ..graph.ir import Block, Graph, Node, Value
from ..graph.types import ANYTHING, STRING, ArrayType, dtype_name
from ..loops import expressions as e
from ..loops.buffers import Constant
from ..loops.builder import NeverPasses
from ..loops.expressions import Buffer, Variable, as_term
from ..loops.indices import same, substitute
from ..loops.nests import copy
from ..loops.statements import Call, Nest, Statement
from ..loops.tensors import Tensor, packed
from ..targets import Target
from ..targets.systems import BARE_METAL
from ..transforms.cells import Cell, cells_in
from ..transforms.chains import Chain, chains_in
from ..transforms.independence import are_a_pair
from .cells import lower_cell
from .context import Context, History, Progress
from .control import lower_branch, lower_loop
from .epilogues import copy_fused, is_running_sum
from .fusion import Fusion
from .histories import histories_in
from .holders import hand_over
from .host import on_host, place_for, received, sent
from .items import Item, Opaque, Rankless, is_opaque, ranked
from .ops import FORMS
from .state import take_state
from .threads import chain_by_blocks, loop_by_rows, operands_of, results_of, side_by_side
from .weights import derivation_of, prepare_derived, weight_tensors


@dataclass
class Lowered:
    body: list[Statement]
    preparation: list[Statement]  # Runs once, as the model is opened.
    weights: list[np.ndarray]  # The replaceable ones, each once.
    inputs: list[Place]
    outputs: list[Place]
    steps: list[HostStep]
    objects: dict[int, np.ndarray]  # The constants that only Python can hold.
    faults: list[tuple[str, str]]
    ports: int
    handles: int
    on_host: dict[str, set[str]]  # The ops that run as NumPy, by the reason.
    is_stream: bool  # Then calls are many and short.


def lower(graph: Graph, target: Target, on_nest: Callable[[Nest], object]) -> Lowered:
    """`on_nest` is given each nest as soon as its body is final."""
    n, body = Context(target), graph.body
    n.on_nest = on_nest
    weights = list({id(x): x for x in (graph.weights or {}).values()}.values())
    walker, outputs, reached = _Walker(n, body, weight_tensors(weights)), [], set[Buffer]()
    walker.derive(body)
    inputs = [place_for(n, value.type) for value in body.parameters]
    n.open.append(Progress(body))
    with suppress(NeverPasses):
        for value, place in zip(body.parameters, inputs):
            n.origin = value.name
            walker.take_input(value, received(n, place, value.type))
        recalls = histories_in(graph, n.open[-1].reads)
        variables = list(zip(body.parameters, inputs))[len(graph.inputs) :]
        for position, (value, place) in enumerate(variables, len(graph.outputs)):
            if value in recalls:
                node, is_growing = recalls[value]
                n.histories[node] = History(place.number, position, is_growing)
            elif target.system != BARE_METAL:  # Where an undo log would need a heap.
                take_state(n, n.items[value])
        walker.nodes(body)
        in_place = {x.position: x.advance for x in n.histories.values() if x.advance}
        outputs = [
            place_for(n, value.type)
            if k in in_place
            else sent(n, _apart(n, n.items[value]), reached)
            for k, value in enumerate(body.results)
        ]
        for step in in_place.values():  # If the call still fails, `undo_call` takes these back.
            n.store(*step)
        n.emit(Call(None, (), frozenset(reached)))
    return Lowered(
        body=n.scopes[0].statements,
        preparation=n.preparation,
        weights=weights,
        inputs=inputs,
        outputs=outputs,
        steps=n.steps,
        objects=walker.objects,
        faults=list(n.faults),
        ports=next(n.ports),
        handles=next(n.handles),
        on_host=walker.on_host,
        is_stream=bool(n.histories),
    )


def _apart(n: Context, item: Item) -> Item:
    """Copy a result out of a history, whose block a flush may reuse before the result is read."""
    if isinstance(item, Tensor) and any(x.memory in item.term.free for x in n.histories.values()):
        return copy(n, item, range(item.rank))
    return item


def is_claimed(node: Node) -> bool:
    """Whether a composite has a kernel that takes it whole, so that it need not be expanded."""
    form = FORMS.get(node.op.name)
    return bool(form and form.claims and form.claims(node))


def is_native(node: Node) -> bool:
    """Whether a node whose operands have static shapes needs no NumPy."""
    shapes = [static_shape(x.shape) or () for x in node.inputs]
    return not _refusal(node, [Tensor(shape, as_term(0)) for shape in shapes])


def _refusal(node: Node, operands: Sequence[Item]) -> str | None:
    """Return why a node must run as NumPy, in words that follow "because of"."""
    for value in (*node.inputs, *node.outputs):
        if is_opaque(value.dtype):
            if value.dtype == ANYTHING or (isinstance(value.type, ArrayType) and value.type.item):
                return "nested arrays"
            return "strings" if value.dtype == STRING else dtype_name(value.dtype)
    return FORMS[node.op.name].refusal(node, operands) if node.op.name in FORMS else "no loop form"


class _Walker:
    def __init__(self, n: Context, body: Block, weights: Mapping[int, Tensor]) -> None:
        self.n, self._fusion, self._weights = n, Fusion(body), weights
        self._derived: dict[Value, Tensor] = {}
        self.objects: dict[int, np.ndarray] = {}
        self.on_host: dict[str, set[str]] = defaultdict(set)

    def derive(self, body: Block) -> None:
        """Lower what depends only on replaceable weights, to run whenever they are set."""
        derivation = derivation_of(body)
        walker = _Walker(self.n, derivation, self._weights)

        def lower_nodes() -> None:
            for value in derivation.parameters:
                self.n.bind(value, self._constant(np.asarray(value.constant)))
            for self.n.open[-1].position, node in enumerate(derivation.nodes):
                walker.node(node)

        if derivation.nodes:
            self._derived = prepare_derived(self.n, body, derivation, lower_nodes)

    def take_input(self, value: Value, item: Item) -> None:
        if isinstance(item, Tensor):
            for dim, size in zip(value.shape or (), item.dims):
                if isinstance(dim, Symbol) and dim.axis:
                    self.n.axes.setdefault(dim.axis, size)
        self._define(value, item)

    def block(self, block: Block, parameters: Sequence[Item], holders: Sequence[Item]) -> None:
        """Lower a block, and put its results in the holders."""
        n = self.n
        n.open.append(Progress(block))
        try:
            for value, item in zip(block.parameters, parameters):
                n.bind(value, item)
            self.nodes(block)
            hand_over(n, holders, results_of(n, block))
        finally:
            n.open.pop()

    def hoisted(self, body: Block) -> None:
        """Lower the nodes of a loop's body that run once, ahead of it."""
        self.n.is_hoisting = True
        try:
            for node in body.nodes:
                if node in self._fusion.hoisted:
                    self.node(node)
        finally:
            self.n.is_hoisting = False

    def nodes(self, block: Block) -> None:
        progress, done = self.n.open[-1], set(self._fusion.hoisted)
        chains = {next(iter(chain)): chain for chain in chains_in(block)}
        cells = {cell.nodes[0]: cell for cell in cells_in(block)}
        try:
            for progress.position, node in enumerate(block.nodes):
                if node in done:
                    continue
                if node in chains or node in cells or node.blocks:
                    self.n.settle()
                if together := self._together(block, chains.get(node), cells.get(node)):
                    done.update(together)
                else:
                    self.node(node)
        finally:
            self.n.settle()
        progress.position = len(block.nodes)

    def _together(self, block: Block, chain: Chain | None, cell: Cell | None) -> list[Node]:
        """Lower a chain, a cell or a pair of loops that starts here, and return its nodes."""
        n, results = self.n, None
        start = n.open[-1].position
        following = block.nodes[start : start + (len(chain) if chain else 2)]
        if chain and following == list(chain) and self._fusion.hoisted.isdisjoint(chain):
            results = chain_by_blocks(n, self, chain)
        elif cell and (following := block.nodes[start : start + len(cell.nodes)]) == cell.nodes:
            results = lower_cell(n, cell)
        elif len(following) == 2 and are_a_pair(*following):
            results = side_by_side(n, self, following)
        self._define_all(results or {})
        return [] if results is None else following

    def node(self, node: Node) -> None:
        n = self.n
        n.node, n.origin = node, node.origin
        if node.op.name == "constant":
            n.bind(node.output, self._constant(np.asarray(node.output.constant)))
        elif node.op.name == "weight":
            n.bind(node.output, self._weights[id(node.attributes["contents"])])
        elif node.op.name == "derived":
            n.bind(node.output, self._derived[node.attributes["value"]])
        elif node.op.name == "loop" and (results := loop_by_rows(n, self, node)) is not None:
            self._define_all(results)
        else:
            items = self._results(node, operands_of(n, node))
            self._define_all(dict(zip(node.outputs, items, strict=True)))

    def _results(self, node: Node, operands: Sequence[Item]) -> Sequence[Item]:
        if node.op.name == "loop":
            return lower_loop(self.n, self, node, operands[2:])
        if node.op.name == "if":
            return lower_branch(self.n, self, node, *operands)
        if reason := _refusal(node, operands):
            self.on_host[reason].add(node.op.name)
            return on_host(self.n, node, operands)
        attributes, given = dict(node.attributes), iter(operands)
        if absent := attributes.pop("absent", None):  # A composite's optional operands.
            arguments = [None if x in absent else next(given) for x in node.op.operands.split()]
        else:
            arguments = list(given)
        results = FORMS[node.op.name].lower(self.n, *arguments, **attributes)
        return results if isinstance(results, tuple) else (results,)

    def _constant(self, contents: np.ndarray) -> Item:
        if is_opaque(contents.dtype):
            self.objects[number := next(self.n.objects)] = contents
            return Opaque(number)
        tensor = packed(Constant(contents), contents.dtype, contents.shape)
        # All alike, as zeros are, it needs no memory. The ends are looked at first, to be quick.
        if contents.size and contents.flat[0].tobytes() == contents.flat[-1].tobytes():
            if contents.tobytes() == contents.flat[0].tobytes() * contents.size:
                tensor = Tensor(contents.shape, e.constant(contents.flat[0], contents.dtype))
        tensor.known = contents
        return tensor

    def _define_all(self, items: Mapping[Value, Item]) -> None:
        for value, item in items.items():
            self._define(value, item)

    def _define(self, value: Value, item: Item) -> None:
        n = self.n
        if isinstance(item, Tensor | Rankless) and value.shape is not None:
            item = self._as_inferred(ranked(n, item, len(value.shape)), value)
        if isinstance(item, Tensor):
            assert item.dtype == value.dtype, f"{n.origin!r} gave {item.dtype} for {value}"
            if item.rank == 0:
                item = Tensor((), as_term(n.let(item.term)))
            elif not self._fusion.is_stored_by(value, n.histories) and (
                self._fusion.stores(value, item) or is_running_sum(n, value, item)
            ):
                item = copy_fused(n, item)
        n.bind(value, item)

    def _as_inferred(self, x: Tensor, value: Value) -> Tensor:
        """Use the dims that inference found, which are simpler. They are checked, not trusted."""
        n = self.n
        dims = []
        for own, dim, size in zip(x.dims, value.shape or (), n.sizes_of(value)):
            if isinstance(dim, Symbol) and not dim.is_product:
                if size is None:
                    n.formulas[dim] = n.scopes[-1], own
                # Only a variable can be renamed in the strides too, so that a view stays packed.
                size = size if isinstance(own, Variable) else None
            dims.append(own if size is None else size)
        if all(map(same, x.dims, dims)):
            return x
        n.check_dims(x.dims, dims)
        renamed = {own: size for own, size in zip(x.dims, dims) if isinstance(own, Variable)}
        return n.tensor(dims, lambda *i: substitute(x[i], renamed))
