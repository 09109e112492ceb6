"""How each function of an exported library begins and ends: with the lock, and a message."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import record_of
from ...kernels.frames import FIRST_FAULT, Frame
from ...kernels.instances import undo_call
from ...kernels.machine import is_bare
from ...kernels.native import (
    Words,
    address,
    compare_and_swap,
    load_acquire,
    store_release,
    wrapping_add,
)
from ...kernels.system import memset, set_local
from ...kernels.systems import BLOCK
from .heap import CLASSES
from .messages import write_message
from .records import Library, Message, Model, shared_by


@Kernel
def report(model: Model, status: int) -> int:
    """Write the message, unlock the model, and return the status as the header numbers it."""
    if status > 0:
        message = Message(shared_by(model).variant.messages[status - FIRST_FAULT])
        write_message(model.message, message.template, model.frame.numbers, 0, 0)
        status = message.status
    elif status < 0:
        record, messages = record_of(status), model.library.messages
        while messages[1] and Message(messages[0]).code != record.code:
            messages = messages + 1
        message = Message(messages[0])
        write_message(model.message, message.template, record.numbers, record.first, record.second)
        status = message.status
    else:
        model.message[0] = 0
    store_release(model.instance.lock, 0)
    return status


@Kernel
def enter(model: Model) -> int:
    """Lock the model, and return whether that worked. The lock says which process holds it."""
    if not model:
        return 0
    process, instance = model.library.process, model.instance
    holder, own = load_acquire(instance.lock), process.forks + 1
    if holder == own or not compare_and_swap(instance.lock, holder, own):
        return 0
    if is_bare():
        set_local(BLOCK, model.block)
        return 1
    if holder:  # A fork cut a call short. What that was changing cannot even be freed.
        undo_call(instance)
        model.frame, model.next_outputs, model.outputs = Frame(0), Words(0), Words(0)
        memset(model.heap, 0, 8 * CLASSES)
    if model.forks != process.forks and not model.is_seeded:
        instance.generator[0] = wrapping_add(instance.generator[0], process.salt)
    model.forks = process.forks
    return 1


@Kernel
def error(library: Library, model: Model) -> int:
    return address(model.message) if model else library.no_instance
