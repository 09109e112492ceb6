"""Ops on dicts, whose keys must be known."""

from __future__ import annotations

from typing import Any

from ...imperative.values import Dict, List, NotConstant, Raises
from ...table import OpTable
from ..call import Call

op = OpTable()


def checked_key(key: Any) -> Any:
    if type(key) not in (str, int, float, bool):
        raise NotConstant("a dict's key is known only at run time")
    return key


def _entries(c: Call, table: Dict) -> dict[Any, Any]:
    pairs = c.flow.read(table)
    if not isinstance(pairs, tuple):
        raise NotConstant("a dict's keys depend on the path taken")
    return {checked_key(key): entry for key, entry in pairs}


@op("__getitem__", raw=True)
def item(c: Call, table: Dict, key: Any, /) -> Any:
    if not contains(c, table, key):
        raise Raises(f"a dict has no key {key!r}")
    return _entries(c, table)[key]


@op("get", raw=True, reads=2)
def get(c: Call, table: Dict, key: Any, /, *default: Any) -> Any:
    return _entries(c, table).get(checked_key(key), *default)


@op("_set_item", raw=True, reads=2)
def set_item(c: Call, table: Dict, key: Any, entry: Any, /) -> None:
    entries = _entries(c, table) | {checked_key(key): entry}
    c.flow.store(table, tuple(entries.items()), c.node.kind)


@op("__contains__", raw=True)
def contains(c: Call, table: Dict, key: Any, /) -> bool:
    return checked_key(key) in _entries(c, table)


@op("len", raw=True)
def length(c: Call, table: Dict, /) -> int:
    return len(_entries(c, table))


@op("keys values items", raw=True)
def listed(c: Call, table: Dict, /) -> List:
    return List(
        tuple(getattr(_entries(c, table), c.node.kind.removeprefix("aten::"))()), c.b.origin
    )
