"""Gives an old Keras file the meaning that it had, where today's Keras would read another."""

from __future__ import annotations

import json
import re
import shutil
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import keras
import numpy as np
import tensorflow as tf

# Layers whose kernels Theano mirrors, since it convolves where TensorFlow correlates.
_MIRRORED = {"Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose", "ConvLSTM2DCell"}


class Writer(NamedTuple):
    """The Keras that wrote a file."""

    version: str
    backend: str = "tensorflow"

    @property
    def is_before_3(self) -> bool:
        return self.version.startswith(("1.", "2."))

    @property
    def is_before_tf_keras(self) -> bool:
        """Until 2.4 there were two libraries, and TensorFlow's own ended its version in -tf."""
        return re.fullmatch(r"(1\.\d+|2\.[0-3])\.\d+", self.version) is not None


def with_old_defaults(path: Path, scratch: Path) -> Path:
    """Return an .h5 file, or a copy that spells out each option that it is too old to name."""
    with h5py.File(path, "r") as file:
        text = file.attrs.get("model_config", "{}")
    config = json.loads(text, object_hook=_completed)
    if json.dumps(config) == json.dumps(json.loads(text)):
        return path
    copy = shutil.copyfile(path, scratch / "completed.h5")
    with h5py.File(copy, "r+") as file:
        file.attrs["model_config"] = json.dumps(config)
    return copy


def _completed(entry: dict[str, Any]) -> dict[str, Any]:
    if entry.get("class_name") in ("GRU", "GRUCell"):
        entry["config"].setdefault("reset_after", False)
    return entry


def restore_meaning(model: Any, writer: Writer) -> None:
    """Change the layers that were just loaded into what they were when they were saved."""
    for layer in model._flatten_layers():
        kind = type(layer).__name__
        for name in ("activation", "recurrent_activation"):
            if writer.is_before_3 and vars(layer).get(name) is keras.activations.hard_sigmoid:
                setattr(layer, name, _old_hard_sigmoid)
        if not writer.is_before_tf_keras:
            continue
        if writer.backend == "theano" and kind in _MIRRORED:
            for kernel in (weight for weight in layer.weights if len(weight.shape) > 2):
                kernel.assign(np.flip(kernel.numpy(), tuple(range(len(kernel.shape) - 2))))
        elif kind == "Bidirectional":  # A masked step repeated the last output.
            layer.forward_layer.zero_output_for_mask = False
            layer.backward_layer.zero_output_for_mask = False
        elif kind == "UpSampling2D" and layer.interpolation == "bilinear":
            if writer.backend != "tensorflow":
                raise ValueError(f"the bilinear upsampling of {writer.backend} is not supported")
            layer.call = partial(_old_upsampling, layer)


def _old_hard_sigmoid(x: Any) -> Any:
    """Keras 3 has a slope of 1/6 under the same name."""
    return tf.clip_by_value(0.2 * x + 0.5, 0, 1)


def _old_upsampling(layer: Any, inputs: Any) -> Any:
    """The samples lie at the pixels' corners, where they now lie at their centres."""
    is_first = layer.data_format == "channels_first"
    x = tf.transpose(inputs, [0, 2, 3, 1]) if is_first else inputs
    y = tf.compat.v1.image.resize_bilinear(x, tf.shape(x)[1:3] * layer.size)
    y = tf.transpose(y, [0, 3, 1, 2]) if is_first else y
    return tf.ensure_shape(y, layer.compute_output_shape(inputs.shape))
