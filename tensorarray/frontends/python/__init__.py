"""Reads Python by running it, on stand-ins for the values that depend on the inputs.

`syntax` rewrites each function that is called, so that all it does goes through `hooks`. Those do
what Python does until a stand-in is involved, and then add to the graph. `control` and `loops` make
the graph's own of the branches and loops that the data decides. `lifting` merges what they change.
`standard`, `numpy`, `collected` and `inlining` have the functions that work on stand-ins.
"""

from .function import captures

__all__ = ["captures"]
