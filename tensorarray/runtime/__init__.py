"""What generated code calls, besides NumPy and the array."""

from typing import Any

from ..base.dtypes import as_dtype
from ..deploy.model import open_model
from .arithmetic import (
    arange,
    bitcast,
    cast,
    erf,
    erfc,
    fft,
    floor_div,
    lgamma,
    make_complex,
    mod,
    sigmoid,
    softplus,
    trunc_div,
)
from .arrays import (
    accumulate,
    add_arrays,
    bounded,
    concat_as,
    concat_filled,
    element_lengths,
    extend,
    fill_holes,
    gather_as,
    join_arrays,
    partial_shape,
    pop_as,
    read_as,
    read_or,
    stack_as,
    within,
    zero_array,
)
from .checks import ensure_shape, require
from .decoding import ctc_beams
from .histories import recall
from .images import crop_and_resize, resample, suppress_boxes
from .indexing import gather_nd, pad, scatter_into, scatter_nd, set_index, split, take, take_along
from .narrow import widen
from .reductions import (
    cumprod,
    cumsum,
    log_softmax,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    softmax,
    top_k,
)
from .sampling import random, random_integers, seed
from .searching import broadcast_axes, lookup, search_sorted, trace_beams, unique
from .strings import join_strings, map_strings, split_strings
from .windows import byte_conv, conv, conv_transpose, patches, pool

__all__ = [
    "accumulate",
    "add_arrays",
    "arange",
    "bfloat16",
    "bitcast",
    "bounded",
    "broadcast_axes",
    "byte_conv",
    "cast",
    "concat_as",
    "concat_filled",
    "conv",
    "conv_transpose",
    "crop_and_resize",
    "ctc_beams",
    "cumprod",
    "cumsum",
    "element_lengths",
    "ensure_shape",
    "erf",
    "erfc",
    "extend",
    "fft",
    "fill_holes",
    "floor_div",
    "gather_as",
    "gather_nd",
    "join_arrays",
    "join_strings",
    "lgamma",
    "log_softmax",
    "lookup",
    "make_complex",
    "map_strings",
    "mod",
    "open_model",
    "pad",
    "partial_shape",
    "patches",
    "pool",
    "pop_as",
    "random",
    "random_integers",
    "read_as",
    "read_or",
    "recall",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "require",
    "resample",
    "scatter_into",
    "scatter_nd",
    "search_sorted",
    "seed",
    "set_index",
    "sigmoid",
    "softmax",
    "softplus",
    "split",
    "split_strings",
    "stack_as",
    "suppress_boxes",
    "take",
    "take_along",
    "top_k",
    "trace_beams",
    "trunc_div",
    "unique",
    "widen",
    "within",
    "zero_array",
]


def __getattr__(name: str) -> Any:
    if name == "bfloat16":  # On use, since its package is slow to import.
        return as_dtype(name).type
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
