"""Which sizes, indices and element shapes an array accepts."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import Shape, define, fault, set_shape
from ...kernels.native import Pointer, Words, inline, inlined, local

MAX_RANK = 32  # Each store holds two shapes of this rank, so NumPy's 64 would cost all arrays.
MAX_SIZE = 2**31 - 1  # As in TensorFlow.
INFER_NOTHING, INFER_SHAPE, INFER_TRAILING = 0, 1, 2  # What the first write fixes.
READ_FILE, WRITTEN_FILE = 1, 2

BAD_SIZE = define("range", "a size must be from 0 to {1:,}, but it is {0:,}")
BAD_MAXLEN = define("range", "maxlen must be from the size, {0:,}, to {1:,}")
BAD_INDEX = define("range", "index {0} is out of range for an array of size {1}")
PAST_FIXED_SIZE = define(
    "range",
    "index {0} is out of range for an array of fixed size {1}. "
    "Give it a larger size, or create it with dynamic_size=True.",
)
PAST_LIMIT = define("range", "index {0:,} is past the limit of {1:,} elements")
BAD_RANK = define("shape", "an element may have up to {1} dimensions, but this has {0}")
BAD_DIM = define("shape", "a dim of element_shape must be a size, None or -1, but it is {0}")
HUGE_SHAPE = define("memory", "no memory can hold an element of shape {first}")
NOT_AS_DECLARED = define(
    "shape",
    "the declared element shape is {first}, but the value is {second}. "
    "Reshape the value, or declare None for each dim that may differ.",
)
NOT_AS_FIRST = define(
    "shape",
    "the first write fixed the element shape as {first}, but the value is {second}. "
    "Reshape the value, or create the array with infer_shape=False or a None in element_shape.",
)


class Rules(Pointer):
    inference: int
    inferred: int  # Whether `allowed` came from a write.
    written: int  # Whether `seen` is set.
    origin: int  # The kind of file that it is in or has left, or 0. Only then has `flush` no work.
    allowed: Shape = inline(1 + MAX_RANK)
    seen: Shape = inline(1 + MAX_RANK)  # The most exact shape true of all that was written.


@inlined
def default_rules(rules: Rules) -> None:
    rules.inference = INFER_SHAPE
    rules.inferred = rules.written = rules.origin = 0
    rules.allowed.rank = rules.seen.rank = -1


@inlined
def element_shape(rules: Rules) -> Shape:
    return rules.seen if rules.written else rules.allowed


@inlined
def covers(general: Shape, rank: int, dims: Words) -> bool:
    if general.rank != rank:
        return general.rank < 0
    fits = True
    for axis in range(rank):
        fits &= (general.dims[axis] < 0) | (general.dims[axis] == dims[axis])
    return fits


@inlined
def is_static(shape: Shape) -> bool:
    static = shape.rank >= 0
    for axis in range(shape.rank):
        static &= shape.dims[axis] >= 0
    return static


@Kernel
def admit(rules: Rules, rank: int, dims: Words, cut_axis: int) -> int:
    """Note in `rules` that an element of this shape is written. `cut_axis` is split's, or -1."""
    if rank > MAX_RANK:
        return fault(BAD_RANK, rank, MAX_RANK, 0, 0, 0)
    allowed, seen = rules.allowed, rules.seen
    if allowed.rank < 0 and rules.inference != INFER_NOTHING:
        set_shape(allowed, rank, dims)
        rules.inferred = 1
        if rules.inference == INFER_TRAILING and rank:
            allowed.dims[0] = -1
    if rules.inferred and 0 <= cut_axis < allowed.rank:
        allowed.dims[cut_axis] = -1
    if not covers(allowed, rank, dims):
        given = local(Shape)
        set_shape(given, rank, dims)
        return fault(NOT_AS_FIRST if rules.inferred else NOT_AS_DECLARED, 0, 0, 0, allowed, given)
    if not rules.written:
        set_shape(seen, rank, dims)
        rules.written = 1
    if seen.rank != rank:
        seen.rank = -1
    for axis in range(seen.rank):
        if seen.dims[axis] != dims[axis]:
            seen.dims[axis] = -1
    return 0
