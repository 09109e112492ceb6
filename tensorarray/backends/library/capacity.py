"""The room in an exported instance's buffers: matched so that no run allocates, or released."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.frames import EXACTLY, Frame, Slot, grow, release_slots, slot_at
from ...kernels.kept import Kept, keep_copy, release_room
from ...kernels.native import Words, inlined
from .entering import enter, report
from .heap import release_heap
from .records import MISUSED, Model, shared_by


@Kernel
def _match_tables(present: Words, other: Words, count: int) -> None:
    """Give the blocks of two tables equal room. If that fails, a run that needs it asks again."""
    for number in range(count):
        kept = Kept(present[number])
        room = Kept(other[number]).capacity if other[number] else 0
        if room != kept.capacity:
            place = other + number if room < kept.capacity else present + number
            keep_copy(place, kept, max(room, kept.capacity))


@Kernel
def _match_slots(frame: Frame, slot: Slot, other: Slot) -> None:
    if slot.capacity < other.capacity or (other.data and not slot.data):
        grow(frame, slot, other.capacity, EXACTLY)


@inlined
def match_capacities(model: Model) -> None:
    """Give buffers that swap the largest one's capacity, so that no later run allocates."""
    frame, partners = model.frame, shared_by(model).variant.partners
    _match_tables(model.outputs, model.next_outputs, frame.code.outputs)
    _match_tables(model.instance.state, frame.spare, frame.code.states)
    for turn in range(2 * frame.code.slot_count if frame.held != frame.last_matched else 0):
        number = turn % frame.code.slot_count
        own, first = slot_at(frame, number), slot_at(frame, partners[number])
        _match_slots(frame, first, own)
        _match_slots(frame, own, first)
    frame.last_matched = frame.held


@Kernel
def release_table(table: Words, count: int, keeps_data: int) -> None:
    for number in range(count if table else 0):
        if table[number]:
            release_room(Kept(table[number]), Kept(table[number]).size if keeps_data else 0)


@Kernel
def release_memory(model: Model, keeps_outputs: int) -> None:
    """Nothing is freed, so a run that needed no allocation still needs none."""
    code = model.instance.engine.code
    release_table(model.instance.state, code.states, 1)
    release_table(model.outputs, code.outputs, keeps_outputs)
    release_table(model.next_outputs, code.outputs, 0)
    if model.frame:
        release_table(model.frame.spare, code.states, 0)
        release_slots(model.frame)
    if model.library.heap:
        release_heap(model.heap)
    model.is_trim_due = keeps_outputs


@Kernel
def trim(model: Model) -> int:
    if not enter(model):
        return MISUSED
    release_memory(model, 0)
    return report(model, 0)
