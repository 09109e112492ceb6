"""Reads TorchScript files, and scripted or traced modules and functions.

The `Interpreter` runs a method on stand-ins for its inputs: what is known is computed, and the
rest goes into the graph, by the entries in `ops`. `memory` follows what changes in place, `merging`
and `flow` carry it through branches and loops, and `importer` finds the inputs' ranks and dtypes.
"""

from .importer import read
from .interpreter import supported_ops
from .oracle import reference

__all__ = ["read", "reference", "supported_ops"]
