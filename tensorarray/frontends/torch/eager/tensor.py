"""The stand-in of a tensor, and the call of one of aten's ops on it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch

from ....base.dtypes import BOOL
from ...imperative.values import Choice, List, NotConstant, Number, Rows, Tensor, View
from ...python.control import choose
from ...python.numpy.array import Array, as_value, listed
from ...python.sequences import as_one, is_open
from ...python.stand_ins import (
    Partial,
    Run,
    Scalar,
    Steps,
    Tensorial,
    index_of,
    known,
    narrowed,
    present,
    scalar,
    with_operators,
)
from ...python.trace import current
from ...unsupported import Unsupported
from .. import ops
from ..call import Call
from ..dtypes import code_of, dtype_of, to_torch
from ..nodes import SourceNode, Variable, schema_arguments
from .schemas import matched, overloads

_OPERATORS = {
    **{"truediv": "true_divide", "floordiv": "floor_divide", "mod": "remainder"},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    **{"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"},
}
_CASTS = {
    **{"float": torch.float32, "double": torch.float64, "half": torch.float16},
    **{"long": torch.int64, "int": torch.int32, "short": torch.int16, "char": torch.int8},
    **{"byte": torch.uint8, "bool": torch.bool, "bfloat16": torch.bfloat16},
    **{"cfloat": torch.complex64, "cdouble": torch.complex128},
}
_AS_TORCH: dict[Any, Any] = {bool: torch.bool, int: torch.int64, float: torch.float64}
_FLAGS = "requires_grad is_cuda is_meta is_sparse is_quantized is_nested is_mps is_xpu is_mkldnn"
_FIXED = {
    **dict.fromkeys(_FLAGS.split(), False),
    **{"device": torch.device("cpu"), "layout": torch.strided, "is_cpu": True, "is_leaf": True},
    **{"grad": None, "grad_fn": None},
}
_UNCHANGED = ("cpu", "requires_grad_", "detach_", "resolve_conj", "resolve_neg", "retain_grad")
_IN_PYTHON = ("split", "norm", "stft", "istft", "unique", "unique_consecutive")


class Size(tuple[Any, ...]):
    """A `torch.Size` with free dims."""

    def numel(self) -> Any:
        count = 1
        for size in self:
            count = count * size
        return count

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return size_of(part) if isinstance(key, slice) else part

    def __add__(self, other: Any) -> Any:
        return size_of((*self, *other))


def size_of(dims: Any = ()) -> Any:
    dims = tuple(map(index_of, dims))
    return Size(dims) if any(isinstance(x, Scalar) for x in dims) else torch.Size(dims)


class TorchTensor(Tensorial):
    source: Any = None  # The real tensor, if it is one that the module holds.

    @property
    def kinds(self) -> tuple[type, ...]:  # type: ignore[override]
        return (torch.Tensor if self.source is None else type(self.source),)

    @property
    def shape(self) -> Any:
        return size_of(self.dims())

    @property
    def dtype(self) -> Any:
        return getattr(torch, self.value.dtype.name)

    def known(self) -> Any:
        return to_torch(self.contents())

    def __getattr__(self, name: str) -> Any:
        if name in _FIXED:
            return _FIXED[name]
        if name in _CASTS:
            return lambda **_: self.to(_CASTS[name])
        if name in _UNCHANGED:
            return lambda *_, **__: self
        if name in ("T", "mT", "mH", "real", "imag", "data"):
            return apply({"T": "numpy_T", "data": "detach"}.get(name, name), self)
        if name in _IN_PYTHON:
            return MethodType(getattr(torch.Tensor, name), self)
        if not name.startswith("__") and hasattr(torch.Tensor, name):
            if overloads(name):
                return partial(_method, name, self)
            if isinstance(getattr(torch.Tensor, name), FunctionType):
                return MethodType(getattr(torch.Tensor, name), self)
            raise Unsupported("", f"Tensor.{name}")
        if self.source is None:
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        return getattr(self.source, name)

    def size(self, dim: Any = None) -> Any:
        return self.shape if dim is None else self.shape[known(dim)]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> Any:
        return Size(self.dims()).numel()

    ndimension, nelement = dim, numel

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def is_complex(self) -> bool:
        return self.dtype.is_complex

    def is_contiguous(self, **_: Any) -> bool:
        return True

    def element_size(self) -> int:
        return self.dtype.itemsize

    def tolist(self) -> Any:
        return listed(self)

    def numpy(self, **_: Any) -> Array:
        return Array(self.item_)

    def to(self, *args: Any, copy: bool = False, **options: Any) -> Any:
        given = [current().adopt(x) for x in (*args, options.get("dtype"))]
        kinds = (x.dtype if isinstance(x, TorchTensor) else _as_dtype(x) for x in given)
        dtype = next((x for x in kinds if isinstance(x, torch.dtype)), self.dtype)
        if dtype == self.dtype and not copy:
            layout = options.get("memory_format") or torch.preserve_format
            is_kept = layout == torch.preserve_format
            return self if is_kept else apply("contiguous", self, memory_format=layout)
        return TorchTensor(Tensor(current().cast(self.value, numpy_dtype(dtype))))

    def type(self, dtype: Any = None, **_: Any) -> Any:
        if dtype is None or isinstance(dtype, str):
            blank = torch.empty(0, dtype=self.dtype)
            return blank.type() if dtype is None else self.to(blank.type(dtype).dtype)
        return self.to(getattr(dtype, "dtype", dtype))

    def new_tensor(self, data: Any, dtype: Any = None, **_: Any) -> Any:
        return from_data(data, dtype or self.dtype)

    def new(self, *sizes: Any) -> Any:
        is_data = len(sizes) == 1 and type(sizes[0]) in (list, tuple)
        return self.new_tensor(*sizes) if is_data else apply("new_zeros", self, *sizes or [0])

    def __getitem__(self, key: Any) -> Any:
        part, indices = _indexed(self, key)
        return apply("index", part, indices) if indices else part

    def __setitem__(self, key: Any, new: Any) -> None:
        part, indices = _indexed(self, key)
        new = present(current().adopt(new))
        new = new if isinstance(new, TorchTensor) else from_data(new, self.dtype)
        if indices:
            apply("index_put_", part, indices, new)
            return
        while new.ndim > part.ndim:
            new = (
                apply("select", new, 0, 0)
                if new.shape[0] == 1
                else apply("view", new, new.shape[1:])
            )
        apply("copy_", part, new)

    def _operate(self, name: str, a: Any, b: Any) -> Any:
        other = current().adopt(b if a is self else a)
        if not isinstance(other, Tensorial | Scalar | int | float | complex | np.number):
            return NotImplemented
        if a is not self and not isinstance(a, Tensorial) and name != "pow":
            if name in ("add", "mul", "sub"):
                return apply("rsub" if name == "sub" else name, b, a)
            a = from_data(a, torch.result_type(torch.empty(1, dtype=self.dtype), _example(a)))
        return apply(_OPERATORS.get(name, name), a, b)

    def _update(self, name: str, other: Any) -> Any:
        if name == "matmul":
            return self._operate(name, self, other)
        return apply(f"{_OPERATORS.get(name, name)}_", self, other)

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __invert__(self) -> Any:
        return apply("bitwise_not", self)


with_operators(TorchTensor, in_place=True)


def _example(number: Any) -> Any:
    return number.kinds[0]() if isinstance(number, Scalar) else number


def _as_dtype(item: Any) -> Any:
    return _AS_TORCH.get(item, item) if isinstance(item, type) else item


def numpy_dtype(dtype: Any) -> np.dtype:
    return dtype_of(code_of(_as_dtype(dtype)))


def from_data(data: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    """Return `torch.tensor(data)`."""
    t = current()
    data = present(t.adopt(data))
    value = as_value(data, None if dtype is None else numpy_dtype(dtype))
    if dtype is None and value.dtype == np.float64 and not _has_dtype(data):
        value = t.cast(value, numpy_dtype(torch.get_default_dtype()))
    return TorchTensor(Tensor(value))


def _has_dtype(data: Any) -> bool:
    if isinstance(data, tuple | list):
        return any(map(_has_dtype, data))
    if isinstance(data, Run):
        return current().flow.read(data.items).form is Tensor
    return hasattr(data, "dtype")


def _method(name: str, x: TorchTensor, /, *args: Any, **kwargs: Any) -> Any:
    if name == "where" and args:
        return apply(name, args[0], x, *args[1:], **kwargs)
    return apply(name, x, *args, **kwargs)


def _indexed(x: Any, key: Any) -> tuple[Any, list[Any]]:
    """Return the view that an index's slices and integers give, and its tensors for each axis."""
    t = current()
    is_several = isinstance(key, tuple) or (
        isinstance(key, list) and any(isinstance(k, slice | Tensorial | list) for k in key)
    )
    parts = [present(t.adopt(part)) for part in (key if is_several else [key])]
    parts = [
        from_data(k) if isinstance(k, list | tuple | range | Steps | Array) else k for k in parts
    ]
    is_mask = [isinstance(k, TorchTensor) and k.value.dtype in (BOOL, np.uint8) for k in parts]
    widths = [
        k.ndim if mask else int(k is not None and k is not Ellipsis and not isinstance(k, bool))
        for k, mask in zip(parts, is_mask)
    ]
    if sum(widths) > x.ndim:
        raise IndexError(f"too many indices for a tensor of {x.ndim} dims")
    axis, spare, indices = 0, x.ndim - sum(widths), list[Any]()
    for part, width, mask in zip(parts, widths, is_mask):
        if part is Ellipsis:
            axis, indices = axis + spare, indices + [None] * spare
        elif part is None or part is True:
            x, axis, indices = apply("unsqueeze", x, axis), axis + 1, [*indices, None]
        elif isinstance(part, slice):
            bounds = [k if k is None else index_of(k) for k in (part.start, part.stop, part.step)]
            if any(k is not None for k in bounds):
                x = apply("slice", x, axis, *bounds[:2], 1 if bounds[2] is None else bounds[2])
            axis, indices = axis + 1, [*indices, None]
        elif isinstance(part, TorchTensor) and (part.ndim or mask):
            axis, indices = axis + width, [*indices, part]
        else:
            x = apply("select", x, axis, index_of(part))
    while indices and indices[-1] is None:
        indices.pop()
    return x, indices


class _Runner:
    """What a translation needs of an interpreter, for the ops that hold no code."""

    def __init__(self) -> None:
        self.flow, self.short_counters = current().flow, set[Any]()


def apply(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call `torch.ops.aten.<name>`."""
    t = current()
    if torch.is_autocast_enabled("cpu"):
        raise Unsupported("autocast changes dtypes in ways that cannot be followed")
    t.called.add(name)
    args, kwargs = _adopted(args), {key: _adopted(x) for key, x in kwargs.items()}
    if (found := matched(name, args, kwargs)) is None:
        raise Unsupported("with arguments of these types", f"aten::{name}")
    return _applied(*found, t.line)


def _adopted(item: Any) -> Any:
    if isinstance(item, tuple | list):
        return item if is_open(item) else list(map(_adopted, item))
    item = narrowed(current().adopt(item))
    return item if isinstance(item, Partial) and item.otherwise is None else present(item)


def _applied(schema: Any, values: list[Any], origin: str) -> Any:
    t = current()

    def again(position: int, value: Any) -> Any:
        return _applied(schema, [*values[:position], value, *values[position + 1 :]], origin)

    for position, (argument, value) in enumerate(zip(schema.arguments, values)):
        kind = argument.type.kind()
        if isinstance(value, Partial) and kind == "OptionalType":
            sides = (partial(again, position, x) for x in (value.contents, None))
            return choose(scalar(value.holds), *sides)
        if isinstance(value, Scalar) and kind == "BoolType":
            return choose(value.truth(), *(partial(again, position, x) for x in (True, False)))
    arguments = schema_arguments(schema)
    items = [_item(value, argument.type) for value, argument in zip(values, schema.arguments)]
    inputs, outputs = (
        [Variable("", x.type) for x in side] for side in (schema.arguments, schema.returns)
    )
    node = SourceNode(schema.name, inputs, outputs, [], arguments, unpacked=_pieces(schema, values))
    t.b.origin = t.unique(origin)
    try:
        if not ops.is_known(schema.name):
            raise Unsupported
        results = ops.apply(Call(_Runner(), node, items))  # type: ignore[arg-type]
    except Unsupported as error:
        error.kind = error.kind or schema.name
        return _on_constants(schema, values, error)
    made = [next((x for x in values if _holds(x, item)), _user_item(item)) for item in results]
    if len(made) == 1:
        return tuple(made[0]) if isinstance(made[0], list) else made[0]
    named = getattr(torch.return_types, schema.name.partition("::")[2], None)
    return (named if named and schema.returns[0].name else tuple)(made) if made else None


def _holds(value: Any, item: Any) -> bool:
    return isinstance(value, TorchTensor) and value.item_ is item


def _pieces(schema: Any, values: Sequence[Any]) -> int | None:
    """Return into how many tensors an op cuts one, if that is known."""
    if schema.name == "aten::unbind" and isinstance(
        count := values[0].shape[known(values[1])], int
    ):
        return count
    is_chunked = schema.name == "aten::chunk" and isinstance(values[1], int)
    return (
        values[1] if is_chunked and isinstance(values[0].shape[known(values[2])], Scalar) else None
    )


def _on_constants(schema: Any, values: list[Any], error: Unsupported) -> Any:
    """PyTorch itself works out what has no translation, if that needs none of the inputs."""
    op = getattr(getattr(torch.ops.aten, schema.name[6:]), schema.overload_name or "default")
    if schema.is_mutable or torch.Tag.nondeterministic_seeded in op.tags:
        raise error
    try:
        named = dict(zip((x.name for x in schema.arguments), known(values)))
    except NotConstant:
        raise error from None
    result = op(**named)
    return (
        tuple(map(current().adopt, result))
        if isinstance(result, tuple | list)
        else current().adopt(result)
    )


def _item(value: Any, type_: Any) -> Any:
    """Return an argument as the translations take it."""
    value = present(current().adopt(value))
    type_ = type_.getElementType() if type_.kind() == "OptionalType" else type_
    if isinstance(value, tuple | list):
        inner = type_.getElementType()
        return as_one(value) if is_open(value) else List(tuple(_item(x, inner) for x in value))
    if isinstance(value, Tensorial):
        is_number = type_.kind() != "TensorType"
        return _item(value.item(), type_) if is_number else value.item_
    if isinstance(value, Scalar):
        return Number(value.value)
    if isinstance(value := _as_dtype(value), torch.dtype):
        return code_of(value)
    if isinstance(value, torch.memory_format):
        return None if value == torch.preserve_format else str(value)
    if isinstance(value, torch.Generator):
        raise Unsupported("it draws from a generator of its own; use torch.manual_seed")
    if isinstance(value, torch.layout | torch.device):
        return None
    return value.item() if isinstance(value, np.generic) else value


def _user_item(item: Any) -> Any:
    if isinstance(item, Tensor | View):
        return TorchTensor(item)
    if isinstance(item, List):
        contents = current().flow.read(item)
        return [Run(item)] if isinstance(contents, Rows) else list(map(_user_item, contents))
    if isinstance(item, Choice):
        raise Unsupported("the rank of a result depends on a free dim")
    return Scalar(item.value) if isinstance(item, Number) else item
