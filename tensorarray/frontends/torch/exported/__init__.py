"""Reads the programs of `torch.export`.

`fx` rewrites a program as the nodes that the interpreter runs, so one table of ops serves it and
TorchScript. `capture` makes a program of a plain module, and `guards` checks what
PyTorch assumed of its sizes.
"""

from .capture import Captured, capture
from .program import read, runner

__all__ = ["Captured", "capture", "read", "runner"]
