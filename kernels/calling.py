"""Calls a model's machine code from Python and from `@njit`: its arguments, results and errors."""

from __future__ import annotations

from .binding import Kernel
from .buffers import data_of, new_buffer, release
from .cpython import (
    ALIGNED,
    C_CONTIGUOUS,
    TUPLE_ITEMS,
    Descriptor,
    NdArray,
    Sequence,
    acquire_gil,
    decref,
    equivalent,
    error_is_set,
    from_integer,
    incref,
    ndarray_type,
    new_array,
    none,
    release_gil,
    to_integer,
)
from .faults import NO_MEMORY, fault, set_shape
from .frames import RAISED, Frame, Packed, port_at
from .instances import Instance, begin, finish, run, take_tensors, tensor_at
from .native import Words, address, call_address, external, inlined, load_int32
from .pieces import copy_bytes
from .serving import Server, borrow_frame, lock, return_frame, try_lock, unlock
from .strided import count_of
from .system import nanoseconds
from .threads import limit_threads
from .weights import replace_weights, take_weights, use_weights

# Beside the numbers of its steps, what a call's `context` is called with.
PUT_INPUTS, GET_OUTPUTS = -1, -2
_POLL_CYCLES = 2**20  # Under a millisecond, yet far more than reading the clock costs.
_POLL_MILLISECONDS = 50  # A poll takes the GIL, which another thread may be slow to give up.
_SHORT_WAIT = 1000  # Microseconds for which compiled code waits without touching the GIL.
_PLAIN = C_CONTIGUOUS | ALIGNED

_new_tuple, _call_object = external("PyTuple_New"), external("PyObject_CallObject")
_enter, _leave = external("PyGILState_Ensure"), external("PyGILState_Release")
_check_signals, _clear_error = external("PyErr_CheckSignals"), external("PyErr_Clear")


@Kernel
def poll(frame: Frame) -> int:
    """Run Python's signal handlers, if it is time to. Compiled code cannot raise their errors."""
    frame.budget = _POLL_CYCLES
    if not frame.parent.context:
        return 0
    now = nanoseconds() // 1_000_000
    frame.polled = frame.polled or now
    if now - frame.polled < _POLL_MILLISECONDS:
        return 0
    frame.polled, state = now, _enter()
    failed = _check_signals() & 0xFFFFFFFF
    _leave(state)
    return RAISED if failed else 0


@Kernel
def _call_python(function: int, frame: int, number: int) -> int:
    """Call `function(frame, number)`, with the GIL held."""
    arguments, result = _new_tuple(2), 0
    if arguments:
        items = Words(arguments + TUPLE_ITEMS)
        items[0], items[1] = from_integer(frame), from_integer(number)
        result = _call_object(function, arguments) if items[0] and items[1] else 0
    decref(arguments)
    decref(result)
    return 0 if result else RAISED


@Kernel
def run_step(frame: Frame, number: int) -> int:
    """Have Python compute a node that has no machine code."""
    state = _enter()
    status = _call_python(frame.context, frame, number)
    _leave(state)
    return status


@inlined
def _array_at(arrays: Sequence, number: int) -> NdArray:
    return NdArray(Words(address(arrays) + TUPLE_ITEMS)[number])


@inlined
def _are_packed(server: Server, arrays: Sequence) -> bool:
    if arrays.length != server.engine.code.inputs:
        return False
    for number in range(arrays.length):
        array, dtype = _array_at(arrays, number), server.dtypes[number]
        if array.type != ndarray_type() or load_int32(array.flags) & _PLAIN != _PLAIN:
            return False
        if address(array.dtype) != dtype and not equivalent(array.dtype, dtype) & 0xFF:
            return False
    return True


@inlined
def _copy_out(target: int, port: Packed) -> None:
    copy_bytes(target, port.data, count_of(port.shape.rank, port.shape.dims) * port.itemsize)


@inlined
def _new_arrays(server: Server, frame: Frame) -> int:
    code = frame.code
    results = _new_tuple(code.outputs)
    for number in range(code.outputs if results else 0):
        port = port_at(frame, code.first_output + number)
        array = new_array(Descriptor(server.dtypes[code.inputs + number]), port.shape)
        if not array:
            decref(results)
            return 0
        _copy_out(NdArray(array).data, port)
        Words(results + TUPLE_ITEMS)[number] = array
    return results


@inlined
def _run_on_arrays(instance: Instance, frame: Frame, arrays: Sequence) -> tuple[int, int]:
    """Return a status, and if that is 0 a tuple of ndarrays."""
    for number in range(0 if instance.is_flush[0] else arrays.length):
        array, port = _array_at(arrays, number), port_at(frame, number)
        port.data = array.data
        set_shape(port.shape, load_int32(array.rank), array.dims)
    context = frame.context if frame.context != none() else 0
    if context and _call_python(context, frame, PUT_INPUTS):
        return RAISED, 0
    state = release_gil()
    status = run(instance, frame)
    acquire_gil(state)
    if status or error_is_set():
        return RAISED if error_is_set() else status, 0
    results = _new_arrays(Server(instance.engine), frame)
    if not results or (context and _call_python(context, frame, GET_OUTPUTS)):
        decref(results)
        return RAISED, 0
    return 0, results


@inlined
def _start(instance: Instance, context: int, is_flush: int) -> Frame:
    """Return a frame that has begun a call, or null."""
    frame = borrow_frame(Server(instance.engine))
    if frame:
        frame.budget, frame.polled, frame.context = _POLL_CYCLES, 0, context
        use_weights(frame, take_weights(instance.weights))
        begin(instance, frame, is_flush)
    return frame


@inlined
def _no_frame(server: Server) -> int:
    return fault(NO_MEMORY, server.engine.code.frame_bytes, 1, 0, 0, 0)


@Kernel
def prepare(_bound: int, arguments: Words, count: int) -> int:
    """Take a server's address and a context, and pack the weights.

    Given also the addresses of an instance and of a table for `replace_weights`, it does that.
    """
    server = Server(to_integer(arguments[0]))
    frame = borrow_frame(server)
    if frame:
        frame.budget, frame.polled, frame.context = _POLL_CYCLES, 0, arguments[1]
        instance = Instance(to_integer(arguments[2]) if count > 2 else 0)
        given = Words(to_integer(arguments[3]) if instance else 0)
        state = release_gil()
        if instance:
            frame.threads = instance.threads
            status = replace_weights(instance.weights, frame, given)
        else:
            status = call_address(frame.code.prepare, frame)
        acquire_gil(state)
    else:
        status = _no_frame(server)
    if status and status != RAISED:
        _call_python(server.raise_error, frame, status)
    return_frame(server, frame, status)
    return 0 if status else from_integer(0)


@Kernel
def call_from_python(_bound: int, arguments: Words, _count: int) -> int:
    """Take an instance's address, a tuple of ndarrays and a context, and give a tuple of new ones.

    It gives None, and runs nothing, unless each is packed and has its port's dtype. The context is
    None, or a function for all that only Python can do. With None for the tuple it flushes.
    """
    instance, arrays = Instance(to_integer(arguments[0])), Sequence(arguments[1])
    server, held = Server(instance.engine), instance.lock[0]
    is_flush = 1 if arguments[1] == none() else 0
    if not is_flush and not _are_packed(server, arrays):
        incref(none())
        return none()
    if lock(held, 1):
        return 0
    frame, results = _start(instance, arguments[2], is_flush), 0
    if frame:
        limit = limit_threads(instance.threads)
        status, results = _run_on_arrays(instance, frame, arrays)
        finish(instance, frame, status)
        limit_threads(limit)
    else:
        status = _no_frame(server)
    unlock(held)
    if status and status != RAISED:
        _call_python(server.raise_error, frame, status)
    return_frame(server, frame, status)
    return results


@inlined
def _new_buffers(frame: Frame, outputs: Words) -> int:
    for number in range(frame.code.outputs):
        port, tensor = port_at(frame, frame.code.first_output + number), tensor_at(outputs, number)
        tensor.data = new_buffer(port.shape, port.itemsize, 0)
        if tensor.data < 0:
            for earlier in range(number):
                release(tensor_at(outputs, earlier).data)
            return tensor.data
        _copy_out(data_of(tensor.data), port)
        for axis in range(tensor.rank):
            tensor.shape[axis] = port.shape.dims[axis]
    return 0


@Kernel
def call_from_compiled(instance: Instance, inputs: Words, outputs: Words, is_flush: int) -> int:
    """Take `Tensor`s, and give each output's dims, and a new meminfo as its data.

    The thread may hold the GIL or not. If the status is not 0, the server has noted an error.
    """
    server, held = Server(instance.engine), instance.lock[0]
    if not try_lock(held, _SHORT_WAIT):
        state = _enter()  # So as to let it go: the call that has the lock may need it.
        lock(held, 0)
        _leave(state)
    frame = _start(instance, 0, is_flush)
    if frame:
        limit = limit_threads(instance.threads)
        status = 0 if is_flush else take_tensors(frame, inputs)
        status = status or run(instance, frame) or _new_buffers(frame, outputs)
        finish(instance, frame, status)
        limit_threads(limit)
    else:
        status = _no_frame(server)
    unlock(held)
    if status:
        state = _enter()
        if _call_python(server.note_error, frame, status):
            _clear_error()
        _leave(state)
    return_frame(server, frame, status)
    return status


@Kernel
def call_locked(_bound: int, arguments: Words, _count: int) -> int:
    """Take an instance's address and a function, and call that under the instance's lock.

    Unlike Python's own code, this leaves no moment at which Ctrl-C would keep the lock held.
    """
    held = Instance(to_integer(arguments[0])).lock[0]
    if lock(held, 1):
        return 0
    result = _call_object(arguments[1], 0)
    unlock(held)
    return result
