"""From a call's inputs to its tokens."""

from __future__ import annotations

import numpy as np

from ..array.functions import unstack
from .beams import beam_search
from .decoder import Decoder
from .sampling import sampled
from .scores import Rules, among
from .settings import Settings

_MOST_TOKENS = 2**62  # A larger count could wrap round as the prompt's length is added.


def continue_text(
    decoder: Decoder, settings: Settings, count: int, prompt: np.ndarray, mask: np.ndarray | None
) -> np.ndarray:
    """For a model that is only a decoder. `mask` is None if it takes none."""
    if mask is None:
        return search(decoder, settings, count, prompt, decoder.read(prompt))
    logits = decoder.read_padded(prompt, mask)
    return search(decoder, settings, count, prompt, logits, np.argmax(mask != 0, axis=1))


def answer(decoder: Decoder, settings: Settings, count: int, rows: int) -> np.ndarray:
    """For a model with an encoder."""
    prompt = np.full((rows, 1), (settings.decoder_start_token_id + settings.bos_token_id)[0])
    return search(decoder, settings, count, prompt, decoder.read(prompt))


def search(
    decoder: Decoder,
    settings: Settings,
    count: int,
    prompt: np.ndarray,
    logits: np.ndarray,
    blanks: np.ndarray | None = None,
) -> np.ndarray:
    """Return the prompt and up to `count` more tokens. The decoder gave `logits` for it."""
    start = prompt.shape[1]
    first_free = max(start, 2) if settings.forced_bos_token_id else start
    rules = Rules(settings, start, start + min(count, _MOST_TOKENS), blanks, first_free)
    if settings.num_beams > 1:
        return beam_search(decoder, prompt, logits, rules)
    if (copies := settings.num_return_sequences) > 1:
        decoder.repeat(copies)
        prompt, logits = np.repeat(prompt, copies, axis=0), np.repeat(logits, copies, axis=0)
    return _token_by_token(decoder, prompt, logits, rules)


def _token_by_token(
    decoder: Decoder, prompt: np.ndarray, logits: np.ndarray, rules: Rules
) -> np.ndarray:
    settings = rules.settings

    def chosen(logits: np.ndarray, text: np.ndarray) -> np.ndarray:
        scores = rules.applied(logits, text)
        return sampled(scores, settings) if settings.do_sample else scores.argmax(axis=1)

    tokens = chosen(logits, prompt)
    text = unstack(prompt, axis=1).append(tokens)
    has_ended = among(tokens, settings.eos_token_id)
    while len(text) < rules.stop and not has_ended.all():
        tokens = chosen(decoder.read(tokens[:, None]), text.stack(axis=1))
        if settings.padding is not None:
            tokens = np.where(has_ended, settings.padding, tokens)
            has_ended = has_ended | among(tokens, settings.eos_token_id)
        text = text.append(tokens)
    return text.stack(axis=1)
