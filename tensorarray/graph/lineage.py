"""What happens to each tensor array over a whole graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from .ir import Block, Graph, Value
from .types import ANYTHING, ArrayType, join_arrays

CREATING_OPS = ("new_array", "unstack", "split_array")
_GROWING_OPS = ("append", "insert", "accumulate")
_WRITING_OPS = ("write", "scatter", "add_arrays", "join_arrays", *_GROWING_OPS)


@dataclass(eq=False)
class Lineage:
    """An array and all that is made from it. Arrays that meet after a branch share one."""

    type: ArrayType  # True of the array wherever it is.
    values: list[Value] = field(default_factory=list)

    def _made_by(self, *ops: str) -> bool:
        return any(value.made_by(*ops) for value in self.values)

    @property
    def grows(self) -> bool:
        writes = (value.made_by("write", "scatter") for value in self.values)
        return self._made_by(*_GROWING_OPS) or any(n and n.attributes.get("grow") for n in writes)

    @property
    def is_written_to(self) -> bool:
        return self._made_by(*_WRITING_OPS)


def _in_order(block: Block) -> Iterator[Value]:
    """Yield values as they come to exist: a loop's results follow those of its body."""
    for node in block.nodes:
        for inner in node.blocks:
            yield from _in_order(inner)
        yield from node.outputs


def lineages(graph: Graph) -> dict[str, Lineage]:
    """Return each array's lineage by the name of its origin, in the order of creation."""
    values = [*graph.body.parameters, *_in_order(graph.body)]
    found: dict[str, Lineage] = {}
    for value in values:
        if not isinstance(value.type, ArrayType) or value.dtype == ANYTHING:
            continue
        met = dict.fromkeys(found[name] for name in sorted(value.type.origins) if name in found)
        lineage, *others = met or [Lineage(value.type)]
        for other in others:
            lineage.type = join_arrays(lineage.type, other.type)
            lineage.values += other.values
        lineage.type = join_arrays(lineage.type, value.type)
        lineage.values.append(value)
        found.update(dict.fromkeys(sorted(lineage.type.origins), lineage))
    return found
