"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np


def forward(w, x):
    """(float32[?, 4]) -> float32[?, 6]"""
    scaled = x @ np.transpose(w.matrix, (1, 0)) * np.exp(w.scale)
    return scaled
