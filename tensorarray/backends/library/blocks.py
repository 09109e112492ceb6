"""Makes instances where there is no heap, each in one block that the caller gives."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import Record, define, fault
from ...kernels.instances import copy_instance
from ...kernels.native import Pointer, Words, address, load_pointer, store_pointer
from ...kernels.system import memset, set_local
from ...kernels.systems import BLOCK, BLOCK_HEAD
from .entering import enter, report
from .lifetime import create
from .records import MISUSED, NULL, OUT_OF_MEMORY, Library, Model

ALIGNMENT = 8
FIRST_FREE = BLOCK_HEAD + 8 * Record.words
SMALL_BLOCK = define("memory", "the block must have {0} bytes, but it has {1}")
BAD_BLOCK = define("misuse", "the block must be aligned to {0} bytes, and hold no other instance")


class Block(Pointer):
    """The part that `malloc` has still to hand out."""

    start: int
    stop: int


@Kernel
def create_in(library: Library, block: Block, count: int, result: Words) -> int:
    if not result:
        return MISUSED
    store_pointer(result, 0)
    if not block or address(block) % ALIGNMENT:
        return MISUSED
    if count < library.block_bytes:
        return OUT_OF_MEMORY
    memset(block, 0, library.block_bytes)
    block.start, block.stop = address(block) + FIRST_FREE, address(block) + library.block_bytes
    set_local(BLOCK, block)
    status = create(library, result)
    if not status:
        model = Model(load_pointer(result))
        model.block = address(block)
    return status


@Kernel
def clone_in(old: Model, block: Block, count: int, result: Words) -> int:
    if not enter(old):
        return MISUSED
    if not result or not block:
        return report(old, fault(NULL, 0, 0, 0, 0, 0))
    store_pointer(result, 0)
    needed = old.library.block_bytes
    if count < needed:
        return report(old, fault(SMALL_BLOCK, needed, count, 0, 0, 0))
    if abs(address(block) - old.block) < needed or create_in(old.library, block, count, result):
        return report(old, fault(BAD_BLOCK, ALIGNMENT, 0, 0, 0, 0))
    set_local(BLOCK, old.block)  # Which has no room left, and the copy needs none.
    new = Model(load_pointer(result))
    return report(old, copy_instance(new.instance, old.instance))
