"""Records `torch.manual_seed` in a program, where export would run it once and forget it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

import torch

from ....base.errors import ModelError

SEED_OP = "tensorarray::manual_seed"


@cache
def _seed_op() -> Any:
    op = torch.library.custom_op(
        SEED_OP, lambda seed: None, mutates_args=(), schema="(SymInt seed) -> ()"
    )
    op.register_fake(lambda seed: None)
    torch.fx.node.has_side_effect(torch.ops.tensorarray.manual_seed.default)
    return op


@contextmanager
def seeds_recorded() -> Iterator[None]:
    """Draws leave the generator alone while they are traced, so any change is of another kind."""

    def record(seed: Any) -> Any:
        seed = seed.long().item() if torch.is_tensor(seed) else seed
        _seed_op()(seed if isinstance(seed, torch.SymInt) else (int(seed) + 2**63) % 2**64 - 2**63)
        return torch.default_generator

    first = torch.default_generator.seed()  # So that whatever seed the module sets is a change.
    with mock.patch.object(torch.random, "_manual_seed_impl", record):
        yield
    if torch.initial_seed() != first:
        raise ModelError("a call sets the default generator; seed it with torch.manual_seed")
