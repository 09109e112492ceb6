"""The buffer plan: buffers whose lives do not meet share memory.

One of a fixed size gets a place in the frame's arena. Any other gets a slot, whose memory grows as
needed and stays for the next call.
"""

from __future__ import annotations

import bisect
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from ..base.memory import CACHE_LINE
from .buffers import Borrowed, Prepared, Scratch
from .expressions import Buffer
from .statements import Allocate, Nest, Region, Statement, Swap, While, blocks_of, buffers_of, walk

_LARGEST_IN_ARENA = 2**24  # A larger buffer is allocated only if its branch runs.


@dataclass
class Plan:
    offsets: dict[Buffer, int] = field(default_factory=dict)  # In the arena, or the prepared.
    slots: dict[Buffer, int] = field(default_factory=dict)
    arena_bytes: int = 0
    prepared_bytes: int = 0
    partners: list[int] = field(default_factory=list)  # As in `MachineCode`.

    @property
    def slot_count(self) -> int:
        return max(self.slots.values(), default=-1) + 1


def fixed_bytes(statement: Allocate) -> int | None:
    if any(factor.op != "const" for factor in statement.factors):
        return None
    return math.prod(factor.number for factor in statement.factors)


def _in_lines(size: int) -> int:
    return max(-(-size // CACHE_LINE), 1) * CACHE_LINE


def _lives(statements: list[Statement]) -> dict[Scratch, list[int]]:
    """Return when each buffer is first and last needed. One made before a loop outlives it."""
    lives: dict[Scratch, list[int]] = {}
    clock = count()

    def visit(block: list[Statement]) -> Iterator[Scratch]:
        for statement in block:
            start = next(clock)
            is_whole = isinstance(statement, Nest)
            parts = walk([statement]) if is_whole else [statement]
            used = (b for part in parts for b in buffers_of(part))
            owners = (b.within if isinstance(b, Borrowed) else b for b in used)
            touched = {b: None for b in owners if isinstance(b, Scratch)}
            for buffer in touched:
                lives.setdefault(buffer, [start, start])[1] = start
            for inner in [] if is_whole else blocks_of(statement):
                touched |= dict.fromkeys(visit(inner))
            if isinstance(statement, While | Region):
                end = next(clock)
                for buffer in touched:
                    if lives[buffer][0] <= start:
                        lives[buffer][1] = end
            yield from touched

    for _ in visit(statements):
        pass
    return lives


def plan_memory(body: list[Statement], preparation: list[Statement], *, apart: bool) -> Plan:
    """With `apart`, each buffer has a slot of its own, so that a test can fence it."""
    plan = Plan()
    for statement in preparation:
        if isinstance(statement, Allocate) and isinstance(statement.buffer, Prepared):
            plan.offsets[statement.buffer] = plan.prepared_bytes
            plan.prepared_bytes += _in_lines(fixed_bytes(statement) or 0)
    body = [*preparation, *body]  # What is derived from replaceable weights needs scratch too.
    sizes = {s.buffer: fixed_bytes(s) for s in walk(body) if isinstance(s, Allocate)}
    taken: list[tuple[int, int, int]] = []  # Each place's start, stop and end of life, in order.
    busy: list[tuple[int, int]] = []  # Each slot's end of life, and its number.
    free, numbers = list[int](), count()
    for buffer, (first, last) in _lives(body).items():
        size = sizes.get(buffer)
        if buffer.moves or apart:
            plan.slots[buffer] = next(numbers)
        elif size is None or size > _LARGEST_IN_ARENA:
            while busy and busy[0][0] < first:
                free.append(heapq.heappop(busy)[1])
            plan.slots[buffer] = free.pop() if free else next(numbers)
            heapq.heappush(busy, (last, plan.slots[buffer]))
        else:
            taken, offset, size = (
                [place for place in taken if place[2] >= first],
                0,
                _in_lines(size),
            )
            for start, stop, _ in taken:
                if start - offset >= size:
                    break
                offset = stop
            bisect.insort(taken, (offset, offset + size, last))
            plan.offsets[buffer], plan.arena_bytes = offset, max(plan.arena_bytes, offset + size)
    plan.partners = _partners(plan, body)
    return plan


def _partners(plan: Plan, body: list[Statement]) -> list[int]:
    firsts = list(range(plan.slot_count))
    for statement in walk(body):
        if isinstance(statement, Swap):
            low, high = sorted(firsts[plan.slots[x]] for x in (statement.first, statement.second))
            firsts = [low if first == high else first for first in firsts]
    return firsts
