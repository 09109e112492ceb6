"""Names the results of a function, and picks those that the user asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from ..base.errors import ModelError
from ..deploy.ports import unknown_name
from .request import Request

T = TypeVar("T")


def result_names(paths: Iterable[Iterable[object]]) -> list[str]:
    """Name each by the keys that lead to it, as `output_1.h` or `state.0`."""
    words = (list(map(str, path)) or ["0"] for path in paths)
    names = ["output_" * own[0].isdigit() + ".".join(own) for own in words]
    if len(set(names)) < len(names):
        raise ModelError(f"two outputs have one name, among {names}; rename one")
    return names


def chosen(results: dict[str, T], request: Request) -> dict[str, T]:
    for name in request.outputs or ():
        if name not in results:
            raise unknown_name("output", name, results)
    return {name: results[name] for name in request.outputs or results}
