"""The memory of one call to a model's machine code: its frame, and the slots that it grows."""

from __future__ import annotations

from ..base.memory import CACHE_LINE
from .binding import Kernel
from .faults import NO_MEMORY, Shape, fault
from .kept import empty_table, new_table
from .machine import is_bare
from .native import Pointer, Words, inline, inlined, store_release
from .system import calloc, free, malloc, memcpy, prefer_huge_pages, release_pages
from .threads import MAX_THREADS

RAISED = 1  # The status for which the host holds an exception. A negative one is a fault's ticket.
FIRST_FAULT = 2  # From here a status numbers one of the model's own messages.
PACKED = -3  # The step with which `prepare` tells the host that it has packed another weight.
EXACTLY = 2  # For `keeps`: keep the contents, and take no room to spare.
MESSAGE_NUMBERS = 260  # Four shapes of the highest rank, and a few more.
_ROOMY_BYTES = 2**26
_MOST_BYTES = 2**47  # A process's address space.


class Code(Pointer):
    """A model's machine code for one target. Its inputs, outputs and states count tensors alone."""

    entry: int  # entry(frame)
    prepare: int  # prepare(frame) packs the weights, whenever they are set.
    constants: Words
    constant_count: int
    weight_count: int  # The first constants are the replaceable weights,
    weight_sizes: Words  # of these bytes.
    prepared_bytes: int
    frame_bytes: int
    variables: int  # This, `ports`, `slots` and `handles` are offsets in a frame, in bytes.
    ports: int
    inputs: int  # The first ports are the inputs, then a stream's flag, and then the state.
    is_stream: int
    first_output: int  # From this port come the outputs, and then the next state.
    outputs: int
    states: int
    slots: int
    slot_count: int
    handles: int
    handle_count: int


class Engine(Pointer):
    """What all of a model's instances share: its code, its packed weights, its host's functions."""

    code: Code
    prepared: int
    has_dots: int
    poll: int
    host: int
    release: int  # release(handles, count), if the code has handles.


class Slot(Pointer):
    data: int
    capacity: int
    block: int


class Frame(Pointer):
    """Its ports, slots, handles, fixed buffers and variables follow it in one block.

    Stored machine code knows its size, and where `numbers` and the fields up to `parent` lie.
    """

    budget: int  # Cycles until the next poll.
    grow: int  # grow(frame, slot, bytes, keeps)
    poll: int  # poll(frame)
    host: int  # host(frame, step)
    threads: int
    random: int
    constants: Words
    prepared: int
    has_dots: int  # Whether the CPU multiplies bytes four at a time.
    parent: Frame  # Of a worker's frame. The call's own frame is its own parent.
    region: int
    polled: int  # When, in milliseconds.
    held: int  # Bytes in the slots. A worker's frame copies the fields before this one.
    last_matched: int  # `held`, when a library last gave equal capacity to slots that swap.
    engine: Engine
    code: Code
    block: int  # As it was allocated.
    ports: Words
    slots: Words
    spare: Words  # A `Kept` for each variable of the state, where a call writes its next value.
    first_draw: int  # `random`, as the call began.
    context: int  # The host's, for one call.
    worker_frames: Words = inline(MAX_THREADS)  # Frames for other threads, made on first use.
    numbers: Words = inline(MESSAGE_NUMBERS)
    undo: Slot = inline(Slot.words)  # What this call has overwritten of the state,
    undo_words: int  # and how much of that log is filled.


class Packed(Pointer):
    """A tensor in C order."""

    # In a port of the state, the block that the call uses. In one of the next state, the spare
    # block of a variable that was changed in place, until the call finishes.
    kept: int
    itemsize: int
    data: int
    shape: Shape = inline(Shape.words)


_SLOT_WORDS, _PACKED_WORDS = Slot.words, Packed.words


@inlined
def port_at(frame: Frame, number: int) -> Packed:
    return Packed(frame.ports + number * _PACKED_WORDS)


@Kernel
def grow(frame: Frame, slot: Slot, count: int, keeps: int) -> int:
    """Give a slot room for `count` bytes, where -1 is more than a word can hold."""
    if not 0 <= count < _MOST_BYTES or (is_bare() and slot.block != 0):
        return fault(NO_MEMORY, count if count > 0 else 2**62, 1, 0, 0, 0)
    # What a loop lengthens at each step would otherwise be allocated at each step.
    room = count if keeps == EXACTLY else max(count, slot.capacity * (8 if keeps else 5) // 4)
    if frame.parent.code.is_stream and not keeps and count < _ROOMY_BYTES:
        room = 2 * count  # After a stride, equal pieces give one step more at some calls.
    if not keeps:
        _empty(frame, slot)
    block = malloc(room + CACHE_LINE)
    if not block:
        return fault(NO_MEMORY, count, 1, 0, 0, 0)
    data = (block + CACHE_LINE - 1) & -CACHE_LINE
    prefer_huge_pages(data, room)
    memcpy(data, slot.data, slot.capacity)
    old, frame.held = slot.block, frame.held + room - slot.capacity
    store_release(slot, data)  # A child that is forked now may read the undo log.
    slot.capacity, slot.block = room, block
    free(old)
    return 0


@inlined
def _empty(frame: Frame, slot: Slot) -> None:
    free(slot.block)
    frame.held -= slot.capacity
    slot.data = slot.capacity = slot.block = 0


@inlined
def thread_frame(frame: Frame, number: int) -> Frame:
    """Return the frame itself for 0, and otherwise a worker's frame or null."""
    return Frame((frame.worker_frames[number] + CACHE_LINE - 1) & -CACHE_LINE) if number else frame


@inlined
def held_bytes(frame: Frame) -> int:
    total = 0
    for number in range(MAX_THREADS):
        total += thread_frame(frame, number).held if thread_frame(frame, number) else 0
    return total


@inlined
def slot_at(frame: Frame, number: int) -> Slot:
    return Slot(frame.slots + number * _SLOT_WORDS)


@Kernel
def release_slots(frame: Frame) -> int:
    """Hand the system the pages of the large slots. They stay allocated."""
    for number in range(MAX_THREADS):
        own = thread_frame(frame, number)
        for position in range(frame.code.slot_count if own else 0):
            if slot_at(own, position).block:
                release_pages(slot_at(own, position).data, slot_at(own, position).capacity)
    return 0


@Kernel
def empty_slots(frame: Frame) -> int:
    """Free all that the machine code has allocated."""
    _empty(frame, frame.undo)
    for number in range(MAX_THREADS):
        own = thread_frame(frame, number)
        for position in range(frame.code.slot_count if own else 0):
            _empty(own, slot_at(own, position))
        free(frame.worker_frames[number])
        frame.worker_frames[number] = 0
    return 0


_grow = grow.address


@Kernel
def new_frame(engine: Engine) -> int:
    """Return a frame, or null."""
    code = engine.code
    block, spare = calloc(code.frame_bytes + CACHE_LINE, 1), new_table(code.states)
    if not block or not spare:
        free(block)
        free(spare)
        return 0
    start = (block + CACHE_LINE - 1) & -CACHE_LINE
    frame = Frame(start)
    frame.engine, frame.code, frame.block, frame.spare = engine, code, block, spare
    frame.grow, frame.poll, frame.host = _grow(), engine.poll, engine.host
    frame.threads, frame.parent, frame.has_dots = 1, frame, engine.has_dots
    frame.constants, frame.prepared = code.constants, engine.prepared
    frame.ports, frame.slots = Words(start + code.ports), Words(start + code.slots)
    return start


@Kernel
def free_frame(frame: Frame) -> int:
    """The pages go first, since `malloc` may keep what is freed, in an arena for each thread."""
    if frame:
        block, size = frame.block, frame.code.frame_bytes
        release_slots(frame)
        empty_slots(frame)
        empty_table(frame.spare, frame.code.states)
        free(frame.spare)
        release_pages(block, size)
        free(block)
    return 0
