"""A program that compares a repaired model with the original, in TensorFlow, LiteRT and XLA."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ....base.errors import ModelError
from ....deploy.program import Port
from ....graph.types import dtype_name
from ...checking.samples import Values, made_up
from ...comparison import largest_difference

_SIZES = (1, 7)  # For each free dim.
_LARGER_SIZES = (16, 64)  # For a model that refuses those, as a strided convolution may.
Tensors = dict[str, np.ndarray]


def _summary(error: Exception) -> str:
    """Return the lines that say what went wrong, out of a long dump."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line.rpartition("error: ")[2] for line in lines if "error: " in line]
    return "; ".join(dict.fromkeys(causes or lines[:2]))[:500]


def _runner(function: Any, *, xla: bool = False) -> Callable[[Tensors], Tensors]:
    call = tf.function(lambda inputs: function(**inputs), jit_compile=xla, autograph=False)
    return lambda inputs: {key: value.numpy() for key, value in call(inputs).items()}


def _litert(folder: str, tags: list[str], name: str) -> Callable[[Tensors], Tensors]:
    from ai_edge_litert.interpreter import Interpreter

    converter = tf.lite.TFLiteConverter.from_saved_model(folder, [name], set(tags))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    content = converter.convert()
    return lambda inputs: Interpreter(model_content=content).get_signature_runner(name)(**inputs)


def _samples(
    original: Callable[[Tensors], Tensors], fixed: Any
) -> dict[int, tuple[Tensors, Tensors]]:
    """Return seeded inputs and the original's outputs, by the size of the free dims."""
    ports = []
    for key, spec in fixed.structured_input_signature[1].items():
        shape = None if spec.shape.rank is None else tuple(spec.shape)
        ports.append(Port(key, dtype_name(np.dtype(spec.dtype.as_numpy_dtype)), shape))
    samples: dict[int, tuple[Tensors, Tensors]] = {}
    failure = ""
    for size in (*_SIZES, *_LARGER_SIZES):
        if len(samples) < len(_SIZES):
            shapes = {x.name: tuple(size if d is None else d for d in x.shape or ()) for x in ports}
            inputs = made_up(ports, shapes, Values.POSITIVE, size)
            try:
                samples[size] = inputs, original(inputs)
            except (tf.errors.OpError, ValueError) as error:
                failure = _summary(error)
    if not samples:
        raise ModelError(f"cannot check: the original refuses the seeded inputs ({failure})")
    is_free = any(None in (port.shape or ()) for port in ports)
    return samples if is_free else {0: next(iter(samples.values()))}


def _compare(original_path: str, fixed_path: str, tags: list[str], name: str) -> list[str]:
    loaded = [tf.saved_model.load(path, tags) for path in (original_path, fixed_path)]
    original, fixed = (model.signatures[name] for model in loaded)
    starts = [(variable, variable.numpy()) for variable in (*original.variables, *fixed.variables)]

    def afresh(run: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
        def call(inputs: Tensors) -> Tensors:
            for variable, contents in starts:
                variable.assign(contents)
            return run(inputs)

        return call

    samples = _samples(afresh(_runner(original)), fixed)
    sizes = "" if 0 in samples else f" with free dims of {' and '.join(map(str, samples))}"
    targets = {
        "TensorFlow": lambda: _runner(fixed),
        "LiteRT": lambda: _litert(fixed_path, tags, name),
        "XLA": lambda: _runner(fixed, xla=True),
    }
    lines = []
    for target, make in targets.items():
        try:
            run = afresh(make())
            pairs = [(expected, run(inputs)) for inputs, expected in samples.values()]
        except Exception as error:  # The converter's errors share no class.
            if target != "XLA":
                raise ModelError(f"check failed in {target}: {_summary(error)}") from None
            lines.append(f"XLA cannot compile it, so it was not checked there: {_summary(error)}")
            continue
        try:
            difference = max(largest_difference(*pair) for pair in pairs)
        except ModelError as error:
            raise ModelError(f"in {target}, {error}") from None
        lines.append(f"check passed in {target}{sizes}: the largest difference is {difference:.3g}")
    return lines


if __name__ == "__main__":
    *arguments, report_path = json.loads(sys.argv[1])
    try:
        outcome: dict[str, Any] = {"lines": _compare(*arguments), "error": ""}
    except ModelError as failure:
        outcome = {"error": str(failure)}
    Path(report_path).write_text(json.dumps(outcome))
