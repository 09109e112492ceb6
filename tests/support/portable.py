"""One model, and a C program that drives it, for the tests of each system's libraries.

It has a stream with a delay, a product for threads, a check that can fail, a tensor array, and
calls to the C library's mathematics.
"""

import functools
from pathlib import Path

import numpy as np

import tensorarray

from .compare import assert_same
from .onnx import normal, open_session, parse

DRIVER = Path(__file__).parents[1] / "backends" / "library" / "portable.c"
TOKENS, NEAR = np.arange(300) * 7 % 10, np.float32([0.1, 0.4, 0.9])  # As the driver has them.
_FUNCTIONS = ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"]
_GRAPH = f"""g (int64[N] tokens, float[M] near) => (float[N,4] y, float[K] far) {{
    e = Gather(table, tokens)  t = Transpose(e)  u = Unsqueeze(t, zero)
    c = Conv<pads = [1, 1]>(u, taps)  s = Squeeze(c, zero)  r = Transpose(s)
    h = MatMul(r, wide)  a = Tanh(h)  y = MatMul(a, narrow)
    {" ".join(f"f{name} = {name}(near)" for name in _FUNCTIONS)}
    power = Pow(near, near)  rest = Mod<fmod = 1>(fCos, near)
    parts = SplitToSequence<keepdims = 1>(near)
    all = Concat<axis = 0>(power, rest, {", ".join(f"f{name}" for name in _FUNCTIONS)})
    more = SequenceInsert(parts, all)  far = ConcatFromSequence<axis = 0>(more) }}"""


def source():
    weights = {"table": normal(10, 8), "taps": normal(256, 8, 3) / 5, "zero": [0]}
    return parse(_GRAPH, wide=normal(256, 256) / 16, narrow=normal(256, 4) / 16, **weights)


def export(place, **options):
    """Return the folder, which is `net` in `place`."""
    example = {"tokens": TOKENS[:9], "near": NEAR}
    inputs = {"tokens": "int64[?]", "near": "float32[?]"}
    tensorarray.export(
        source(), place / "net", inputs, example=example, stream={"tokens": 0}, **options
    )
    return place / "net"


@functools.cache
def _expected():
    y, far = open_session(source()).run(None, {"tokens": TOKENS, "near": NEAR})
    return np.concatenate([y.ravel(), far])


def assert_right(printed):
    """Compare what the driver has printed with what onnxruntime gives for the whole clip."""
    assert_same(np.float32(printed.split()), _expected(), 1e-3)
