"""Changes a model's state in place, so that a call's cost follows what it touches.

What is overwritten goes to the frame's undo log first, from which `undo_call` puts it back if
the call fails.
"""

from __future__ import annotations

from ..base.dtypes import INT64
from ..loops import expressions as e
from ..loops.buffers import UNDO_LOG, Borrowed, header_word
from ..loops.builder import Builder
from ..loops.expressions import Size, Variable, as_term
from ..loops.indices import ceil, same, slope, substitute
from ..loops.nests import assign
from ..loops.statements import Allocate
from ..loops.tensors import AXES, Tensor, packed
from .context import Context
from .items import Item

_LEAST_BYTES = 2**12  # A smaller variable is copied faster than its writes are logged.


def take_state(n: Context, item: Item) -> None:
    """Let a variable of the state be changed in place, if it is large and keeps its shape."""
    if isinstance(item, Tensor) and isinstance(item.count, int) and item.is_packed():
        if item.count * item.dtype.itemsize >= _LEAST_BYTES:
            n.state[item.buffer] = item, n.variable(0)


def log_overwrite(n: Context, places: Tensor) -> None:
    """Call this before storing to `places`, whose term is a load."""
    if places.buffer not in n.state or same(places.count, 0):
        return
    whole, logged = n.state[places.buffer]
    if n.depth == 0 and isinstance(places.count, int):
        return _append(n, places)
    # A long loop would make the log as long. Once that holds all of the variable, it is enough.
    with n.when(logged < whole.count):
        n.set(logged, logged + places.count)
        with n.when(logged < whole.count):
            _append(n, places)
        with n.otherwise():
            _append(n, whole)
    return None


def _append(n: Builder, places: Tensor) -> None:
    """Add an entry: the address of each run of bytes, the runs, their number and their length."""
    index, itemsize = places.term.args[0], places.dtype.itemsize
    order = places.order if places.is_view else tuple(range(places.rank))
    outer, starts = list(order), dict[Variable, Size]()
    run: Size = 1
    while outer and (
        same(places.dims[outer[-1]], 1) or same((slope(index, AXES[outer[-1]]) or (0,))[0], run)
    ):
        run, starts[AXES[outer.pop()]] = run * places.dims[outer[-1]], 0
    first = n.let(e.address(places.buffer)) + substitute(index, starts) * itemsize
    addresses = Tensor(
        tuple(1 if x in starts else k for x, k in zip(AXES, places.dims)), as_term(first)
    )
    used = n.size(header_word("undo_words"))
    data = n.size(used + addresses.count)
    end = n.size(data + ceil(places.count * itemsize, 8))
    n.emit(Allocate(UNDO_LOG, (as_term(8), as_term(end + 2)), keeps=True))
    assign(n, packed(UNDO_LOG, INT64, addresses.dims, order, used), addresses)
    runs = Borrowed(n.let(e.address(UNDO_LOG, 8 * data)), depth=n.depth)
    assign(n, packed(runs, places.dtype, places.dims, order), places)
    n.store(e.load(UNDO_LOG, end, INT64), addresses.count)
    n.store(e.load(UNDO_LOG, end + 1, INT64), run * itemsize)
    n.store(header_word("undo_words"), end + 2)
