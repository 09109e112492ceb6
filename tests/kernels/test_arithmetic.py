"""Activations, matrix products and reductions against NumPy at a higher precision."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tensorarray.runtime import compiled as jit
from tests.support.guards import guarded

REFERENCES = {"exp": np.exp, "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_activations_are_within_four_ulps_everywhere(name, dtype):
    function, info, rng = getattr(jit, name), np.finfo(dtype), np.random.default_rng(0)

    @numba.njit
    def apply(x, out):
        for j in jit.lanes(len(x)):
            out[j] = function(x[j])
        return function(x[0])

    special = [1, 0, -0.0, np.inf, -np.inf, np.nan, info.max, info.min, info.smallest_subnormal]
    spread = [rng.uniform(-scale, scale, 100_000) for scale in (1e-20, 1e-3, 1, 10, 110, 760)]
    x = np.concatenate([special, *spread]).astype(dtype)
    out = np.empty_like(x)
    assert apply(x, out) == out[0]
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(np.longdouble))
        expected = exact.astype(dtype)
    finite = np.isfinite(expected)
    assert_array_equal(out[~finite], expected[~finite])
    assert_array_equal(out[1:5], expected[1:5])
    slack = info.smallest_normal if name == "sigmoid" else 0
    errors = np.abs(out[finite] - exact[finite]) - slack
    assert (errors / np.spacing(np.abs(expected[finite]))).max() <= 4


@numba.njit
def multiply(out, x, y, packed, step):
    jit.matmul(out, x, packed if step % 2 else jit.pack(y), step)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matmul(dtype):
    rng = np.random.default_rng(0)
    small = [(m, k, n) for m in range(14) for k in (0, 1, 7) for n in (0, 1, 15, 16, 33, 48, 130)]
    large = [(1, 300, 1001), (3, 600, 200), (205, 64, 70), (97, 65, 300), (1000, 130, 140)]
    for step, (m, k, n) in enumerate(small + large):
        x, y, out = (guarded(rng, shape, dtype) for shape in ((m, k), (k, n), (m, n)))
        x[...], y[...] = rng.standard_normal(x.shape), rng.standard_normal(y.shape)
        multiply(out, x, y, jit.pack(y), step)
        assert_allclose(out, x.astype(float) @ y, atol=1000 * np.finfo(dtype).eps)


@numba.njit
def reductions(x, total, largest, position, running):
    jit.reduce(total, x, "sum", 1, 2)
    jit.reduce(largest, x, "max", 1, 2)
    jit.locate(position, x, "min", 1)
    jit.scan(running, x, "sum", 1, False, True)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_reductions(dtype):
    rng = np.random.default_rng(0)
    for shape in [(3, length, inner) for length in (1, 15, 16, 70) for inner in (1, 19)]:
        x, running = guarded(rng, shape, dtype), guarded(rng, shape, dtype)
        x[...] = rng.integers(-9, 9, shape)
        x[0, -1] = np.nan if dtype == np.float32 else 100
        outs = [guarded(rng, shape[::2], kind) for kind in (dtype, dtype, np.int64)]
        reductions(x, *outs, running)
        expected = x.sum(1, dtype), x.max(1), x.argmin(1), x[:, ::-1].cumsum(1, dtype)[:, ::-1]
        for actual, wanted in zip([*outs, running], expected):
            assert_array_equal(actual, wanted)


def test_top_k_is_stable_and_uniform_is_uniform():
    @numba.njit
    def best(x, values, positions):
        jit.uniform(x)
        x[:] = np.floor(x * 20)
        jit.top_k(values, x, "max", positions)

    x, values, positions = np.empty((50, 200)), np.empty((50, 7)), np.empty((50, 7), np.int64)
    best(x, values, positions)
    assert_array_equal(positions, np.argsort(-x, 1, kind="stable")[:, :7])
    assert_array_equal(values, np.take_along_axis(x, positions, 1))
    assert np.abs(np.bincount(x.astype(int).ravel()) - 500).max() < 150
