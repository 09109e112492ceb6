"""What a `generation_config` asks for. Each setting is followed, has no effect, or is refused."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from ..base.errors import ModelError


@dataclass(frozen=True)
class Settings:
    """The names and the defaults are transformers'. Tokens are tuples, even if there is one."""

    do_sample: bool = False
    num_beams: int = 1
    num_return_sequences: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.0
    min_length: int = 0
    min_new_tokens: int | None = None
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    renormalize_logits: bool = False
    bad_words_ids: tuple[tuple[int, ...], ...] = ()
    bos_token_id: tuple[int, ...] = ()
    eos_token_id: tuple[int, ...] = ()
    pad_token_id: tuple[int, ...] = ()
    decoder_start_token_id: tuple[int, ...] = ()
    forced_bos_token_id: tuple[int, ...] = ()
    forced_eos_token_id: tuple[int, ...] = ()
    suppress_tokens: tuple[int, ...] = ()
    begin_suppress_tokens: tuple[int, ...] = ()

    @property
    def padding(self) -> int | None:
        return next(iter(self.pad_token_id + self.eos_token_id), None)

    @property
    def masks_padding(self) -> bool:
        """Whether a prompt with no mask has its padding hidden."""
        return self.padding is not None and self.padding not in self.eos_token_id


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The call's `max_new_tokens` overrides the first two. The others change no token.
_WITHOUT_EFFECT = _names("""max_length max_new_tokens use_cache cache_config max_cache_len
    compile_config disable_compile prefill_chunk_size continuous_batching_config
    output_attentions output_hidden_states output_scores output_logits transformers_version
    num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
    assistant_lookbehind target_lookbehind assistant_ensemble_weight max_matching_ngram_size""")
_FOR_SAMPLING = _names("temperature top_k top_p min_p top_h typical_p epsilon_cutoff eta_cutoff")
_FOR_BEAMS = _names("length_penalty early_stopping num_beam_groups diversity_penalty low_memory")
# The values at which a setting that we lack does nothing. So do None and False.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(_names("typical_p encoder_repetition_penalty guidance_scale"), (1,)),
    **dict.fromkeys(_names("epsilon_cutoff eta_cutoff diversity_penalty penalty_alpha"), (0,)),
    "encoder_no_repeat_ngram_size": (0,),
    "num_beam_groups": (1,),
    "cache_implementation": ("dynamic", "static", "hybrid", "sliding_window"),
}


_MOST_SEQUENCES = 4096  # For each prompt. Each has a cache of its own.


def _is_count(x: object) -> bool:
    return isinstance(x, numbers.Integral) and int(x) >= 0


def _is_number(x: object) -> bool:
    return isinstance(x, numbers.Real)


_VALID: dict[str, tuple[str, Callable[[Any], bool]]] = {
    name: rule
    for names, rule in {
        "do_sample renormalize_logits": ("True or False", lambda x: isinstance(x, bool)),
        "num_beams num_return_sequences": (
            f"1 or more, up to the limit of {_MOST_SEQUENCES:,}",
            lambda x: _is_count(x) and 0 < x <= _MOST_SEQUENCES,
        ),
        "top_k min_length min_new_tokens no_repeat_ngram_size": ("0 or more", _is_count),
        "temperature repetition_penalty": ("above 0", lambda x: _is_number(x) and x > 0),
        "top_p min_p": ("from 0 to 1", lambda x: _is_number(x) and 0 <= x <= 1),
        "length_penalty": ("a number", _is_number),
        "early_stopping": ('True, False or "never"', lambda x: isinstance(x, bool) or x == "never"),
    }.items()
    for name in names.split()
}
_SINGLE = _names("bos_token_id pad_token_id decoder_start_token_id")


def refuse(name: str, value: object, when: str = "") -> NoReturn:
    raise ModelError(
        f"generation_config.{name} = {value!r:.80} is not supported{when}. "
        "Set it to None before converting."
    )


def _tokens(name: str, given: Any) -> tuple[int, ...]:
    tokens = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(x, numbers.Integral) for x in tokens):
        raise ModelError(f"generation_config.{name} must hold token ids, but it is {given!r}")
    if name in _SINGLE and len(tokens) > 1:
        refuse(name, given)
    return tuple(map(int, tokens))


def _checked(name: str, value: Any) -> Any:
    if name == "bad_words_ids":
        return tuple(_tokens(name, word) for word in value)
    if name not in _VALID:
        return _tokens(name, value)
    wanted, is_valid = _VALID[name]
    if not is_valid(value):
        raise ModelError(f"generation_config.{name} must be {wanted}, but it is {value!r}")
    return value


def read_settings(config: Mapping[str, Any]) -> Settings:
    idle = set(_WITHOUT_EFFECT)
    idle |= set() if config.get("do_sample") else _FOR_SAMPLING
    idle |= _FOR_BEAMS if config.get("num_beams") in (None, 1) else set()
    followed, found = {x.name for x in fields(Settings)}, {}
    for name, value in config.items():
        if value is None or name in idle or name.startswith("_"):
            continue
        if name in followed:
            found[name] = _checked(name, value)
        elif value is not False and value not in _NEUTRAL.get(name, ()):
            refuse(name, value)
    settings = Settings(**found)
    if settings.do_sample and settings.num_beams > 1:
        refuse("do_sample", True, " together with num_beams")
    if not settings.do_sample and settings.num_return_sequences > settings.num_beams:
        raise ModelError(
            f"generation_config.num_return_sequences is {settings.num_return_sequences}, which "
            f"needs do_sample, or as many beams, but num_beams is {settings.num_beams}"
        )
    return settings
