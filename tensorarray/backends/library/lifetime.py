"""Makes, copies and frees the instances of an exported library."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import NO_MEMORY, fault
from ...kernels.frames import Frame, free_frame, new_frame
from ...kernels.instances import copy_instance, keep_first_state
from ...kernels.kept import empty_table, new_table
from ...kernels.machine import is_bare
from ...kernels.native import Words, address, call_address, fetch_add, inlined, store_pointer
from ...kernels.system import calloc, free, nanoseconds
from ...kernels.weights import WeightSet, release_weights
from .capacity import reserve_all
from .entering import enter, report
from .heap import drain
from .process import hash_word
from .records import (
    MISUSED,
    NULL,
    OLD_CPU,
    OUT_OF_MEMORY,
    Library,
    Model,
    Shared,
    Variant,
    shared_by,
)

_MODEL_BYTES, _SHARED_BYTES = 8 * Model.words, 8 * Shared.words


@Kernel
def allocate(model: Model) -> int:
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
    instance.generator[0] = hash_word(library.process.salt ^ nanoseconds() ^ address(model) << 16)
    instance.first_state = library.first_state
    model.library, model.forks = library, library.process.forks
    fetch_add(shared.users, 1)
    return address(model)


@inlined
def _free_table(table: Words, count: int) -> None:
    empty_table(table, count)
    free(table)


@Kernel
def destroy(model: Model) -> int:
    if bool(model) and not is_bare():
        enter(model)
        shared, code = shared_by(model), model.instance.engine.code
        _free_table(model.instance.state, code.states)
        _free_table(model.outputs, code.outputs)
        _free_table(model.next_outputs, code.outputs)
        free_frame(model.frame)
        release_weights(WeightSet(model.instance.weights.present[0]))
        if model.library.heap:
            drain(model.heap)
        if fetch_add(shared.users, -1) == 1:
            free(shared)
        free(model)
    return 0


@Kernel
def create(library: Library, result: Words) -> int:
    if not result:
        return MISUSED
    store_pointer(result, 0)
    variants, cpu = library.variants, call_address(library.cpu)
    while variants[0] and Variant(variants[0]).level > cpu >> 1:
        variants = variants + 1
    if not variants[0]:
        return OLD_CPU
    code = Variant(variants[0]).code
    shared = Shared(calloc(_SHARED_BYTES + 64 + code.prepared_bytes, 1))
    if not shared:
        return OUT_OF_MEMORY
    shared.variant, engine = Variant(variants[0]), shared.engine
    engine.code, engine.prepared = code, (address(shared) + _SHARED_BYTES + 63) & -64
    if is_bare():
        engine.prepared = shared.variant.packed
    engine.has_dots, engine.release = cpu & 1, library.release
    engine.poll, engine.host = _poll(), _host()
    model = Model(_new(library, shared))
    if not model:
        free(shared)
        return OUT_OF_MEMORY
    status = allocate(model) or (reserve_all(model) if is_bare() else 0)
    status = status or keep_first_state(model.instance, model.instance.state)
    if status or call_address(code.prepare, model.frame):
        return destroy(model) + OUT_OF_MEMORY
    store_pointer(result, model)
    return 0


@Kernel
def clone(old: Model, result: Words) -> int:
    if not enter(old):
        return MISUSED
    if not result:
        return report(old, fault(NULL, 0, 0, 0, 0, 0))
    new = Model(_new(old.library, shared_by(old)))
    if new:
        status, new.is_seeded = copy_instance(new.instance, old.instance), old.is_seeded
    else:
        status = fault(NO_MEMORY, _MODEL_BYTES, 1, 0, 0, 0)
    if status:
        destroy(new)
    store_pointer(result, 0 if status else address(new))
    return report(old, status)
