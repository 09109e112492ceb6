"""Traces Keras 3's `TimeDistributed` over a free time.

Keras 3.16's own trace takes the batch's size for the number of steps.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import tensorflow as tf

# The modules whose layers, in inference, treat each row of a batch alone.
_ROW_WISE = (
    "keras.src.models.sequential",
    *(
        f"keras.src.layers.{name}"
        for name in (
            "activations.activation",
            "activations.leaky_relu",
            "activations.relu",
            "convolutional",
            "core.dense",
            "core.embedding",
            "core.input_layer",
            "normalization.batch_normalization",
            "pooling",
            "regularization",
            "reshaping",
            "rnn",
        )
    ),
)


@contextmanager
def free_time(model: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in getattr(model, "_flatten_layers", list)():
            call = type(layer).call
            if call.__module__.startswith("keras.") and call.__qualname__ == "TimeDistributed.call":
                stack.enter_context(patch.dict(vars(layer), call=partial(_call, layer)))
        yield


def _call(layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    if inputs.shape[1] is not None:
        return type(layer).call(layer, inputs, training, mask)
    inner = layer.layer
    options = {"training": training} if inner._call_has_training_arg else {}
    sequences = [inputs, mask] if inner._call_has_mask_arg and mask is not None else [inputs]

    def step(parts: list[Any]) -> Any:
        return inner.call(parts[0], **dict(zip(["mask"], parts[1:])), **options)

    if training or not all(map(_is_row_wise, inner._flatten_layers())):
        return _step_by_step(step, sequences)
    # Folding the time into the batch makes one large product of many small ones.
    batch, steps, *_ = _dims(inputs)
    outputs = step([tf.reshape(x, [batch * steps, *_dims(x)[2:]]) for x in sequences])
    return tf.reshape(outputs, [batch, steps, *_dims(outputs)[1:]])


def _is_row_wise(layer: Any) -> bool:
    activations = (getattr(layer, name, None) for name in ("activation", "recurrent_activation"))
    return (
        type(layer).__module__.startswith(_ROW_WISE)
        and not getattr(layer, "stateful", False)
        and all(getattr(f, "__module__", "").startswith("keras.") for f in activations if f)
    )


def _step_by_step(step: Any, sequences: list[Any]) -> Any:
    specs = [tf.TensorSpec([x.shape[0], *x.shape[2:]], x.dtype) for x in sequences]
    traced = tf.function(step).get_concrete_function(specs)
    (result,) = traced.outputs
    steps = list(map(_time_first, sequences))
    return _time_first(
        tf.map_fn(traced, steps, fn_output_signature=tf.TensorSpec(result.shape, result.dtype))
    )


def _time_first(x: Any) -> Any:
    return tf.transpose(x, [1, 0, *range(2, len(x.shape))])


def _dims(x: Any) -> list[Any]:
    return [tf.shape(x)[axis] if dim is None else dim for axis, dim in enumerate(x.shape)]
