"""Finds the methods in which no image can lie in memory with its channels last.

A value has no layout here, but PyTorch picks a kernel by it, and one op's kernels disagree.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from .nodes import SourceBlock

_REORDERING = re.compile(
    r"aten::(permute|transpose_?|swap\w+|move\w+|einsum|numpy_T|mT|mH|rot90|unfold|as_strided)"
    r"|prim::CallMethod"
)
_CHANNELS_LAST = 2  # As TorchScript numbers the memory formats.


def mark_layouts(body: SourceBlock, weights: Iterable[Any]) -> None:
    nodes = list(body.walk())
    constants = {x.outputs[0]: x.attributes["value"] for x in nodes if "value" in x.attributes}
    for node in nodes:
        pairs = zip(node.arguments, node.inputs)
        formats = [constants.get(x, _CHANNELS_LAST) for a, x in pairs if a.name == "memory_format"]
        if _REORDERING.fullmatch(node.kind) or _CHANNELS_LAST in formats:
            return
    if all(x is None or x.is_contiguous() for x in weights):
        for node in nodes:
            node.attributes["channels_last"] = False
