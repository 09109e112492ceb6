"""Runs an instance of an exported library, and flushes a stream."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import define, fault
from ...kernels.instances import begin, finish, keep_output, run, take_tensors, tensor_at
from ...kernels.kept import Kept
from ...kernels.native import Words, inlined
from ...kernels.system import HEAP_IN_USE, set_local
from ...kernels.threads import MAX_THREADS, allow_workers, limit_threads
from ...kernels.weights import WeightSet, use_weights
from .capacity import match_capacities, release_table
from .entering import enter, report
from .lifetime import allocate
from .records import MISUSED, NULL, Model, point_at

BAD_THREADS = define("range", "the number of threads must be 1 or more, but it is {0}")


@inlined
def _advance(model: Model, inputs: Words, is_flush: int) -> int:
    frame = model.frame
    use_weights(frame, WeightSet(model.instance.weights.present[0]))  # The lock keeps them.
    begin(model.instance, frame, is_flush)
    status = (0 if is_flush else take_tensors(frame, inputs)) or run(model.instance, frame)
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
    if model.library.heap:  # Only the kernels of tensor arrays read these thread-local words.
        set_local(HEAP_IN_USE, model.heap)
        limit_threads(model.instance.threads)
    status = status or _advance(model, inputs, is_flush)
    if model.library.heap:
        set_local(HEAP_IN_USE, 0)
    if status:
        return report(model, status)
    model.outputs, model.next_outputs = model.next_outputs, model.outputs
    match_capacities(model)
    if model.is_trim_due:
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
    if count > 1:
        allow_workers()
    return report(model, 0)
