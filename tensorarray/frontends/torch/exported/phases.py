"""Describes what calls leave in a module, so that the next call can be traced from there.

A phase says what each changed attribute holds: which tensors, and which Python values around them.
Its tensors are further inputs of a program, and those of the next phase are further outputs. Most
modules stay in one phase. One whose state starts as None has a phase for its first call.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ....base.errors import ModelError
from ....base.shape import Dims
from ...snapshot import Saved, Slot, Snapshot, Undo

_NUMBERS = {
    **{int: torch.int64, torch.SymInt: torch.int64, torch.SymBool: torch.bool},
    **{float: torch.float64, torch.SymFloat: torch.float64},
}
_TRACED = torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool
_SETTINGS = bool | str | bytes | Enum | torch.dtype | torch.device | None
_RNN_CACHES = ("_flat_weights", "_flat_weight_refs")


@dataclass(frozen=True)
class Kept:
    """A tensor, or a number that is held in one, whose value differs from call to call."""

    name: str
    dtype: Any
    shape: Dims
    is_number: bool = False
    example: tuple[int, ...] = field(default=(), compare=False)  # The sizes to trace it at.

    def covers(self, other: Any) -> bool:
        if isinstance(other, Fixed):
            return self.is_number and _NUMBERS.get(type(other.value)) == self.dtype
        return (
            isinstance(other, Kept)
            and (self.dtype, self.is_number) == (other.dtype, other.is_number)
            and len(self.shape) == len(other.shape)
            and all(own in (None, dim) for own, dim in zip(self.shape, other.shape))
        )


@dataclass(frozen=True, eq=False)
class Fixed:
    """A Python value that the trace can rely on."""

    name: str
    value: Any

    def covers(self, other: Any) -> bool:
        if not isinstance(other, Fixed) or type(self.value) is not type(other.value):
            return False
        is_plain = isinstance(self.value, _SETTINGS | int | float)
        return self.value is other.value or (is_plain and self.value == other.value)


class Unknown:
    """Stands for an object that cannot be kept. That is no loss unless a call reads it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def covers(self, other: Any) -> bool:
        return not isinstance(other, Kept) and not isinstance(getattr(other, "value", 0), _SETTINGS)

    def stand_in(self) -> Any:
        def refuse(*_: Any) -> Any:
            raise lost([self._name], "it holds an object that is neither a tensor nor a number")

        methods = ("__getattribute__", "__bool__", "__eq__", "__len__", "__getitem__", "__call__")
        return type("Unknown", (), dict.fromkeys(methods, refuse))()


class Form(NamedTuple):
    structure: Any
    leaves: list[Any]


@dataclass(frozen=True, eq=False)
class Phase:
    """Only the slots that hold something else than in the user's module are listed."""

    forms: dict[Slot, Form] = field(default_factory=dict)

    @property
    def leaves(self) -> list[Any]:
        return [leaf for form in self.forms.values() for leaf in form.leaves]

    @property
    def kept(self) -> list[Kept]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Kept)]

    def _is_shaped_like(self, other: Phase) -> bool:
        own, others = ([(slot, x.structure) for slot, x in p.forms.items()] for p in (self, other))
        return own == others

    def covers(self, other: Phase) -> bool:
        pairs = zip(self.leaves, other.leaves)
        return self._is_shaped_like(other) and all(own.covers(leaf) for own, leaf in pairs)

    def widened(self, before: Phase) -> Phase:
        """Leave open the numbers and sizes that have changed since `before`, as they may again."""
        if not self._is_shaped_like(before):
            return self
        pairs = zip(self.forms.items(), before.forms.values())
        return Phase(
            {
                slot: Form(new.structure, list(map(_joined, new.leaves, old.leaves)))
                for (slot, new), old in pairs
            }
        )

    def enter(self, tensors: Iterator[Any]) -> None:
        """Put the module in this phase, with a tensor for each of `kept`."""

        def value(leaf: Any) -> Any:
            if isinstance(leaf, Kept):
                return next(tensors).item() if leaf.is_number else next(tensors)
            return leaf.value if isinstance(leaf, Fixed) else leaf.stand_in()

        for slot, form in self.forms.items():
            slot.set(pytree.tree_unflatten(list(map(value, form.leaves)), form.structure))

    def at_start(self) -> dict[Kept, Any] | None:
        """Return the tensors of `kept` if the user's module is in this phase as it stands."""
        start, values = _described(list(self.forms), ModuleSnapshot(None))
        if not self.covers(start) or any(None in leaf.shape for leaf in self.kept):
            return None
        pairs = zip(self.leaves, values)
        return {leaf: as_tensor(x) for leaf, x in pairs if isinstance(leaf, Kept)}


class ModuleSnapshot(Snapshot):
    """A trace replaces parameters and buffers, but changes any other tensor in place for real."""

    def __init__(self, root: Any) -> None:
        super().__init__(root, torch.is_tensor)
        replaced = set(map(id, root.buffers() if isinstance(root, torch.nn.Module) else ()))
        real = (x for x in self if type(x) is torch.Tensor and not x.is_inference())
        self.tensors = {id(x): (x, x._version) for x in real if id(x) not in replaced}

    def is_changed(self, item: Any) -> bool:
        if isinstance(item, tuple):
            return any(map(self.is_changed, item))
        return id(item) in self.tensors and item._version != self.tensors[id(item)][1]


def left_unchanged(module: Any) -> Undo:
    """Also put back what a hook has added to a list in its closure, and the generators."""
    changeable = ModuleSnapshot(module).tensors

    def save(item: Any) -> Saved | None:
        if id(item) in changeable:
            contents, version = item.detach().clone(), item._version
            return Saved(lambda: item._version == version or item.detach().copy_(contents))
        return Saved() if issubclass(type(item), torch.Tensor) else None

    return Undo(module, save)


def phase_reached(module: Any, before: Snapshot) -> tuple[Phase, list[Any]]:
    """Return the phase that `module` is in now, and the value of each of its leaves."""
    derived = set(_recomputed(module))
    slots = [slot for slot in before.changes() if (id(slot.holder), slot.key) not in derived]
    if arrays := [slot.name for slot in slots if hasattr(slot.holder, "__array__")]:
        raise lost(arrays, "it is a NumPy array")
    return _described(sorted(slots, key=lambda slot: slot.name), before)


def as_tensor(value: Any) -> Any:
    """Return a tensor or a number as a tensor, and anything else as None."""
    if type(value) in _NUMBERS:
        return torch.full((), value, dtype=_NUMBERS[type(value)])
    return value if issubclass(type(value), torch.Tensor) else None


class StateLost(ModelError):
    """What a call leaves in the module cannot be kept."""


def lost(names: list[str], reason: str) -> StateLost:
    return StateLost(
        f"a call changes the attribute {', '.join(map(repr, names))}, and the next call cannot be "
        f"traced from there: {reason}.\n    Keep state in a fixed number of tensors, and decide on "
        "it with torch.where or torch.cond"
    )


def _recomputed(module: Any) -> Iterator[tuple[int, Any]]:
    """Yield the attributes that PyTorch's own code derives from the weights before each use."""
    for part in module.modules():
        hooks = part._forward_pre_hooks.values()
        own = (x for x in hooks if type(x).__module__.startswith("torch.nn.utils."))
        names = (getattr(x, "name", None) or getattr(x, "_tensor_name", None) for x in own)
        yield from ((id(vars(part)), name) for name in (*names, *_RNN_CACHES))


def _described(slots: list[Slot], old: Snapshot) -> tuple[Phase, list[Any]]:
    """A container that is in `old` has slots of its own, and so is not taken apart."""
    forms, values = {}, []
    for slot in slots:
        items, structure = pytree.tree_flatten(
            slot.get(), is_leaf=lambda x: x in old and not isinstance(x, tuple)
        )
        names = [f"{slot.name}.{i}" if items[1:] else slot.name for i in range(len(items))]
        forms[slot] = Form(structure, [_leaf(*pair, old) for pair in zip(names, items)])
        values += items
    return Phase(forms), values


def _leaf(name: str, item: Any, old: Snapshot) -> Any:
    if type(item).__name__ == "Unknown":
        return Unknown(name)
    if isinstance(item, torch.Tensor):
        sizes = [(x.node.expr, x.node.hint) if type(x) is torch.SymInt else x for x in item.shape]
        shape = tuple(x if type(x) is int else x[1] if x[0].is_number else None for x in sizes)
        example = tuple(x if type(x) is int else x[1] or 2 for x in sizes)
        return Kept(name, item.dtype, shape, example=example)
    if isinstance(item, _TRACED):
        return Kept(name, _NUMBERS[type(item)], (), is_number=True)
    if item not in old and any(isinstance(part, _TRACED) for part in ModuleSnapshot(item)):
        return Unknown(name)
    return Fixed(name, item)


def _joined(new: Any, old: Any) -> Any:
    if isinstance(new, Kept) and isinstance(old, Kept):
        if len(new.shape) != len(old.shape):
            return new
        return replace(
            new, shape=tuple(x if x == y else None for x, y in zip(new.shape, old.shape))
        )
    if not isinstance(new, Fixed) or new.covers(old) or isinstance(new.value, _SETTINGS):
        return new
    if type(new.value) in _NUMBERS:
        return Kept(new.name, _NUMBERS[type(new.value)], (), is_number=True)
    return Unknown(new.name)
