"""A store whose rows are a file's. Python opens, writes and maps it, and these kernels ask it to.

Only an append by the newest array goes to the file. Any other change moves the array to memory.
"""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.buffers import release
from ...kernels.cpython import decref, from_integer
from ...kernels.faults import Shape, define, fault, set_shape
from ...kernels.native import (
    View,
    address,
    compare_and_swap,
    external,
    inlined,
    local,
    store_release,
)
from ...kernels.pieces import pack
from ...kernels.system import memcpy
from .layout import (
    BORROWED,
    NOBODY,
    RULES_BYTES,
    UNBOUNDED,
    File,
    Handle,
    Request,
    Store,
    adopt_store,
    allocate,
    borrow,
    given_up_at,
    is_writable,
    unwritable,
)
from .rules import BAD_SIZE, MAX_SIZE, READ_FILE, WRITTEN_FILE, Rules, admit, covers
from .writing import write_moved

RAGGED = define(
    "file shape",
    "the elements of a file have one shape, which is {first}, but the value is {second}. Pad it, "
    "or keep ragged elements as two files: of their rows, and of their lengths.",
)
NOT_IN_FILE = define(
    "file",
    "this array is no longer in its file, which only takes appends to the newest array. Another "
    "change, or an append to an older array or without append=True, gives an array in memory. "
    "To save this one, write TensorArray(file=new_path).extend(a).flush().",
)
RAISED = define("raised", "Python raised an error, which `failure.RAISED_ERRORS` holds")
_START, _GROW, _FLUSH, _CLOSE = Request.START, Request.GROW, Request.FLUSH, Request.CLOSE

_take_gil, _leave_gil = external("PyGILState_Ensure"), external("PyGILState_Release")
_call, _set_item = external("PyObject_Vectorcall"), external("PyList_SetItem")
_fetch, _normalize = external("PyErr_Fetch"), external("PyErr_NormalizeException")


@Kernel
def ask(file: File, request: int, store: int, count: int) -> int:
    """Call the file's Python object. Whatever it raises becomes a fault, Ctrl-C included."""
    state, words, status = _take_gil(), local(3), 0
    words[0], words[1], words[2] = from_integer(request), from_integer(store), from_integer(count)
    result = _call(file.owner, words, 3, 0) if words[0] and words[1] and words[2] else 0
    for position in range(3):
        decref(words[position])
    decref(result)
    if not result:
        _fetch(words, words + 1, words + 2)
        _normalize(words, words + 1, words + 2)
        decref(words[0])
        decref(words[2])
        status = fault(RAISED, 0, 0, 0, 0, 0)
        _set_item(file.errors, -1 - status, words[1])
    _leave_gil(state)
    return status


@inlined
def _new_store(rules: Rules, itemsize: int, rows: int, file: File, data: int, lender: int) -> int:
    result = allocate(rules, itemsize, rows, BORROWED, -1, 0)
    if result > 0:
        new = Store(result)
        borrow(new, data, lender)
        new.prefix = new.claimed[0] = rows
        new.file, new.rules.origin = file, WRITTEN_FILE if file.is_open else READ_FILE
    return result


@Kernel
def _start(a: Handle, value: View) -> int:
    """The first element fixes the rows' shape and the file's header, so it needs a new store."""
    file, rules = a.store.file, local(Rules)
    memcpy(rules, a.store.rules, RULES_BYTES)
    result = admit(rules, value.rank, value.dims, -1)
    result = result or _new_store(rules, value.itemsize, 0, file, 0, a.store.lender)
    if result < 0:
        return result
    new = Store(result)
    if not compare_and_swap(file.store, 0, result):
        release(new.meminfo)
        return write_moved(a, 0, value, 0, 0)
    status = ask(file, _START, result, 0) or ask(file, _GROW, result, 0)
    if status:
        release(new.meminfo)
        return status
    pack(new.data, value)
    new.prefix = new.claimed[0] = a.size = 1
    adopt_store(a, new)
    return 0


@inlined
def _is_whole(a: Handle) -> bool:
    """Whether it is all that its store had at its version, and nothing more."""
    return a.start == 0 and a.size == a.version and a.store.file.is_open != 0


@Kernel
def _claim(a: Handle) -> int:
    """Take the right to append, and with it the rows that were given up. Give 1 or 0."""
    store, rows = a.store, a.version
    if compare_and_swap(store.claimed, rows, NOBODY):
        return 1
    if store.file.flushed > rows or not compare_and_swap(store.claimed, given_up_at(rows), NOBODY):
        return 0
    # Compiled code may hold an older `slots`, so only an append here may hand back a version.
    store.prefix = rows
    if store.file.sealed > rows:
        store.slots = rows  # Those pages are the file's, and no longer writable.
    return 1


@Kernel
def write(a: Handle, index: int, value: View) -> int:
    store, file = a.store, a.store.file
    if index != a.size or not _is_whole(a) or not is_writable(a, index):
        return write_moved(a, index, value, 0, 0) if is_writable(a, index) else unwritable(a, index)
    if file.is_open < 0 and index == store.prefix:
        return ask(file, _GROW, address(store), index)  # Which says why it is closed.
    if not store.itemsize:
        return write_moved(a, 0, value, 0, 0) if file.flushed else _start(a, value)
    if not covers(store.rules.seen, value.rank, value.dims):
        shape = local(Shape)
        set_shape(shape, value.rank, value.dims)
        return fault(RAGGED, 0, 0, 0, store.rules.seen, shape)
    if file.is_open < 0 or not _claim(a):
        return write_moved(a, index, value, 0, 0)
    status = ask(file, _GROW, address(store), index) if index >= store.slots else 0
    if not status:
        pack(store.data + index * store.row, value)
        store.prefix = a.version = a.size = index + 1
    store_release(store.claimed, given_up_at(index) if status else a.version)
    return status


_ask, _write = ask.address, write.address


@Kernel
def attach(a: Handle, file: File, lender: int, rows: View) -> int:
    """Make `a`, which is empty, the array of a file. `rows` are those that it has, or null."""
    rules, count, status = local(Rules), rows.dims[0] if rows else 0, 0
    memcpy(rules, a.store.rules, RULES_BYTES)
    if count > MAX_SIZE:
        return fault(BAD_SIZE, count, MAX_SIZE, 0, 0, 0)
    if rows:
        status = admit(rules, rows.rank - 1, rows.dims + 1, -1)
    itemsize, data = (rows.itemsize, rows.data) if rows else (0, 0)
    result = status or _new_store(rules, itemsize, count, file, data, lender)
    if result > 0:
        file.ask, file.write, file.store[0] = _ask(), _write(), result if rows else 0
        if not rows:
            Store(result).data = result  # An empty view needs an address too.
        adopt_store(a, Store(result))
        a.size, a.limit = count, UNBOUNDED
    return min(result, 0)


@Kernel
def give_up(a: Handle, later: Handle) -> int:
    """Let `a` append again, after a change that got as far as `later` and then failed."""
    if address(a.store) == address(later.store) and bool(a.store.file) and _is_whole(a):
        compare_and_swap(a.store.claimed, later.version, given_up_at(a.version))
    return 0


@Kernel
def flush(a: Handle) -> int:
    store, file = a.store, a.store.file
    if not file or a.start or a.size != a.version:
        return fault(NOT_IN_FILE, 0, 0, 0, 0, 0) if store.rules.origin else 0
    if file.is_open > 0 and store.claimed[0] == given_up_at(a.version) and _claim(a):
        store_release(store.claimed, given_up_at(a.version))
    return ask(file, _FLUSH, address(store), a.size)


@Kernel
def close(a: Handle) -> int:
    if a.store.file:
        return ask(a.store.file, _CLOSE, 0, 0)
    return fault(NOT_IN_FILE, 0, 0, 0, 0, 0) if a.store.rules.origin == WRITTEN_FILE else 0
