"""Beam search. Its arrays are [prompts, beams, ...]."""

from __future__ import annotations

import numpy as np

from .decoder import Decoder
from .scores import Rules, among, log_softmax

_OUT = np.float32(-1e9)  # Added to a score that must not be chosen.


def beam_search(
    decoder: Decoder, prompt: np.ndarray, logits: np.ndarray, rules: Rules
) -> np.ndarray:
    width = rules.settings.num_beams
    beams = _Beams(prompt, rules)
    decoder.repeat(width)
    beams.advance(np.repeat(logits, width, axis=0))
    while beams.goes_on:
        decoder.reorder(beams.parents, beams.changed)
        beams.advance(decoder.read(beams.texts[:, :, -1].reshape(-1, 1)))
    return beams.best(rules.settings.num_return_sequences)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, axis=1)[:, :count]


def _picked(x: np.ndarray, places: np.ndarray) -> np.ndarray:
    return x[np.arange(len(x))[:, None], places]


def _unless(is_in: np.ndarray) -> np.ndarray:
    return np.where(is_in, np.float32(0), _OUT)


class _Beams:
    def __init__(self, prompt: np.ndarray, rules: Rules) -> None:
        s, shape = rules.settings, (len(prompt), rules.settings.num_beams)
        self.rules, self.goes_on = rules, True
        self.filler = (s.padding or s.eos_token_id[0]) if s.eos_token_id else -1
        # The beams that go on. At first they are alike, so only one of them counts.
        self.texts = np.repeat(prompt[:, None], s.num_beams, axis=1)
        self.scores = np.zeros(shape, np.float32) + _unless(np.arange(s.num_beams) == 0)
        self.parents, self.changed = np.arange(shape[0] * shape[1]), 0
        # The best that have ended. A length of 0 marks a place that none has taken yet.
        self.ended_texts = self.texts
        self.ended_scores = np.full(shape, _OUT)
        self.ended_lengths = np.zeros(shape, np.int64)
        self.may_improve = np.ones((len(prompt), 1), bool)

    def advance(self, logits: np.ndarray) -> None:
        s, (count, width, length) = self.rules.settings, self.texts.shape
        vocabulary = logits.shape[1]
        scores = self.rules.applied(log_softmax(logits), self.texts.reshape(count * width, length))
        scores = scores.reshape(count, width, vocabulary) + self.scores[:, :, None]
        scores = scores.reshape(count, width * vocabulary)
        # So many that `width` are left, even if each beam offers every end token.
        places = _best(scores, max(2, 1 + len(s.eos_token_id)) * width)
        scores, parents, tokens = _picked(scores, places), places // vocabulary, places % vocabulary
        texts = np.concatenate([_picked(self.texts, parents), tokens[:, :, None]], axis=2)
        ends = among(tokens, s.eos_token_id) | (length + 1 >= self.rules.stop)
        self._keep_ended(texts, scores, ends & (np.arange(ends.shape[1]) < width))
        self._keep_running(texts, scores + _unless(~ends), parents)
        self._judge()
        is_full = s.early_stopping is True and bool((self.ended_lengths > 0).all())
        self.goes_on = bool(self.may_improve.any() and not is_full and not ends.all())

    def _per_token(self, scores: np.ndarray, length: int) -> np.ndarray:
        count = float(length - self.rules.start)
        return scores / np.float32(count**self.rules.settings.length_penalty)

    def _keep_running(self, texts: np.ndarray, scores: np.ndarray, parents: np.ndarray) -> None:
        (count, width, length), before = self.texts.shape, self.texts
        kept = _best(scores, width)
        self.texts, self.scores = _picked(texts, kept), _picked(scores, kept)
        self.parents = (_picked(parents, kept) + width * np.arange(count)[:, None]).reshape(-1)
        # Beams share most of their past, and that part of a cache need not move.
        differs = (self.texts[:, :, :length] != before).any(axis=(0, 1))
        self.changed = int(np.where(differs, length - np.arange(length), 0).max())

    def _keep_ended(self, texts: np.ndarray, scores: np.ndarray, ends: np.ndarray) -> None:
        (count, width), length = self.scores.shape, texts.shape[2]
        scores = self._per_token(scores, length)
        if self.rules.settings.early_stopping is True:
            scores = scores + _unless((self.ended_lengths == 0).any(axis=1, keepdims=True))
        scores = scores + _unless(self.may_improve) + _unless(ends)
        filled = np.concatenate([self.ended_texts, np.full((count, width, 1), self.filler)], axis=2)
        scores = np.concatenate([self.ended_scores, scores], axis=1)
        lengths = np.concatenate([self.ended_lengths, np.where(ends, length, 0)], axis=1)
        kept = _best(scores, width)
        self.ended_texts = _picked(np.concatenate([filled, texts], axis=1), kept)
        self.ended_scores, self.ended_lengths = _picked(scores, kept), _picked(lengths, kept)

    def _judge(self) -> None:
        """Note for each prompt whether its best beam could still beat one that has ended."""
        s = self.rules.settings
        is_patient = s.early_stopping == "never" and s.length_penalty > 0
        length = self.rules.stop if is_patient else self.texts.shape[2]
        hope = self._per_token(self.scores[:, :1], length)
        worst = np.where(self.ended_lengths > 0, self.ended_scores.min(axis=1, keepdims=True), _OUT)
        self.may_improve = self.may_improve & (hope > worst).any(axis=1, keepdims=True)

    def best(self, count: int) -> np.ndarray:
        length = max(self.ended_lengths[:, :count].max(), self.rules.start)
        return self.ended_texts[:, :count, :length].reshape(-1, length)
