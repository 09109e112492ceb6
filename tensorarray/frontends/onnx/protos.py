"""Decodes ONNX's dtypes, types and tensors, trusting nothing that they declare."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from ...base.errors import ModelError
from ...base.limits import MAX_CONSTANT_BYTES, MAX_RANK
from ...base.shape import without_symbols
from ...graph.types import STRING, ArrayType, TensorType, Type
from ..unsupported import Unsupported
from .files import external_bytes

_DTYPE_NAMES = """FLOAT DOUBLE FLOAT16 BFLOAT16 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64
    BOOL STRING COMPLEX64 COMPLEX128"""
DTYPES = {
    number: np.dtype(helper.tensor_dtype_to_np_dtype(number))
    for number in map(TensorProto.DataType.Value, _DTYPE_NAMES.split())
}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
# Integers that share bytes: their bits, and whether they are signed.
PACKED = {
    number: (int(name[-1]), name[0] == "I")
    for name, number in TensorProto.DataType.items()
    if name in ("INT4", "UINT4", "INT2", "UINT2")
}


def decode_dtype(number: int) -> np.dtype:
    if number not in DTYPES:
        known = number in TensorProto.DataType.values()
        raise Unsupported(f"the dtype {TensorProto.DataType.Name(number) if known else number}")
    return DTYPES[number]


def decode_type(proto: Any) -> Type:
    """Return the type of a tensor or a sequence, or of the one that an optional holds."""
    kind = proto.WhichOneof("value")
    if kind == "optional_type":
        return decode_type(proto.optional_type.elem_type)
    if kind == "sequence_type":
        element = decode_type(proto.sequence_type.elem_type)
        if isinstance(element, ArrayType):
            raise Unsupported("a sequence of sequences")
        return ArrayType(element.dtype, element.shape, None)
    if kind != "tensor_type":
        raise Unsupported(f"the type {str(kind).removesuffix('_type')}")
    tensor = proto.tensor_type
    dims = [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None
        for d in tensor.shape.dim
    ]
    if len(dims) > MAX_RANK:
        raise ModelError(f"a type has {len(dims)} dimensions, over the limit of {MAX_RANK}")
    shape = tuple(dims) if tensor.HasField("shape") else None
    return TensorType(decode_dtype(tensor.elem_type), shape)


def encode_type(type_: Type) -> Any:
    tensor = helper.make_tensor_type_proto(_NUMBERS[type_.dtype], without_symbols(type_.shape))
    return helper.make_sequence_type_proto(tensor) if isinstance(type_, ArrayType) else tensor


def schema_name(type_: Type) -> str:
    """Return a type as the schemas spell it, such as `seq(tensor(float))`."""
    tensor = f"tensor({TensorProto.DataType.Name(_NUMBERS[type_.dtype]).lower()})"
    return f"seq({tensor})" if isinstance(type_, ArrayType) else tensor


def decode_tensor(proto: Any, model_path: Path | None) -> np.ndarray:
    if isinstance(proto, SparseTensorProto):
        return _dense(proto, model_path)
    dtype = decode_dtype(proto.data_type)
    is_external = proto.data_location == TensorProto.EXTERNAL and dtype != STRING
    # External data is bounded by its file, and is how a model outgrows protobuf's limit.
    size = _byte_size(
        proto.name, proto.dims, dtype, math.inf if is_external else MAX_CONSTANT_BYTES
    )
    try:
        if is_external:
            flat = np.frombuffer(external_bytes(proto, model_path, size), dtype)
        elif dtype == STRING:
            flat = np.array(list(proto.string_data), STRING)
        else:
            flat = numpy_helper.to_array(proto)
        return flat.reshape(tuple(proto.dims))
    except ModelError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelError(
            f"the data of tensor {proto.name!r} does not fit its shape, {list(proto.dims)} "
            f"({error}). The file is damaged."
        ) from None


def unpacked(data: np.ndarray, bits: int, count: int) -> np.ndarray:
    """Return `count` unsigned numbers from the bytes along the last axis, low bits first."""
    if data.shape[-1] != -(-count * bits // 8):
        raise ModelError(f"{data.shape[-1]} bytes are not {count} numbers of {bits} bits")
    data, outer = data.view(np.uint8), data.shape[:-1]
    if 8 % bits:
        flags = np.unpackbits(data, -1, count * bits, "little").reshape(*outer, count, bits)
        return np.packbits(flags, -1, "little")[..., 0]
    parts = [data >> shift & 2**bits - 1 for shift in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(*outer, data.shape[-1] * len(parts))[..., :count]


def decode_packed(proto: Any, model_path: Path | None) -> np.ndarray:
    """Return a tensor of one of the `PACKED` dtypes as int8 or uint8."""
    bits, is_signed = PACKED[proto.data_type]
    count = _byte_size(proto.name, proto.dims, np.dtype(np.uint8), math.inf)
    if proto.data_location == TensorProto.EXTERNAL:
        data = np.frombuffer(external_bytes(proto, model_path, -(-count * bits // 8)), np.uint8)
    elif proto.HasField("raw_data"):
        data = np.frombuffer(proto.raw_data, np.uint8)
    else:
        data = np.array(proto.int32_data, np.int32).astype(np.uint8)
    try:
        values = unpacked(data, bits, count).reshape(tuple(proto.dims))
    except ModelError as error:
        raise ModelError(f"tensor {proto.name!r} is damaged: {error}") from None
    return (values << 8 - bits).view(np.int8) >> 8 - bits if is_signed else values


def _byte_size(name: str, dims: Any, dtype: np.dtype, limit: float) -> int:
    if len(dims) > MAX_RANK or min(dims, default=0) < 0:
        raise ModelError(f"tensor {name!r} declares the impossible shape {list(dims)[:MAX_RANK]}")
    size = math.prod(dims) * dtype.itemsize
    if size > limit:
        raise ModelError(f"tensor {name!r} declares {size:,} bytes, over the limit of {limit:,}")
    return size


def _dense(proto: Any, model_path: Path | None) -> np.ndarray:
    name = proto.values.name
    values, indices = (decode_tensor(part, model_path) for part in (proto.values, proto.indices))
    _byte_size(name, proto.dims, values.dtype, MAX_CONSTANT_BYTES)
    try:
        dense = np.zeros(tuple(proto.dims), values.dtype)
        if values.dtype == STRING:
            dense[...] = b""
        flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)
        dense.reshape(-1)[flat] = values
    except (ValueError, TypeError, IndexError) as error:
        raise ModelError(f"the sparse tensor {name!r} is damaged: {error}") from None
    return dense
