"""Tells which of a module's tensors are the weights that its `state_dict` names."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from ...base.errors import ModelError
from ...graph.builder import Builder, is_weight
from ...graph.ir import Value
from .dtypes import to_numpy


def of_module(module: Any) -> Iterator[tuple[str, Any]]:
    """Yield the parameters and the persistent buffers, under each name that they have."""
    saved = module.state_dict(keep_vars=True)
    yield from module.named_parameters(remove_duplicate=False)
    yield from (pair for pair in module.named_buffers(remove_duplicate=False) if pair[0] in saved)


def of_script(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if module is not None:
        for kind in (torch._C.ParameterDict, torch._C.BufferDict):
            yield from ((prefix + name, tensor) for name, tensor in kind(module).items())
        for name, child in torch._C.ModuleDict(module).items():
            yield from of_script(child, f"{prefix}{name}.")


def _is_plain(tensor: Any) -> bool:
    is_tensor = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_tensor and tensor.layout == torch.strided and not tensor.is_quantized


def _place(tensor: Any) -> Hashable:
    """A file gives tied weights as separate tensors over one memory."""
    start = tensor.data_ptr() if tensor.numel() else id(tensor)
    return start, tensor.dtype, tensor.shape, tensor.stride()


class Weights:
    """With no `named` tensors, all are constants."""

    def __init__(self, named: Iterable[tuple[str, Any]] = ()) -> None:
        self._arrays: dict[str, np.ndarray] = {}
        self._names: dict[Hashable, str] = {}
        self._storages: dict[int, str] = {}
        for name, tensor in named:
            if not _is_plain(tensor):
                continue
            if first := self._names.get(_place(tensor)):
                self._arrays[name] = self._arrays[first]
            # Inference never reads that count, but a `state_dict` that is assigned holds it.
            elif is_weight(contents := to_numpy(tensor)) or name.endswith("num_batches_tracked"):
                self._arrays[name], self._names[_place(tensor)] = contents, name
                if tensor.numel():
                    self._storages[tensor.untyped_storage().data_ptr()] = name

    def declare(self, b: Builder) -> None:
        """Those that are never read can be assigned too, so that a whole `state_dict` can."""
        if b.weights is not None:
            b.weights.update(self._arrays)

    def value(self, b: Builder, tensor: Any) -> Value | None:
        """Return the weight that a tensor is, if it is one."""
        if not self._arrays or not _is_plain(tensor):
            return None
        if name := self._names.get(_place(tensor)):
            return b.weight(name, self._arrays[name])
        if name := self._storages.get(tensor.untyped_storage().data_ptr()):
            raise ModelError(
                f"the module keeps a view of the weight {name!r}, which would miss a replacement. "
                "Take that view in `forward`, or convert without replaceable=True."
            )
        return None
