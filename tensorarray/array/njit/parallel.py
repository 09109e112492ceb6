"""Refuses a `prange` loop whose steps hand an array on, since they run at the same time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numba
from numba import types

from ...base.errors import TensorArrayError
from ...kernels.internals import Rewrite, TypingError, ir, register_rewrite
from .datatype import TensorArrayType

CARRIED = (
    "a TensorArray cannot be carried through a prange loop, as `{}` is, because the steps run at "
    "the same time. Write `range` instead. Or let each step fill its row of an ndarray, as in "
    "`out[i] = x`, and after the loop write `a = a.extend(out)` or `a = unstack(out)`."
)


class CarriedError(TypingError, TensorArrayError, ValueError):
    """A parallel loop's steps depend on each other."""


def _holds_an_array(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_an_array, kind))
    return isinstance(kind.type if isinstance(kind, types.Optional) else kind, TensorArrayType)


def _reached(starts: Iterable[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    found, waiting = set(), list(starts)
    while waiting:
        if (label := waiting.pop()) not in found:
            found.add(label)
            waiting += following(label)
    return found


class _Function:
    def __init__(self, function: Any, typemap: Any) -> None:
        self.blocks, self.types = function.blocks, typemap
        self.definitions: dict[str, list[tuple[int, Any]]] = {}
        for label, block in self.blocks.items():
            for statement in block.find_insts(ir.Assign):
                self.definitions.setdefault(statement.target.name, []).append(
                    (label, statement.value)
                )

    def parallel_loops(self) -> Iterator[tuple[int, set[int]]]:
        """Yield the header of each `prange` loop, and the blocks of its body."""
        for header, block in self.blocks.items():
            for step in block.find_exprs("iternext"):
                entry, made = self._origin(step.value)
                if getattr(made, "op", "") != "getiter":
                    continue
                source = self._origin(made.value)[1]
                if getattr(source, "op", "") == "call":
                    if getattr(self.types[source.func.name], "typing_key", None) is numba.prange:
                        yield header, self._body(entry, header)

    def carried(self, header: int, body: set[int]) -> Iterator[tuple[str, Any]]:
        """Yield the name and the place of each array that a step leaves for another."""
        for statement in (x for label in sorted(body) for x in self.blocks[label].body):
            if isinstance(statement, ir.Assign):
                name = statement.target.name
                if _holds_an_array(self.types.get(name)) and self._is_live(name, header):
                    yield statement.target.unversioned_name, statement.loc
            elif isinstance(statement, ir.SetItem | ir.StaticSetItem | ir.SetAttr):
                places = [x for x in statement.list_vars() if x is not statement.value]
                if _holds_an_array(self.types[statement.value.name]):
                    if not any(self._varies(x, body | {header}) for x in places):
                        owner = statement.target
                        yield "an item" if owner.is_temp else owner.unversioned_name, statement.loc

    def _origin(self, variable: Any) -> tuple[int, Any]:
        """Return the block and the expression that give a variable its value."""
        (label, value), *others = self.definitions[variable.name]
        return self._origin(value) if isinstance(value, ir.Var) and not others else (label, value)

    def _targets(self, label: int) -> list[int]:
        return self.blocks[label].terminator.get_targets()

    def _body(self, entry: int, header: int) -> set[int]:
        def sources(label: int) -> list[int]:
            return [
                x for x in self.blocks if label in self._targets(x) and x not in (entry, header)
            ]

        inside = _reached([header], lambda x: [] if x == entry else self._targets(x))
        return _reached([x for x in sources(header) if x in inside], sources)

    def _is_live(self, name: str, start: int) -> bool:
        """Whether some path from a block reads the variable before it sets it."""

        def first_use(label: int) -> str | None:
            for statement in self.blocks[label].body:
                is_set = isinstance(statement, ir.Assign) and statement.target.name == name
                if [x.name for x in statement.list_vars()].count(name) > is_set:
                    return "read"
                if is_set:
                    return "set"
            return None

        labels = _reached([start], lambda x: [] if first_use(x) else self._targets(x))
        return "read" in map(first_use, labels)

    def _varies(self, variable: Any, loop: set[int]) -> bool:
        """Whether a value may differ between the steps of a loop."""
        (label, value), *others = self.definitions[variable.name]
        if others:
            return label in loop or any(x in loop for x, _ in others)
        if label not in loop or isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            return False
        if isinstance(value, ir.Var):
            return self._varies(value, loop)
        is_pure = value.op in ("getattr", "getitem", "static_getitem", "binop", "unary")
        return not is_pure or any(self._varies(x, loop) for x in value.list_vars())


@register_rewrite("after-inference")
class _RefuseCarrying(Rewrite):
    def __init__(self, state: Any) -> None:
        options = state.flags.auto_parallel
        self._is_due = options.enabled and options.prange

    def match(self, function: Any, _block: Any, typemap: Any, _calltypes: Any) -> bool:
        if self._is_due and any(map(_holds_an_array, typemap.values())):
            whole = _Function(function, typemap)
            for loop in whole.parallel_loops():
                for name, place in whole.carried(*loop):
                    raise CarriedError(CARRIED.format(name), place)
        self._is_due = False
        return False
