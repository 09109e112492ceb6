"""Reads a plain module by running its Python code on stand-ins, through the `python` front end.

`schemas` finds the overload of aten that a call means, which has its translation in `ops`.
"""

from .module import capture

__all__ = ["capture"]
