"""The one way in which tests compare a converted model with its source."""

import os
import re
import zlib
from dataclasses import replace

import numpy as np

from tensorarray import TensorArray, frontends
from tensorarray.backends import generate, with_source
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import Request, make_request

from .soundness import check_soundness

_READ_BACK_ONE_IN = 1 if os.environ.get("TEST_EVERYTHING") else 8
_TOLERANCES = {"float16": 1e-2, "bfloat16": 4e-2, "float64": 1e-9, "complex128": 1e-9}


def assert_same(actual, expected, tolerance=None):
    """Require one dtype and one shape, and values that are equal up to rounding."""
    if isinstance(actual, TensorArray):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    expected = np.asarray(expected, object if isinstance(expected, bytes) else None)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.kind in "biuO":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = tolerance or _TOLERANCES.get(actual.dtype.name, 1e-4)
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, rtol / 10)


def assert_converts(source, calls, *, fold=(True,), tolerance=None, **choices):
    """Convert `source` in each mode and make `calls`, each a pair (inputs, expected outputs).

    The calls are made in order on one model, so they may depend on its state. The first is also
    interpreted, to check every inferred shape. `choices` are `load`'s `inputs`, `outputs` and
    `signature`. Returns the last model.
    """
    request = make_request(
        **dict.fromkeys(["inputs", "outputs", "signature"]) | choices, trust=True
    )
    for folding in fold:
        graph = frontends.read(source, replace(request, fold=folding))
        for compiled in (False, True):
            program = generate(graph, jit=compiled, fold=folding)
            # Written from the graph that the program keeps, so that this is tested too.
            model = Model(with_source(program) if folding and not compiled else program)
            if compiled:
                assert_native(model)
            for own in (model, *(_read_back(program) if folding and compiled else ())):
                for inputs, expected in calls:
                    outputs = own.run(dict(zip(own.inputs, inputs, strict=True)))
                    for pair in zip(outputs.values(), expected, strict=True):
                        assert_same(*pair, tolerance)
        check_soundness(graph, model._bind(tuple(calls[0][0]), {}))
    return model


def _read_back(program):
    """Yield the model that is compiled from its graph.py, for some of those that can be."""
    ports = (*program.inputs, *program.state_ports)
    is_plain = all(x.kind == "tensor" for x in ports) and not re.search(
        "bfloat16|string", program.source
    )
    is_plain = is_plain and all(x.shape is not None for x in (*ports, *program.outputs))
    is_chosen = zlib.crc32(program.source.encode()) % _READ_BACK_ONE_IN == 0
    if is_plain and is_chosen and not program.on_host:
        graph = frontends.read(Model(replace(program, machine=(), graph=b"")), Request())
        assert_native(model := Model(generate(graph, jit=True)))
        yield model


def assert_native(model):
    """Require that machine code runs, and that NumPy does only what is documented."""
    assert model._native is not None
    for reason, ops in model._program.on_host:
        assert reason in ("strings", "an unknown rank", "nested arrays"), ops
