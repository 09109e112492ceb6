"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np

from tensorarray import TensorArray, unstack
from tensorarray import runtime as rt


def forward(w, tokens):
    """(int32[?, ?]) -> float32[?, 3]"""
    chosen = np.where(tokens < 0, tokens + 11, tokens)
    filled = np.zeros((tokens.shape[0], 4), np.float32)
    transposed = np.transpose(rt.take(w.embedding_embeddings, chosen, 0), (1, 0, 2))
    transposed_1 = np.transpose((tokens != 0)[:, :, None], (1, 0, 2))
    items = unstack(transposed, borrow=True)
    items_1 = unstack(transposed_1, borrow=True)
    outputs = TensorArray(np.float32, size=tokens.shape[1], element_shape=(tokens.shape[0], 4))
    state = filled
    state_1 = filled
    state_2 = filled
    for step in range(tokens.shape[1]):
        item = items_1.read(step)
        total = items.read(step) @ w.lstm_cell_kernel + state_1 @ w.lstm_cell_recurrent_kernel
        total_1 = total + w.lstm_cell_bias
        scaled = rt.sigmoid(total_1[:, :4]) * np.tanh(total_1[:, 8:12])
        total_2 = rt.sigmoid(total_1[:, 4:8]) * state_2 + scaled
        scaled_1 = rt.sigmoid(total_1[:, 12:16]) * np.tanh(total_2)
        state = np.where(item, scaled_1, state)
        state_1 = np.where(item, scaled_1, state_1)
        state_2 = np.where(item, total_2, state_2)
        outputs = outputs.write(step, state)
    items_2 = unstack(outputs.stack(), borrow=True)
    outputs_1 = TensorArray(np.float32, size=1, element_shape=(tokens.shape[0], 2))
    state_3 = np.zeros((tokens.shape[0], 2), np.float32)
    for step in range(tokens.shape[1]):
        total_3 = items_2.read(step) @ w.gru_cell_kernel + w.gru_cell_bias
        total_4 = state_3 @ w.gru_cell_recurrent_kernel + w.gru_cell_bias
        gate = rt.sigmoid(total_3[:, :2] + total_4[:, :2])
        scaled_2 = rt.sigmoid(total_3[:, 2:4] + total_4[:, 2:4]) * total_4[:, 4:]
        scaled_3 = (1.0 - gate) * np.tanh(total_3[:, 4:6] + scaled_2)
        state_3 = gate * state_3 + scaled_3
        outputs_1 = outputs_1.write(0, state_3)
    total_5 = outputs_1.stack()[-1] @ w.dense_kernel + w.dense_bias
    return rt.softmax(total_5, -1)
