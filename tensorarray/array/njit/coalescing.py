"""Gives one name to the variables that numba makes of one array's.

Numba names each assignment apart, and copies between those names ahead of a branch. In a `while`
loop, or around `if c: a = a.append(x)`, each copy counts a reference and looks like an escape.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...kernels.internals import ir, replace_var_names
from .datatype import TensorArrayType


def names_read(statement: Any) -> set[str]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(source, ir.Var):
        return {source.name}
    return {x.name for x in source.list_vars()} if isinstance(source, ir.Inst) else set()


def name_set(statement: Any) -> str | None:
    return statement.target.name if isinstance(statement, ir.Assign) else None


def _is_copy(statement: Any) -> bool:
    return isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Var)


class _Use(NamedTuple):
    target: str | None
    read: set[str]
    is_copy: bool


def _overlaps(blocks: dict[int, Any], uses: dict[int, list[_Use]], *pair: set[str]) -> bool:
    """Whether one of two groups of names is set while the other holds another value to read."""
    for own, other in (pair, pair[::-1]):
        for use in _while_live(blocks, uses, other):
            if use.target in own and not (use.is_copy and use.read <= own | other):
                return True
    return False


def _while_live(
    blocks: dict[int, Any], uses: dict[int, list[_Use]], names: set[str]
) -> Iterator[_Use]:
    """Yield each statement after which one of the names is read before any is set."""
    first = {
        label: next((x for x in own if x.target in names or x.read & names), None)
        for label, own in uses.items()
    }
    live, count = {label for label, use in first.items() if use and use.read & names}, -1
    targets = {label: set(block.terminator.get_targets()) for label, block in blocks.items()}
    while count != (count := len(live)):
        live |= {label for label in blocks if not first[label] and targets[label] & live}
    for label, own in uses.items():
        is_live = bool(targets[label] & live)
        for use in reversed(own):
            if is_live:
                yield use
            is_live = bool(use.read & names) or (is_live and use.target not in names)


def _chain_copies(body: list[Any], typemap: Any) -> None:
    """Make a second copy of a value from the first, which shows that the two are the same."""
    copies: dict[tuple[str, Any], Any] = {}  # By their source and their type.
    for statement in body:
        target, source = name_set(statement), statement.value.name if _is_copy(statement) else ""
        copies = {key: x for key, x in copies.items() if target not in (key[0], x.name)}
        if source and isinstance(kind := typemap[target], TensorArrayType):
            statement.value = copies.get((source, kind), statement.value)
            copies[source, kind] = statement.target


def coalesce(blocks: dict[int, Any], typemap: Any) -> None:
    for block in blocks.values():
        _chain_copies(block.body, typemap)
    groups = {name: {name} for name, kind in typemap.items() if isinstance(kind, TensorArrayType)}
    uses = {
        label: [
            use
            for use in (_Use(name_set(x), names_read(x), _is_copy(x)) for x in block.body)
            if use.target in groups or not use.read.isdisjoint(groups)
        ]
        for label, block in blocks.items()
    }
    copies = [(x.target, *x.read) for own in uses.values() for x in own if x.is_copy]
    for target, source in copies:
        if target in groups and typemap[target] == typemap[source]:
            first, second = groups[target], groups[source]
            if first is not second and not _overlaps(blocks, uses, first, second):
                first |= second
                groups |= dict.fromkeys(second, first)
    # A user's own name is the shortest, after those that start with "$".
    kept = {x: min(group, key=lambda x: (x[0] == "$", len(x), x)) for x, group in groups.items()}
    replace_var_names(blocks, kept)
    for block in blocks.values():
        block.body = [x for x in block.body if not (_is_copy(x) and name_set(x) == x.value.name)]
