"""Turns any text from a model into names that are legal, unique and hide nothing."""

from __future__ import annotations

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable

from .ir import Value

_TAKEN = frozenset([*dir(builtins), *keyword.kwlist])
_PLUMBING = re.compile(r"(read|readvariableop|resource|attributes|variable_value|value|)(_?\d+)?")
_RESULT_NAMES = {
    "add": "total",
    "all": "mask",
    "any": "mask",
    "abs": "magnitude",
    "tanh": "activation",
    "and": "both",
    "concat": "joined",
    "concat_array": "joined",
    "fill": "filled",
    "if": "chosen",
    "index": "part",
    "loop": "state",
    "matmul": "product",
    "mul": "scaled",
    "new_array": "outputs",
    "or": "either",
    "read": "item",
    "sigmoid": "gate",
    "transpose": "transposed",
    "reshape": "reshaped",
    "ensure_shape": "checked",
    "where": "chosen",
    "sub": "difference",
    "div": "ratio",
    "random": "noise",
    "recall": "window",
    "remember": "history",
    "stack_array": "stacked",
    "take": "taken",
    "unstack": "items",
}


def _words(text: str) -> str:
    text = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", text)
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def hint_for(value: Value) -> str:
    """Return the telling end of a value's name, or else a word for what made it."""
    parts = [_words(part) for part in re.split(r"[/.]", re.sub(r":\d+$", "", value.name))]
    parts = [re.sub(r"^variable(_\d+)?$", "state", part) for part in parts]
    telling = [
        part
        for part in parts
        if not _PLUMBING.fullmatch(part.replace("_variable_op", "variableop"))
    ]
    if telling:
        return "_".join(telling[-2:]) if value.made_by("constant", "weight") else telling[-1]
    if value.node is None:
        return "outputs" if value.is_array else "state"
    if value.is_array and value.node.op.name != "unstack":
        return "outputs"
    return _RESULT_NAMES.get(value.node.op.name, value.node.op.name)


class Namespace:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(_TAKEN) | set(reserved)
        self._counts: Counter[str] = Counter()

    def claim(self, hint: str) -> str:
        base = _words(hint)[-40:].strip("_") or "value"
        name = base = f"v{base}" if base[0].isdigit() else base
        while name in self._taken:
            self._counts[base] += 1
            name = f"{base}_{self._counts[base]}"
        self._taken.add(name)
        return name

    def release(self, name: str) -> None:
        """Let a name that is no longer needed be claimed again."""
        self._taken.discard(name)
