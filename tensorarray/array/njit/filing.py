"""What compiled code does for an array in a file: `flush`, `close`, and naming its first dtype."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from ...kernels.internals import as_dtype
from ...kernels.native import WORD, pointer
from ...kernels.registration import emit_call
from ..files import dtype_text
from ..storage import filing
from ..storage.layout import File, Store
from .datatype import field, words_of
from .direct import direct_method
from .primitives import emit_check, typed


def emit_expect(context: Any, builder: Any, store: Any, dtype: np.dtype) -> None:
    """Kernels know only an item's size, and a header needs the dtype of the first element."""
    file = field(builder, Store, store, "file")
    with builder.if_then(builder.icmp_signed("!=", file, WORD(0)), False):
        text = context.insert_const_bytes(builder.module, dtype_text(dtype))
        place = pointer(builder, file, WORD, 8 * File.offsets["dtype"])
        builder.store(builder.ptrtoint(text, WORD), place)


@typed(lambda *_: types.none)
def expect(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """(array, the type of the result)"""
    if (dtype := sig.args[1].instance_type.dtype) is not None:
        emit_expect(context, builder, words_of(builder, args[0])["store"], as_dtype(dtype))
    return context.get_dummy_value()


def _calling(kernel: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, this: Any, *_name: Any) -> Any:
        status = emit_call(kernel, context, builder, [array], [this])
        emit_check(context, builder, status, kernel.__name__)
        return context.get_dummy_value()

    return types.none, emit


@direct_method("flush")
def _flush(array: Any) -> Any:
    return _calling(filing.flush, array)


@direct_method("close")
def _close(array: Any, name: Any = None) -> Any:
    return _calling(filing.close, array)
