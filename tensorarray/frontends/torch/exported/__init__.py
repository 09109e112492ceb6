"""Reads the programs of `torch.export`.

`fx` rewrites a program as the nodes that the interpreter runs, so one table of ops serves it and
TorchScript. `capture` makes programs of a plain module, one for each of the `phases` of its
state, and `guards` checks what PyTorch assumed of their sizes.
"""

from .capture import Captured, capture
from .program import read, runner

__all__ = ["Captured", "capture", "read", "runner"]
