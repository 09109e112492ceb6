"""How an op's loop form is declared, and which nodes it takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypedDict, TypeVar, Unpack

from ..graph.ir import Node
from ..loops.tensors import Tensor
from .items import Item, Rankless

Lower: TypeAlias = Callable[..., Item | tuple[Item, ...]]
F = TypeVar("F", bound=Lower)


@dataclass(frozen=True)
class Form:
    """`lower(n, *operands, **attributes)` gives the result, or a tuple of them."""

    lower: Lower
    any_rank: bool = False  # Whether operands, bar shapes, may be `Rankless`.
    any_shape: bool = False  # Whether a shape operand's length may be unknown.
    real_only: bool = False
    knows_ranks: Callable[[Node], bool] | None = None  # A further test, for ranks that it needs.
    claims: Callable[[Node], bool] | None = None  # For a composite: the nodes that it takes whole.

    def refusal(self, node: Node, operands: Sequence[Item]) -> str | None:
        """Return what keeps it from taking a node, in words that follow "because of"."""
        if self.real_only and any(value.dtype.kind == "c" for value in node.inputs):
            return "complex numbers"
        shapes = [operands[k] for k in node.op.shape_operands if k < len(operands)]
        has_ranks = (
            (self.any_rank or not any(isinstance(x, Rankless) for x in operands))
            and all(
                isinstance(x, Tensor) and (self.any_shape or type(x.count) is int) for x in shapes
            )
            and (self.knows_ranks is None or self.knows_ranks(node))
        )
        return None if has_ranks else "an unknown rank"


class Options(TypedDict, total=False):
    any_rank: bool
    any_shape: bool
    real_only: bool
    knows_ranks: Callable[[Node], bool]
    claims: Callable[[Node], bool]


class Forms(dict[str, Form]):
    """The forms of one family of ops. Decorate a function with `@form("name")` to add it."""

    def __call__(self, *names: str, **options: Unpack[Options]) -> Callable[[F], F]:
        def add(lower: F) -> F:
            self.update(dict.fromkeys(names, Form(lower, **options)))
            return lower

        return add
