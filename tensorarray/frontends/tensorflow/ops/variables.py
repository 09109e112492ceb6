"""Variables and lookup tables. A variable that nothing assigns to is a constant."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import INT64
from ....graph.ir import Value
from ....graph.types import TensorType
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..resources import Table, Variable, dense_entries
from .indexing import gather, update_rows, update_slice

op = OpTable()


def _shared_name(c: Call) -> str:
    name = c["shared_name"] or c.b.origin
    return f"{c['container']}/{name}" if c["container"] else name


@op("VarHandleOp Variable VariableV2")
def _variable(c: Call) -> Variable:
    shape = None if c.node.op == "Variable" and c["shape"] == () else c["shape"]
    return Variable(_shared_name(c), TensorType(c["dtype"], shape), c.node.op != "VarHandleOp")


def _checked(variable: Any) -> Variable:
    if not isinstance(variable, Variable):
        raise Unsupported("a resource that is not a variable of the model")
    return variable


@op("ReadVariableOp")
def _read(c: Call, variable: Variable) -> Value:
    return c.context.read_variable(_checked(variable))


@op("Assign AssignVariableOp")
def _assign(c: Call, variable: Variable, value: Value) -> Any:
    if isinstance(variable, Value) and variable.made_by("constant"):
        raise Unsupported("its variable was frozen into a constant")
    c.context.assigned[_checked(variable).name] = variable
    c.b.cells[variable.name] = value
    return variable if variable.is_reference else None


@op("AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp")
def _step(c: Call, variable: Variable, value: Value) -> Any:
    return _assign(
        c, variable, c("add" if "Add" in c.node.op else "sub", _read(c, variable), value)
    )


@op("VarIsInitializedOp IsVariableInitialized")
def _is_initialized(c: Call, variable: Variable) -> Value:
    name = _checked(variable).name
    return c.b.constant(name in c.b.cells or name in c.context.resources.variables)


@op("VariableShape")
def _shape(c: Call, variable: Variable) -> Value:
    return c.cast(c("shape", _read(c, variable)), c["out_type"])


@op("ResourceGather")
def _gather(c: Call, variable: Variable, indices: Value) -> Value:
    return gather(c, _read(c, variable), indices, c["batch_dims"], c["batch_dims"])


@op("ResourceGatherNd")
def _gather_nd(c: Call, variable: Variable, indices: Value) -> Value:
    return c("gather_nd", _read(c, variable), indices, batch_dims=0, wrap=False)


@op("StridedSliceAssign ResourceStridedSliceAssign")
def _assign_slice(c: Call, variable: Variable, *operands: Value) -> Any:
    return _assign(c, variable, update_slice(c, _read(c, variable), *operands))


def _scattering(combine: str, by_row: bool) -> Any:
    def translate(c: Call, variable: Variable, indices: Value, updates: Value) -> Any:
        indices = c.expand(indices, -1) if by_row else indices
        return _assign(c, variable, update_rows(c, _read(c, variable), indices, updates, combine))

    return translate


for _name in ("Update", "Add", "Sub", "Mul", "Min", "Max"):
    _combine = "set" if _name == "Update" else _name.lower()
    op(f"Scatter{_name} ResourceScatter{_name}")(_scattering(_combine, by_row=True))
    if _name != "Mul":
        op(f"ScatterNd{_name} ResourceScatterNd{_name}")(_scattering(_combine, by_row=False))


@op("HashTable HashTableV2 MutableHashTableV2")
def _table(c: Call) -> Table:
    return Table(_shared_name(c))


@op("MutableDenseHashTableV2")
def _dense_table(c: Call, *free_keys: Value) -> Table:
    if c["value_shape"] != () or any(key.rank != 0 for key in free_keys):
        raise Unsupported("keys or values that are not scalars")
    return Table(_shared_name(c), tuple(c.known(key, "a key").item() for key in free_keys))


@op("InitializeTable InitializeTableV2 LookupTableImport LookupTableImportV2")
def _fill_table(c: Call, table: Table, keys: Value, values: Value) -> None:
    if len(c.b.blocks) > 1 or keys.constant is None or values.constant is None:
        raise Unsupported("contents computed at run time")
    if table.free_keys:
        entries = dense_entries(keys.constant, values.constant, table.free_keys)
        keys, values = map(c.b.constant, entries)
    c.b.cells[table] = keys, values


def _entries(c: Call, table: Any) -> tuple[np.ndarray, np.ndarray]:
    if table in c.b.cells:
        keys, values = c.b.cells[table]
        return keys.constant, values.constant
    if not isinstance(table, Table) or table.name not in c.context.resources.tables:
        raise Unsupported("its table is filled from a file, or not at all")
    return c.context.resources.tables[table.name]


@op("LookupTableFind LookupTableFindV2")
def _find(c: Call, table: Table, wanted: Value, default: Value) -> Value:
    keys, values = _entries(c, table)
    order = np.argsort(keys, kind="stable")
    columns = c.b.constant(keys[order], name="keys"), c.b.constant(values[order], name="values")
    return c("lookup", *columns, wanted, default)


@op("LookupTableSize LookupTableSizeV2")
def _table_size(c: Call, table: Table) -> Value:
    return c.b.constant(len(set(_entries(c, table)[0])), INT64)
