"""Passes over a user's typed function: they split its writes, and report common mistakes."""

from __future__ import annotations

import warnings
from typing import Any

from numba import types

from ...base.errors import DroppedWriteWarning
from ...kernels.internals import Rewrite, ir, register_rewrite
from ..tensor_array import KEEP_THE_RESULT
from .coalescing import coalesce
from .datatype import CompiledDTypeError, TensorArrayType
from .leases import Lease, Leases, find_leases
from .writes import (
    finish_write,
    hand_back,
    is_prepared,
    no_handle,
    plan_write,
    prepare,
    publish,
    take,
    try_leased_append,
    try_leased_write,
    try_write,
)

_CHANGES = "write append extend insert scatter unstack split erase resize pop".split()


def _method_called(statement: Any, typemap: Any) -> tuple[Any, str | None]:
    """Return the array's type and the method's name, if the statement calls one."""
    call = getattr(statement, "value", None)
    if isinstance(call, ir.Expr) and call.op == "call":
        method = typemap.get(call.func.name)
        if isinstance(getattr(method, "this", None), TensorArrayType):
            return method.this, method.typing_key[-1]
    return None, None


@register_rewrite("after-inference")
class _ReportMistakes(Rewrite):
    def __init__(self, _state: Any) -> None:
        self._is_done = False

    def match(self, function: Any, _block: Any, typemap: Any, _calltypes: Any) -> bool:
        if not self._is_done and any(isinstance(x, TensorArrayType) for x in typemap.values()):
            body = [statement for block in function.blocks.values() for statement in block.body]
            self._warn_of_drops(body, typemap)
            for statement in body:
                self._check_stored(statement, typemap)
        self._is_done = True
        return False

    def _warn_of_drops(self, body: list[Any], typemap: Any) -> None:
        for statement in body:
            name = _method_called(statement, typemap)[1]
            if name in _CHANGES and statement.target.is_temp:
                others = (x for other in body if other is not statement for x in other.list_vars())
                if all(x.name != statement.target.name for x in others):
                    message = f"the result of {name} is dropped, and {KEEP_THE_RESULT}"
                    place = statement.loc.filename, statement.loc.line
                    warnings.warn_explicit(message, DroppedWriteWarning, *place)

    def _check_stored(self, statement: Any, typemap: Any) -> None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem | ir.SetAttr):
            owner, given = typemap[statement.target.name], typemap[statement.value.name]
            fields = getattr(owner, "struct", {})
            held = fields.get(getattr(statement, "attr", None)) or getattr(
                owner, "value_type", None
            )
            held = held or getattr(owner, "dtype", None)
            if isinstance(held, TensorArrayType) and isinstance(given, TensorArrayType):
                if not given.fits(held):
                    raise CompiledDTypeError(given.misfit(held), statement.loc)


@register_rewrite("after-inference")
class _SplitWrites(Rewrite):
    """It changes every block at its first look, since leases need the whole function."""

    def __init__(self, state: Any) -> None:
        self._typing, self._is_parallel = state.typingctx, state.flags.auto_parallel.enabled
        self._is_done = False

    def match(self, function: Any, _block: Any, typemap: Any, calltypes: Any) -> bool:
        if not self._is_done and any(isinstance(x, TensorArrayType) for x in typemap.values()):
            self._types, self._signatures = typemap, calltypes
            self._generator = function.generator_info
            blocks, is_write = function.blocks, self._is_plain_write
            for block in blocks.values():  # Numba puts them in again.
                block.body = [x for x in block.body if not isinstance(x, ir.Del)]
            if not function.is_generator:  # Its variables are part of its type.
                coalesce(blocks, typemap)
            leases = find_leases(blocks, typemap, is_write, is_parallel=self._is_parallel)
            for label, block in blocks.items():
                block.body = self._rewritten(label, block, leases)
        self._is_done = True
        return False

    def _is_plain_write(self, statement: Any) -> bool:
        array, name = _method_called(statement, self._types)
        if array is None or statement.value.kws or statement.value.vararg:
            return False
        kinds = [self._types[argument.name] for argument in statement.value.args]
        if (name, len(kinds)) not in (("write", 2), ("append", 1)):
            return False
        is_final = plan_write(array, kinds[-1]).result == self._types[statement.target.name]
        return is_final and all(isinstance(kind, types.Integer) for kind in kinds[:-1])

    def _rewritten(self, label: int, block: Any, leases: Leases) -> list[Any]:
        self._block, self._body = block, list[Any]()
        for position, statement in enumerate(block.body):
            self._location, place = statement.loc, (label, position)
            for name, holder in {x.name: x for x in statement.list_vars()}.items():
                if name in leases.reads.get(place, ()):
                    self._step(publish, holder)
                if name in leases.escapes.get(place, ()):
                    self._body.append(ir.Assign(self._step(hand_back, holder), holder, holder.loc))
            if self._is_plain_write(statement):
                lease = leases.writes.get(place)
                written = self._steps(statement, self._replaced(position), lease)
                statement = ir.Assign(written, statement.target, statement.loc)
            elif isinstance(given := getattr(statement, "value", None), ir.Yield):
                # Numba releases a variable once too often if it is yielded and then used again.
                is_kept = given.value.name in self._generator.yield_points[given.index].live_vars
                if is_kept and isinstance(self._types[given.value.name], TensorArrayType):
                    self._step(take, given.value)
            self._body.append(statement)
        return self._body

    def _replaced(self, position: int) -> Any:
        """Return the written array's variable, if its next use is to be assigned to.

        Numba would hold its old handle until then, which is too late to cancel.
        """
        body = self._block.body
        assignments = [x for x in body[:position] if isinstance(x, ir.Assign)]
        found = [x.value for x in assignments if x.target.name == body[position].value.func.name]
        if not found or getattr(found[-1], "op", "") != "getattr":
            return None
        array = found[-1].value
        for statement in body[position:]:
            if mentions := [x.name for x in statement.list_vars()].count(array.name):
                is_target = isinstance(statement, ir.Assign) and statement.target.name == array.name
                return array if is_target and mentions == 1 else None
        return None

    def _assign(self, value: Any, type_: Any) -> Any:
        variable = self._block.scope.redefine("$write", self._location)
        self._types[variable.name] = type_
        self._body.append(ir.Assign(value, variable, self._location))
        return variable

    def _known(self, value: Any) -> Any:
        constant = ir.Global("step", value, self._location)
        return self._assign(constant, self._typing.resolve_value_type(value))

    def _step(self, function: Any, *arguments: Any) -> Any:
        callee, kinds = self._known(function), tuple(self._types[x.name] for x in arguments)
        signature = self._typing.resolve_function_type(self._types[callee.name], kinds, {})
        made = ir.Expr.call(callee, list(arguments), (), self._location)
        self._signatures[made] = signature
        return self._assign(made, signature.return_type)

    def _steps(self, statement: Any, replaced: Any, lease: Lease | None) -> Any:
        call, known, step = statement.value, self._known, self._step
        *index, value = call.args
        kind = self._types[value.name]
        own = plan_write(self._types[call.func.name].this, kind).own
        if not is_prepared(own, kind):
            value = step(prepare, known(own), value)
        result, taken = known(self._types[statement.target.name]), step(take, call.func)
        if replaced is not None:
            nothing = step(no_handle, known(self._types[replaced.name]))
            self._body.append(ir.Assign(nothing, replaced, statement.loc))
        attempt, iterator = try_write, None
        if lease:
            attempt = try_leased_append if lease.only_appends else try_leased_write
            iterator = lease.iterator
        where = index[0] if index else known(None)
        return step(
            finish_write, result, step(attempt, taken, where, value, iterator or known(None))
        )
