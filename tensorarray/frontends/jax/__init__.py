"""Reads JAX functions.

`tracing` makes a jaxpr whose free dims are symbolic, and the `Translator` hands each of its
equations to the primitive's entry in `ops`.
"""

from .oracle import captures

__all__ = ["captures"]
