"""`load` and `compile`. They import the compiler only when there is a model to compile."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from . import frontends
from .base.errors import ModelError
from .deploy.model import Model, open_model
from .deploy.ports import own_name
from .deploy.program import Program, require_trust
from .deploy.replacing import weight_keys
from .frontends.arrays import by_position, read_arrays
from .frontends.request import Function, Request, make_request
from .source_cache import Entry

Inputs: TypeAlias = Sequence[Any] | Mapping[str, Any] | None
Example: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | None
Axes: TypeAlias = Mapping[str, int] | None
WeightDType: TypeAlias = DTypeLike | None
_NAME_THEIR_INPUTS = ("onnx", "tensorflow", "keras", "converted")


def load(
    path: Any,
    inputs: Inputs = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    jit: bool = True,
    trust: bool = False,
    *,
    threads: int | None = None,
    example: Example = None,
    stream: Axes = None,
    replaceable: bool = False,
    weight_dtype: WeightDType = None,
) -> Model:
    """Convert a model in memory, or open a converted folder, and return it ready to call.

    `inputs` names the tensors to feed, and as a dict also gives their shapes, in which None stays
    free. A file that can run code, such as a converted folder, needs `trust=True`. `threads` is the
    most that one call uses. `example` is a call's inputs, or a `.npz` of them: it gives the types
    that `inputs` does not. A live object is compared with its conversion, on the example if there
    is one, and a mismatch is a `ModelError`. What is made of a file is cached, by its contents.

    `stream={"x": 1}` makes a stream of a whole-clip model: each call takes the next piece of `x`
    along axis 1, and gives the output steps that are now determined. `flush` gives the rest.
    With `replaceable=True`, `model.weights` reads and replaces the weights by their source names.
    `weight_dtype` is "float16", "bfloat16", "int8" or "int4": large matrices are rounded to it.
    `signature="generate"` converts a transformers model with the search of its `generation_config`.
    """
    check_threads(threads)
    kind, source = frontends.detect(path)
    if kind == "converted" and isinstance(source, Path) and stream is None and weight_dtype is None:
        request = make_request(inputs, outputs, signature, trust, replaceable=replaceable)
        return _open(source, request, threads)
    request = make_request(
        inputs, outputs, signature, trust, example, stream, replaceable, weight_dtype
    )
    entry = Entry(kind, source, request, jit)
    if program := entry.read():
        return Model(program, threads=threads)
    from .translation import translate

    if isinstance(example, str | os.PathLike) and inputs is None:
        request = request_for(
            source,
            None,
            request.outputs,
            signature,
            trust,
            example,
            stream,
            replaceable,
            weight_dtype,
        )
    translation = translate(source, request, jit=jit, threads=threads, readable=False)
    program = translation.program  # Unpickling its own writer would import the compiler.
    entry.write(replace(program, writer=_with_source) if program.writer else program)
    return translation.model


def compile(
    function: Callable[..., Any],
    inputs: Inputs = None,
    outputs: Sequence[str] | None = None,
    *,
    jit: bool = True,
    threads: int | None = None,
    example: Example = None,
    stream: Axes = None,
    replaceable: bool = False,
    weight_dtype: WeightDType = None,
) -> Model:
    """Make a model of a Python function over NumPy and `TensorArray`, which may call other models.

    >>> import tensorarray
    >>> def largest_rise(prices):
    ...     best = 0.0
    ...     for before, after in zip(prices, prices[1:]):
    ...         best = max(best, after - before)
    ...     return best
    >>> model = tensorarray.compile(largest_rise, {"prices": "float64[?]"})
    >>> float(model([3.0, 1.0, 5.0, 6.0]))
    4.0

    The other arguments are `load`'s. An `@njit` function is taken by its Python source. The model
    is compared with the function. What cannot be compiled is a `ModelError` that shows the line.
    """
    if not callable(function) or isinstance(function, type):
        raise ModelError(f"expected a function, but got {type(function).__name__}")
    return load(
        Function(function),
        inputs,
        outputs,
        jit=jit,
        threads=threads,
        example=example,
        stream=stream,
        replaceable=replaceable,
        weight_dtype=weight_dtype,
    )


def recompiled(program: Program) -> Program:
    """Return a stored program with machine code for this CPU, in place of what it had."""
    model = Model(replace(program, machine=(), lost=""))
    return load(model, replaceable=program.replaceable is not None)._program


def _with_source(program: Program) -> Program:
    from .backends import with_source

    return with_source(program)


def _open(folder: Path, request: Request, threads: int | None) -> Model:
    require_trust(folder, request.trust)
    model = open_model(folder, threads)
    if request.replaceable:
        weight_keys(model._program)
    for asked, own in ((request.inputs, model.inputs), (request.outputs, model.outputs)):
        if asked and tuple(own_name(name, own) for name in asked) != own:
            raise ModelError(
                f"a converted model keeps the names that it was converted with, {list(own)}, "
                f"but {list(asked)} were asked for. Convert the source again."
            )
    return model


def check_threads(threads: Any) -> None:
    if threads is not None and not (isinstance(threads, numbers.Integral) and int(threads) > 0):
        raise ModelError(f"threads must be None or a whole number from 1 on, but it is {threads!r}")


def request_for(
    source: Any,
    inputs: Inputs,
    outputs: Sequence[str] | None,
    signature: str | None,
    trust: bool,
    example: Example,
    stream: Axes,
    replaceable: bool,
    weight_dtype: WeightDType,
) -> Request:
    """Arrays that were saved with no names take those that the model's file gives its inputs."""
    if isinstance(example, str | os.PathLike) and inputs is None:
        example = read_arrays(Path(example))
        is_nameless = by_position(example, ["x"]).keys() != example.keys()
        if is_nameless and frontends.detect(source)[0] in _NAME_THEIR_INPUTS:
            graph = frontends.read(source, make_request(None, outputs, signature, trust))
            example = by_position(example, graph.inputs)
    return make_request(
        inputs, outputs, signature, trust, example, stream, replaceable, weight_dtype
    )
