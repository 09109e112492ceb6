"""Reads and sets the state and the random generator of an exported library's instance."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import Shape, define, fault
from ...kernels.instances import Tensor, check_tensor, data_of, keep_first_state, take_spare_state
from ...kernels.kept import Kept, keep, keep_copy
from ...kernels.native import Words, dim_at, local, store_release
from ...kernels.strided import count_of
from .capacity import release_memory
from .entering import enter, report
from .lifetime import allocate
from .process import hash_word
from .records import MISUSED, NULL, Model, point_at

NO_STATE = define("range", "the model has {1} pieces of state, so there is no number {0}")
WRONG_STATE = define("shape", "state {0} must have the shape {first}, but it has {second}")


@Kernel
def reset(model: Model) -> int:
    if not enter(model):
        return MISUSED
    status = allocate(model) or keep_first_state(model.instance, model.frame.spare)
    if not status:
        take_spare_state(model.instance, model.frame)
        release_memory(model, 1)
    return report(model, status)


@Kernel
def _check_number(model: Model, number: int, tensor: Tensor) -> int:
    count = model.instance.engine.code.states
    if not 0 <= number < count:
        return fault(NO_STATE, number, count, 0, 0, 0)
    return 0 if tensor else fault(NULL, 0, 0, 0, 0, 0)


@Kernel
def get_state(model: Model, number: int, tensor: Tensor) -> int:
    if not enter(model):
        return MISUSED
    status = _check_number(model, number, tensor)
    kept = Kept(0 if status else model.instance.state[number])
    if bool(kept) and kept.room:  # A history is shown as a plain tensor.
        status = allocate(model) or keep_copy(model.frame.spare + number, kept, 0)
        kept = Kept(0 if status else model.frame.spare[number])
    if kept:
        point_at(tensor, kept)
    return report(model, status)


@Kernel
def set_state(model: Model, number: int, tensor: Tensor) -> int:
    if not enter(model):
        return MISUSED
    shape = local(Shape)
    status = _check_number(model, number, tensor) or check_tensor(tensor, number, shape)
    if status:
        return report(model, status)
    declared = Shape(model.library.state_shapes[number])
    fits = declared.rank in (-1, shape.rank)
    for axis in range(declared.rank if fits else 0):
        fits &= dim_at(declared.dims, axis) in (-1, shape.dims[axis])
    if not fits:
        return report(model, fault(WRONG_STATE, number, 0, 0, declared, shape))
    size = count_of(shape.rank, shape.dims) * model.library.itemsizes[number]
    status = allocate(model) or keep(model.frame.spare + number, data_of(tensor), shape, size, 0)
    if not status:  # As after a run, one store makes the change.
        old = model.instance.state[number]
        store_release(model.instance.state + number, model.frame.spare[number])
        model.frame.spare[number] = old
    return report(model, status)


@Kernel
def set_generator(model: Model, generator: int) -> int:
    if not enter(model):
        return MISUSED
    model.instance.generator[0], model.is_seeded = generator, 1
    return report(model, 0)


@Kernel
def get_generator(model: Model, generator: Words) -> int:
    if not enter(model):
        return MISUSED
    if not generator:
        return report(model, fault(NULL, 0, 0, 0, 0, 0))
    generator[0] = model.instance.generator[0]
    return report(model, 0)


@Kernel
def seed(model: Model, number: int) -> int:
    return set_generator(model, hash_word(number))
