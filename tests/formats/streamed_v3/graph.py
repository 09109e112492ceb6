"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np

from tensorarray import TensorArray
from tensorarray import runtime as rt


def forward(w, x, is_flush, last_x, steps, x_past, total_past, state, h_past, total):
    """(float32[?, 4], bool, float32[0, 4], int64, float32[1, 4], float32[1, 4], float32[4],
    float32[?, 4], float32[1, 4]) -> float32[?, 4], float32[0, 4], int64, float32[1, 4], float32[1,
    4], float32[4], float32[?, 4], float32[1, 4]"""
    steps_now = steps + x.shape[0]
    x_window = rt.recall(x_past, x, 0)
    start = np.where(steps < 1, 1, 0)
    part = x[start:]
    total_1 = np.int64(steps_now) + 1
    difference = np.int64(np.where(is_flush, total_1, steps_now)) - np.maximum(steps, 1)
    difference_1 = np.maximum(difference, 0) - part.shape[0]
    missing = np.where(is_flush, np.maximum(difference_1, 0), 0)
    pad = rt.pad(part, (0, 0), (missing, 0), np.float32(0.0), 'constant')
    stop = np.where(is_flush, steps_now, np.maximum(np.int64(steps_now) - 1, 0))
    start_1 = np.maximum(steps - 1, 0)
    total_window = rt.recall(total_past, x_window[:-1] @ w.taps + x @ w.taps_1, 0)
    stop_1 = np.where(steps_now < 1, 0, 1)
    difference_2 = total_window.shape[0] - np.where(is_flush, 0, stop_1)
    part_1 = total_window[start:np.maximum(difference_2, 0)]
    total_2 = rt.ensure_shape(part_1, (np.maximum(np.int64(stop) - start_1, 0), -1)) + rt.ensure_shape(pad @ w.taps_2, (np.maximum(np.int64(stop) - start_1, 0), -1))
    difference_3 = np.int64(steps) - np.int64(rt.floor_div(start_1, 2)) * 2
    part_2 = total_2[rt.take(w.steps_table, difference_3, 0):][::2]
    start_2 = rt.floor_div(steps, 2)
    stop_2 = np.where(is_flush, rt.floor_div(total_1, 2), rt.floor_div(steps_now, 2))
    length = np.maximum(np.int64(stop_2) - start_2, 0)
    hidden = state
    outputs = TensorArray(np.float32, size=length, element_shape=(4,))
    for step in range(length):
        hidden = np.tanh(part_2[step] + hidden @ w.memory)
        outputs = outputs.write(step, hidden)
    h = outputs.stack()
    range_1 = rt.arange(0, length, 1, np.int64)
    length_1 = np.maximum(stop_2, 0)
    range_2 = rt.arange(0, length_1, 1, np.int64)
    h_window = rt.recall(h_past, h, 0)
    checked = rt.ensure_shape((range_1 + start_2)[:, None] >= range_2, (length, -1))
    checked_1 = rt.ensure_shape(h @ np.transpose(h_window, (1, 0)), (length, -1))
    chosen = np.where(rt.ensure_shape(checked, (-1, length_1)), rt.ensure_shape(checked_1, (-1, length_1)), -np.inf)
    scores = np.exp(chosen)
    checked_2 = rt.ensure_shape(rt.reduce_sum(scores, (1,), keepdims=True), (length, -1))
    checked_3 = rt.ensure_shape(rt.ensure_shape(scores, (length, -1)) / checked_2, (-1, length_1))
    cumsum = rt.cumsum(np.concatenate((total, h), 0), 0, False, False)
    checked_4 = rt.ensure_shape(checked_3 @ rt.ensure_shape(h_window, (length_1, -1)), (length, -1))
    total_3 = checked_4 + rt.ensure_shape(cumsum[1:], (length, -1))
    return (total_3, x[:0], steps_now, TensorArray(maxlen=1).extend(x_window).stack(), TensorArray(maxlen=1).extend(total_window).stack(), hidden, h_window, rt.ensure_shape(cumsum[-1:], (1, -1)))
