"""Arranges the packing of weights, so that few are in memory both packed and as stored."""

from __future__ import annotations

from ...kernels.frames import PACKED
from ...loops.buffers import Constant, Prepared
from ...loops.expressions import as_term
from ...loops.memory import fixed_bytes
from ...loops.statements import Allocate, Call, Nest, Statement, buffers_of, walk


def _packed_bytes(group: list[Statement]) -> int:
    """Return the size of the buffer that a group fills from weights alone, or else 0."""
    first = group[0]
    if not isinstance(first, Allocate) or not isinstance(first.buffer, Prepared):
        return 0
    touched = {buffer for statement in walk(group) for buffer in buffers_of(statement)}
    is_alone = all(buffer is first.buffer or isinstance(buffer, Constant) for buffer in touched)
    return (fixed_bytes(first) or 0) if is_alone else 0


def arranged(statements: list[Statement]) -> list[Statement]:
    """Pack the largest weights first, and after each let the host unmap what has been read."""
    groups: list[list[Statement]] = []
    for statement in statements:
        if isinstance(statement, Allocate) or not groups:
            groups.append([])
        groups[-1].append(statement)
        if isinstance(statement, Nest):
            groups[-1].append(Call("host", (as_term(PACKED),)))
    # Any other statement may set a variable that a later group reads.
    if all(isinstance(statement, Allocate | Nest) for statement in statements):
        groups.sort(key=_packed_bytes, reverse=True)
    return [statement for group in groups for statement in group]
