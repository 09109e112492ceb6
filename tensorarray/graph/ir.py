"""Values, nodes, blocks and graphs.

A block may use any value of the blocks around it. Two ops hold blocks:

    loop(trips, proceed, *initial)    body(index, *carried) -> proceed, *carried
    if(condition)                     two blocks without parameters

A loop runs while `index < trips` and `proceed` holds, and its outputs are the carried values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ..base.shape import Dim, Shape
from ..base.streams import Stream
from ..base.symbols import Symbol
from .types import ArrayType, Type

FOREVER = 2**63 - 1  # The trip count of a loop that only its condition ends.
Axes: TypeAlias = list[int | None]  # One for each operand.


@dataclass(eq=False, repr=False, slots=True)
class Value:
    type: Type
    name: str = ""  # A hint, not unique, and possibly any text from a model.
    node: Node | None = None  # None for a block's parameter.
    constant: np.ndarray | None = None  # The contents, where they are known.
    symbol: Symbol | None = None  # For an integer scalar that equals a free size, unless it wraps.
    is_size: bool = False  # An integer scalar that is sure to be neither negative nor wrapped.
    is_counter: bool = False  # A loop's index.
    from_weights: bool = False  # It would be a constant, were its weights not replaceable.

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """The shape of a tensor, or of an array's elements."""
        return self.type.shape

    @property
    def rank(self) -> int | None:
        return None if self.type.shape is None else len(self.type.shape)

    @property
    def is_array(self) -> bool:
        return isinstance(self.type, ArrayType)

    @property
    def as_dim(self) -> Dim:
        """What is known of an integer scalar: its number, its symbol or nothing."""
        if self.constant is not None and self.constant.size == 1:
            return int(self.constant.item())
        return self.symbol

    def made_by(self, *ops: str) -> Node | None:
        """Return the node that made this value, if it is one of `ops`."""
        return self.node if self.node and self.node.op.name in ops else None

    def __repr__(self) -> str:
        return f"%{self.name}: {self.type}"


@dataclass(frozen=True)
class Op:
    """All that there is to know about one op.

    `infer(*operands, **attributes)` gives the result's type, or a tuple of types. `source` is the
    NumPy expression, as a template over the operand and attribute names (`{out}` is the result's
    dtype), or as a function `(node, *operand_texts) -> str`. `simplify(builder, *operands,
    **attributes)` may return an equal, simpler value. A composite has `expand(builder, *operands,
    **attributes)` in place of all those. An op's form in machine code is in `lowering.ops`.

    `axes(node, axis)` says how the op treats an axis of its result. If each place along it is
    computed from that same place alone, it gives the matching axis of each leading operand, or
    None for one that is needed whole. Otherwise, or with no rule, the op mixes the places.
    """

    name: str
    operands: str  # Names with spaces between; the last may be `*name`, for any number.
    infer: Callable[..., Any] = lambda *_, **__: ()
    source: str | Callable[..., str] = ""
    simplify: Callable[..., Any] | None = None
    shape_operands: Sequence[int] = ()  # Positions of operands that are shapes.
    elementwise: bool = False
    effect: bool = False  # Runs even if nothing uses its result, as an assertion does.
    pure: bool = True  # False for random numbers, which must not be folded, shared or moved.
    folds: bool = True  # False if its operands are stored because they are the smaller form.
    axes: Callable[[Node, int], Axes | None] | None = None
    expand: Callable[..., Any] | None = None

    def operand_names(self, count: int, absent: Sequence[str] = ()) -> list[str]:
        names = [name for name in self.operands.split() if name not in absent]
        if names and names[-1].startswith("*"):
            return names[:-1] + [""] * (count - len(names) + 1)
        return names[:count]


@dataclass(eq=False, repr=False, slots=True)
class Node:
    op: Op
    inputs: tuple[Value, ...]
    attributes: dict[str, Any]
    origin: str  # The name of the source model's node.
    outputs: tuple[Value, ...] = ()
    blocks: tuple[Block, ...] = ()

    @property
    def output(self) -> Value:
        (value,) = self.outputs
        return value

    def uses(self) -> Iterator[Value]:
        """Yield every value that this node or a block inside it reads."""
        yield from self.inputs
        for block in self.blocks:
            for node in block.nodes:
                yield from node.uses()
            yield from block.results

    def walk(self) -> Iterator[Node]:
        yield self
        for block in self.blocks:
            yield from block.walk()


def sources(values: Iterable[Value], follow: Callable[[Value], bool]) -> Iterator[Value]:
    """Yield the inputs and loop variables that `values` come from, through those that `follow`."""
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        if value not in seen and follow(value):
            seen.add(value)
            if value.node:
                pending += reversed(list(value.node.uses()))
            else:
                yield value


@dataclass(eq=False, repr=False)
class Block:
    parameters: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield from node.walk()


@dataclass(eq=False, repr=False)
class Graph:
    """A model. Its body takes the inputs and then the state, and returns likewise."""

    name: str
    body: Block
    inputs: list[str]
    outputs: list[str]
    state: dict[str, np.ndarray]  # Variables that calls change, with their first contents.
    # For some inputs, the fields of their `Port` that their types do not give.
    port_options: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Where each output lies, if the source returns more than a tensor or a flat tuple.
    output_paths: dict[str, tuple[int | str, ...]] = field(default_factory=dict)
    stream: Stream | None = None
    # If they are replaceable: the weights by their source names. Tied names hold one array.
    weights: dict[str, np.ndarray] | None = None
    # The 16-bit dtypes of the source's matrices that folding has widened.
    half_dtypes: frozenset[str] = frozenset()

    @property
    def given_inputs(self) -> list[str]:
        """The inputs that a caller gives, which a stream's hidden one is not."""
        return self.inputs[:-1] if self.stream else self.inputs

    def unsupported(self, *, reasons: bool = False) -> list[str]:
        """Return the names of the source's ops that have no translation, and perhaps why."""
        found = set()
        for node in self.body.walk():
            if node.op.name == "unsupported":
                kind, reason = node.attributes["kind"], node.attributes.get("reason")
                found.add(f"{kind} ({reason})" if reasons and reason else kind)
        return sorted(found)
