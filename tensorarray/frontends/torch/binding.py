"""Decides which parameter each of the user's names for the inputs stands for."""

from __future__ import annotations

from collections.abc import Iterable


def by_name(names: Iterable[str], parameters: Iterable[str]) -> dict[str, str]:
    """A parameter's own name means that parameter. Other names take the remaining ones in order.

    A name for which no parameter is left is missing from the result.

    >>> by_name(["tokens", "types"], ["ids", "mask", "types"])
    {'tokens': 'ids', 'types': 'types'}
    """
    names, parameters = list(names), list(parameters)
    others = dict(
        zip((x for x in names if x not in parameters), (x for x in parameters if x not in names))
    )
    return {x: others.get(x, x) for x in names if x in others or x in parameters}
