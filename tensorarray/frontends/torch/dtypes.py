"""PyTorch's dtypes, and its rules for mixing them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ...base.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from ...graph.ir import Value
from ..imperative.values import Number
from ..unsupported import UnknownRank, Unsupported

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_NAMES = "uint8 int8 int16 int32 int64 float16 float32 float64 - complex64 complex128 bool"
DTYPES = {code: np.dtype(name) for code, name in enumerate(_NAMES.split()) if name != "-"}
DTYPES[15] = BFLOAT16
CODES = {dtype: code for code, dtype in DTYPES.items()}
_BOOLEAN, _INTEGRAL, _FLOATING, _COMPLEX = range(4)


def dtype_of(code: Any, default: Any = None) -> np.dtype:
    if code is None:
        return default
    if code not in DTYPES:
        raise Unsupported("its dtype is quantized, or known only at run time")
    return DTYPES[code]


def code_of(dtype: Any) -> int:
    """Return the number by which aten's schemas name one of `torch`'s dtypes, or -1."""
    return next((code for own, code in CODES.items() if f"torch.{own.name}" == str(dtype)), -1)


def usual_dtype(weights: Iterable[Any]) -> np.dtype:
    """Return the dtype that most of a module's weights have, as its inputs likely do too."""
    counts = Counter[Any]()
    for weight in weights:
        if weight is not None and weight.is_floating_point():
            counts[weight.dtype] += weight.numel()
    return DTYPES.get(code_of(counts.most_common(1)[0][0]), FLOAT32) if counts else FLOAT32


def to_numpy(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu()
    try:
        if tensor.dtype == torch.bfloat16:
            return tensor.float().numpy().astype(BFLOAT16)
        return np.array(tensor.resolve_conj().numpy(), order="C")
    except (TypeError, RuntimeError):
        raise Unsupported("a weight is sparse or quantized") from None


def to_torch(array: Any) -> Any:
    array = np.array(array)
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def category(dtype: np.dtype) -> int:
    return {"b": _BOOLEAN, "i": _INTEGRAL, "u": _INTEGRAL, "c": _COMPLEX}.get(dtype.kind, _FLOATING)


def is_floating(dtype: np.dtype) -> bool:
    return category(dtype) == _FLOATING


def inexact(dtype: np.dtype) -> np.dtype:
    return dtype if category(dtype) >= _FLOATING else FLOAT32


def promoted(a: np.dtype, b: np.dtype) -> np.dtype:
    low, high = sorted((a, b), key=category)
    if a == b or category(low) < min(category(high), _FLOATING):
        return high
    return np.promote_types(*(FLOAT32 if dtype == BFLOAT16 else dtype for dtype in (a, b)))


def number_dtype(item: Any) -> np.dtype:
    if isinstance(item, Number):
        return item.value.dtype
    kinds = {bool: BOOL, int: INT64, float: FLOAT64, complex: np.dtype(complex)}
    if type(item) not in kinds:
        raise Unsupported(f"it is given {type(item).__name__} in place of a number")
    return kinds[type(item)]


def default_dtype(item: Any) -> np.dtype:
    """Return the dtype of a tensor made from a number."""
    dtype = number_dtype(item)
    return {"f": FLOAT32, "c": np.dtype(np.complex64)}.get(dtype.kind, dtype)


def result_type(*operands: Any) -> np.dtype:
    """Numbers yield to tensors of their category, and so do tensors without dims."""
    tensors = [x for x in operands if isinstance(x, Value)]
    numbers = [x for x in operands if not isinstance(x, Value)]
    if not tensors:
        return reduce(promoted, map(number_dtype, numbers))
    top = max(category(x.dtype) for x in tensors)
    rivals = [x for x in tensors if category(x.dtype) == top]
    if len({x.dtype for x in rivals}) > 1:
        for x in rivals:
            if x.rank is None:
                raise UnknownRank(x)
        rivals = [x for x in rivals if x.rank] or rivals
    result = reduce(promoted, (x.dtype for x in rivals))
    for dtype in map(default_dtype, numbers):
        result = promoted(result, dtype) if category(dtype) > category(result) else result
    return result
