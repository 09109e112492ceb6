"""Finds the loops that keep an array to themselves, so that their writes can share one claim.

A write's result is followed through the function. It may be read, and it may be passed on to a
variable or to the next write if it is not used again. Any other use lets it escape. A write that
its own result comes back to takes a lease, and the lease is handed back ahead of each escape.
Ahead of a read, the store is told how many rows there are by then.

A lease that is never handed back, as when a call raises, only makes the next writer copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...kernels.internals import compute_cfg_from_blocks, compute_live_map, compute_use_defs, ir
from .coalescing import name_set, names_read
from .datatype import TensorArrayType

# What gives no array, and so cannot write.
_READS = {"read", "gather", "stack", "concat", "get_data", "lengths", "offsets", "pad", "flush"}
_SIZES = {"size", "dtype", "element_shape", "shape", "ndim", "maxlen", "dynamic_size"}
Place = tuple[int, int]  # A block's label, and a position in it.


@dataclass
class Lease:
    """How one write uses it."""

    only_appends: bool = True
    iterator: Any = None  # The variable of a loop that does this write at each of its steps.


@dataclass
class Leases:
    writes: dict[Place, Lease] = field(default_factory=dict)
    reads: dict[Place, set[str]] = field(default_factory=dict)
    escapes: dict[Place, set[str]] = field(default_factory=dict)


class _Way(NamedTuple):
    """Where a write's result goes, and by what name."""

    writes: set[Place]
    reads: set[tuple[Place, str]]
    escapes: set[tuple[Place, str]]


def _sink_method(body: list[Any], position: int) -> None:
    """Look a method up after its arguments, which may read the array: `a.append(a[-1])`."""
    method = body[position].value.func.name
    for earlier in reversed(range(position)):
        if name_set(body[earlier]) == method:
            between, source = body[earlier + 1 : position], names_read(body[earlier])
            if not any(name_set(x) in source or method in names_read(x) for x in between):
                body.insert(position - 1, body.pop(earlier))
            return


class _Search:
    def __init__(self, blocks: dict[int, Any], typemap: Any, writes: list[Place]) -> None:
        self._blocks, self._types, self._writes = blocks, typemap, set(writes)
        self._graph = compute_cfg_from_blocks(blocks)
        uses = compute_use_defs(blocks)
        self._live = compute_live_map(self._graph, blocks, uses.usemap, uses.defmap)
        self.loops = list(self._graph.loops().values())

    def _statement(self, place: Place) -> Any:
        return self._blocks[place[0]].body[place[1]]

    def _next_blocks(self, label: int) -> Iterator[int]:
        return (after for after, _ in self._graph.successors(label))

    def _is_last_use(self, name: str, place: Place) -> bool:
        label, position = place
        for number, statement in enumerate(self._blocks[label].body[position:]):
            if number and name in names_read(statement):
                return False
            if name_set(statement) == name:
                return True
        return all(name not in self._live[after] for after in self._next_blocks(label))

    def _only_measures(self, value: Any) -> bool:
        if getattr(value, "op", None) == "call":
            return getattr(self._types[value.func.name], "typing_key", None) is len
        return getattr(value, "op", None) == "getattr" and value.attr in _SIZES

    def _only_reads(self, statement: Any) -> bool:
        op = getattr(statement.value, "op", None) if isinstance(statement, ir.Assign) else None
        if op in ("getitem", "static_getitem"):
            return not isinstance(self._types[statement.target.name], TensorArrayType)
        return op == "getiter" or (op == "getattr" and statement.value.attr in _READS)

    def _passes_on(self, name: str, place: Place) -> bool:
        statement = self._statement(place)
        if not isinstance(statement, ir.Assign) or not self._is_last_use(name, place):
            return False
        value, kind = statement.value, self._types[statement.target.name]
        if isinstance(value, ir.Var):
            return isinstance(getattr(kind, "this", kind), TensorArrayType)
        is_method = getattr(value, "op", "") == "getattr" and value.attr in ("append", "write")
        return is_method or place in self._writes

    def follow(self, write: Place) -> _Way:
        way, seen = _Way(set(), set(), set()), set[tuple[Place, str]]()
        waiting = [((write[0], write[1] + 1), self._statement(write).target.name)]
        while waiting:
            place, name = state = waiting.pop()
            if state in seen:
                continue
            seen.add(state)
            statement, following = self._statement(place), (place[0], place[1] + 1)
            is_used = name in names_read(statement)
            if is_used and self._only_reads(statement):
                way.reads.add(state)
            elif is_used and not self._only_measures(getattr(statement, "value", None)):
                if self._passes_on(name, place):
                    way.writes.update({place} & self._writes)
                    waiting.append((following, statement.target.name))
                else:
                    way.escapes.add(state)
                continue
            if statement.is_terminator:
                labels = (x for x in self._next_blocks(place[0]) if name in self._live[x])
                waiting += [((label, 0), name) for label in labels]
            elif name_set(statement) != name:
                waiting.append((following, name))
        return way

    def is_append(self, write: Place) -> bool:
        return len(self._statement(write).value.args) == 1

    def iterator(self, write: Place) -> Any:
        """Return that of the innermost loop, if it ends only by raising or with its last item."""
        loop = min((x for x in self.loops if write[0] in x.body), key=lambda x: len(x.body))
        ends = (x for x, _ in self._graph.predecessors(loop.header) if x in loop.body)
        dominators = self._graph.dominators()
        exits = {x for label in loop.body - {loop.header} for x in self._next_blocks(label)}
        if all(write[0] in dominators[end] for end in ends):
            if all(self._blocks[x].terminator.is_exit for x in exits - loop.body):
                if not any(isinstance(self._blocks[x].terminator, ir.Return) for x in exits):
                    steps = self._blocks[loop.header].find_exprs("iternext")
                    return next((step.value for step in steps), None)
        return None


def find_leases(
    blocks: dict[int, Any], typemap: Any, is_write: Callable[[Any], bool], *, is_parallel: bool
) -> Leases:
    def writes() -> list[Place]:
        numbered = ((label, *x) for label, block in blocks.items() for x in enumerate(block.body))
        return [(label, position) for label, position, x in numbered if is_write(x)]

    for label, position in writes():
        _sink_method(blocks[label].body, position)
    leases, places = Leases(), writes()  # A write within another's arguments has moved up.
    if not places:
        return leases
    search = _Search(blocks, typemap, places)
    for write in places:
        if not any(write[0] in loop.body for loop in search.loops):
            continue
        reached, reads, escapes = search.follow(write)
        # Any other loop may be a `prange`, whose threads must not each hand the lease back.
        others = [loop.body for loop in search.loops if write[0] not in loop.body]
        is_raced = is_parallel and any(x[0] in body for x, _ in escapes for body in others)
        if write not in reached or is_raced:
            continue
        only_appends = all(map(search.is_append, reached))
        for place in reached:
            leases.writes.setdefault(place, Lease()).only_appends &= only_appends
        leases.writes[write].iterator = search.iterator(write)
        for found, own in ((reads, leases.reads), (escapes, leases.escapes)):
            for place, name in found:
                own.setdefault(place, set()).add(name)
    return leases
