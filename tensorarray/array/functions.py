"""Joining and cutting as functions, for tensor arrays and for plain sequences."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from ..base.dtypes import as_array, as_dtype, as_integer, as_integers, has_no_dtype
from ..base.errors import DTypeError, ShapeError, TensorArrayError
from ..kernels.cpython import Entry
from ..kernels.lists import join_list
from .exchange.pytorch import join_torch
from .handle import HANDLE
from .hints import Item
from .opening import FilePath, as_path, map_file, resume_file
from .results import checked_out, copy_to_out
from .storage import batches
from .storage.failure import AxisError, error_for
from .tensor_array import TensorArray, cut

_ndarray = np.ndarray
_allow_what_is_seen = Entry(batches.allow_what_is_seen)


@overload
def stack(
    arrays: Iterable[NDArray[Item]],
    axis: int = 0,
    out: None = None,
    *,
    dtype: None = None,
    casting: Any = None,
) -> NDArray[Item]: ...


@overload
def stack(
    arrays: Iterable[Any], axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = None
) -> NDArray[Any]: ...


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = None
) -> np.ndarray:
    """Join a TensorArray, or any sequence of arrays, along a new axis.

    >>> stack([np.array([1, 2]), np.array([3, 4])], axis=1).tolist()
    [[1, 3], [2, 4]]

    On a sequence this gives what `np.stack` gives, and it also works in `@njit`. `out` must have
    the result's shape and lie apart from the inputs. It must have its dtype too, unless `casting`
    is given. `dtype` and `casting` are otherwise NumPy's. An empty list has no dtype of its own.
    """
    if dtype is not None or casting is not None:
        return _join_as("stack", arrays, axis, out, dtype, casting)
    result = join_list.call(arrays, axis, out, 1)
    return result if type(result) is _ndarray else _join("stack", arrays, axis, out, result)


@overload
def concat(
    arrays: Iterable[NDArray[Item]],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: None = None,
    casting: Any = None,
) -> NDArray[Item]: ...


@overload
def concat(
    arrays: Iterable[Any],
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = None,
) -> NDArray[Any]: ...


def concat(
    arrays: Any, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: Any = None
) -> np.ndarray:
    """Join a TensorArray, or any sequence of arrays, along one of their axes.

    >>> concat([np.array([1, 2]), np.array([3])]).tolist()
    [1, 2, 3]

    On a sequence this gives what `np.concatenate` gives. The rest is as for `stack`.
    """
    if dtype is not None or casting is not None:
        return _join_as("concat", arrays, axis, out, dtype, casting)
    result = join_list.call(arrays, axis, out, 0)
    return result if type(result) is _ndarray else _join("concat", arrays, axis, out, result)


@overload
def unstack(value: NDArray[Item], axis: int = 0, *, borrow: bool = False) -> TensorArray[Item]: ...


@overload
def unstack(value: object, axis: int = 0, *, borrow: bool = False) -> TensorArray: ...


def unstack(value: Any, axis: int = 0, *, borrow: bool = False) -> TensorArray:
    """Cut `value` into its slices along `axis`.

    >>> unstack(np.array([[1, 2], [3, 4]]), axis=1).read(0).tolist()
    [1, 3]

    This copies, unless `borrow=True` promises that `value` will not change.
    """
    return cut("unstack", None, value, as_integer(axis, "unstack: axis"), None, borrow)


@overload
def split(
    value: NDArray[Item], lengths: Any, axis: int = 0, *, borrow: bool = False
) -> TensorArray[Item]: ...


@overload
def split(value: object, lengths: Any, axis: int = 0, *, borrow: bool = False) -> TensorArray: ...


def split(value: Any, lengths: Any, axis: int = 0, *, borrow: bool = False) -> TensorArray:
    """Cut `value` along `axis` into pieces of these lengths, which must sum to the axis.

    >>> [piece.tolist() for piece in split(np.arange(5), [2, 0, 3])]
    [[0, 1], [], [2, 3, 4]]

    It copies as `unstack` does.
    """
    lengths = as_integers(lengths, "split: lengths")
    return cut("split", None, value, as_integer(axis, "split: axis"), lengths, borrow)


@overload
def from_arrays(arrays: Iterable[NDArray[Item]]) -> TensorArray[Item]: ...


@overload
def from_arrays(arrays: Iterable[Any]) -> TensorArray: ...


def from_arrays(arrays: Any) -> TensorArray:
    """Return a growing array of copies of these elements. A dim in which they differ is free.

    >>> from_arrays([np.ones((2, 3)), np.ones((5, 3))])
    TensorArray<float64[?, 3]>(size=2)

    Dtypes that differ are promoted as `np.stack` promotes them.
    """
    if isinstance(arrays, dict | str | bytes) or not np.iterable(arrays):
        kind = type(arrays).__name__
        raise DTypeError(f"from_arrays: expected a sequence of elements, but got a {kind}")
    given = list(arrays)
    whole = join_list.call(given, 0, None, 0)
    if type(whole) is _ndarray:
        result = split(whole, list(map(len, given)), borrow=True)
    else:
        items = [
            x if isinstance(x, dict | TensorArray) or has_no_dtype(x) else as_array(x)
            for x in given
        ]
        dtypes: set[Any] = {x.dtype for x in items if type(x) is _ndarray}
        kinds = {"i" if dtype.kind in "biufc" else dtype.kind for dtype in dtypes}
        dtype = np.result_type(*dtypes) if len(kinds) == 1 and kinds != {"V"} else None
        result = TensorArray(dtype, infer_shape=False).extend(iter(items))
    if (status := _allow_what_is_seen.call(id(result) + HANDLE)) < 0:
        raise error_for("from_arrays", status)
    return result


def from_arrow(column: Any) -> TensorArray:
    """Return the array of an Arrow column: of tensors, of lists, of structs or of plain values.

    It takes what pyarrow does, such as a Polars series, and shares its memory where it can.
    """
    from .arrow import from_column

    values, lengths = from_column(column)
    return cut("from_arrow", None, values, 0, lengths, True)


@overload
def get_data(value: TensorArray[Item] | NDArray[Item]) -> NDArray[Item]: ...


@overload
def get_data(value: object) -> NDArray[Any]: ...


def get_data(value: Any) -> Any:
    """Return the plain ndarray behind a value: an array's elements stacked, or the result itself.

    >>> get_data(unstack(np.eye(2)).stack()).shape
    (2, 2)
    """
    if isinstance(value, TensorArray):
        return value.get_data()
    return value if isinstance(value, np.ndarray | np.generic) else as_array(value)


def from_file(path: FilePath, *, append: bool = False) -> TensorArray:
    """Return the array of the rows of a `.npy` file, which is mapped and not read.

    With `append=True` appends go on into the file, for one writer at a time. Strings, and without
    `append` a file in another byte order, are converted in memory.
    """
    path, array = as_path(path, "from_file: path"), TensorArray()
    if append:
        resume_file(array, path)
    elif (unmappable := map_file(array, path)) is not None:
        return unstack(unmappable)
    return array


def _join(operation: str, arrays: Any, axis: Any, out: Any, ticket: int | None) -> np.ndarray:
    """Handle all but a list of plain arrays of one dtype."""
    if isinstance(arrays, TensorArray):
        return getattr(arrays, operation)(axis, out=out)
    if ticket is not None:
        raise error_for(operation, ticket)
    if axis is not None or operation == "stack":
        axis = as_integer(axis, f"{operation}: axis")
    if out is None and (joined := join_torch(arrays, axis, operation == "stack")) is not None:
        return joined
    if out is not None:
        checked_out(operation, out, getattr(out, "dtype", "the inputs' dtype"))  # type: ignore[arg-type]
    items = _items(operation, arrays, None if out is None else out.dtype)
    result = join_list.call(items, axis, out, operation == "stack")
    if isinstance(result, int):
        raise error_for(operation, result)
    if result is not None:
        return result
    _check_apart(operation, items, out)
    return copy_to_out(operation, _with_numpy(operation, items, axis, operation), out)


def _join_as(
    operation: str, arrays: Any, axis: Any, out: Any, dtype: Any, casting: Any
) -> np.ndarray:
    options = {"dtype": dtype, "casting": casting or "same_kind", "out": out}
    if dtype is not None and not isinstance(dtype, type | np.dtype | str):  # A framework's.
        options["dtype"] = as_dtype(dtype)
    if isinstance(arrays, TensorArray):  # Joined first, so that NumPy only casts.
        items, join, axis = [getattr(arrays, operation)(axis)], "concat", 0
    else:
        wanted = getattr(out, "dtype", None) if dtype is None else as_dtype(dtype)
        items, join = _items(operation, arrays, wanted), operation
        with suppress(TypeError, AttributeError):
            if out is None and casting is None and all(x.dtype == options["dtype"] for x in items):
                if type(result := join_list.call(items, axis, None, join == "stack")) is _ndarray:
                    return result
    _check_apart(operation, items, out)
    return _with_numpy(operation, items, axis, join, **options)


def _items(operation: str, arrays: Any, dtype: Any = None) -> list[Any]:
    """An empty list takes another item's dtype, or else `dtype`, so that it promotes nothing."""
    try:
        items = [as_array(x) if hasattr(x, "resolve_conj") else x for x in arrays]
    except TypeError:
        kind = type(arrays).__name__
        raise DTypeError(f"{operation}: expected a sequence of arrays, but got {kind}") from None
    untyped = [isinstance(x, list | tuple | range) and has_no_dtype(x) for x in items]
    if not any(untyped):
        return items
    dtype = next((as_array(x).dtype for x, lacks in zip(items, untyped) if not lacks), dtype)
    return [as_array(x).astype(dtype) if lacks else x for x, lacks in zip(items, untyped)]


def _check_apart(operation: str, items: list[Any], out: Any) -> None:
    if isinstance(out, np.ndarray):
        if any(isinstance(x, np.ndarray) and np.may_share_memory(x, out) for x in items):
            raise ShapeError(f"{operation}: out overlaps an input; pass a separate array")


def _with_numpy(
    operation: str, items: list[Any], axis: Any, way: str, **options: Any
) -> np.ndarray:
    """NumPy knows best how dtypes mix, and what subclasses want."""
    try:
        join: Any = np.stack if way == "stack" else np.concatenate
        return join(items, axis, **options)
    except TensorArrayError:
        raise
    except np.exceptions.AxisError as error:
        raise AxisError(f"{operation}: {error}") from None
    except ValueError as error:
        shapes = dict.fromkeys(str(list(x.shape)) for x in map(_shaped, items) if x is not None)
        given, out = ", ".join(list(shapes)[:4]) or "none", options.get("out")
        given += "" if out is None else f", and out is {list(np.shape(out))}"
        raise ShapeError(f"{operation}: {error}; got {given}") from None
    except TypeError as error:
        raise DTypeError(f"{operation}: {error}") from None


def _shaped(item: Any) -> np.ndarray | None:
    try:
        return np.asarray(item)
    except ValueError:
        return None
