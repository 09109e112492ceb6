"""Arrow columns as an array's elements, and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..base.dtypes import as_array
from ..base.errors import DTypeError, ShapeError
from ..base.shape import format_shape

try:
    import pyarrow as pa
except ImportError as error:
    raise ImportError("Arrow needs pyarrow: `pip install pyarrow`") from error

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def to_column(array: Any) -> Any:
    array, shape = array.identity(), array.element_shape
    if shape is None or None in shape[1:]:
        raise ShapeError(
            f"to_arrow: only the first dim may be free, but the shape is {format_shape(shape)}. "
            "Declare the shape, or pad the elements first."
        )
    # By what may be written too, so that each batch of a file has one type.
    allowed = array._block.rule("allowed") or ()
    try:
        if shape[:1] == (None,) or allowed[:1] == (-1,):
            return pa.LargeListArray.from_arrays(array.offsets(), _nested(array.concat()))
        return _tensors(array.stack())
    except pa.ArrowException as error:
        raise DTypeError(f"to_arrow: Arrow has no type for {array.dtype}: {error}") from None


def _flat(values: np.ndarray) -> Any:
    if values.dtype.names:
        fields = [_tensors(values[name]) for name in values.dtype.names]
        return pa.StructArray.from_arrays(fields, values.dtype.names)
    if values.dtype.kind in "SUT":
        return pa.array(
            values.astype(object), pa.binary() if values.dtype.kind == "S" else pa.string()
        )
    return pa.array(values)


def _grouped(items: Any, count: int, size: int) -> Any:
    """Unlike `FixedSizeListArray.from_arrays`, this takes a size of 0."""
    return pa.Array.from_buffers(pa.list_(items.type, size), count, [None], children=[items])


def _nested(rows: np.ndarray) -> Any:
    column = _flat(rows.reshape(-1))
    for axis in range(rows.ndim - 1, 0, -1):
        column = _grouped(column, math.prod(rows.shape[:axis]), rows.shape[axis])
    return column


def _tensors(rows: np.ndarray) -> Any:
    items, shape = _flat(rows.reshape(-1)), rows.shape[1:]
    if not shape:
        return items
    kind = pa.fixed_shape_tensor(items.type, shape)
    return pa.ExtensionArray.from_storage(kind, _grouped(items, len(rows), math.prod(shape)))


def from_column(column: Any) -> tuple[Any, np.ndarray | None]:
    """Return the values, and the lengths to split them by if the column holds lists."""
    if not isinstance(column, pa.Array):
        try:
            is_one = hasattr(column, "__arrow_c_array__")
            chunks = pa.chunked_array([pa.array(column)] if is_one else column)
        except (TypeError, ValueError, pa.ArrowException):
            kind = type(column).__name__
            raise DTypeError(f"from_arrow: expected an Arrow column, but got a {kind}") from None
        column = chunks
    try:
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        column, lengths = _plain(column), None
        if isinstance(column.type, _LISTS) and not pa.types.is_fixed_size_list(column.type):
            column, lengths = column.flatten(), _lengths(column)
        rows = _rows(column)
    except pa.ArrowException as error:
        raise DTypeError(
            f"from_arrow: cannot read a column of {column.type}: {error}. Cast it first."
        ) from None
    # Arrow gives the items of `[[], []]` its null type, which stands for no dtype.
    return [] if pa.types.is_null(column.type) else rows, lengths


def _plain(column: Any) -> Any:
    """Return a column without its encodings, which hide nulls from `null_count`, or refuse it."""
    kind = column.type
    if column.null_count:
        raise DTypeError(
            f"from_arrow: an array holds no nulls, but the column has {column.null_count}. "
            "Drop or fill them first."
        )
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_run_end_encoded(kind):
        positions = np.arange(column.offset, column.offset + len(column))
        runs = np.searchsorted(column.run_ends.to_numpy(), positions, side="right")
        return _plain(column.values.take(runs))
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.FixedShapeTensorType):
        if kind.extension_name == "arrow.bool8":
            return _plain(column.storage).cast(pa.bool_())
        return _plain(column.storage)
    if pa.types.is_union(kind) or pa.types.is_map(kind):
        raise DTypeError(
            f"from_arrow: an array's elements have one dtype, but the column holds {kind}. "
            "Cast it, or read each of its fields as a column of its own."
        )
    return column


def _lengths(column: Any) -> np.ndarray:
    return column.value_lengths().to_numpy().astype(np.int64)


def _field(name: str, column: Any) -> np.ndarray:
    """A record's strings have a fixed width, and are filled out with NULs."""
    column = _plain(column)
    if (values := _rows(column)).dtype != object:
        return values
    if not values.size:
        return values.astype(bytes if "binary" in str(column.type) else str)
    if (values := as_array(values.tolist())).dtype == object:
        raise DTypeError(
            f"from_arrow: the field {name!r} must hold numbers, or strings that do not end in NUL. "
            "Read it as a column of its own."
        )
    return values


def _rows(column: Any) -> np.ndarray:
    column = _plain(column)
    kind, count = column.type, len(column)
    if isinstance(kind, pa.FixedShapeTensorType):
        rows = _rows(column.storage).reshape(count, *kind.shape)
        return rows.transpose(0, *(1 + k for k in kind.permutation or range(len(kind.shape))))
    if isinstance(kind, _LISTS):
        sizes = [kind.list_size] if hasattr(kind, "list_size") else np.unique(_lengths(column))
        if len(sizes) > 1:
            raise ShapeError(
                "from_arrow: only the outer lists may differ in length, but inner ones have "
                f"{sizes[0]} and {sizes[-1]} items. Pad them first."
            )
        items = _rows(column.flatten())
        return items.reshape(count, max(sizes, default=0), *items.shape[1:])
    if pa.types.is_struct(kind):
        if not all(kind.names) or len(set(kind.names)) < len(kind.names):
            raise DTypeError(
                "from_arrow: each field of a record needs a name of its own, but they are "
                f"{kind.names}. Rename them first."
            )
        fields = dict(zip(kind.names, map(_field, kind.names, column.flatten())))
        records = np.empty(count, [(name, x.dtype, x.shape[1:]) for name, x in fields.items()])
        for name, values in fields.items():
            records[name] = values
        return records
    return column.to_numpy(zero_copy_only=False)
