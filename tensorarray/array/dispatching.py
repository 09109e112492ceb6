"""NumPy's functions on an array. Only `np.size` needs an answer of ours: it would read `size`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

_DEFAULT = np.ndarray.__array_function__
_PLAIN = np.empty(0)


def as_without_dispatch(
    own: type,
    function: Callable[..., Any],
    kinds: Collection[Any],
    args: tuple[Any, ...],
    options: Mapping[str, Any],
) -> Any:
    """Call a function as NumPy would if the class `own` had no `__array_function__`."""
    if all(issubclass(kind, own) or kind.__array_function__ is _DEFAULT for kind in kinds):
        return _DEFAULT(_PLAIN, function, (), args, options)
    # Another library has a say, and may turn down a type that it does not know.
    found = []

    def stacked(item: Any) -> Any:
        if isinstance(item, own):
            found.append(item)
            return np.asarray(item)
        return type(item)(map(stacked, item)) if type(item) in (list, tuple) else item

    args, options = stacked(args), {name: stacked(item) for name, item in options.items()}
    return function(*args, **options) if found else NotImplemented
