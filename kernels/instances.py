"""One instance of a model, and the steps of a call to it, from Python, `@njit` or C.

A host points a frame's input ports at its tensors, calls `begin` and `run`, copies the outputs
from their ports, and calls `finish`. `run` writes the next state to the frame's spare table, and
`finish` exchanges the two tables with one store. A variable that the machine code changes in place
is in both tables, and the frame's undo log has what it held. So a failed call changes nothing, and
a child that is forked at any moment has the state of the last finished call.

A stream's flush is such a call. Its inputs are the state's first variables, which are those of the
last call, and its next state is the first state.
"""

from __future__ import annotations

from .binding import Kernel
from .faults import MAX_DIMS, Shape, define, fault, set_shape
from .frames import Engine, Frame, Packed, port_at
from .kept import Kept, keep, keep_copy
from .native import (
    Pointer,
    Words,
    address,
    call_address,
    compare_and_swap,
    dim_at,
    fetch_add,
    inline,
    inlined,
    load_pointer,
    store_release,
    wrapping_add,
)
from .strided import count_of
from .system import memcpy
from .weights import Holder, take_weights

# Calls to a model with no state may overlap. Each starts this far on in the generator's cycle from
# one that is still running, so that they draw different numbers.
OVERLAP_STRIDE = 0x2545F4914F6CDD1D
_MOST_ITEMS = 2.0**43  # Of the widest dtype, 16 bytes, these fill a process's address space.
BAD_TENSOR = define("shape", "tensor {0} must have a shape, of at most {1} dims that fit memory")
NO_DATA = define("misuse", "tensor {0} has the shape {first}, but its data is a null pointer")


class Tensor(Pointer):
    """As the header of an exported library declares it.

    A 32-bit pointer is followed by padding, so a caller's is read with `data_of` or `dims_of`.
    """

    data: int
    rank: int
    shape: Words


class FirstValue(Pointer):
    """What a variable holds after a reset."""

    data: int  # Null for zeros.
    size: int  # In bytes.
    shape: Shape


class Instance(Pointer):
    engine: Engine
    state: Words  # A `Kept` for each variable.
    generator: Words = inline(1)  # The counter that random draws hash.
    threads: int
    weights: Holder = inline(Holder.words)
    lock: Words = inline(1)  # The host's. It holds it for as long as it reads or changes the state.
    frame: Frame  # That of the call that has the state, if there is one,
    state_before: Words  # and the table that it began with.
    first_state: Words  # A `FirstValue` for each variable. Python gives them only to a stream.
    is_flush: Words = inline(1)  # Whether the present call is one: a stream's hidden input.


_TENSOR_WORDS, _STATE_OFFSET = Tensor.words, 8 * Instance.offsets["state"]
_FRAME_OFFSET = 8 * Instance.offsets["frame"]
_DIMS_OFFSET = 8 * Tensor.offsets["shape"]
_MOST_DIMS = MAX_DIMS - 2


@inlined
def tensor_at(tensors: Words, number: int) -> Tensor:
    return Tensor(tensors + number * _TENSOR_WORDS)


@inlined
def data_of(tensor: Tensor) -> int:
    return load_pointer(tensor)


@inlined
def dims_of(tensor: Tensor) -> Words:
    return Words(load_pointer(address(tensor) + _DIMS_OFFSET))


@Kernel
def check_tensor(tensor: Tensor, number: int, shape: Shape) -> int:
    """Set `shape` to that of a caller's tensor, if it is one."""
    dims = dims_of(tensor)
    fits = 0 <= tensor.rank <= _MOST_DIMS and (tensor.rank == 0 or bool(dims))
    items = 1.0
    for axis in range(tensor.rank if fits else 0):
        dim = dim_at(dims, axis)
        items *= max(dim, 1) if dim >= 0 else 2 * _MOST_ITEMS
    if not fits or items > _MOST_ITEMS:
        return fault(BAD_TENSOR, number, _MOST_DIMS, 0, 0, 0)
    set_shape(shape, tensor.rank, dims)
    if not data_of(tensor) and count_of(shape.rank, shape.dims):
        return fault(NO_DATA, number, 0, 0, shape, 0)
    return 0


@inlined
def take_tensors(frame: Frame, inputs: Words) -> int:
    """Point the input ports at a caller's tensors."""
    status = 0
    for number in range(frame.code.inputs):
        port, tensor = port_at(frame, number), tensor_at(inputs, number)
        port.data = data_of(tensor)
        status = status or check_tensor(tensor, number, port.shape)
    return status


@inlined
def keep_output(place: Words, frame: Frame, number: int) -> int:
    port = port_at(frame, frame.code.first_output + number)
    size = count_of(port.shape.rank, port.shape.dims) * port.itemsize
    return keep(place, port.data, port.shape, size, 0)


@inlined
def _stride(frame: Frame) -> int:
    return 0 if frame.code.states else OVERLAP_STRIDE


@inlined
def _lend(port: Packed, kept: Kept) -> None:
    port.data, port.kept = kept.data, address(kept)
    if kept.room:
        kept.settled = kept.mark[0]
    set_shape(port.shape, kept.shape.rank, kept.shape.dims)


@inlined
def begin(instance: Instance, frame: Frame, is_flush: int) -> None:
    """Lend the frame the instance's state and generator. `finish` must follow.

    For a flush this sets the input ports too.
    """
    code = frame.code
    for number in range(code.states):
        _lend(port_at(frame, code.inputs + code.is_stream + number), Kept(instance.state[number]))
    if code.is_stream:
        instance.is_flush[0], flag = is_flush, port_at(frame, code.inputs)
        flag.data, flag.shape.rank = address(instance.is_flush), 0
    for number in range(code.inputs if is_flush else 0):
        _lend(port_at(frame, number), Kept(instance.state[number]))
    if code.states:
        frame.undo_words, instance.state_before = 0, instance.state
        store_release(address(instance) + _FRAME_OFFSET, frame)
    frame.threads = instance.threads
    frame.random = frame.first_draw = fetch_add(instance.generator, _stride(frame))


@inlined
def _is_in_place(port: Packed, kept: Kept) -> bool:
    is_same = port.data == kept.data and port.shape.rank == kept.shape.rank
    for axis in range(kept.shape.rank if is_same else 0):
        is_same = is_same and dim_at(port.shape.dims, axis) == kept.shape.dims[axis]
    return is_same


@Kernel
def undo_call(instance: Instance) -> int:
    """Put back what an unfinished call has overwritten, the last first. See `lowering.state`."""
    frame = instance.frame
    if bool(frame) and address(instance.state) == address(instance.state_before):
        for number in range(instance.engine.code.states):
            kept = Kept(instance.state[number])
            if kept.room:
                kept.mark[0] = kept.settled
        log, end = Words(frame.undo.data), frame.undo_words
        while end:
            runs, size = log[end - 2], log[end - 1]
            data = end - 2 - (runs * size + 7) // 8
            end = data - runs
            for number in range(runs):
                memcpy(log[end + number], address(log + data) + number * size, size)
    instance.frame = Frame(0)
    return 0


@Kernel
def keep_first_state(instance: Instance, table: Words) -> int:
    status = 0
    for number in range(instance.engine.code.states):
        first = FirstValue(instance.first_state[number])
        status = status or keep(table + number, first.data, first.shape, first.size, 0)
    return status


@inlined
def run(instance: Instance, frame: Frame) -> int:
    """An output may lie in an input or in the state, so it must be copied before `finish`."""
    code = frame.code
    status = call_address(code.entry, frame)
    if instance.is_flush[0]:
        return status or keep_first_state(instance, frame.spare)
    for number in range(code.states):
        kept, output = Kept(instance.state[number]), code.outputs + number
        port = port_at(frame, code.first_output + output)
        if status or port_at(frame, code.inputs + code.is_stream + number).kept != address(kept):
            continue  # A history that got more room is in the spare table already.
        if kept.room or _is_in_place(port, kept):
            port.kept, frame.spare[number] = frame.spare[number], address(kept)
        else:
            status = keep_output(frame.spare + number, frame, output)
    return status


@inlined
def take_spare_state(instance: Instance, frame: Frame) -> None:
    old = instance.state
    store_release(address(instance) + _STATE_OFFSET, frame.spare)
    frame.spare = old


@inlined
def finish(instance: Instance, frame: Frame, status: int) -> None:
    """Make the call count, if its status is 0."""
    code, reached = frame.code, frame.first_draw if status else frame.random
    # This fails if a later call has started, or the model was seeded, and then that stands.
    compare_and_swap(instance.generator, wrapping_add(frame.first_draw, _stride(frame)), reached)
    if code.states and not status:
        take_spare_state(instance, frame)
        instance.frame = Frame(0)
    elif code.states:
        undo_call(instance)
    for number in range(code.states):
        if frame.spare[number] == instance.state[number]:
            frame.spare[number] = port_at(frame, code.first_output + code.outputs + number).kept
    if code.handle_count:
        call_address(frame.engine.release, address(frame) + code.handles, code.handle_count)


@Kernel
def copy_instance(new: Instance, old: Instance) -> int:
    """Give `new` a copy of the state, the generator and the number of threads.

    It shares the weights.
    """
    new.weights.present[0] = address(take_weights(old.weights))
    new.generator[0], new.threads, status = old.generator[0], old.threads, 0
    new.first_state = old.first_state
    for number in range(old.engine.code.states):
        status = status or keep_copy(new.state + number, Kept(old.state[number]), 0)
    return status
