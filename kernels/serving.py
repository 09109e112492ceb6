"""A model in a Python process: its instances, their locks, and the frames that all calls share."""

from __future__ import annotations

from .binding import Kernel
from .cpython import acquire_gil, release_gil
from .faults import NO_MEMORY, Shape, fault, set_shape
from .frames import Engine, Frame, empty_slots, free_frame, held_bytes, new_frame
from .instances import Instance, undo_call
from .kept import empty_table, keep, new_table, table_bytes
from .native import (
    Pointer,
    View,
    Words,
    address,
    compare_and_swap,
    external,
    fetch_add,
    inline,
    inlined,
    load_acquire,
    local,
)
from .strided import count_of
from .system import calloc, free
from .weights import WeightSet, release_used_weights, release_weights

_MOST_IDLE = 64  # Frames kept for reuse. Calls past this many at once allocate their own.
_KEPT_BYTES = 2**28  # Past this, a frame's memory is not kept for the next call.
_SPARE_BYTES = 2**26  # For all the idle frames beyond those that the present load may need.
_SIGNAL_WAIT = 50_000  # Microseconds between looks at the signals, while a thread waits.
_INSTANCE_BYTES = 8 * Instance.words

_new_lock, _free_lock = external("PyThread_allocate_lock"), external("PyThread_free_lock")
_acquire, _release = external("PyThread_acquire_lock_timed"), external("PyThread_release_lock")
_check_signals = external("PyErr_CheckSignals")


class Server(Pointer):
    """A frame is taken from `idle` or put there by one atomic step, so `fork` finds no lock."""

    engine: Engine = inline(Engine.words)
    dtypes: Words  # NumPy's objects, for the inputs and then the outputs.
    raise_error: int  # Python functions of a frame and a status.
    note_error: int
    running: Words = inline(1)  # Calls that have a frame.
    has_many: int  # Whether calls have ever overlapped, so that more than one frame may be idle.
    idle: Words = inline(_MOST_IDLE)
    sizes: Words = inline(_MOST_IDLE)  # The bytes that each idle frame holds.


@inlined
def try_lock(held: int, microseconds: int) -> bool:
    """A model with no state has no lock."""
    return not held or _acquire(held, microseconds, 0) & 0xFFFFFFFF == 1


@inlined
def lock(held: int, is_interruptible: int) -> bool:
    """Wait without the GIL, which the caller holds. Return whether a signal's handler raised."""
    is_taken = try_lock(held, 0)
    while not is_taken:
        if is_interruptible and _check_signals() & 0xFFFFFFFF:
            return True
        state = release_gil()
        is_taken = try_lock(held, _SIGNAL_WAIT)
        acquire_gil(state)
    return False


@inlined
def unlock(held: int) -> None:
    if held:
        _release(held)


@inlined
def _take_idle(server: Server, place: int) -> Frame:
    found = load_acquire(server.idle + place)
    return Frame(found if found and compare_and_swap(server.idle + place, found, 0) else 0)


@inlined
def borrow_frame(server: Server) -> Frame:
    """Return a frame, or null. Either way `return_frame` must follow."""
    fetch_add(server.running, 1)
    for place in range(_MOST_IDLE):
        frame = _take_idle(server, place)
        if frame:
            return frame
    return Frame(new_frame(server.engine))


@Kernel
def drop_frames(server: Server, wanted: int, spare_bytes: int) -> int:
    """Free idle frames, but for the first `wanted`, and for more while they fit in these bytes."""
    for place in range(_MOST_IDLE):
        if not load_acquire(server.idle + place):
            continue
        if wanted > 0:
            wanted -= 1
        elif server.sizes[place] <= spare_bytes:
            spare_bytes -= server.sizes[place]
        else:
            free_frame(_take_idle(server, place))
    return 0


@Kernel
def return_frame(server: Server, frame: Frame, status: int) -> None:
    """Keep a frame for each call that is still running and one more, so a burst leaves little."""
    others = fetch_add(server.running, -1) - 1
    if not frame:
        return
    release_used_weights(frame)
    size = held_bytes(frame) + table_bytes(frame.spare, frame.code.states)
    if status or size > _KEPT_BYTES:
        empty_slots(frame)
        empty_table(frame.spare, frame.code.states)
        size = 0
    size, place = size + frame.code.frame_bytes, 0
    while place < _MOST_IDLE and not compare_and_swap(server.idle + place, 0, frame):
        place += 1
    if place == _MOST_IDLE:
        free_frame(frame)
        return
    server.sizes[place] = size
    if place:
        server.has_many = 1
    if server.has_many:
        drop_frames(server, max(others, 0) + 1, _SPARE_BYTES)


@Kernel
def free_instance(instance: Instance, states: int) -> int:
    """The engine may be gone already, if the collector found both in one cycle."""
    if instance:
        empty_table(instance.state, states)
        release_weights(WeightSet(instance.weights.present[0]))
        if instance.lock[0]:
            _free_lock(instance.lock[0])
        free(instance.state)
        free(instance)
    return 0


@Kernel
def new_instance(server: Server, threads: int, has_state: int) -> int:
    """Return an instance whose state is still to be set, or a fault."""
    instance = Instance(calloc(_INSTANCE_BYTES, 1))
    if instance:
        instance.engine, instance.threads = server.engine, threads
        instance.state = new_table(server.engine.code.states)
        instance.lock[0] = _new_lock() if has_state else 0
        if bool(instance.state) and (instance.lock[0] or not has_state):
            return address(instance)
    return free_instance(instance, 0) + fault(NO_MEMORY, _INSTANCE_BYTES, 1, 0, 0, 0)


@Kernel
def set_variable(instance: Instance, number: int, x: View) -> int:
    shape = local(Shape)
    set_shape(shape, x.rank, x.dims)
    return keep(instance.state + number, x.data, shape, count_of(x.rank, x.dims) * x.itemsize, 0)


@Kernel
def swap_states(first: Instance, second: Instance) -> int:
    first.state, second.state = second.state, first.state
    return 0


@Kernel
def forget_calls(instance: Instance) -> int:
    """In a forked child, the threads that were in a call are gone, and their frames are lost."""
    Server(instance.engine).running[0] = instance.weights.takers[0] = 0
    undo_call(instance)
    if not try_lock(instance.lock[0], 0):
        instance.lock[0] = _new_lock() or instance.lock[0]
    else:
        unlock(instance.lock[0])
    return 0
