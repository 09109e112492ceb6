"""The array's numba type, its form in compiled code, and how it crosses to and from Python."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import (
    NativeValue,
    box,
    lower_cast,
    lower_getattr,
    make_attribute_wrapper,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from ...base.errors import DTypeError, ShapeError
from ...kernels.internals import (
    AttributeTemplate,
    Conversion,
    Purpose,
    TypingError,
    as_dtype,
    builtin_registry,
    emit_raise,
    from_dtype,
)
from ...kernels.native import WORD, pointer
from ...kernels.registration import PointerType, on_stack
from ..elements import UNDECLARED, elements_of
from ..handle import HANDLE
from ..storage.layout import Handle, Store
from ..tensor_array import TensorArray, from_words
from .records import RecordView, ndarray_type


class CompiledDTypeError(TypingError, DTypeError):
    """A dtype is wrong, and that is known at compile time."""


class CompiledShapeError(TypingError, ShapeError):
    """A rank is wrong, and that is known at compile time."""


class TensorArrayType(types.IterableType):
    """`dtype` and `rank` are None until a write decides them, wherever in the function it is."""

    def __init__(self, dtype: Any, rank: int | None) -> None:
        self.dtype, self.rank = dtype, rank
        super().__init__(f"TensorArray({dtype or '?'}, {'?' if rank is None else rank}d)")

    @property
    def key(self) -> Any:
        return self.dtype, self.rank

    def tensor(self, extra_dims: int = 0, *, readonly: bool = True) -> Any:
        """Return the type of an element with some more dims, as an array."""
        if self.dtype is None or self.rank is None:
            raise TypingError(
                "this TensorArray is read, but nothing gives it a dtype and a rank. Keep the "
                "result of each write, as in `a = a.write(i, x)`. One that lies in a list, a dict "
                "or a field must declare dtype and element_shape."
            )
        return ndarray_type(self.dtype, self.rank + extra_dims, readonly=readonly)

    @property
    def element(self) -> Any:
        if self.tensor().ndim:
            return self.tensor()
        return RecordView(self.dtype) if isinstance(self.dtype, types.Record) else self.dtype

    @property
    def iterator_type(self) -> Any:
        return ElementIteratorType(self)

    def with_rank(self, rank: int | None) -> TensorArrayType:
        if None not in (self.rank, rank) and self.rank != rank:
            raise CompiledShapeError(
                f"in compiled code all elements have one rank, but a TensorArray gets both "
                f"{self.rank} and {rank} dimensions. Reshape the value, or use two arrays."
            )
        return TensorArrayType(self.dtype, self.rank if rank is None else rank)

    def unify(self, _context: Any, other: Any) -> TensorArrayType | None:
        # A value's dtype may still widen while types are inferred; `_cast` refuses what remains.
        if not isinstance(other, TensorArrayType):
            return None
        known = [as_dtype(dtype) for dtype in (self.dtype, other.dtype) if dtype is not None]
        dtype = from_dtype(np.result_type(*known)) if known else None
        return TensorArrayType(dtype, self.with_rank(other.rank).rank)

    def can_convert_to(self, _context: Any, other: Any) -> Any:
        # Not refused here, where numba would bury the reason under every signature that it tried.
        if isinstance(other, TensorArrayType):
            return Conversion.safe if self.fits(other) else Conversion.unsafe
        return None

    def fits(self, other: TensorArrayType) -> bool:
        return self.dtype in (None, other.dtype) and self.rank in (None, other.rank)

    def misfit(self, other: TensorArrayType) -> str:
        if other.dtype is not None and other.dtype != self.dtype is not None:
            return (
                f"a TensorArray holds {self.dtype} on one path and {other.dtype} on another. "
                "Cast the values to one dtype, or declare the wider one when you create the array."
            )
        dims = repr((None,) * (self.rank or 0))
        return (
            f"a list, a dict or a field holds arrays of the type {other}, but gets {self}. Declare "
            f"them when you create them, as TensorArray(np.{self.dtype}, element_shape={dims})."
        )

    def kernel_words(self, context: Any, builder: Any, value: Any) -> list[Any]:
        """A kernel gets a copy of the handle, which it may change."""
        return [on_stack(builder, [*words_of(builder, value).values(), WORD(0)])]


class ElementIteratorType(types.SimpleIteratorType):
    def __init__(self, array: TensorArrayType) -> None:
        self.array = array
        super().__init__(f"iter({array})", array.element)


MEMINFO = types.MemInfoPointer(types.voidptr)


NAMES = [name for name in Handle.offsets if name != "owns"]
MEMBERS = len(NAMES) + 4  # Those of `_Model`.


@register_model(TensorArrayType)
class _Model(models.StructModel):
    """After the handle come `leased`, the store's `data`, and `stop`, which `writes` explains.

    The size is kept less the version, so that a loop of appends has only one number to count.
    """

    def __init__(self, manager: Any, type_: Any) -> None:
        words = [(name, PointerType(Store) if name == "store" else types.int64) for name in NAMES]
        words += [(name, types.int64) for name in ("leased", "data", "stop")]
        super().__init__(manager, type_, [("meminfo", MEMINFO), *words])


for _field in ("store", "limit"):
    make_attribute_wrapper(TensorArrayType, _field, f"_{_field}")


@builtin_registry.register_attr
class _Size(AttributeTemplate):
    key = TensorArrayType

    def resolve__size(self, _type: Any) -> Any:
        return types.int64


@lower_getattr(TensorArrayType, "_size")
def _size(_context: Any, builder: Any, _type: Any, array: Any) -> Any:
    return words_of(builder, array)["size"]


def field(builder: Any, layout: Any, address: Any, name: str) -> Any:
    return builder.load(pointer(builder, address, WORD, 8 * layout.offsets[name]))


def words_of(builder: Any, array: Any) -> dict[str, Any]:
    return as_handle(builder, members_of(builder, array)[1:])


def as_handle(builder: Any, members: list[Any]) -> dict[str, Any]:
    words = dict(zip(NAMES, members))
    return words | {"size": builder.add(words["size"], words["version"])}


def as_members(builder: Any, words: dict[str, Any]) -> list[Any]:
    return list((words | {"size": builder.sub(words["size"], words["version"])}).values())


def words_at(builder: Any, handle: Any) -> dict[str, Any]:
    return {name: field(builder, Handle, handle, name) for name in NAMES}


def emit_handle(context: Any, builder: Any, type_: Any, words: Any) -> Any:
    """Return an array, without counting a reference."""
    meminfo, data = (field(builder, Store, words["store"], name) for name in ("meminfo", "data"))
    return from_members(
        context, builder, type_, [meminfo, *as_members(builder, words), WORD(0), data, WORD(0)]
    )


def members_of(builder: Any, array: Any) -> list[Any]:
    meminfo, *rest = (builder.extract_value(array, k) for k in range(MEMBERS))
    return [builder.ptrtoint(meminfo, WORD), *rest]


def from_members(context: Any, builder: Any, type_: Any, members: list[Any]) -> Any:
    array = context.get_constant_null(type_)
    meminfo = builder.inttoptr(members[0], array.type.elements[0])
    for position, member in enumerate([meminfo, *members[1:]]):
        array = builder.insert_value(array, member, position)
    return array


@lower_cast(TensorArrayType, TensorArrayType)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if target.dtype is not None and source.dtype not in (None, target.dtype):
        raise CompiledDTypeError(source.misfit(target))
    if not source.fits(target):  # `rewrites` has said so already, if the user's own code does it.
        with builder.if_then(builder.icmp_signed("==", WORD(0), WORD(0))):
            emit_raise(context, builder, DTypeError, source.misfit(target))
    return value


def compiled_dtype(dtype: np.dtype) -> Any:
    if not dtype.isnative:
        raise CompiledDTypeError(
            f"compiled code cannot use {dtype}, whose bytes are in another order than this "
            "machine's. Open the file without append=True, which converts them."
        )
    for name in dtype.names or ():
        compiled_dtype(dtype[name].base)
    is_number = dtype.kind in "biufc" and dtype.char not in "egG"
    if not dtype.names and not (is_number and dtype.type.__module__ == "numpy"):
        raise CompiledDTypeError(
            f"a TensorArray of {dtype} is for Python alone. In compiled code use bool, an integer, "
            "float32, float64, a complex dtype, or records of those."
        )
    return from_dtype(dtype)


def _numba_type(array: TensorArray) -> TensorArrayType:
    block = array._block
    if block.numba_type is None:
        dtype, dims = block.elements.dtype, block.element_dims
        if dims is None and block.rule("written"):
            raise CompiledShapeError(
                "this TensorArray has held elements of different ranks, which compiled code cannot "
                "type. Reshape them to one rank, in a new array."
            )
        block.numba_type = TensorArrayType(
            None if dtype is None else compiled_dtype(dtype), None if dims is None else len(dims)
        )
    return block.numba_type


# Numba's dispatcher finds this attribute ten times as fast as it calls `typeof`.
TensorArray._numba_type_ = property(_numba_type)


@typeof_impl.register(TensorArray)
def _typeof(array: TensorArray, context: Any) -> TensorArrayType:
    if context.purpose is Purpose.constant:
        raise TypingError(
            "a TensorArray cannot be a global in compiled code; pass it as an argument"
        )
    return _numba_type(array)


@unbox(TensorArrayType)
def _unbox(type_: TensorArrayType, array: Any, c: Any) -> NativeValue:
    words = words_at(c.builder, c.builder.add(c.builder.ptrtoint(array, WORD), WORD(HANDLE)))
    value = emit_handle(c.context, c.builder, type_, words)
    c.context.nrt.incref(c.builder, type_, value)
    return NativeValue(value)


def _from_compiled(dtype: np.dtype | None, *words: int) -> TensorArray:
    return from_words(UNDECLARED if dtype is None else elements_of(dtype), *words)


@box(TensorArrayType)
def _box(type_: TensorArrayType, value: Any, c: Any) -> Any:
    """The reference that `value` holds passes to the Python object."""
    dtype = None if type_.dtype is None else as_dtype(type_.dtype)
    objects = [c.pyapi.unserialize(c.pyapi.serialize_object(x)) for x in (_from_compiled, dtype)]
    objects += map(c.pyapi.long_from_longlong, words_of(c.builder, value).values())
    result = c.pyapi.call_function_objargs(objects[0], objects[1:])
    for temporary in objects:
        c.pyapi.decref(temporary)
    return result
