"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np

from tensorarray import OutOfRangeError, ShapeError, TensorArray
from tensorarray.runtime import compiled as jit


def forward(w, tokens):
    """(int32[?, ?]) -> float32[?, 3]"""
    ratio = loops(tokens, w.embedding_embeddings, w.lstm_cell_kernel__packed, w.lstm_cell_recurrent_kernel__packed, w.lstm_cell_bias, w.gru_cell_kernel__packed, w.gru_cell_bias, w.gru_cell_recurrent_kernel__packed, w.dense_kernel__packed, w.dense_bias)
    return ratio


@jit.region
def loops(
    tokens: "int32[?, ?]",
    embedding_embeddings: "float32[11, 3]",
    lstm_cell_kernel_packed: "float32[?]",
    lstm_cell_recurrent_kernel_packed: "float32[?]",
    lstm_cell_bias: "float32[16]",
    gru_cell_kernel_packed: "float32[?]",
    gru_cell_bias: "float32[6]",
    gru_cell_recurrent_kernel_packed: "float32[?]",
    dense_kernel_packed: "float32[?]",
    dense_bias: "float32[3]",
) -> "float32[?, 3]":
    tokens_size0 = tokens.shape[0]
    tokens_size1 = tokens.shape[1]
    chosen = jit.empty((tokens_size0, tokens_size1), np.int32)
    for i_1 in range(tokens_size0):
        for j_1 in jit.lanes(tokens_size1):
            chosen_1 = jit.where(tokens[i_1, j_1] < 0, tokens[i_1, j_1] + 11, tokens[i_1, j_1])
            chosen[i_1, j_1] = chosen_1
    for i in range(tokens_size0):
        for j in range(tokens_size1):
            at_1 = chosen[i, j]
            if not 0 <= at_1 < 11:
                raise OutOfRangeError(
                    "index {} is out of range for an axis of length {}\n  at node 'sequential/embedding/GatherV2'",
                    at_1,
                    11,
                )
    transposed = jit.empty((tokens_size1, tokens_size0, 3), np.float32)
    for i_2 in range(tokens_size1):
        for i_3 in range(tokens_size0):
            for j_2 in jit.lanes(3):
                at_2 = chosen[i_3, i_2]
                transposed[i_2, i_3, j_2] = embedding_embeddings[at_2, j_2]
    outputs = TensorArray(np.float32, size=tokens_size1, element_shape=(tokens_size0, 4))
    product = jit.empty((tokens_size1, tokens_size0, 16), np.float32)
    jit.matmul(product, transposed, lstm_cell_kernel_packed)
    transposed_1 = jit.empty((tokens_size1, tokens_size0, 1), np.bool)
    for i_4 in range(tokens_size1):
        for j_3 in jit.lanes(tokens_size0):
            transposed_1[i_4, j_3, 0] = tokens[j_3, i_4] != 0
    outputs_1 = outputs
    state = jit.empty((tokens_size0, 4), np.float32)
    for i_5 in range(tokens_size0):
        for j_4 in jit.lanes(4):
            state[i_5, j_4] = np.float32(0.0)
    state_1 = jit.empty((tokens_size0, 4), np.float32)
    for i_6 in range(tokens_size0):
        for j_5 in jit.lanes(4):
            state_1[i_6, j_5] = np.float32(0.0)
    state_2 = jit.empty((tokens_size0, 4), np.float32)
    for i_7 in range(tokens_size0):
        for j_6 in jit.lanes(4):
            state_2[i_7, j_6] = np.float32(0.0)
    product_1 = jit.empty((tokens_size0, 16), np.float32)
    for step in range(tokens_size1):
        jit.matmul(product_1, state_1, lstm_cell_recurrent_kernel_packed, step)
        for i_8 in range(tokens_size0):
            for j_7 in jit.lanes(4):
                total_1 = product[step, i_8, j_7 + 4] + product_1[i_8, j_7 + 4] + lstm_cell_bias[j_7 + 4]
                gate = jit.sigmoid(product[step, i_8, j_7] + product_1[i_8, j_7] + lstm_cell_bias[j_7])
                total_2 = product[step, i_8, j_7 + 8] + product_1[i_8, j_7 + 8] + lstm_cell_bias[j_7 + 8]
                total_3 = jit.sigmoid(total_1) * state_2[i_8, j_7] + gate * jit.tanh(total_2)
                total_4 = product[step, i_8, j_7 + 12] + product_1[i_8, j_7 + 12] + lstm_cell_bias[j_7 + 12]
                scaled_1 = jit.sigmoid(total_4) * jit.tanh(total_3)
                new_chosen_2 = jit.where(transposed_1[step, i_8, 0], scaled_1, state[i_8, j_7])
                new_chosen_3 = jit.where(transposed_1[step, i_8, 0], scaled_1, state_1[i_8, j_7])
                new_chosen_4 = jit.where(transposed_1[step, i_8, 0], total_3, state_2[i_8, j_7])
                state[i_8, j_7] = new_chosen_2
                state_1[i_8, j_7] = new_chosen_3
                state_2[i_8, j_7] = new_chosen_4
        outputs_1 = outputs_1.write(step, state)
    stacked = outputs_1.stack()
    if stacked.shape[0] != tokens_size1 or stacked.shape[1] != tokens_size0 or stacked.shape[2] != 4:
        raise ShapeError(
            "expected the shape {}, but the value has {}\n  at node 'sequential/lstm/TensorArrayV2Stack/TensorListStack'",
            (tokens_size1, tokens_size0, 4),
            stacked.shape,
        )
    outputs_3 = TensorArray(np.float32, size=1, element_shape=(tokens_size0, 2))
    product_2 = jit.empty((tokens_size1, tokens_size0, 6), np.float32)
    jit.matmul(product_2, stacked, gru_cell_kernel_packed)
    outputs_4 = outputs_3
    state_3 = jit.empty((tokens_size0, 2), np.float32)
    for i_9 in range(tokens_size0):
        for j_8 in jit.lanes(2):
            state_3[i_9, j_8] = np.float32(0.0)
    product_3 = jit.empty((tokens_size0, 6), np.float32)
    for step_1 in range(tokens_size1):
        jit.matmul(product_3, state_3, gru_cell_recurrent_kernel_packed, step_1)
        for i_10 in range(tokens_size0):
            for j_9 in jit.lanes(2):
                total_6 = product_2[step_1, i_10, j_9] + gru_cell_bias[j_9] + (product_3[i_10, j_9] + gru_cell_bias[j_9])
                gate_2 = jit.sigmoid(total_6)
                total_7 = product_2[step_1, i_10, j_9 + 2] + gru_cell_bias[j_9 + 2] + (product_3[i_10, j_9 + 2] + gru_cell_bias[j_9 + 2])
                scaled_2 = jit.sigmoid(total_7) * (product_3[i_10, j_9 + 4] + gru_cell_bias[j_9 + 4])
                total_8 = product_2[step_1, i_10, j_9 + 4] + gru_cell_bias[j_9 + 4] + scaled_2
                new_total_5 = gate_2 * state_3[i_10, j_9] + (1.0 - gate_2) * jit.tanh(total_8)
                state_3[i_10, j_9] = new_total_5
        outputs_4 = outputs_4.write(0, state_3)
    stacked_1 = outputs_4.stack()
    if stacked_1.shape[0] != 1 or stacked_1.shape[1] != tokens_size0 or stacked_1.shape[2] != 2:
        raise ShapeError(
            "expected the shape {}, but the value has {}\n  at node 'sequential/gru/TensorArrayV2Stack/TensorListStack'",
            (1, tokens_size0, 2),
            stacked_1.shape,
        )
    if not -1 <= -1 < 1:
        raise OutOfRangeError(
            "index {} is out of range for an axis of length {}\n  at node 'sequential/gru/strided_slice_5'",
            -1,
            1,
        )
    part = jit.empty((tokens_size0, 2), np.float32)
    for i_11 in range(tokens_size0):
        for j_10 in jit.lanes(2):
            part[i_11, j_10] = stacked_1[0, i_11, j_10]
    product_4 = jit.empty((tokens_size0, 3), np.float32)
    jit.matmul(product_4, part, dense_kernel_packed)
    total_9 = jit.empty((tokens_size0, 3), np.float32)
    for i_12 in range(tokens_size0):
        for j_11 in jit.lanes(3):
            total_10 = product_4[i_12, j_11] + dense_bias[j_11]
            total_9[i_12, j_11] = total_10
    max_1 = jit.empty((tokens_size0, 1), np.float32)
    jit.reduce(max_1, total_9, 'max', 1, 2)
    exp = jit.empty((tokens_size0, 3), np.float32)
    for i_13 in range(tokens_size0):
        for j_12 in jit.lanes(3):
            exp_1 = jit.exp(total_9[i_13, j_12] - max_1[i_13, 0])
            exp[i_13, j_12] = exp_1
    sum_1 = jit.empty((tokens_size0, 1), np.float32)
    jit.reduce(sum_1, exp, 'sum', 1, 2)
    ratio = jit.empty((tokens_size0, 3), np.float32)
    for i_14 in range(tokens_size0):
        for j_13 in jit.lanes(3):
            ratio[i_14, j_13] = exp[i_14, j_13] / sum_1[i_14, 0]
    return ratio


def prepare(w):
    """Runs once, as the model is opened."""
    w.lstm_cell_kernel__packed = jit.pack(w.lstm_cell_kernel)
    w.lstm_cell_recurrent_kernel__packed = jit.pack(w.lstm_cell_recurrent_kernel)
    w.gru_cell_kernel__packed = jit.pack(w.gru_cell_kernel)
    w.gru_cell_recurrent_kernel__packed = jit.pack(w.gru_cell_recurrent_kernel)
    w.dense_kernel__packed = jit.pack(w.dense_kernel)
