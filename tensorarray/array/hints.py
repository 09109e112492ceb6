"""The names that the array's signatures use, for type checkers."""

from __future__ import annotations

import os
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar

import numpy as np

if TYPE_CHECKING:  # Checkers bring this module along. Python's own has defaults from 3.13.
    import typing_extensions

    Item_co = typing_extensions.TypeVar("Item_co", bound=np.generic, covariant=True, default=Any)
else:
    Item_co = TypeVar("Item_co", bound=np.generic, covariant=True)
Item = TypeVar("Item", bound=np.generic)

# The keys that give an ndarray, and those that give an array.
TensorKey: TypeAlias = "int | np.integer[Any] | tuple[Any, ...] | EllipsisType | None"
ArrayKey: TypeAlias = "slice | range | list[Any] | np.ndarray[Any, Any]"


class Options(TypedDict, total=False):
    """The keywords of `TensorArray(...)`."""

    infer_shape: bool
    element_shape: Any
    name: str | None
    tensor_array_name: str | None
    colocate_with_first_write_call: bool
    handle: None
    flow: None
    maxlen: int | np.integer[Any] | None
    file: str | os.PathLike[str] | None
