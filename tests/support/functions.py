"""Compares a compiled function with the function itself, run by NumPy."""

import copy

import numpy as np

import tensorarray
from tensorarray import TensorArray

from .compare import assert_native, assert_same


def floats(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(stop, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(stop, size=shape)


def assert_same_result(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = tuple(map(actual.get, expected)), tuple(expected.values())
    if isinstance(expected, tuple | list) and not isinstance(actual, TensorArray):
        for pair in zip(actual, expected, strict=True):
            assert_same_result(*pair)
    elif expected is None:
        assert actual is None
    else:
        assert_same(actual, expected)


def assert_compiles(function, inputs, calls, modes=(False, True)):
    """Each call is a tuple of arguments. The function keeps no state. Returns the last model."""
    with np.errstate(all="ignore"):
        wanted = [function(*copy.deepcopy(call)) for call in calls]
    for jit in modes:
        model = tensorarray.compile(function, inputs, jit=jit)
        if jit:
            assert_native(model)
        for call, expected in zip(calls, wanted):
            assert_same_result(model(*call), expected)
    return model
