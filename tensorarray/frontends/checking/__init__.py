"""Compares a converted model with its source, and finds inputs to do that on.

`sizes` searches for shapes that the model takes, and `samples` fills them. `judge` makes each call
on both sides. Where they differ, `noise` asks the `trial` interpreter whether rounding, a tie or a
random draw explains that. `dependence` tells what such a thing can reach, and which loops may
never end. `clips` feeds a stream whole clips, in pieces.
"""

from .clips import Converted, joined, pieces, units_in
from .judge import BRIEF, THOROUGH, Effort, Judge, Verdict
from .rounding import rounding_errors
from .samples import as_inputs

__all__ = [
    "BRIEF",
    "THOROUGH",
    "Converted",
    "Effort",
    "Judge",
    "Verdict",
    "as_inputs",
    "joined",
    "pieces",
    "rounding_errors",
    "units_in",
]
