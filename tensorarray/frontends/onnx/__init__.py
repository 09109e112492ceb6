"""Reads ONNX models.

`files` parses a source, `nodes` orders its graphs, and the `Translator` hands each node to its
entry in `ops`, or else inlines the function that defines it.
"""

from .files import data_files
from .oracle import captures

__all__ = ["captures", "data_files"]
