"""What a call of the generating model does: it checks its inputs, and starts the right search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .decoder import Decoder, Network
from .search import answer, continue_text
from .settings import Settings
from .transcribing import Transcription, transcribe

TEXT, MASK, COUNT = "input_ids", "attention_mask", "max_new_tokens"


@dataclass(frozen=True)
class Plan:
    settings: Settings
    transcription: Transcription | None
    has_encoder: bool
    is_masked: bool
    longest: int | None  # The positions that the decoder has,
    longest_source: int | None  # and those of an encoder of text.


def generate(
    start: Callable[..., Network], plan: Plan, inputs: dict[str, np.ndarray], count: int
) -> np.ndarray:
    """`start` takes the encoder's inputs, if there is one."""
    source, mask = next(iter(inputs.values())), inputs.get(MASK)
    if count < 1:
        raise ValueError("max_new_tokens must be 1 or more")
    if source.size == 0:
        raise ValueError("the input is empty; give at least one row and one step")
    if mask is not None:
        if len(mask) != len(source) or (TEXT in inputs and mask.shape[1] != source.shape[1]):
            raise ValueError("attention_mask must have an entry for each step of the input")
        mask = mask.astype(np.int64)
    if not plan.has_encoder:
        prompt = source.astype(np.int64)
        if mask is None and plan.is_masked:
            mask = (prompt != plan.settings.padding).astype(np.int64)
        return continue_text(Decoder(start(), plan.longest), plan.settings, count, prompt, mask)
    if TEXT in inputs and plan.longest_source and source.shape[1] > plan.longest_source:
        raise ValueError(f"the input passes the model's longest position, {plan.longest_source}")
    decoder = Decoder(start(source) if mask is None else start(source, mask), plan.longest)
    if plan.transcription:
        return transcribe(decoder, plan.settings, count, len(source), plan.transcription)
    return answer(decoder, plan.settings, count, len(source))
