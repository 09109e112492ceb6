"""Reads PyTorch's modules, exported programs and TorchScript, as objects or files.

The `Interpreter` runs a method on stand-ins for its inputs: what is known is computed, and the
rest goes into the graph, by the entries in `ops`. `memory` follows what changes in place, `merging`
and `flow` carry it through branches and loops, and `state` from call to call. TorchScript declares
no ranks or dtypes for its inputs, so `ranks` and `importer` find them by trial.
"""

from .interpreter import supported_ops
from .sources import captures

__all__ = ["captures", "supported_ops"]
