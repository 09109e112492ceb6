"""Draws a token for each row, without sorting the vocabulary."""

from __future__ import annotations

import numpy as np

from .settings import Settings

_RUN = 256


def sampled(scores: np.ndarray, settings: Settings) -> np.ndarray:
    scores = scores / settings.temperature
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    if 0 < settings.top_k < scores.shape[1]:
        least = -np.sort(-scores, axis=1)[:, : settings.top_k].max(axis=1, keepdims=True)
        weights = np.where(scores < least, 0, weights)
    tokens = np.zeros(len(scores), np.int64)
    for row in range(len(scores)):
        tokens[row] = _from_nucleus(weights[row], settings)
    return tokens


def _from_nucleus(weights: np.ndarray, settings: Settings) -> int:
    """A token is in the nucleus if the likelier ones have less than `top_p` together.

    A draw from outside it rules out all that are no likelier, and is made again.
    """
    total = weights.sum()
    if not total > 0:
        raise ValueError("no token can be drawn, since each is banned or a score is NaN")
    likelier = np.where(weights < settings.min_p, 0, weights) if settings.min_p else weights
    if settings.top_p == 1:
        return _drawn(likelier)
    token, is_outside = 0, True
    while is_outside:
        token = _drawn(likelier)
        likelier = np.where(likelier > likelier[token], likelier, 0)
        mass = likelier.sum()
        is_outside = bool(mass > 0 and mass >= settings.top_p * total)
    return token


def _drawn(weights: np.ndarray) -> int:
    """A running sum is slow, so it first draws a run of tokens, and then one of those."""
    runs = np.pad(weights, (0, -len(weights) % _RUN)).reshape(-1, _RUN)
    run = _chosen(runs.sum(axis=1))
    return run * _RUN + _chosen(runs[run])


def _chosen(weights: np.ndarray) -> int:
    return int(np.random.choice(len(weights), p=weights / weights.sum()))
