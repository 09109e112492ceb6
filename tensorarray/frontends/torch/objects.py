"""Brings a module's attributes and a graph's constants in, as they are first read."""

from __future__ import annotations

from enum import Enum
from typing import Any

import torch

from ...graph.ir import Value
from ..imperative.memory import Memory
from ..imperative.values import Dict, List, Object, Place, Tensor
from ..unsupported import Unsupported
from .dtypes import to_numpy
from .weights import Weights


class Objects:
    def __init__(self, memory: Memory, arrays: dict[int, Any], weights: Weights) -> None:
        """`arrays` keeps converted weights from one translation of a model to the next."""
        self._memory, self._arrays, self._weights = memory, arrays, weights
        weights.declare(memory.b)
        self._tensors: dict[int, Tensor] = {}
        self._sources: list[Any] = []  # Alive, so that each key stays its own.
        self._storages: dict[int, Tensor] = {}
        self._modules: dict[Any, Object] = {}

    def attribute(self, owner: Object, name: str) -> Place:
        if name not in owner.attributes:
            source, path = owner.source, f"{owner.name}.{name}".lstrip(".")
            is_module = isinstance(source, torch._C.ScriptModule)
            try:
                contents = source.getattr(name) if is_module else getattr(source, name)
            except (RuntimeError, AttributeError):
                raise Unsupported(f"PyTorch does not expose the attribute {path!a}") from None
            owner.attributes[name] = Place(self.item(contents, path), path, lasting=True)
        return owner.attributes[name]

    def item(self, source: Any, name: str, *, lasting: bool = True) -> Any:
        if isinstance(source, Enum):
            return source.name, source.value
        if source is None or isinstance(source, int | float | complex | str):
            return source
        if isinstance(source, torch.device):
            return "cpu"
        if isinstance(source, torch.Tensor):
            return self._tensor(source, name)
        if isinstance(source, tuple | list):
            parts = tuple(
                self.item(x, f"{name}.{i}", lasting=lasting) for i, x in enumerate(source)
            )
            return parts if isinstance(source, tuple) else List(parts, name, lasting)
        if isinstance(source, dict):
            pairs = ((k, self.item(x, f"{name}.{k}", lasting=lasting)) for k, x in source.items())
            return Dict(tuple(pairs), name, lasting)
        source = getattr(source, "_c", source)
        if isinstance(source, torch._C.ScriptModule):  # One module may have two names.
            return self._modules.setdefault(source, Object(name, source))
        return Object(name, source)

    def _tensor(self, source: Any, name: str) -> Tensor:
        key = source._cdata
        if key not in self._tensors:
            self._sources.append(source)
            value = self._weights.value(self._memory.b, source) or self._constant(source, name)
            tensor = self._tensors[key] = Tensor(value, name, lasting=True)
            if source.numel():
                storage = source.untyped_storage().data_ptr()
                self._memory.link(tensor, self._storages.setdefault(storage, tensor))
        return self._tensors[key]

    def _constant(self, source: Any, name: str) -> Value:
        if source._cdata not in self._arrays:  # It is kept alive, so that its key stays its own.
            self._arrays[source._cdata] = to_numpy(source), source
        return self._memory.b.constant(self._arrays[source._cdata][0], name=name)
