"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np

from tensorarray import TensorArray
from tensorarray import runtime as rt


def forward(w, tokens, hidden, calls):
    """(int32[2, ?], float32[2, 8], int64) -> float32[?, 2, 8], int64, float32[2, 8], int64"""
    outputs = TensorArray(np.float32, element_shape=(2, 8))
    hidden_1 = hidden
    for step in range(tokens.shape[1]):
        total = rt.take(w.gather_v2_params, tokens[:, step], 0) + hidden_1 @ w.matmul_b
        hidden_1 = np.tanh(total)
        if tokens[0, step] > np.int32(2):
            difference = hidden_1 - rt.reduce_max(hidden_1, (1,), keepdims=True)
            exp = np.exp(difference)
            ratio = exp / rt.reduce_sum(exp, (1,), keepdims=True)
            outputs_1 = outputs.write(len(outputs), ratio)
        else:
            outputs_1 = outputs
        outputs = outputs_1
    total_1 = calls + 1
    return (outputs.stack()[:, :, ::-1], total_1, hidden_1, total_1)
