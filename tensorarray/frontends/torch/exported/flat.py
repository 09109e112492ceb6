"""Wraps a module's method as one that takes and gives nothing but its arguments and results."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch.nn.modules import module as modules

from ...binding import bound_parameters, passed
from .phases import Fixed, ModuleSnapshot, Phase, as_tensor, lost, phase_reached
from .seeds import seeds_recorded

_GLOBAL_HOOKS = modules._global_forward_pre_hooks, modules._global_forward_hooks


@dataclass
class Step:
    """The phase that a traced call starts in, and once it is traced, the one that it ends in."""

    start: Phase
    end: Phase
    hooks: list[dict[int, Any]] = field(default_factory=lambda: list(map(dict, _GLOBAL_HOOKS)))


@contextmanager
def global_hooks(hooks: Sequence[dict[int, Any]] = ({}, {})) -> Iterator[None]:
    """They must run for the user's modules, and not for those that are wrapped around them."""
    before, after = (mock.patch.dict(*pair, clear=True) for pair in zip(_GLOBAL_HOOKS, hooks))
    with before, after:
        yield


class Flat(torch.nn.Module):
    """Takes an argument for each named input, and calls a module's method with them.

    Given a `step`, it also takes the tensors of its first phase, and gives the leaves of its last.
    """

    def __init__(self, module: Any, method: str, names: list[str], step: Step | None = None):
        super().__init__()
        self.module, self.method, self.names, self.step = module, method, names, step
        self.signature = _signature(getattr(module, method))
        self.bound = bound_parameters(self.signature, names)

    def forward(self, *values: Any) -> Any:
        inputs, state = values[: len(self.names)], values[len(self.names) :]
        if self.step is None:
            return self._call(inputs)
        module, start = self._modules["module"], self.step.start
        with ModuleSnapshot(module) as before, seeds_recorded(), global_hooks(self.step.hooks):
            made = [x for x in start.leaves if isinstance(x, Fixed) and x.value not in before]
            start.enter(iter(state))
            with ModuleSnapshot([x.value for x in made]) as others:
                result = self._call(inputs)
                if others.changes():
                    raise lost([x.name for x in made], "it holds an object that a call made")
            self.step.end, leaves = phase_reached(module, before)
        return result, list(map(as_tensor, leaves))

    def _call(self, inputs: tuple[Any, ...]) -> Any:
        args, kwargs = passed(self.signature, self.bound, dict(zip(self.names, inputs)))
        method = self.module if self.method == "forward" else getattr(self.module, self.method)
        return method(*args, **kwargs)


def _signature(method: Any) -> inspect.Signature:
    if not isinstance(method, torch._C.ScriptMethod):
        return inspect.signature(method)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    own = method.schema.arguments[1:]
    return inspect.Signature([inspect.Parameter(x.name, kind, default=None) for x in own])
