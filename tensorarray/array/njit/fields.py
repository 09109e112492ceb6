"""`array["name"]` in compiled code."""

from __future__ import annotations

import operator
from typing import Any

from numba import types
from numba.extending import overload

from ...base.errors import DTypeError
from ...kernels.internals import as_dtype
from ..records import field_of
from ..storage import fields
from ..storage.failure import Failure
from .arguments import Impl, named
from .datatype import CompiledDTypeError, CompiledShapeError, TensorArrayType, compiled_dtype
from .primitives import as_shape, fork, outcome


@overload(operator.getitem, strict=False, prefer_literal=True)
def _field(array: Any, key: Any) -> Impl | None:
    if isinstance(array, TensorArrayType) and isinstance(key, types.UnicodeType):
        raise CompiledDTypeError('in compiled code a field must be named in place, as in a["obs"]')
    if not isinstance(array, TensorArrayType) or not isinstance(key, types.StringLiteral):
        return None
    try:
        dtype, offset = field_of(array.dtype and as_dtype(array.dtype), key.literal_value)
    except DTypeError as error:
        raise CompiledDTypeError(str(error)) from None
    if array.rank:
        raise CompiledShapeError(
            "in compiled code a field is taken of single records, but each of these elements is "
            "an ndarray of them. Take it of an element, or of stack()."
        )
    kind = TensorArrayType(compiled_dtype(dtype.base), dtype.ndim)
    itemsize, shape = dtype.base.itemsize, dtype.shape

    def impl(array: Any, key: Any) -> Any:
        new = fork(array)
        status = fields.field(new, offset, itemsize, as_shape(shape))
        result = outcome(kind, new, array)
        if status:
            raise Failure("a[name]")
        return result

    return named(f"{offset}_{itemsize}_{'_'.join(map(str, shape))}", impl)
