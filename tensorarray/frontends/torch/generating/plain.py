"""Calls a model as `generate` does. This code is read on stand-ins, as a user's is."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch


def decode(module: Any, takes: Collection[str], **given: Any) -> Any:
    """`takes` has the parameters of the module's `forward`."""
    rows = next(iter(given.values())).shape[0]
    # This tells the graph that all have one batch size.
    inputs = {name: x.expand(rows, *x.shape[1:]) for name, x in given.items()}
    if "decoder_input_ids" not in inputs and "position_ids" not in inputs:
        inputs["position_ids"] = torch.arange(inputs["input_ids"].shape[1])[None]
    inputs.update(use_cache=True, logits_to_keep=1)
    optional = ("position_ids", "use_cache", "logits_to_keep")
    inputs = {name: x for name, x in inputs.items() if name in takes or name not in optional}
    return module(**inputs, return_dict=True).logits
