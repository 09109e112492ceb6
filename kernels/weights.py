"""The weights that an instance has replaced. Until it does, it reads those of its engine.

A replacement makes a whole new set, runs the model's `prepare` on it, and puts it in place with one
store. A set never changes, so clones share it, and a call that has begun with one ends with it.
"""

from __future__ import annotations

from ..base.memory import CACHE_LINE
from .binding import Kernel
from .faults import NO_MEMORY, fault
from .frames import Code, Frame, release_slots
from .native import (
    Pointer,
    Words,
    address,
    call_address,
    compare_and_swap,
    fetch_add,
    inline,
    inlined,
    load_acquire,
)
from .system import calloc, free, memcpy, prefer_huge_pages, release_pages


class WeightSet(Pointer):
    """The head of a block, which goes on with the table, the weights and what is prepared."""

    users: Words = inline(1)
    size: int  # Of the block, in bytes.
    prepared: int
    constants: Words = inline(0)  # As a `Code` has them.


class Holder(Pointer):
    present: Words = inline(1)  # A `WeightSet`, or null.
    takers: Words = inline(1)  # Threads that may have read `present`, and are not yet its users.


_HEAD_BYTES = 8 * WeightSet.offsets["constants"]


@inlined
def take_weights(holder: Holder) -> WeightSet:
    """Return the present set, or null. `release_weights` must follow."""
    if not load_acquire(holder.present):
        return WeightSet(0)
    fetch_add(holder.takers, 1)
    weights = WeightSet(load_acquire(holder.present))
    fetch_add(weights.users, 1)
    fetch_add(holder.takers, -1)
    return weights


@inlined
def release_weights(weights: WeightSet) -> None:
    if bool(weights) and fetch_add(weights.users, -1) == 1:
        release_pages(address(weights), weights.size)
        free(weights)


@inlined
def table_of(weights: WeightSet, code: Code) -> Words:
    return weights.constants if weights else code.constants


@inlined
def use_weights(frame: Frame, weights: WeightSet) -> None:
    frame.constants = table_of(weights, frame.code)
    frame.prepared = weights.prepared if weights else frame.engine.prepared


@inlined
def release_used_weights(frame: Frame) -> None:
    if address(frame.constants) != address(frame.code.constants):
        weights = WeightSet(address(frame.constants) - _HEAD_BYTES)
        use_weights(frame, WeightSet(0))
        release_weights(weights)


@inlined
def _aligned(offset: int) -> int:
    return (offset + CACHE_LINE - 1) & -CACHE_LINE


@Kernel
def _new_set(code: Code, old: Words, given: Words) -> int:
    """Return a set that is still to be prepared, or a fault."""
    size = _HEAD_BYTES + 8 * code.constant_count + CACHE_LINE + code.prepared_bytes
    for number in range(code.weight_count):
        size += _aligned(code.weight_sizes[number])
    weights = WeightSet(calloc(size, 1))
    if not weights:
        return fault(NO_MEMORY, size, 1, 0, 0, 0)
    prefer_huge_pages(address(weights), size)
    memcpy(address(weights.constants), address(old), 8 * code.constant_count)
    at = _aligned(address(weights.constants + code.constant_count))
    for number in range(code.weight_count):
        memcpy(at, given[number] or old[number], code.weight_sizes[number])
        weights.constants[number] = at
        at += _aligned(code.weight_sizes[number])
    weights.users[0], weights.size, weights.prepared = 1, size, at
    return address(weights)


@Kernel
def replace_weights(holder: Holder, frame: Frame, given: Words) -> int:
    """`given` has an address for each weight, or null to keep it. A failure changes nothing."""
    status, is_placed = 0, False
    while not status and not is_placed:  # Another thread's replacement may come first.
        old = take_weights(holder)
        new = _new_set(frame.code, table_of(old, frame.code), given)
        if new < 0:
            status = new
        else:
            use_weights(frame, WeightSet(new))
            status = call_address(frame.code.prepare, frame)
            use_weights(frame, WeightSet(0))
            is_placed = not status and compare_and_swap(holder.present, address(old), new)
            while is_placed and fetch_add(holder.takers, 0):
                continue
            release_weights(old if is_placed else WeightSet(new))
        release_weights(old)
    release_slots(frame)
    return status


@Kernel
def copy_weights(holder: Holder, code: Code, targets: Words) -> int:
    weights = take_weights(holder)
    for number in range(code.weight_count):
        memcpy(targets[number], table_of(weights, code)[number], code.weight_sizes[number])
    release_weights(weights)
    return 0
