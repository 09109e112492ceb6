"""Transcription of one window of sound, which prompts its decoder with a language and a task."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.errors import ModelError
from .decoder import Decoder
from .scores import NEVER, marked
from .search import search
from .settings import Settings, read_settings, refuse

# These are read here, or serve only timestamps and long clips.
_OWN = """task language is_multilingual lang_to_id task_to_id forced_decoder_ids
    no_timestamps_token_id alignment_heads max_initial_timestamp_index prev_sot_token_id
    condition_on_prev_tokens prompt_condition_type"""


@dataclass(frozen=True)
class Transcription:
    prompt: tuple[int, ...]
    languages: tuple[int, ...]  # If there are any, the likeliest is the prompt's second token.
    first_timestamp: int | None
    copies: int
    longest: int


def read_transcription(
    config: Mapping[str, Any], codes: Mapping[str, str], longest: int
) -> tuple[Settings, Transcription]:
    """`codes` has the code of each language's name."""
    shared = {name: x for name, x in config.items() if name not in _OWN.split()}
    # It samples only at a temperature that the call gives, and searches once for each copy.
    settings = read_settings(shared | {"do_sample": False, "num_return_sequences": 1})
    if len(settings.eos_token_id) != 1:
        refuse("eos_token_id", config.get("eos_token_id"), " for speech, which needs one")
    if settings.forced_bos_token_id:
        refuse("forced_bos_token_id", config["forced_bos_token_id"], " for speech")
    start = (settings.decoder_start_token_id + settings.bos_token_id)[:1]
    prompt, languages = _prompt(config, codes)
    plain = config.get("no_timestamps_token_id")
    if plain is not None and prompt[-1:] != [plain]:
        prompt.append(plain)
    tokens = (*start, *(x for x in prompt if x is not None))
    first_timestamp = None if plain is None else plain + 1
    copies = config.get("num_return_sequences") or 1
    transcription = Transcription(tokens, languages, first_timestamp, copies, longest)
    return replace(
        settings, pad_token_id=settings.pad_token_id or settings.eos_token_id
    ), transcription


def _prompt(
    config: Mapping[str, Any], codes: Mapping[str, str]
) -> tuple[list[int | None], tuple[int, ...]]:
    """Return the tokens after the first, and the languages to detect among."""
    task, language = config.get("task"), config.get("language")
    known, tasks = config.get("lang_to_id") or {}, config.get("task_to_id") or {}
    forced = (config.get("forced_decoder_ids") or []) if task is None and language is None else []
    if [place for place, _ in forced] != list(range(1, len(forced) + 1)):
        refuse("forced_decoder_ids", forced, ", since its places are not 1, 2 and so on")
    prompt: list[int | None] = [token for _, token in forced]
    languages: tuple[int, ...] = ()
    if language is not None:
        if not isinstance(language, str):
            refuse("language", language, ", since all clips take one language")
        name = language.lower()
        prompt = [
            _entry("language", known, name if name in known else f"<|{codes.get(name, name)}|>")
        ]
    elif known and (not prompt or prompt[0] is None):
        languages = tuple(known.values())
        prompt[:1] = languages[:1]
    if task is not None or (language is not None and tasks):
        prompt.append(_entry("task", tasks, task or "transcribe"))
    return prompt, languages


def _entry(setting: str, table: Mapping[str, int], key: str) -> int:
    if key not in table:
        raise ModelError(
            f"generation_config.{setting} must be one of {list(table)}, but it stands for {key!r}"
        )
    return table[key]


def transcribe(
    decoder: Decoder, settings: Settings, count: int, rows: int, own: Transcription
) -> np.ndarray:
    """Return the new tokens alone, with no end token."""
    if count > own.longest - len(own.prompt):
        raise ValueError(
            f"max_new_tokens can be {own.longest - len(own.prompt)} at most, as the model's "
            f"longest position is {own.longest} and its prompt takes {len(own.prompt)}"
        )
    prompt = np.zeros((rows, 1), np.int64) + np.array(own.prompt)
    if own.languages:
        logits = decoder.read(prompt[:, :1])
        prompt[:, 1] = np.where(marked(logits, own.languages), logits, NEVER).argmax(axis=1)
    logits = decoder.read(prompt[:, 1:] if own.languages else prompt)
    text = search(decoder, settings, count, prompt, logits)[:, len(own.prompt) :]
    lengths = _lengths(text, settings)
    is_kept = np.arange(text.shape[1]) < lengths[:, None]
    if own.first_timestamp is not None:
        _require_one_segment(is_kept & (text >= own.first_timestamp), lengths)
    text = np.where(is_kept, text, settings.pad_token_id[0])[:, : lengths.max()]
    return np.repeat(text, own.copies, axis=0)


def _lengths(text: np.ndarray, settings: Settings) -> np.ndarray:
    (end,), (padding,) = settings.eos_token_id, settings.pad_token_id
    blanks = (text == padding).sum(axis=1) - int(padding == end)
    lengths = text.shape[1] - np.where(text[:, -1] == padding, blanks, 0)
    return lengths - (text[np.arange(len(text)), lengths - 1] == end)


def _require_one_segment(is_time: np.ndarray, lengths: np.ndarray) -> None:
    """After two timestamps in a row, transformers listens again, unless a lone one is last."""
    rows = np.arange(len(is_time))
    is_closed = is_time[rows, lengths - 1] & ~is_time[rows, np.maximum(lengths - 2, 0)]
    if ((is_time[:, 1:] & is_time[:, :-1]).any(axis=1) & ~is_closed).any():
        raise ValueError(
            "the model has cut the clip into segments by timestamps, which is not supported; "
            "add the timestamp tokens to generation_config.suppress_tokens"
        )
