"""Changes the scores of the next token as the settings ask, in transformers' order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .settings import Settings

NEVER = np.float32(-np.inf)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def among(tokens: np.ndarray, choices: Sequence[int]) -> np.ndarray:
    return (tokens[..., None] == np.array(choices, np.int64)).any(axis=-1)


def marked(scores: np.ndarray, tokens: Sequence[int]) -> np.ndarray:
    """Return a flag for each token of the vocabulary."""
    return np.isin(np.arange(scores.shape[-1]), tokens)


@dataclass
class Rules:
    """`start` and `stop` are the lengths of the prompt and of the longest text."""

    settings: Settings
    start: int
    stop: int
    blanks: np.ndarray | None  # How much padding each prompt starts with.
    first_free: int  # The length at which `begin_suppress_tokens` applies.

    def applied(self, scores: np.ndarray, text: np.ndarray) -> np.ndarray:
        """`scores` is [rows, vocabulary], and `text` is [rows, length]."""
        s, length = self.settings, text.shape[1]
        if s.repetition_penalty != 1:
            scores = self._penalised(scores, text)
        if s.no_repeat_ngram_size and length >= s.no_repeat_ngram_size:
            scores = _without_repeats(scores, text, s.no_repeat_ngram_size)
        if s.bad_words_ids:
            scores = self._without_bad_words(scores, text)
        if s.min_length or s.min_new_tokens:
            least = s.min_length if s.min_new_tokens is None else self.start + s.min_new_tokens
            scores = _banned(scores, s.eos_token_id, length < least)
        scores = _forced(scores, s.forced_bos_token_id, length == 1)
        scores = _forced(scores, s.forced_eos_token_id, length == self.stop - 1)
        scores = _banned(scores, s.suppress_tokens, True)
        scores = _banned(scores, s.begin_suppress_tokens, length == self.first_free)
        return log_softmax(scores) if s.renormalize_logits else scores

    def _penalised(self, scores: np.ndarray, text: np.ndarray) -> np.ndarray:
        if self.blanks is not None:  # The last token stands in for padding, as it counts anyway.
            blanks = np.repeat(self.blanks, len(text) // len(self.blanks))
            text = np.where(np.arange(text.shape[1]) < blanks[:, None], text[:, -1:], text)
        rows, penalty = np.arange(len(text))[:, None], self.settings.repetition_penalty
        seen, scores = scores[rows, text], scores.copy()
        scores[rows, text] = np.where(seen < 0, seen * penalty, seen / penalty)
        return scores

    def _without_bad_words(self, scores: np.ndarray, text: np.ndarray) -> np.ndarray:
        words, ends = self.settings.bad_words_ids, self.settings.eos_token_id
        scores = _banned(scores, [x[0] for x in words if len(x) == 1 and x[0] not in ends], True)
        for word in words:
            if len(word) > 1 and text.shape[1] >= len(word):
                is_begun = (text[:, 1 - len(word) :] == np.array(word[:-1])).all(axis=1)
                scores = np.where(is_begun[:, None] & marked(scores, word[-1:]), NEVER, scores)
        return scores


def _banned(scores: np.ndarray, tokens: Sequence[int], is_due: bool) -> np.ndarray:
    return np.where(marked(scores, tokens) & is_due, NEVER, scores) if tokens else scores


def _forced(scores: np.ndarray, tokens: Sequence[int], is_due: bool) -> np.ndarray:
    if not tokens:
        return scores
    return np.where(is_due, np.where(marked(scores, tokens), np.float32(0), NEVER), scores)


def _without_repeats(scores: np.ndarray, text: np.ndarray, size: int) -> np.ndarray:
    """Ban each token that would end a run of `size` that the text has already."""
    runs = text.shape[1] - size + 1
    is_alike = np.ones((len(text), runs), bool)
    for k in range(size - 1):
        is_alike = is_alike & (text[:, k : k + runs] == text[:, runs + k, None])
    rows, starts = np.nonzero(is_alike)
    scores = scores.copy()
    scores[rows, text[rows, starts + size - 1]] = NEVER
    return scores
