"""Runs an instance of an exported library, and flushes a stream."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import define, fault
from ...kernels.frames import port_at
from ...kernels.instances import begin, finish, keep_output, run, take_tensors, tensor_at
from ...kernels.kept import Kept
from ...kernels.machine import is_bare, pointer_bytes
from ...kernels.native import Words, inlined
from ...kernels.strided import count_of
from ...kernels.system import HEAP_IN_USE, set_local
from ...kernels.threads import MAX_THREADS, allow_workers, limit_threads
from ...kernels.weights import WeightSet, use_weights
from .capacity import match_capacities, release_table
from .entering import enter, report
from .lifetime import allocate
from .records import MISUSED, NULL, Model, point_at

BAD_THREADS = define("range", "the number of threads must be 1 or more, but it is {0}")
TOO_LARGE = define("shape", "tensor {0} has the shape {first}, which no 32-bit memory can hold")


@inlined
def _take_inputs(model: Model, inputs: Words) -> int:
    """Sizes are words, but 32-bit code finds an element with half of one."""
    status = take_tensors(model.frame, inputs)
    for number in range(model.frame.code.inputs if pointer_bytes() == 4 and not status else 0):
        shape = port_at(model.frame, number).shape
        if count_of(shape.rank, shape.dims) * model.library.input_itemsizes[number] >> 31:
            return fault(TOO_LARGE, number, 0, 0, shape, 0)
    return status


@inlined
def _advance(model: Model, inputs: Words, is_flush: int) -> int:
    frame = model.frame
    use_weights(frame, WeightSet(model.instance.weights.present[0]))  # The lock keeps them.
    begin(model.instance, frame, is_flush)
    status = (0 if is_flush else _take_inputs(model, inputs)) or run(model.instance, frame)
    for number in range(frame.code.outputs):
        status = status or keep_output(model.next_outputs + number, frame, number)
    finish(model.instance, frame, status)
    return status


@Kernel
def _call(model: Model, inputs: Words, outputs: Words, is_flush: int) -> int:
    if not enter(model):
        return MISUSED
    code = model.instance.engine.code
    if (code.inputs and not inputs and not is_flush) or (code.outputs and not outputs):
        return report(model, fault(NULL, 0, 0, 0, 0, 0))
    status = allocate(model)
    has_heap = not is_bare() and model.library.heap != 0
    if has_heap:  # Only the kernels of tensor arrays read these thread-local words.
        set_local(HEAP_IN_USE, model.heap)
        limit_threads(model.instance.threads)
    status = status or _advance(model, inputs, is_flush)
    if has_heap:
        set_local(HEAP_IN_USE, 0)
    if status:
        return report(model, status)
    model.outputs, model.next_outputs = model.next_outputs, model.outputs
    if not is_bare():
        match_capacities(model)
    if not is_bare() and model.is_trim_due != 0:
        model.is_trim_due = 0
        release_table(model.next_outputs, code.outputs, 0)
    for number in range(code.outputs):
        point_at(tensor_at(outputs, number), Kept(model.outputs[number]))
    return report(model, 0)


@Kernel
def run_tensors(model: Model, inputs: Words, outputs: Words) -> int:
    return _call(model, inputs, outputs, 0)


@Kernel
def flush_tensors(model: Model, outputs: Words) -> int:
    """Unlike `reset` it releases no pages, since that takes system calls."""
    return _call(model, Words(0), outputs, 1)


@Kernel
def set_threads(model: Model, count: int) -> int:
    if not enter(model):
        return MISUSED
    if count < 1:
        return report(model, fault(BAD_THREADS, count, 0, 0, 0, 0))
    model.instance.threads = min(count, MAX_THREADS)
    if count > 1 and not is_bare():
        allow_workers()
    return report(model, 0)
