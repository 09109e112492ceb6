"""Reads frozen GraphDefs, SavedModels, concrete functions and Keras models.

A source becomes a `Program`; `schedule` orders its nodes and finds its v1 loops and branches; the
`Translator` then hands each node to its entry in `ops`.
"""

from .importer import trace
from .oracle import captures

__all__ = ["captures", "trace"]
