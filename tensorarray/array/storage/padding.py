"""Ragged elements as one batch: their lengths, and a copy that is padded to one shape."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import zeros
from ...kernels.faults import NO_MEMORY, Shape, define, fault
from ...kernels.moves import move, parts_for
from ...kernels.native import Pointer, View, Words, address, inlined, load_byte, local
from ...kernels.strided import count_of
from ...kernels.system import free, malloc, memcpy, memset
from ...kernels.threads import run_parts
from .layout import HOLE, Handle
from .log import element
from .reading import SHAPELESS, SHAPELESS_HOLE
from .rules import BAD_RANK, MAX_RANK, element_shape, is_static

NO_LENGTH = define("shape", "element {0} is a scalar, which has no length")
UNLIKE_RANK = define(
    "shape", "element {0} is {second}, which has not the rank of {first}; reshape it"
)
TOO_LARGE = define(
    "shape", "element {0} is {second}, which does not fit in {first}. Give a larger shape, or None."
)
BAD_SIDE = 'pad: side must be "left" or "right"'
_CHUNK = 1024  # Bytes of the repeated pad value: few calls fill a gap, and it stays cached.


@inlined
def _checked(a: Handle, index: int) -> tuple[int, Shape]:
    """Return an element's address, or HOLE, or a fault if a hole has no shape."""
    at, shape = element(a, index)
    if at == HOLE:
        shape = element_shape(a.store.rules)
        if not is_static(shape):
            at = fault(SHAPELESS_HOLE, index, 0, 0, shape, 0)
    return at, shape


@Kernel
def measure(a: Handle, out: View, accumulates: int) -> int:
    """Fill an int64 vector with the first dims, or with their sums so far from 0 on."""
    total, items = 0, Words(out.data) + accumulates
    if accumulates:
        items[-1] = 0
    for index in range(a.size):
        at, shape = _checked(a, index)
        if at < 0 or shape.rank == 0:
            return at if at < 0 else fault(NO_LENGTH, index, 0, 0, 0, 0)
        total = total * accumulates + shape.dims[0]
        items[index] = total
    return 0


@Kernel
def padded_shape(a: Handle, wanted: Shape, result: Shape, known_rank: int) -> int:
    """Set the batch's shape. A dim of `wanted` that is free becomes the largest."""
    own, inner = element_shape(a.store.rules), Shape(result.dims)  # Its rank is the batch's size.
    if a.size and own.rank < 0 and element(a, 0)[0] != HOLE:
        own = element(a, 0)[1]
    rank = wanted.rank if wanted.rank >= 0 else own.rank
    rank = rank if rank >= 0 else known_rank
    if rank > MAX_RANK:
        return fault(BAD_RANK, rank, MAX_RANK, 0, 0, 0)
    if rank < 0:
        return _checked(a, 0)[0] if a.size else fault(SHAPELESS, 0, 0, 0, 0, 0)
    for axis in range(rank):
        is_declared = own.rank == rank and not a.size
        inner.dims[axis] = max(own.dims[axis], 0) if is_declared else 0
    for index in range(a.size):
        at, shape = _checked(a, index)
        if at < 0 or shape.rank != rank:
            like = wanted if wanted.rank >= 0 else own
            return at if at < 0 else fault(UNLIKE_RANK, index, 0, 0, like, shape)
        for axis in range(rank):
            if wanted.rank >= 0 and 0 <= wanted.dims[axis] < shape.dims[axis]:
                return fault(TOO_LARGE, index, 0, 0, wanted, shape)
            inner.dims[axis] = max(inner.dims[axis], shape.dims[axis])
    for axis in range(wanted.rank):
        inner.dims[axis] = wanted.dims[axis] if wanted.dims[axis] >= 0 else inner.dims[axis]
    result.rank, result.dims[0] = rank + 1, a.size
    return 0


class Job(Pointer):
    out: View
    sources: Words  # Each element's address, and that of its shape.
    pattern: int  # Null for zeros, or else `chunk` bytes of the value over and over.
    chunk: int
    is_left: int


@inlined
def _fill(job: Job, at: int, count: int) -> None:
    if not job.pattern:
        memset(at, 0, count)
        return
    while count > 0:
        move(at, job.pattern, min(job.chunk, count))
        at, count = at + job.chunk, count - job.chunk


@Kernel
def _pad_part(job: Job, part: int, parts: int) -> None:
    out = job.out
    rank, dims = out.rank - 1, out.dims + 1
    whole = count_of(rank, dims) * out.itemsize
    for index in range(out.dims[0] * part // parts, out.dims[0] * (part + 1) // parts):
        source, shape = job.sources[2 * index], Shape(job.sources[2 * index + 1])
        last = rank - 1  # The axes after it are whole, so each run spans them.
        while last > 0 and shape.dims[last] == dims[last]:
            last -= 1
        last = max(last, 0)
        run = count_of(rank - last, shape.dims + last) * out.itemsize
        pitch = count_of(rank - last, dims + last) * out.itemsize
        start = done = out.data + index * whole
        for number in range(count_of(last, shape.dims) if run else 0):
            at, stride, rest = start + (pitch - run) * job.is_left, pitch, number
            for axis in range(last - 1, -1, -1):
                rest, place = divmod(rest, shape.dims[axis])
                at += (place + (dims[axis] - shape.dims[axis]) * job.is_left) * stride
                stride *= dims[axis]
            _fill(job, done, at - done)
            move(at, source + number * run, run)
            done = at + run
        _fill(job, done, start + whole - done)


_pad_task = _pad_part.address


@Kernel
def pad(a: Handle, value: View, is_left: int, out: View) -> int:
    """Fill a packed `out`, which has the shape that `padded_shape` gave. `value` is a scalar."""
    total, itemsize = count_of(out.rank, out.dims) * out.itemsize, out.itemsize
    job, status = local(Job), 0
    job.out, job.is_left, job.chunk, job.pattern = out, is_left, 0, 0
    job.sources = Words(malloc(16 * a.size + _CHUNK + itemsize))
    if not job.sources:
        return fault(NO_MEMORY, a.size, 16, 0, 0, 0)
    for offset in range(itemsize):
        if load_byte(value.data + offset):
            job.pattern = address(job.sources + 2 * a.size)
    while job.pattern and job.chunk < _CHUNK:
        memcpy(job.pattern + job.chunk, value.data, itemsize)
        job.chunk += itemsize
    for index in range(a.size):
        at, shape = _checked(a, index)
        at = at or zeros(count_of(shape.rank, shape.dims) * itemsize)
        job.sources[2 * index], job.sources[2 * index + 1] = at, address(shape)
        status = min(status, at)
    if total and not status:
        run_parts(_pad_task(), job, min(parts_for(total), a.size))
    free(job.sources)
    return status
