"""Lists, reads and replaces the weights of an exported library's instance."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import NO_MEMORY, Shape, define, fault
from ...kernels.instances import Tensor, check_tensor, data_of, tensor_at
from ...kernels.kept import new_table
from ...kernels.machine import pointer_bytes
from ...kernels.native import Words, address, load_byte, load_pointer, local
from ...kernels.system import free
from ...kernels.weights import WeightSet, replace_weights, table_of
from .entering import enter, report
from .lifetime import allocate
from .records import MISUSED, NULL, Library, Model, NamedWeight

NO_WEIGHT = define("range", "name {0} is not that of any of the {1} weights that the header lists")
WRONG_WEIGHT = define("shape", "weight {0} must have the shape {first}, but it has {second}")
BAD_COUNT = define("range", "the number of weights must be 0 or more, but it is {0}")
TWO_VALUES = define("shape", "weight {0} is tied to an earlier one, but their values differ")


@Kernel
def _find(library: Library, name: int) -> int:
    """Return a `NamedWeight`, or null."""
    for number in range(library.weight_count):
        own, at = NamedWeight(library.weights[number]).name, 0
        while load_byte(own + at) and load_byte(own + at) == load_byte(name + at):
            at += 1
        if load_byte(own + at) == load_byte(name + at):
            return library.weights[number]
    return 0


@Kernel
def weight_name(library: Library, number: int) -> int:
    return NamedWeight(library.weights[number]).name if 0 <= number < library.weight_count else 0


@Kernel
def get_weight(model: Model, name: int, tensor: Tensor) -> int:
    if not enter(model):
        return MISUSED
    if not name or not tensor:
        return report(model, fault(NULL, 0, 0, 0, 0, 0))
    weight, instance = NamedWeight(_find(model.library, name)), model.instance
    if not weight:
        return report(model, fault(NO_WEIGHT, 0, model.library.weight_count, 0, 0, 0))
    table = table_of(WeightSet(instance.weights.present[0]), instance.engine.code)
    tensor.data, tensor.rank = table[weight.number], weight.shape.rank
    tensor.shape = weight.shape.dims
    return report(model, 0)


@Kernel
def _note(model: Model, given: Words, position: int, name: int, tensor: Tensor) -> int:
    """Check a caller's tensor, and put its data in its weight's place in `given`."""
    if not name:
        return fault(NULL, 0, 0, 0, 0, 0)
    weight, shape = NamedWeight(_find(model.library, name)), local(Shape)
    if not weight:
        return fault(NO_WEIGHT, position, model.library.weight_count, 0, 0, 0)
    status = check_tensor(tensor, position, shape)
    if status:
        return status
    fits = shape.rank == weight.shape.rank
    for axis in range(shape.rank if fits else 0):
        fits &= shape.dims[axis] == weight.shape.dims[axis]
    if not fits:
        return fault(WRONG_WEIGHT, position, 0, 0, weight.shape, shape)
    earlier = given[weight.number]
    for at in range(model.instance.engine.code.weight_sizes[weight.number] if earlier else 0):
        if load_byte(earlier + at) != load_byte(data_of(tensor) + at):
            return fault(TWO_VALUES, position, 0, 0, 0, 0)
    given[weight.number] = data_of(tensor)
    return 0


@Kernel
def set_weights(model: Model, count: int, names: Words, tensors: Words) -> int:
    if not enter(model):
        return MISUSED
    if count <= 0:
        return report(model, count and fault(BAD_COUNT, count, 0, 0, 0, 0))
    if not names or not tensors:
        return report(model, fault(NULL, 0, 0, 0, 0, 0))
    total = model.instance.engine.code.weight_count
    given = new_table(total)
    status = allocate(model) if given else fault(NO_MEMORY, total, 8, 0, 0, 0)
    for k in range(count):
        name = load_pointer(address(names) + k * pointer_bytes())
        status = status or _note(model, given, k, name, tensor_at(tensors, k))
    status = status or replace_weights(model.instance.weights, model.frame, given)
    free(given)
    return report(model, status)


@Kernel
def set_weight(model: Model, name: int, tensor: Words) -> int:
    names = local(NamedWeight)  # Its first word serves as a table of one name.
    names.name = name
    return set_weights(model, 1, Words(names), tensor)
