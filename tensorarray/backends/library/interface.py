"""The functions of an exported library, as kernels. `description` makes their tables."""

from __future__ import annotations

from typing import Any

from ...base.generator import hashed
from ...kernels.binding import Kernel
from ...kernels.faults import NO_MEMORY, Shape, define, fault, record_of, set_shape
from ...kernels.frames import (
    EXACTLY,
    FIRST_FAULT,
    Code,
    Engine,
    Frame,
    Slot,
    free_frame,
    grow,
    new_frame,
    release_slots,
    slot_at,
)
from ...kernels.instances import (
    Instance,
    Tensor,
    begin,
    check_tensor,
    copy_instance,
    finish,
    keep_output,
    run,
    take_spare_state,
    take_tensors,
    tensor_at,
    undo_call,
)
from ...kernels.kept import Kept, empty_table, keep, new_table, release_room
from ...kernels.native import (
    WORD,
    Pointer,
    Words,
    address,
    call_address,
    compare_and_swap,
    fetch_add,
    inline,
    inlined,
    load_acquire,
    local,
    primitive,
    store_release,
    wrapping_add,
)
from ...kernels.strided import count_of
from ...kernels.system import calloc, free, memset, nanoseconds, process_id
from ...kernels.threads import (
    MAX_THREADS,
    allow_workers,
    forget_workers,
    limit_threads,
    stop_workers,
)
from .heap import CLASSES, drain, release_heap
from .messages import MESSAGE_WORDS, write_message

STATUSES = ("OK", "BAD_SHAPE", "OUT_OF_RANGE", "NO_MEMORY", "MODEL_FAILED", "MISUSED", "OLD_CPU")
_NO_MEMORY, _MISUSED, _OLD_CPU = map(STATUSES.index, ("NO_MEMORY", "MISUSED", "OLD_CPU"))
NULL = define("misuse", "an argument is a null pointer")
NO_STATE = define("range", "the model has {1} pieces of state, so there is no number {0}")
WRONG_STATE = define("shape", "state {0} must have the shape {first}, but it has {second}")
BAD_THREADS = define("range", "the number of threads must be 1 or more, but it is {0}")


class Message(Pointer):
    code: int
    status: int
    template: int


class Variant(Pointer):
    """The model as it was compiled for one target."""

    level: int
    code: Code
    partners: Words  # For each slot, the first of those that it trades memory with.
    messages: Words  # From FIRST_FAULT on.


class State(Pointer):
    first: Tensor = inline(Tensor.words)
    itemsize: int
    declared: Shape


class Process(Pointer):
    forks: int  # How many lie between the process that loaded the library and this one.
    salt: int  # Differs between processes, for the generators that were not seeded.


class Library(Pointer):
    variants: Words  # The best first, and then a null.
    states: Words
    messages: Words  # The kernels', and then a null.
    no_instance: int
    cpu: int  # cpu() gives twice its level, plus 1 if it multiplies bytes.
    release: int  # Null, or release(handles, count).
    heap: int  # Null, or heap(), which gives where this thread notes the heap in use.
    process: Process


class Shared(Pointer):
    """What an instance and its clones have in common. The packed weights follow it."""

    engine: Engine = inline(Engine.words)
    variant: Variant
    users: Words = inline(1)


class Model(Pointer):
    """It has a frame of its own, so that a run needs no allocation and meets no other thread."""

    instance: Instance = inline(Instance.words)
    library: Library
    frame: Frame  # Null until it is needed.
    outputs: Words  # A `Kept` for each of the last run's outputs, which may be the next one's
    next_outputs: Words  # inputs. So that run writes these, and then the tables change places.
    is_trim_due: int  # Whether the outputs from before a reset still hold their pages.
    is_seeded: int
    forks: int  # The process's, when the model was last used.
    heap: Words = inline(CLASSES)
    message: Words = inline(MESSAGE_WORDS)


_MODEL_BYTES, _SHARED_BYTES = 8 * Model.words, 8 * Shared.words


class _Bits:
    """A word of LLVM's IR, with the operators that `hashed` needs."""

    def __init__(self, builder: Any, word: Any) -> None:
        self._builder, self.word = builder, word

    def __mul__(self, factor: int) -> _Bits:
        return _Bits(self._builder, self._builder.mul(self.word, WORD(factor)))

    def __rshift__(self, count: int) -> _Bits:
        return _Bits(self._builder, self._builder.lshr(self.word, WORD(count)))

    def __xor__(self, other: _Bits) -> _Bits:
        return _Bits(self._builder, self._builder.xor(self.word, other.word))


@primitive()
def _hashed(builder: Any, word: Any) -> Any:
    return hashed(_Bits(builder, word)).word


@Kernel
def on_load(library: Library) -> int:
    library.process.salt = _hashed(nanoseconds() ^ process_id() << 32)
    return 0


@Kernel
def on_fork(library: Library) -> int:
    """Runs in the child."""
    library.process.forks += 1
    forget_workers()
    return on_load(library)


@Kernel
def on_unload() -> int:
    stop_workers()
    return 0


@inlined
def _shared(model: Model) -> Shared:
    return Shared(model.instance.engine)


@Kernel
def _report(model: Model, status: int) -> int:
    """Write the message, unlock the model, and return the status as the header numbers it."""
    if status > 0:
        message = Message(_shared(model).variant.messages[status - FIRST_FAULT])
        write_message(model.message, message.template, model.frame.numbers, 0, 0)
        status = message.status
    elif status < 0:
        record, messages = record_of(status), model.library.messages
        while messages[1] and Message(messages[0]).code != record.code:
            messages = messages + 1
        message = Message(messages[0])
        write_message(model.message, message.template, record.numbers, record.first, record.second)
        status = message.status
    else:
        model.message[0] = 0
    store_release(model.instance.lock, 0)
    return status


@Kernel
def _enter(model: Model) -> int:
    """Lock the model, and return whether that worked. The lock says which process holds it."""
    if not model:
        return 0
    process, instance = model.library.process, model.instance
    holder, own = load_acquire(instance.lock), process.forks + 1
    if holder == own or not compare_and_swap(instance.lock, holder, own):
        return 0
    if holder:  # A fork cut a call short. What that was changing cannot even be freed.
        undo_call(instance)
        model.frame, model.next_outputs, model.outputs = Frame(0), Words(0), Words(0)
        memset(model.heap, 0, 8 * CLASSES)
    if model.forks != process.forks and not model.is_seeded:
        instance.generator[0] = wrapping_add(instance.generator[0], process.salt)
    model.forks = process.forks
    return 1


@Kernel
def _allocate(model: Model) -> int:
    """Allocate the frame and the output tables, unless the model has them."""
    code = model.instance.engine.code
    if not model.frame:
        model.frame = Frame(new_frame(model.instance.engine))
    if not model.outputs:
        model.outputs = new_table(code.outputs)
    if not model.next_outputs:
        model.next_outputs = new_table(code.outputs)
    if bool(model.frame) and bool(model.outputs) and bool(model.next_outputs):
        return 0
    return fault(NO_MEMORY, code.frame_bytes, 1, 0, 0, 0)


@Kernel
def _no_host(_frame: Frame, _step: int) -> int:
    """An exported model has no node that needs Python, so the only step is `PACKED`."""
    return 0


@Kernel
def _no_poll(frame: Frame) -> int:
    """A library has no signals to handle."""
    frame.budget = 2**20  # Any will do: the next poll only sets it again.
    return 0


_host, _poll = _no_host.address, _no_poll.address


@Kernel
def _new(library: Library, shared: Shared) -> int:
    """Return a model whose state is still to be set, or null."""
    model, state = Model(calloc(_MODEL_BYTES, 1)), new_table(shared.engine.code.states)
    if not model or not state:
        free(model)
        free(state)
        return 0
    instance = model.instance
    instance.engine, instance.state, instance.threads = shared.engine, state, 1
    instance.generator[0] = _hashed(library.process.salt ^ nanoseconds() ^ address(model) << 16)
    model.library, model.forks = library, library.process.forks
    fetch_add(shared.users, 1)
    return address(model)


@Kernel
def _set_first_state(model: Model, table: Words) -> int:
    shape, status = local(Shape), 0
    for number in range(model.instance.engine.code.states):
        state = State(model.library.states[number])
        set_shape(shape, state.first.rank, state.first.shape)
        size = count_of(shape.rank, shape.dims) * state.itemsize
        status = status or keep(table + number, state.first.data, shape, size, 0)
    return status


@inlined
def _free_table(table: Words, count: int) -> None:
    empty_table(table, count)
    free(table)


@Kernel
def destroy(model: Model) -> int:
    if model:
        _enter(model)
        shared, code = _shared(model), model.instance.engine.code
        _free_table(model.instance.state, code.states)
        _free_table(model.outputs, code.outputs)
        _free_table(model.next_outputs, code.outputs)
        free_frame(model.frame)
        if model.library.heap:
            drain(model.heap)
        if fetch_add(shared.users, -1) == 1:
            free(shared)
        free(model)
    return 0


@Kernel
def create(library: Library, result: Words) -> int:
    if not result:
        return _MISUSED
    result[0], variants, cpu = 0, library.variants, call_address(library.cpu)
    while variants[0] and Variant(variants[0]).level > cpu >> 1:
        variants = variants + 1
    if not variants[0]:
        return _OLD_CPU
    code = Variant(variants[0]).code
    shared = Shared(calloc(_SHARED_BYTES + 64 + code.prepared_bytes, 1))
    if not shared:
        return _NO_MEMORY
    shared.variant, engine = Variant(variants[0]), shared.engine
    engine.code, engine.prepared = code, (address(shared) + _SHARED_BYTES + 63) & -64
    engine.has_dots, engine.release = cpu & 1, library.release
    engine.poll, engine.host = _poll(), _host()
    model = Model(_new(library, shared))
    if not model:
        free(shared)
        return _NO_MEMORY
    status = _allocate(model) or _set_first_state(model, model.instance.state)
    if status or call_address(code.prepare, model.frame):
        return destroy(model) + _NO_MEMORY
    result[0] = address(model)
    return 0


@Kernel
def clone(old: Model, result: Words) -> int:
    if not _enter(old):
        return _MISUSED
    if not result:
        return _report(old, fault(NULL, 0, 0, 0, 0, 0))
    new = Model(_new(old.library, _shared(old)))
    if new:
        status, new.is_seeded = copy_instance(new.instance, old.instance), old.is_seeded
    else:
        status = fault(NO_MEMORY, _MODEL_BYTES, 1, 0, 0, 0)
    if status:
        destroy(new)
    result[0] = 0 if status else address(new)
    return _report(old, status)


@inlined
def _point_at(tensor: Tensor, kept: Kept) -> None:
    tensor.data, tensor.rank, tensor.shape = kept.data, kept.shape.rank, kept.shape.dims


@Kernel
def _match_tables(present: Words, other: Words, count: int) -> None:
    """Give the blocks of two tables equal room. If that fails, a run that needs it asks again."""
    for number in range(count):
        kept = Kept(present[number])
        room = Kept(other[number]).capacity if other[number] else 0
        if room != kept.capacity:
            place = other + number if room < kept.capacity else present + number
            keep(place, kept.data, kept.shape, kept.size, max(room, kept.capacity))


@Kernel
def _match_slots(frame: Frame, slot: Slot, other: Slot) -> None:
    if slot.capacity < other.capacity or (other.data and not slot.data):
        grow(frame, slot, other.capacity, EXACTLY)


@inlined
def _match_capacities(model: Model) -> None:
    """Give buffers that swap the largest one's capacity, so that no later run allocates."""
    frame, partners = model.frame, _shared(model).variant.partners
    _match_tables(model.outputs, model.next_outputs, frame.code.outputs)
    _match_tables(model.instance.state, frame.spare, frame.code.states)
    for turn in range(2 * frame.code.slot_count if frame.held != frame.last_matched else 0):
        number = turn % frame.code.slot_count
        own, first = slot_at(frame, number), slot_at(frame, partners[number])
        _match_slots(frame, first, own)
        _match_slots(frame, own, first)
    frame.last_matched = frame.held


@Kernel
def _release_table(table: Words, count: int, keeps_data: int) -> None:
    for number in range(count if table else 0):
        if table[number]:
            release_room(Kept(table[number]), Kept(table[number]).size if keeps_data else 0)


@inlined
def _advance(model: Model, inputs: Words) -> int:
    frame = model.frame
    begin(model.instance, frame)
    status = take_tensors(frame, inputs) or run(model.instance, frame)
    for number in range(frame.code.outputs):
        status = status or keep_output(model.next_outputs + number, frame, number)
    finish(model.instance, frame, status)
    return status


@Kernel
def run_tensors(model: Model, inputs: Words, outputs: Words) -> int:
    if not _enter(model):
        return _MISUSED
    code = model.instance.engine.code
    if (code.inputs and not inputs) or (code.outputs and not outputs):
        return _report(model, fault(NULL, 0, 0, 0, 0, 0))
    status, in_use = _allocate(model), Words(0)
    if model.library.heap:  # Only the kernels of tensor arrays read these thread-local words.
        in_use = Words(call_address(model.library.heap))
        in_use[0] = address(model.heap)
        limit_threads(model.instance.threads)
    status = status or _advance(model, inputs)
    if in_use:
        in_use[0] = 0
    if status:
        return _report(model, status)
    model.outputs, model.next_outputs = model.next_outputs, model.outputs
    _match_capacities(model)
    if model.is_trim_due:
        model.is_trim_due = 0
        _release_table(model.next_outputs, code.outputs, 0)
    for number in range(code.outputs):
        _point_at(tensor_at(outputs, number), Kept(model.outputs[number]))
    return _report(model, 0)


@Kernel
def _release_memory(model: Model, keeps_outputs: int) -> None:
    """Nothing is freed, so a run that needed no allocation still needs none."""
    code = model.instance.engine.code
    _release_table(model.instance.state, code.states, 1)
    _release_table(model.outputs, code.outputs, keeps_outputs)
    _release_table(model.next_outputs, code.outputs, 0)
    if model.frame:
        _release_table(model.frame.spare, code.states, 0)
        release_slots(model.frame)
    if model.library.heap:
        release_heap(model.heap)
    model.is_trim_due = keeps_outputs


@Kernel
def reset(model: Model) -> int:
    if not _enter(model):
        return _MISUSED
    status = _allocate(model) or _set_first_state(model, model.frame.spare)
    if not status:
        take_spare_state(model.instance, model.frame)
        _release_memory(model, 1)
    return _report(model, status)


@Kernel
def trim(model: Model) -> int:
    if not _enter(model):
        return _MISUSED
    _release_memory(model, 0)
    return _report(model, 0)


@Kernel
def _check_number(model: Model, number: int, tensor: Tensor) -> int:
    count = model.instance.engine.code.states
    if not 0 <= number < count:
        return fault(NO_STATE, number, count, 0, 0, 0)
    return 0 if tensor else fault(NULL, 0, 0, 0, 0, 0)


@Kernel
def get_state(model: Model, number: int, tensor: Tensor) -> int:
    if not _enter(model):
        return _MISUSED
    status = _check_number(model, number, tensor)
    if not status:
        _point_at(tensor, Kept(model.instance.state[number]))
    return _report(model, status)


@Kernel
def set_state(model: Model, number: int, tensor: Tensor) -> int:
    if not _enter(model):
        return _MISUSED
    shape = local(Shape)
    status = _check_number(model, number, tensor) or check_tensor(tensor, number, shape)
    if status:
        return _report(model, status)
    state = State(model.library.states[number])
    fits = state.declared.rank in (-1, shape.rank)
    for axis in range(state.declared.rank if fits else 0):
        fits &= state.declared.dims[axis] in (-1, shape.dims[axis])
    if not fits:
        return _report(model, fault(WRONG_STATE, number, 0, 0, state.declared, shape))
    size = count_of(shape.rank, shape.dims) * state.itemsize
    status = _allocate(model) or keep(model.frame.spare + number, tensor.data, shape, size, 0)
    if not status:  # As after a run, one store makes the change.
        old = model.instance.state[number]
        store_release(model.instance.state + number, model.frame.spare[number])
        model.frame.spare[number] = old
    return _report(model, status)


@Kernel
def set_generator(model: Model, generator: int) -> int:
    if not _enter(model):
        return _MISUSED
    model.instance.generator[0], model.is_seeded = generator, 1
    return _report(model, 0)


@Kernel
def get_generator(model: Model, generator: Words) -> int:
    if not _enter(model):
        return _MISUSED
    if not generator:
        return _report(model, fault(NULL, 0, 0, 0, 0, 0))
    generator[0] = model.instance.generator[0]
    return _report(model, 0)


@Kernel
def seed(model: Model, number: int) -> int:
    return set_generator(model, _hashed(number))


@Kernel
def set_threads(model: Model, count: int) -> int:
    if not _enter(model):
        return _MISUSED
    if count < 1:
        return _report(model, fault(BAD_THREADS, count, 0, 0, 0, 0))
    model.instance.threads = min(count, MAX_THREADS)
    if count > 1:
        allow_workers()
    return _report(model, 0)


@Kernel
def error(library: Library, model: Model) -> int:
    return address(model.message) if model else library.no_instance
