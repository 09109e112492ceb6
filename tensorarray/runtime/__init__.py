"""What generated code calls, besides NumPy and the array.

Converted folders rely on these names, so each keeps its behaviour in every later release.
"""

from ml_dtypes import bfloat16

from .arithmetic import (
    arange,
    cast,
    erf,
    floor_div,
    make_complex,
    mod,
    sigmoid,
    softplus,
    trunc_div,
)
from .arrays import (
    add_arrays,
    concat_as,
    extend,
    gather_as,
    partial_shape,
    pop_as,
    read_as,
    stack_as,
    within,
)
from .checks import ensure_shape, require
from .indexing import gather_nd, pad, scatter_nd, set_index, split, take, take_along
from .model import open_model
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
