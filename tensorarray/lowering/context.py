"""What is known of a graph, as far as it has been lowered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from ..base.shape import Dim
from ..base.symbols import Axis, Symbol
from ..deploy.machine_code import HostStep
from ..graph.ir import Axes, Block, Node, Value
from ..graph.ops.indexing import UPDATES
from ..loops import expressions as e
from ..loops.builder import Builder, Scope
from ..loops.expressions import Buffer, Size, Term
from ..loops.statements import Statement
from ..loops.tensors import Tensor
from ..targets import Target
from .items import Item, buffers_in
from .time_tiles import TimeConvolution

MEASURES = ("dim",)  # These ops read no elements.
VIEWS = ("index", "transpose", "reshape", "ensure_shape")


def _updates_put_back_by(node: Node) -> list[Node]:
    """Return the updates in `x[key] = updated(x[key])`, which is how `x[i][j] = y` arrives."""
    (x, value, *bounds), updates = node.inputs, list[Node]()
    while maker := value.made_by(*VIEWS, *UPDATES):
        if maker.op.name == "index" and maker.inputs == (x, *bounds):
            return updates if maker.attributes == node.attributes else []
        updates += [maker] if maker.op.name in UPDATES else []
        value = maker.inputs[0]
    return []


@dataclass
class Progress:
    """How far the lowering of a block has come."""

    block: Block
    position: int = -1
    reads: dict[Value, list[int]] = field(default_factory=dict)  # The readers' positions.
    made: set[Value] = field(default_factory=set)

    def __post_init__(self) -> None:
        for position, node in enumerate(self.block.nodes):
            for part in node.walk():
                inputs = () if part.op.name in MEASURES else part.inputs
                for value in (*inputs, *(x for block in part.blocks for x in block.results)):
                    self.reads.setdefault(value, []).append(position)
        for value in self.block.results:
            self.reads.setdefault(value, []).append(len(self.block.nodes))

    @cached_property
    def write_backs(self) -> dict[Node, int]:
        """For each update of a view, the position of the node that puts that view back."""
        found: dict[Node, int] = {}
        for position, node in enumerate(self.block.nodes):
            if node.op.name == "set_index":
                found |= dict.fromkeys(_updates_put_back_by(node), position)
        return found

    def is_read_later(self, value: Value) -> bool:
        return value in self.reads and self.reads[value][-1] > self.position


@dataclass(frozen=True)
class Share:
    """The rows of a batch that one thread computes."""

    first: Size
    count: Size
    batch: Size
    nodes: Mapping[Node, tuple[int, Axes]]  # Those that compute only these rows.
    axes: Mapping[Value, int]  # The values that hold only these rows, and along which axis.
    carried: Axes = field(default_factory=list)
    in_place: Sequence[Node] = ()  # Those that write into the loop's result.


@dataclass(frozen=True)
class Postponed:
    """A convolution whose loops are not yet written. See `epilogues`."""

    convolution: TimeConvolution
    result: Tensor
    place: list[Statement]  # Where they go by default.
    position: int  # Of the statement after that.
    origin: str


@dataclass
class History:
    """A variable of the state that stays in its block. See `histories`."""

    port: int
    position: int  # Of its next value, among the graph's results.
    is_growing: bool
    memory: Buffer | None = None  # Where the past and the piece lie.
    advance: tuple[Term, Size] | None = None  # The store that moves its window on.


class Context(Builder):
    """The builder, for the few forms that must also know of the graph."""

    node: Node  # The one that is being lowered.

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.items: dict[Value, Item] = {}
        self.readers: dict[Buffer, dict[Value, None]] = defaultdict(dict)
        self.open: list[Progress] = []
        self.is_hoisting = False  # Nodes then run out of order, so none may change its operand.
        self.share: Share | None = None
        self.axes: dict[Axis, Size] = {}  # The free dims of the inputs.
        self.formulas: dict[Symbol, tuple[Scope, Size]] = {}  # As an op first worked each out.
        self.carried_dims: set[Size] = set()  # The variables for dims that a loop or branch sets.
        # The state that may be changed in place, and how many elements of each are logged.
        self.state: dict[Buffer, tuple[Tensor, Term]] = {}
        self.histories: dict[Node, History] = {}  # By their `recall`.
        self.postponed: dict[Buffer, Postponed] = {}  # By their result's memory.
        self.steps: list[HostStep] = []
        self.ports, self.handles, self.objects = count(), count(), count()

    def bind(self, value: Value, item: Item) -> None:
        self.items[value] = item
        self.open[-1].made.add(value)
        for buffer in buffers_in(item):
            self.readers[buffer][value] = None

    def settle(self) -> None:
        """Write each postponed convolution in its own place, ahead of any change to its input."""
        origin = self.origin
        for x in self.postponed.values():
            self.origin = x.origin
            with self.ahead(x.place, x.result.buffer.depth):
                x.convolution.write(self, x.result, x.result, x.result.term)
        self.postponed, self.origin = {}, origin

    def tensor_of(self, value: Value) -> Tensor:
        item = self.items[value]
        assert isinstance(item, Tensor)
        return item

    def size_of(self, dim: Dim) -> Size | None:
        if not isinstance(dim, Symbol):
            return dim
        if not dim.is_product:
            scope, size = self.formulas.get(dim, (None, None))
            return size if scope in self.scopes else None
        if not all(axis in self.axes for axis in dim.axes()):  # Only the host sees a string's.
            return None
        return dim.evaluate(lambda x: x if isinstance(x, int) else self.axes[x], e.apply)

    def sizes_of(self, value: Value) -> list[Size | None]:
        sizes = [self.size_of(dim) for dim in value.shape or ()]
        if self.share and value in self.share.axes:
            sizes[self.share.axes[value]] = self.share.count
        return sizes
