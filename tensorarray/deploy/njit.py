"""A model as an argument of a compiled function, which calls it by position."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import (
    NativeValue,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    register_model,
    typeof_impl,
    unbox,
)

from ..array.njit.arguments import checked, storing, tensor_type
from ..array.njit.datatype import (
    MEMINFO,
    CompiledDTypeError,
    CompiledShapeError,
    TensorArrayType,
    compiled_dtype,
    field,
)
from ..base.errors import ModelError
from ..kernels.calling import call_from_compiled
from ..kernels.instances import Tensor
from ..kernels.internals import (
    Purpose,
    TypingError,
    cgutils,
    emit_overload,
    emit_raise,
    impl_ret_borrowed,
    lower_builtin,
    signature,
)
from ..kernels.native import WORD, call, pointer
from ..kernels.registration import emit_ndarray, on_stack
from .failures import last_noted_error
from .model import NO_STREAM, Model


class _StandsForAll(type):
    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, ModelError)


class CallFailure(ModelError, metaclass=_StandsForAll):
    """As `Failure` is for arrays."""

    def __new__(cls) -> Any:
        return last_noted_error()


class ModelType(types.Callable):
    """Models whose inputs and outputs have the same dtypes and ranks share compiled code."""

    def __init__(self, inputs: tuple[Any, ...], outputs: tuple[Any, ...], is_stream: bool) -> None:
        self.inputs, self.outputs = inputs, outputs  # Each a dtype and a rank.
        self.is_stream = is_stream
        super().__init__(f"{'stream' if is_stream else 'model'}({inputs} -> {outputs})")

    def get_call_type(self, _context: Any, args: Any, keywords: Any) -> Any:
        if keywords or len(args) != len(self.inputs):
            raise TypingError(
                f"in compiled code the model takes {len(self.inputs)} input(s) by position"
            )
        for number, (given, (_, rank)) in enumerate(zip(args, self.inputs)):
            if rank not in (None, own := tensor_type(given)[1]):
                raise CompiledShapeError(f"input {number} must have {rank} dims, but it has {own}")
        arrays = [types.Array(dtype, rank, "C") for dtype, rank in self.outputs]
        result = arrays[0] if len(arrays) == 1 else types.Tuple(arrays)
        return signature(result, *map(types.unliteral, args), recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _signature: Any) -> Any:
        return ModelType


class FlushType(ModelType):
    """A stream's `flush`, which is called with no inputs. Numba gives a callable no methods."""

    def __init__(self, stream: ModelType) -> None:
        super().__init__((), stream.outputs, is_stream=False)
        self.name = f"flush of {stream}"


@register_model(FlushType)
@register_model(ModelType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        fields = [("meminfo", MEMINFO), ("instance", types.int64), ("delay", types.int64)]
        super().__init__(manager, type_, fields)


make_attribute_wrapper(ModelType, "delay", "delay")


@typeof_impl.register(Model)
def _typeof(model: Model, context: Any) -> ModelType:
    program = model._program
    if context.purpose is Purpose.constant:
        raise TypingError("a model cannot be a global in compiled code; pass it as an argument")
    if not model._call_directly:
        raise TypingError(
            "compiled code can call only a model that is wholly native, and takes and gives tensors"
            + "".join(f"\n  {note}" for note in program.notes[1:])
        )
    if unknown := [port.name for port in program.outputs if port.shape is None]:
        raise TypingError(f"the rank of {unknown[0]!r} is unknown; load with the inputs' shapes")
    inputs, outputs = (
        tuple(
            (compiled_dtype(p.numpy_dtype), None if p.shape is None else len(p.shape)) for p in side
        )
        for side in (program.inputs, program.outputs)
    )
    type_ = ModelType(inputs, outputs, bool(program.stream))
    model._numba_type_ = type_  # type: ignore[attr-defined]
    return type_


@unbox(ModelType)
def _unbox(type_: ModelType, model: Any, c: Any) -> NativeValue:
    """The meminfo keeps the instance alive, wherever compiled code stores the model."""
    value = c.context.make_helper(c.builder, type_)
    instance = c.pyapi.object_getattr_string(model, "_instance")
    with c.builder.if_then(cgutils.is_not_null(c.builder, instance), True):
        address = c.pyapi.object_getattr_string(instance, "address")
        value.instance = c.pyapi.long_as_longlong(address)
        value.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), instance)
        delay = c.pyapi.object_getattr_string(model, "delay")
        value.delay = c.pyapi.long_as_longlong(delay)
        c.pyapi.decref(delay)
        c.pyapi.decref(address)
        c.pyapi.decref(instance)
    return NativeValue(value._getvalue(), is_error=cgutils.is_null(c.builder, instance))


def _packed(dtype: Any, value: Any) -> Any:
    raise TypeError("_packed is for compiled code only")


@overload(_packed, strict=False)
def _packed_impl(dtype: Any, value: Any) -> Any:
    wanted = tensor_type(dtype.instance_type)[0]
    if (
        storing("the model's input", TensorArrayType(dtype.instance_type, None), value).result.dtype
        != dtype.instance_type
    ):
        raise CompiledDTypeError(f"an input of the model must be {wanted}, but it is {value}")
    if tensor_type(value)[1] == 0:
        return lambda dtype, value: np.asarray(checked("the model's input", dtype, value))
    return lambda dtype, value: np.ascontiguousarray(checked("the model's input", dtype, value))


@intrinsic
def _flush(_typing: Any, model: ModelType) -> Any:
    def borrowed(context: Any, b: Any, sig: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, b, sig.return_type, args[0])

    return signature(FlushType(model), model), borrowed


@overload_attribute(ModelType, "flush", strict=False)
def _flush_impl(model: ModelType) -> Any:
    if not model.is_stream:
        raise TypingError(NO_STREAM)
    return lambda model: _flush(model)


@lower_builtin(ModelType, ModelType, types.VarArg(types.Any))
def _call(context: Any, b: Any, sig: Any, args: Any) -> Any:
    model, instance, inputs, words = sig.args[0], b.extract_value(args[0], 1), [], []
    for (dtype, _), kind, value in zip(model.inputs, sig.args[1:], args[1:]):
        if isinstance(kind, types.Array) and (kind.dtype, kind.layout) == (dtype, "C"):
            value = impl_ret_borrowed(context, b, kind, value)
        else:
            kinds, values = [types.NumberClass(dtype), kind], [context.get_dummy_value(), value]
            kind, value = emit_overload(context, b, _packed, kinds, values)
        inputs.append((kind, value))
        array = context.make_array(kind)(context, b, value)
        dims = on_stack(b, cgutils.unpack_tuple(b, array.shape, kind.ndim))
        words += [b.ptrtoint(array.data, WORD), WORD(kind.ndim), dims]
    shapes = [on_stack(b, [WORD(0)] * rank) for _, rank in model.outputs]
    ranks = [WORD(rank) for _, rank in model.outputs]
    taken = on_stack(b, [word for pair in zip(ranks, shapes) for word in (WORD(0), *pair)])
    arguments = [instance, on_stack(b, words), taken, WORD(int(isinstance(model, FlushType)))]
    status = call(b, call_from_compiled.emit_address(b), arguments)
    for kind, value in inputs:
        context.nrt.decref(b, kind, value)
    with b.if_then(b.icmp_signed("!=", status, WORD(0)), False):
        emit_raise(context, b, CallFailure)
    values = []
    for number, ((dtype, rank), shape) in enumerate(zip(model.outputs, shapes)):
        owner = field(b, Tensor, b.add(taken, WORD(8 * Tensor.words * number)), "data")
        meminfo, kind = b.inttoptr(owner, cgutils.voidptr_t), types.Array(dtype, rank, "C")
        data = b.ptrtoint(context.nrt.meminfo_data(b, meminfo), WORD)
        lengths = [b.load(pointer(b, shape, WORD, 8 * axis)) for axis in range(rank)]
        values.append(emit_ndarray(context, b, kind, meminfo, data, lengths))
    return values[0] if len(values) == 1 else context.make_tuple(b, sig.return_type, values)
