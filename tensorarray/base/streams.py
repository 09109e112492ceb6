"""What a model that runs as a stream says of itself."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Stream:
    """A stream's graph has a hidden last input, a bool that is true only in `flush`.

    The first variables of its state are the inputs of the last call, one for each of the others and
    with no steps where it is streamed. `flush` is a call on those, and then a reset.
    """

    inputs: dict[str, int]  # The time axis of each input that arrives in pieces.
    outputs: dict[str, int | None]  # That of each output, or None if it has none.
    delay: int  # In steps of the first streamed input.
    # For each streamed input, the steps that it takes at a time if it must keep pace with others.
    units: dict[str, int]
    # The state's variables that are histories, with their time axes. One of no fixed length grows.
    histories: dict[str, int]
    # Short lengths, in units, for which the source has a way of its own. A stream takes the way of
    # long inputs, so it is right only if the two agree there.
    special_lengths: tuple[int, ...] = ()
    # The units after which a call's sizes only repeat those of earlier calls, or 0 if unknown.
    cycle: int = 0
