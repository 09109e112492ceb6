"""How each op runs in a stream.

An op with no rule here streams only along the axes that its entry's axis rule allows.
"""

from ..walk import Rule
from . import (
    arrays,
    attention,
    branches,
    gathering,
    indexing,
    layout,
    lengths,
    loops,
    pointwise,
    reductions,
    windows,
)

_FAMILIES = (
    arrays,
    attention,
    branches,
    gathering,
    indexing,
    layout,
    lengths,
    loops,
    pointwise,
    reductions,
    windows,
)
RULES: dict[str, Rule] = {name: x for family in _FAMILIES for name, x in family.rule.items()}
