"""The settings under which PyTorch traces a model for us."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from ..files import quietly

_LAYERS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


@contextmanager
def tracing() -> Iterator[None]:
    """PyTorch finds the shapes of a recurrent layer by unrolling it, which fixes its length."""
    with ExitStack() as stack:
        stack.enter_context(quietly())
        for name in _LAYERS:
            op = getattr(torch.ops.aten, name).input
            kernel = {torch._C.DispatchKey.CompositeImplicitAutograd: _shapes_of_a_layer}
            stack.enter_context(mock.patch.dict(op.py_kernels, kernel))
            op._dispatch_cache.clear()
            stack.callback(op._dispatch_cache.clear)
        yield


def _shapes_of_a_layer(x: Any, state: Any, weights: Any, *settings: Any) -> tuple[Any, ...]:
    parts, sides = state if isinstance(state, list | tuple) else [state], 1 + settings[4]
    torch._check(x.size(2) == weights[0].size(1))
    for part in parts:
        torch._check(part.size(1) == x.size(0 if settings[5] else 1))
    outputs = x.new_empty([*x.shape[:2], sides * parts[0].size(2)])
    return outputs, *(part.new_empty(part.shape) for part in parts)
