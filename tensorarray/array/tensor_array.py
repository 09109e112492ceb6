"""The tensor array as Python sees it. The rules are in `storage`, which `@njit` code shares."""

from __future__ import annotations

import functools
import math
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from ctypes import addressof
from typing import Any, ClassVar, Generic, SupportsIndex, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from ..base.dtypes import OBJECT, as_array, as_dims, as_dtype, as_integer, as_integers
from ..base.errors import (
    DroppedWriteWarning,
    DTypeError,
    OutOfRangeError,
    ShapeError,
    TensorArrayError,
)
from ..base.shape import format_shape
from ..kernels.cpython import Entry, builtin_method, layout_is_known
from ..kernels.internals import MemInfo, new_meminfo
from .block import Block, ShapeWords, shape_at, shape_words
from .dispatching import as_without_dispatch
from .dropping import when_dropped
from .elements import UNDECLARED, Elements, Nestable, elements_of
from .files import writer_of
from .handle import HANDLE, Handled, check_name, encode, encode_batches
from .hints import ArrayKey, Item_co, Options, TensorKey
from .indexing import index_stacked
from .opening import FilePath, create_file
from .pickling import restore, snapshot
from .records import field_of
from .results import allocate, checked_out, copy_to_out
from .searching import holds
from .storage import batches, cutting, fields, filing, objects, padding, reading, writing
from .storage.failure import error_for
from .storage.layout import BAD_WINDOW, FIXED, UNBOUNDED
from .storage.objects import DROPPED
from .storage.padding import BAD_SIDE
from .storage.reading import COPY_ADVICE, UNSHARED
from .storage.rules import INFER_NOTHING, INFER_SHAPE

_write, _insert, _resize = Entry(writing.write), Entry(writing.insert), Entry(writing.resize)
_erase, _cut, _scatter = Entry(writing.erase), Entry(cutting.cut), Entry(batches.scatter)
_extend, _slice, _select = Entry(batches.extend), Entry(batches.slice_), Entry(batches.select)
_locate, _collect = Entry(reading.locate), Entry(reading.collect)
_describe_join = Entry(reading.describe_join)
_is_hole, _list_written = Entry(reading.is_hole), Entry(reading.list_written)
_measure, _pad = Entry(padding.measure), Entry(padding.pad)
_padded_shape, _after_writing = Entry(padding.padded_shape), Entry(objects.after_writing)
_field, _first_of_rows = Entry(fields.field), Entry(reading.first_of_rows)
_flush, _close, _give_up = Entry(filing.flush), Entry(filing.close), Entry(filing.give_up)

NOTHING_TO_POP, NO_STEP = "pop: the array is empty", "a slice's step must not be 0"
PLAIN_INDEX = "an index that is not a slice, a list or a mask"
KEEP_THE_RESULT = "a write does not change an array: keep the result, as in `a = a.write(i, x)`."
NO_RANK = (
    "the elements have no one rank: nothing is written yet, or their ranks differ. "
    "Write to the array first, or declare element_shape."
)
_SEARCHED_BYTES = 2**18  # At a time, so that `in` takes little memory and can stop early.
# A converted model may drop a write on purpose.
warn_of_dropped_writes = ContextVar("warn_of_dropped_writes", default=True)


class UnknownRankError(ShapeError, AttributeError):
    """An array has no `shape` yet, and `hasattr` says so."""


class TensorArray(Handled, Generic[Item_co]):
    """A list of tensors that infers their dtype and shape, and stacks them without a copy.

    >>> squares = TensorArray()
    >>> for i in range(3):
    ...     squares = squares.append([i, i * i])
    >>> squares
    TensorArray<int64[2]>(size=3)
    >>> squares.stack().tolist()
    [[0, 0], [1, 1], [2, 4]]

    An array is a value: each change returns a new array and leaves the old one as it was. Without
    a `size` it starts empty and grows. With `maxlen` it is a sliding window, which drops its oldest
    element to make room. With `file`, the path of a new `.npy` file, appends go to that file. The
    other arguments are those of `tf.TensorArray`. Reading never clears a slot, so
    `clear_after_read` has no effect, and nor have the names or the colocation.
    """

    __slots__ = ("__weakref__",)
    _numba_type_: ClassVar[property]  # Set as numba is imported.

    @overload
    def __init__(
        self,
        dtype: type[Item_co] | np.dtype[Item_co],
        size: SupportsIndex | None = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        **options: Unpack[Options],
    ) -> None: ...

    @overload
    def __init__(
        self,
        dtype: object = None,
        size: SupportsIndex | None = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        **options: Unpack[Options],
    ) -> None: ...

    def __init__(
        self,
        dtype: Any = None,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
        tensor_array_name: str | None = None,
        colocate_with_first_write_call: bool = True,
        handle: None = None,
        flow: None = None,
        maxlen: int | np.integer[Any] | None = None,
        file: FilePath | None = None,
    ) -> None:
        check_name("TensorArray", name)
        if handle is not None or flow is not None:
            raise DTypeError(
                "TensorArray: handle and flow must be None, since only TensorFlow can read them. "
                "To take over a tf.TensorArray's elements, write unstack(other.stack())."
            )
        elements = UNDECLARED
        if dtype is not None:
            is_bytes = getattr(dtype, "name", dtype) == "string"  # TensorFlow's strings are bytes.
            elements = elements_of(as_dtype(dtype), bytes if is_bytes else None)
        grows = size is None or maxlen is not None if dynamic_size is None else dynamic_size
        limit = UNBOUNDED if grows else FIXED
        if maxlen is not None:
            if not grows:
                raise OutOfRangeError(BAD_WINDOW)
            limit = as_integer(maxlen, "maxlen")
            limit -= limit < 0  # Not to be taken for FIXED.
        inference = INFER_SHAPE if infer_shape else INFER_NOTHING
        count = 0 if size is None else as_integer(size, "size")
        self._create(elements, count, limit, inference, as_dims(element_shape))
        if file is not None:
            create_file(self, file)
        _use_builtin_methods()

    @property
    def dtype(self) -> np.dtype[Item_co] | None:
        """The elements' dtype, or None until it is declared or written."""
        return self._block.elements.dtype

    @property
    def element_shape(self) -> tuple[int | None, ...] | None:
        """The most exact shape true of all that was written, else the declared one.

        A free dim is None, and so is the whole shape if its rank is unknown.
        """
        dims = self._block.element_dims
        return dims and tuple(None if dim < 0 else dim for dim in dims)

    @property
    def shape(self) -> tuple[int, *tuple[int | None, ...]]:
        """The size and then `element_shape`, which is the shape of `stack()`. A free dim is None.

        As `stack` does, it raises `ShapeError` if the rank is unknown.
        """
        if (dims := self.element_shape) is None:
            raise UnknownRankError(NO_RANK)
        return (self._size, *dims)

    @property
    def ndim(self) -> int:
        """The length of `shape`."""
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that `stack()` takes, or if the array is ragged those of all its elements."""
        elements = self._block.elements
        dtype = elements.stored if elements.dtype is None else elements.dtype
        return self._count() * dtype.itemsize

    @property
    def dynamic_size(self) -> bool:
        """Whether a write past the end grows the array."""
        return bool(self._limit != FIXED)

    @property
    def maxlen(self) -> int | None:
        """A sliding window's length, or None."""
        return None if self._limit in (FIXED, UNBOUNDED) else self._limit

    def size(self, name: str | None = None) -> int:
        """Return the number of slots, written or not."""
        check_name("size", name)
        return self._size

    def close(self, name: str | None = None) -> None:
        """Save and release the array's file, if it has one. The array can still be read.

        Memory is freed with the last array or view, and a file is closed then too.
        """
        check_name("close", name)
        _kept = self._block
        self._check("close", _close)

    def flush(self) -> None:
        """Make the array's file hold this array, whatever then happens to the process or the power.

        An array that never had a file has nothing to do. One that has left its file, by a change
        other than an append, raises `FileError`.
        """
        _kept = self._held()
        self._warn("flush", 3)
        self._check("flush", _flush)

    def identity(self, name: str | None = None) -> TensorArray[Item_co]:
        """Return another handle to the same contents."""
        check_name("identity", name)
        return self._copy_to(blank())

    def write(
        self, index: SupportsIndex, value: Any, name: str | None = None
    ) -> TensorArray[Item_co]:
        """Return an array with a copy of `value` in slot `index`.

        >>> TensorArray(size=2).write(1, 7).stack().tolist()
        [0, 7]

        A wrong index, shape or dtype raises `OutOfRangeError`, `ShapeError` or `DTypeError`.
        """
        check_name("write", name)
        return self._put("write", _write, as_integer(index, "write: index"), value)

    def append(self, value: Any, name: str | None = None) -> TensorArray[Item_co]:
        """Return `write(size(), value)`. A dict is one element, a record.

        >>> TensorArray().append({"obs": [1, 2], "reward": 0.5}).stack()["obs"].tolist()
        [[1, 2]]
        """
        check_name("append", name)
        return self._put("write", _write, self._size, value)

    def extend(self, values: Any, name: str | None = None) -> TensorArray[Item_co]:
        """Return an array with each element of an array, a tensor or a sequence appended.

        >>> TensorArray(maxlen=3).extend(range(5)).stack().tolist()
        [2, 3, 4]

        A dict of batches is as many records as each batch has rows.
        """
        check_name("extend", name)
        own = self._block.elements
        if isinstance(values, Mapping):
            values = encode_batches(own, values)
        if isinstance(values, str | bytes) or not np.iterable(values):
            kind = type(values).__name__
            raise DTypeError(f"extend: expected a sequence of elements, but got a {kind}")
        if not isinstance(values, TensorArray) and _is_tensor(values, own):
            values = cut("extend", None, encode("extend", own, values)[1], 0, None, True)
        given = values._block.elements if isinstance(values, TensorArray) else None
        if type(given) is Elements and (own.dtype is None or _is_same(own.dtype, given.dtype)):
            elements = given if own.dtype is None and given is not UNDECLARED else own
            size = elements.stored.itemsize
            return self._change("extend", _extend, elements, id(values) + HANDLE, size)
        result = self.identity()
        try:
            for value in values:
                result = result.append(value)
        except BaseException:
            _give_up.call(id(self) + HANDLE, id(result) + HANDLE)
            del result  # The traceback would keep it, and with it a new file's first rows.
            raise
        return self._wrote(result)

    def insert(
        self, index: SupportsIndex, value: Any, name: str | None = None
    ) -> TensorArray[Item_co]:
        """Return an array with `value` before slot `index`. Except at the end, this copies."""
        check_name("insert", name)
        return self._put("insert", _insert, as_integer(index, "insert: index"), value)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray[Item_co]:
        """Return an array with row k of `value` in slot `indices[k]`; the last repeat wins.

        >>> TensorArray().scatter([2, 0], [5, 6]).stack().tolist()
        [6, 0, 5]

        A window drops its oldest elements after all the rows are written.
        """
        check_name("scatter", name)
        slots = as_integers(indices, "scatter: indices")
        elements, rows = encode("scatter", self._block.elements, value)
        return self._change("scatter", _scatter, elements, slots, rows)

    def unstack(self, value: Any, name: str | None = None) -> TensorArray[Item_co]:
        """Return an array whose contents are the rows of `value`, copied."""
        check_name("unstack", name)
        return cut("unstack", self, value, 0, None, False)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray[Item_co]:
        """Return an array whose contents are runs of `lengths` rows of `value`, copied."""
        check_name("split", name)
        return cut("split", self, value, 0, as_integers(lengths, "split: lengths"), False)

    def erase(self, index: SupportsIndex, name: str | None = None) -> TensorArray[Item_co]:
        """Return an array without slot `index`. Except at either end, this copies."""
        check_name("erase", name)
        return self._change("erase", _erase, None, as_integer(index, "erase: index"))

    def resize(self, size: SupportsIndex, name: str | None = None) -> TensorArray[Item_co]:
        """Return an array cut to `size` slots, or lengthened with holes."""
        check_name("resize", name)
        return self._change("resize", _resize, None, as_integer(size, "resize: size"))

    def pop(self, name: str | None = None) -> tuple[TensorArray[Item_co], NDArray[Item_co]]:
        """Return the array without its last element, and a copy of that element."""
        check_name("pop", name)
        if not self._size:
            raise self._hinted(OutOfRangeError(NOTHING_TO_POP))
        element = self.read(self._size - 1)
        if isinstance(element, np.ndarray | np.void):  # A view would keep the slot from reuse.
            element = element.copy()
        return self._wrote(self._apply("pop", _resize, None, self._size - 1), 2), element

    def read(self, index: SupportsIndex, name: str | None = None) -> NDArray[Item_co]:
        """Return an element as a read-only view, or as a NumPy scalar if its rank is 0.

        A slot never written reads as zeros, or raises `ShapeError` if its shape is unknown.
        """
        check_name("read", name)
        block, shape = self._block, ShapeWords()
        at = _locate.call(id(self) + HANDLE, as_integer(index, "read: index"), addressof(shape))
        if at < 0:
            raise self._hinted(error_for("read", at))
        self._warn("read", 3)
        if at == UNSHARED:
            stored = allocate(np.zeros, shape_at(shape), block.elements.stored)
        else:
            stored = block.view(at, shape_at(shape))
        element = block.elements.decode(stored)
        return element if element.ndim else element[()]

    def gather(self, indices: Any, name: str | None = None) -> NDArray[Item_co]:
        """Return a copy of the elements at `indices`, stacked along a new first axis.

        >>> TensorArray().unstack([[1, 2], [3, 4], [5, 6]]).gather([2, 0]).tolist()
        [[5, 6], [1, 2]]
        """
        check_name("gather", name)
        return self._join("gather", as_integers(indices, "gather: indices"), 0, True, None, True)

    def stack(
        self, axis: int = 0, *, out: Any = None, copy: bool | None = None, name: str | None = None
    ) -> NDArray[Item_co]:
        """Return the elements joined along a new axis.

        With axis 0 and each slot written, the result is as a rule a read-only view. `copy=True`
        gives a writable result, and `copy=False` raises `ShapeError` where a copy is needed.
        """
        check_name("stack", name)
        return self._join("stack", None, axis, True, out, copy)

    def concat(
        self, axis: int = 0, *, out: Any = None, copy: bool | None = None, name: str | None = None
    ) -> NDArray[Item_co]:
        """Return the elements joined along one of their own axes. It copies as `stack` does.

        >>> TensorArray(element_shape=[None]).append([1, 2]).append([3]).concat().tolist()
        [1, 2, 3]
        """
        check_name("concat", name)
        return self._join("concat", None, axis, False, out, copy)

    def get_data(self) -> NDArray[Item_co]:
        """Return the plain ndarray behind this array: its elements, stacked."""
        return self._join("get_data", None, 0, True, None, None)

    def lengths(self) -> NDArray[np.int64]:
        """Return each element's first dim, as int64."""
        return self._measured("lengths", 0)

    def offsets(self) -> NDArray[np.int64]:
        """Return where each element starts in `concat()`, and then where the last one ends."""
        return self._measured("offsets", 1)

    def pad(self, value: Any = 0, *, shape: Any = None, side: str = "right") -> NDArray[Item_co]:
        """Return the elements stacked, each filled out with `value` to the largest, or to `shape`.

        >>> TensorArray(element_shape=[None]).append([1, 2]).append([3]).pad(-1).tolist()
        [[1, 2], [3, -1]]

        `shape` is one element's, in which None is the largest. `side` is "right" or "left".
        """
        if side not in ("left", "right"):
            raise ShapeError(f"{BAD_SIDE}, but it is {side!r}")
        block, wanted, dims = self._block, shape_words(as_dims(shape)), ShapeWords()
        elements, filler = block.elements, np.zeros((), block.elements.stored)
        if type(value) is not int or value:
            elements, filler = encode("pad", elements, value)
        if filler.ndim:
            raise ShapeError("pad: value must be a scalar, but its shape is {}", filler.shape)
        self._check("pad", _padded_shape, addressof(wanted), addressof(dims), -1)
        out = allocate(np.empty, shape_at(dims), elements.stored)
        self._check("pad", _pad, filler, side == "left", out)
        self._warn("pad", 3)
        return elements.decode(out)

    def to_arrow(self) -> Any:
        """Return the elements as a pyarrow array: of fixed-shape tensors, or if ragged of lists."""
        from .arrow import to_column

        self._warn("to_arrow", 3)
        return to_column(self)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[NDArray[Item_co]]:
        self._warn("iteration", 3)
        rows = self._stack_in_place()
        return map(self.identity().read, range(self._size)) if rows is None else iter(rows)

    def __contains__(self, value: object) -> bool:
        self._warn("in", 3)
        return any(holds(rows, value) for rows in self.identity()._batches())

    @overload
    def __getitem__(self, index: TensorKey) -> NDArray[Item_co]: ...

    @overload
    def __getitem__(self, index: ArrayKey | TensorArray) -> TensorArray[Item_co]: ...

    @overload
    def __getitem__(self, index: str) -> TensorArray: ...

    def __getitem__(self, index: Any) -> Any:
        """Return an element, or for a slice, indices or a mask a growing array of elements.

        A tuple, None or `...` gives what NumPy gives on `stack()`. A name gives that field of each
        record, as an array that shares their memory.
        """
        if isinstance(index, str):
            return self._field(index)
        if isinstance(index, tuple) or index is None or index is ...:
            self._warn("a[i, j]", 3)
            unmarked = self.identity() if self._marks & DROPPED else self
            return index_stacked(unmarked, index if isinstance(index, tuple) else (index,))
        if isinstance(index, slice):
            parts = (index.start, index.stop, index.step)
            ends = [None if x is None else as_integer(x, "each part of a slice") for x in parts]
            if ends[2] == 0:
                raise ShapeError(NO_STEP)
            picks = range(self._size)[slice(*ends)]
            return self._apply("a[i:j]", _slice, None, picks.start, len(picks), picks.step)
        if isinstance(index, list | range) or len(getattr(index, "shape", ())):
            key = as_array(index)
            if (is_mask := key.dtype == bool) and key.ndim > 1:
                return self[key,]
            key = np.ascontiguousarray(key) if is_mask else as_integers(key, "a[indices]: indices")
            return self._apply("a[indices]", _select, None, key)
        index = as_integer(index, PLAIN_INDEX)
        return self.read(index + self._size if -self._size <= index < 0 else index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Item_co]:
        return np.asarray(self.stack(copy=copy), dtype, copy=False if copy is False else None)

    def __array_function__(
        self,
        function: Callable[..., Any],
        kinds: Collection[type],
        args: tuple[Any, ...],
        options: Mapping[str, Any],
    ) -> Any:
        axis = args[1] if len(args) > 1 else options.get("axis")
        if function is np.size and axis is None:
            return self._count()
        return as_without_dispatch(TensorArray, function, kinds, args, options)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        # Consumers ignore the read-only flag, so sharing has to be asked for.
        try:
            stacked: np.ndarray = self.stack(copy=copy is not False)
            return stacked.__dlpack__(**options)
        except ShapeError as error:
            raise BufferError(str(error)) from error

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.

    def __copy__(self) -> TensorArray[Item_co]:
        return self.identity()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (snapshot(self),)

    def __repr__(self) -> str:
        dtype = "?" if self.dtype is None else self.dtype
        return f"TensorArray<{dtype}{format_shape(self.element_shape)}>(size={self._size})"

    def _is_hole(self, index: int) -> bool:
        _kept = self._block
        return bool(_is_hole.call(id(self) + HANDLE, int(index)))

    def _element(self, index: int) -> np.ndarray:
        """As `read`, but an ndarray of the array's dtype even at rank 0."""
        element = self.read(index)
        return element if type(element) is np.ndarray else self.gather([index])[0, ...]

    def _field(self, name: str) -> TensorArray:
        dtype, offset = field_of(self.dtype, name)
        elements, dims = elements_of(dtype.base), self._block.element_dims
        is_single = dims == () or not self._block.rule("written")
        self._warn("a[name]", 4)
        if is_single and not dims and type(elements) is Elements and dtype.isnative:
            shape, size = shape_words(np.array(dtype.shape)), dtype.base.itemsize
            return self._apply("a[name]", _field, elements, offset, size, addressof(shape))
        # Strings, and the fields of an element of several records, are no run of bytes.
        if dims is not None and -1 not in dims:
            records: np.ndarray = self.identity().stack()
            return cut("a[name]", None, records[name], 0, None, False)
        shape = None if dims is None else (*dims, *dtype.shape)
        parts = TensorArray(dtype.base, len(self), True, infer_shape=False, element_shape=shape)
        for slot in self._written_slots().tolist():
            parts = parts.write(slot, self._element(slot)[name])
        return parts

    def _stack_in_place(self) -> np.ndarray | None:
        """Return `stack()` if that copies nothing."""
        block, shape = self._held(), ShapeWords()
        if block.plain is not None and block.has_rows:
            at = _describe_join.call(id(self) + HANDLE, None, 0, True, addressof(shape), -1)
            if 0 <= at != UNSHARED:
                return block.view(at, shape_at(shape))
            if at > 0 and (first := _first_of_rows.call(id(self) + HANDLE)):
                return block.rows(first, shape_at(shape))
        return None

    def _count(self) -> int:
        """Return how many items the elements hold. A hole of an unknown shape has none."""
        dims = self._block.element_dims
        if dims is not None and -1 not in dims:
            return self._size * math.prod(dims)
        slots = self._written_slots()
        if dims is not None and -1 not in dims[1:] and len(slots) == self._size:
            return int(self.identity().offsets()[-1]) * math.prod(dims[1:])
        return sum(element.size for element in map(self.identity()._element, slots.tolist()))

    def _batches(self) -> Iterator[np.ndarray]:
        """Yield the elements that can be read, stacked a few at a time."""
        dims = self._block.element_dims
        if dims is None or -1 in dims:
            yield from (self._element(slot)[None] for slot in self._written_slots().tolist())
            return
        step = _SEARCHED_BYTES * self._size // max(self.nbytes, 1) + 1
        yield from (self[start : start + step].stack() for start in range(0, self._size, step))

    def _put(self, operation: str, kernel: Entry, index: int, value: Any) -> TensorArray:
        if isinstance(value, Nestable):
            value, nested = np.empty((), OBJECT), value
            value[()] = nested
        elements, stored = encode(operation, self._block.elements, value)
        return self._change(operation, kernel, elements, index, stored)

    def _apply(
        self, operation: str, kernel: Entry, elements: Elements | None, *arguments: Any
    ) -> TensorArray:
        """Return what a kernel makes of a copy of this handle."""
        new = self._copy_to(blank())
        if elements and (file := new._block.empty_file):
            writer_of(file).expect(elements.stored if elements.dtype is None else elements.dtype)
        status = kernel.call(id(new) + HANDLE, *arguments)
        return new._finish(status, operation, elements or new._block.elements)

    def _change(self, *arguments: Any) -> TensorArray:
        return self._wrote(self._apply(*arguments))

    def _wrote(self, new: TensorArray, own_frames: int = 1) -> TensorArray:
        """Note a change. The calls between `own_frames` and the user must just return it."""
        may_be_dropped = layout_is_known() and _after_writing.call(id(self), own_frames)
        pool = new._block.elements.pool
        new = new._detached() if pool and pool.count > pool.limit else new
        return self._watched(new) if may_be_dropped else new

    def _watched(self, new: TensorArray) -> TensorArray:
        """Mark this array if the running statement does drop `new`."""
        own = weakref.ref(self)  # A strong one would keep its store from being reused.

        def mark() -> None:
            if (old := own()) is not None:
                old._marks |= DROPPED

        new._watch = when_dropped(new, mark)
        return new

    def _check(self, operation: str, kernel: Entry, *arguments: Any) -> int:
        """Run a kernel that only reads. The caller holds the block."""
        result = kernel.call(id(self) + HANDLE, *arguments)
        if result < 0:
            raise self._hinted(error_for(operation, result))
        return result

    def _measured(self, operation: str, accumulates: int) -> np.ndarray:
        _kept, out = self._block, np.empty(self._size + accumulates, np.int64)
        self._check(operation, _measure, out, accumulates)
        self._warn(operation, 4)
        return out

    def _join(
        self, operation: str, indices: Any, axis: Any, stacking: bool, out: Any, copy: bool | None
    ) -> np.ndarray:
        block, shape = self._held(), ShapeWords()
        elements = block.elements
        if type(axis) is not int:
            axis = as_integer(axis, f"{operation}: axis")
        at = self._check(operation, _describe_join, indices, axis, stacking, addressof(shape), -1)
        self._warn(operation, 4)
        is_pooled = type(elements) is not Elements
        if at != UNSHARED and not (copy or is_pooled) and out is None:
            return block.view(at, shape_at(shape))
        if stacking and not (axis or copy) and indices is None and out is None:
            if (spaced := self._stack_in_place()) is not None:
                return spaced
        if copy is False:
            advice = "strings and nested arrays are always copied. Pass copy=None."
            raise ShapeError(f"{operation}: {advice if is_pooled else COPY_ADVICE}")
        if out is None or is_pooled:
            target = allocate(np.empty, shape_at(shape), elements.stored)
        else:
            target = checked_out(operation, out, elements.stored)
        self._check(operation, _collect, indices, axis, stacking, target)
        if not is_pooled:
            return target if out is None else out
        return copy_to_out(operation, elements.decode(target), out)

    def _warn(self, operation: str, level: int) -> None:
        if self._marks & DROPPED and warn_of_dropped_writes.get():
            message = f"{operation}: a change to this array was dropped, and {KEEP_THE_RESULT}"
            warnings.warn(message, DroppedWriteWarning, stacklevel=level)

    def _hinted(self, error: BaseException) -> BaseException:
        if isinstance(error, OSError) or not isinstance(error, TensorArrayError):
            return error
        if self._marks and len(self._written_slots()) < max(self._size, 1):
            hint = f"This array has been written from since, and {KEEP_THE_RESULT}"
            return type(error)(f"{str(error).rstrip('.')}. {hint}")
        return error

    def _written_slots(self) -> np.ndarray:
        _kept = self._block
        slots = np.empty(_list_written.call(id(self) + HANDLE, None), np.int64)
        _list_written.call(id(self) + HANDLE, slots)
        return slots

    def _detached(self) -> TensorArray:
        """Return a copy that shares no memory, and holds no dead rows or strings."""
        return _unpickle(snapshot(self))


def blank() -> TensorArray:
    _use_builtin_methods()
    return TensorArray.__new__(TensorArray)


def _unpickle(state: dict[str, Any]) -> TensorArray:
    return restore(blank(), state)


# The path that pickles have in them, whichever release wrote them.
_unpickle.__module__ = "tensorarray.array"


def from_words(elements: Elements, *words: int, shares: bool = False) -> TensorArray:
    """Return the array of a `Handle` in native code, whose reference it takes over or shares."""
    new = blank()
    new._store, new._version, new._start, new._size, new._limit = words
    new._block = Block(new._store, elements, shares=shares)
    return new


def cut(
    operation: str, old: TensorArray | None, value: Any, axis: int, lengths: Any, borrow: bool
) -> TensorArray:
    if isinstance(value, Mapping):
        raise DTypeError(
            f"{operation}: a dict is one element. For many, pass a structured ndarray."
        )
    elements, stored = encode(operation, UNDECLARED if old is None else old._block.elements, value)
    if old is not None:
        return old._change(operation, _cut, elements, stored, axis, lengths, 0, 0)
    borrow = bool(borrow) and stored.flags.aligned
    lender = new_meminfo(0, stored) if borrow else 0
    _loan = MemInfo(lender) if borrow else None  # Released on return; the store counts its own.
    new = blank()
    status = _cut.call(id(new) + HANDLE, stored, axis, lengths, borrow, lender)
    return new._finish(status, operation, elements)


def _is_same(dtype: np.dtype, other: np.dtype | None) -> bool:
    return other is not None and dtype == other  # NumPy takes None for float64.


def _is_tensor(values: Any, elements: Elements) -> bool:
    """Whether `values` are best read as the rows of one tensor of plain elements."""
    if type(elements) is not Elements:
        return False
    if isinstance(values, list | tuple | range):
        is_record = elements.dtype is not None and elements.dtype.names
        return not is_record and len(values) > 0 and isinstance(values[0], int | float | complex)
    return hasattr(values, "shape") and as_array(values).dtype.kind not in "OSUT"


def _after_moving(new: TensorArray, status: int, old: TensorArray | None = None) -> TensorArray:
    new._finish(status, "write", new._block.elements)
    return new if old is None else old._watched(new)


@functools.cache
def _use_builtin_methods() -> None:
    """Done at first use, since it loads the kernels."""
    kernels = {
        "append": objects.append,
        "write": objects.write_method,
        "read": objects.read,
        "__getitem__": objects.getitem,
        "stack": objects.stack,
    }
    if layout_is_known():
        functions = map(id, (TensorArray, *_IN_PYTHON, _after_moving))
        objects.fallbacks[:] = [*functions, TensorArray.__weakrefoffset__, 0, 0]
        for function in _IN_PYTHON:
            method = builtin_method(TensorArray, kernels[function.__name__], function)
            setattr(TensorArray, function.__name__, method)


_IN_PYTHON = tuple(
    vars(TensorArray)[x] for x in ("append", "write", "read", "__getitem__", "stack")
)
