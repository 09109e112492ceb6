"""The statements outside the nests, as LLVM functions of the frame.

LLVM's time grows faster than a function's size, so a long run of statements is cut into parts. The
parts share their variables through the frame.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ...base.dtypes import INT64
from ...kernels.frames import Frame, Slot
from ...loops import statements as s
from ...loops.buffers import UNDO_LOG, Borrowed, Constant, FramePart, Prepared, Weight
from ...loops.expressions import Buffer, Leaf, Size, Term, Variable, plain
from ...loops.indices import substitute
from ...loops.memory import Plan
from ...loops.templates import bound_variables
from ...targets.systems import BARE_METAL
from .functions import Function
from .instructions import BYTE
from .nests import JOB, Argument, Nests
from .units import Attributes, pointer_from_word

_PART = 48  # Statements in one function. Past about this, LLVM takes longer for each.
_FEW_PARTS = 3  # A loop with more parts than this spends little of its time in steering.


class Module(Protocol):
    nests: Nests
    plan: Plan
    clock: str
    is_urgent: bool  # Whether calls are so short that all their steering is worth optimising.
    offsets: dict[str, int]  # Of the frame's parts.
    outer: set[Buffer]  # In a region: the buffers that were made ahead of it.

    def offset_of(self, variable: Term) -> int: ...
    def clock_of(self, origin: str) -> int | None: ...
    def constant_number(self, buffer: Constant | Weight) -> int: ...


def _may_be_long(nest: s.Nest) -> bool:
    return nest.work.op != "const" or nest.work.number >= s.LONG_WORK


def _weight(statement: s.Statement) -> int:
    """Return how many statements this puts into the function that it is in."""
    inner = [] if isinstance(statement, s.Nest | s.Region) else s.blocks_of(statement)
    return 1 + sum(min(sum(map(_weight, block)), _PART) for block in inner)


def _has_loop(statements: list[s.Statement]) -> bool:
    """Whether they have a loop outside their nests."""
    inner = (block for x in statements if not isinstance(x, s.Nest) for block in s.blocks_of(x))
    return any(isinstance(x, s.While) for x in statements) or any(map(_has_loop, inner))


class Steering(Function):
    """A function of the frame, which gives a status. `quick` parts are compiled crudely."""

    def __init__(
        self,
        module: Module,
        statements: Sequence[s.Statement],
        hot: bool = False,
        quick: bool = False,
    ) -> None:
        super().__init__(module.nests.units.declarations, module.nests.routine, module.nests.target)
        self.module = module
        self._loops: list[s.While] = []
        self._is_hot, self._is_quick, self._job_words = hot, quick, 0
        self.block(statements)
        if self._job_words:
            self.lines.insert(0, f"%job = alloca [{self._job_words} x i64], align 64")
        self.lines.append("ret i64 0")

    def block(self, statements: Sequence[s.Statement]) -> None:
        if len(statements) == 1 or sum(map(_weight, statements)) <= _PART:
            return super().block(statements)
        parts, room = list[list[s.Statement]](), 0
        quick = self._is_quick and not self._loops
        for statement in statements:
            # A loop has its whole part optimised, so it gets one to itself.
            weight = _PART if quick and _has_loop([statement]) else _weight(statement)
            if (room := room - weight) < 0:
                parts.append([])
                room = _PART - weight
            parts[-1].append(statement)
        for part in parts:
            # Optimising the steering of a long stretch would cost far more than it saves.
            hot = (self._is_hot or bool(self._loops)) and len(parts) <= _FEW_PARTS
            kind = Attributes.QUICK if quick else Attributes.COLD
            loops = _has_loop(part) if quick else any(isinstance(x, s.While) for x in s.walk(part))
            kind = Attributes.OPTIMISED if hot or loops or self.module.is_urgent else kind
            kind = Attributes.SMALL if self.target.system == BARE_METAL else kind
            lines = Steering(self.module, part, hot, quick).lines
            function = self.module.nests.units.define("part", ["ptr %frame"], lines, kind)
            self._succeed(self.emit(f"call i64 {function}(ptr %frame)"))
        return None

    def home(self, variable: Term) -> str:
        return self.in_frame(self.module.offset_of(variable))

    def _has_slot(self, buffer: Buffer) -> bool:
        return buffer is UNDO_LOG or buffer in self.module.plan.slots

    def _slot(self, buffer: Buffer) -> int:
        if buffer is UNDO_LOG:
            return 8 * Frame.offsets["undo"]
        return self.module.offsets["slots"] + 8 * Slot.words * self.module.plan.slots[buffer]

    def _pointer(self, buffer: Buffer) -> str:
        plan, offsets = self.module.plan, self.module.offsets
        frame = "%frame"
        if buffer in self.module.outer:
            frame = self.emit(f"load ptr, ptr {self.field('parent')}")
        if isinstance(buffer, FramePart):
            return self.in_frame(offsets[buffer.name], frame)
        if isinstance(buffer, Borrowed):
            return self.emit(f"inttoptr {self.typed(buffer.address)} to ptr")
        if isinstance(buffer, Constant | Weight):
            table = self.emit(f"load ptr, ptr {self.field('constants')}")
            number = self.module.constant_number(buffer)
            return self.emit(f"load ptr, ptr {self.in_frame(8 * number, table)}")
        if isinstance(buffer, Prepared):
            start = self.emit(f"load ptr, ptr {self.field('prepared')}")
            return self.emit(f"getelementptr i8, ptr {start}, i64 {plan.offsets[buffer]}")
        if self._has_slot(buffer):
            return self.emit(f"load ptr, ptr {self.in_frame(self._slot(buffer), frame)}")
        return self.in_frame(offsets["arena"] + plan.offsets[buffer], frame)

    def base(self, term: Term) -> tuple[str, Size]:
        return self._pointer(term.buffer), term.args[0]

    def _passed(self, argument: Argument, bound: dict[Leaf, Term]) -> str:
        if isinstance(argument, Term):
            return self.typed(
                bound.get(argument, argument) if isinstance(argument, Variable) else argument
            )
        buffer, offset = argument
        if bound:
            offset = (
                substitute(offset, bound_variables(bound)) if isinstance(offset, Term) else offset
            )
            buffer, offset = bound[buffer].buffer, bound[buffer].args[0] + offset
        return f"ptr {self._at(BYTE, self._pointer(buffer), plain(offset))}"

    def on_region(self, region: s.Region) -> None:
        inner = list(s.walk(region.body))
        made = {x.buffer for x in inner if isinstance(x, s.Allocate)}
        made.update(b for x in inner if isinstance(x, s.Swap) for b in (x.first, x.second))
        self.module.outer = {b for x in inner for b in s.buffers_of(x)} - made
        lines = Steering(self.module, region.body, True).lines
        self.module.outer = set()
        for name, variable in (("first", region.first), ("stop", region.stop)):
            place = f"getelementptr i8, ptr %frame, i64 {self.module.offset_of(variable)}"
            lines.insert(0, f"%{name}.at = {place}\nstore i64 %{name}, ptr %{name}.at")
        lines.insert(0, pointer_from_word("%frame"))
        body = self.module.nests.units.define(
            "region", ["i64 %frame.word", "i64 %first", "i64 %stop"], lines, Attributes.OPTIMISED
        )
        if not self.target.has_threads:
            tasks = f"{self.word('%frame')}, i64 0, {self.typed(region.tasks)}"
            return self._succeed(self.emit(f"call i64 {body}({tasks})"))
        words = [
            *map(self.word, ("%frame", body)),
            *map(self.typed, (region.tasks, region.threads)),
        ]
        return self._succeed(self.call("i64", "@tensorarray_run_region", *words))

    def on_nest(self, nest: s.Nest) -> None:
        if (offset := self.module.clock_of(nest.origin)) is None:
            return self._run(nest)
        start = self.call("i64", self.module.clock)
        self._run(nest)
        ticks = self.emit(f"sub i64 {self.call('i64', self.module.clock)}, {start}")
        self.emit(f"atomicrmw add ptr {self.in_frame(offset)}, i64 {ticks} monotonic")
        return None

    def _run(self, nest: s.Nest) -> None:
        function, taken, may_fail, _ = self.module.nests.function_of(nest)
        arguments = [self._passed(argument, nest.bound or {}) for argument in taken]
        if nest.tasks is not None:
            self._share(function, nest, arguments)
        elif may_fail:
            self._succeed(
                self.emit(f"call i64 {function}({', '.join(['ptr %frame', *arguments])})")
            )
        else:
            self.emit(f"call i64 {function}({', '.join(arguments)})")
        if nest.tasks is None and _may_be_long(nest):
            self.on_poll(s.Poll(nest.work))

    def _share(self, function: str, nest: s.Nest, arguments: list[str]) -> None:
        words = {JOB["tasks"]: self.typed(nest.tasks or 1), **dict(enumerate(arguments, len(JOB)))}
        for position, word in words.items():
            self.do(f"store {word}, ptr {self._at(INT64, '%job', position)}")
        self._job_words = max(self._job_words, len(arguments) + len(JOB))
        given = f"ptr %frame, ptr {function}, ptr %job, {self.typed(nest.work)}"
        if _may_be_long(nest):
            runner = "@run_job" if self.module.is_urgent else "@share_in_rounds"
            self._succeed(self.emit(f"call i64 {runner}({given})"))
        else:
            self.do(f"call void @share({given}, i64 0)")

    def on_allocate(self, statement: s.Allocate) -> None:
        if not self._has_slot(statement.buffer):
            return
        fixed, inline = 1, "_inline" * self.module.is_urgent
        for factor in statement.factors:
            fixed *= factor.number if factor.op == "const" else 1
        total = str(fixed if fixed < 2**63 else -1)
        for factor in statement.factors:
            if factor.op != "const":
                total = self.emit(f"call i64 @times{inline}(i64 {total}, {self.typed(factor)})")
        slot, keeps = self._slot(statement.buffer), int(statement.keeps)
        words = f"ptr %frame, i64 {slot}, i64 {total}, i64 {keeps}"
        self._succeed(self.emit(f"call i64 @reserve{inline}({words})"))

    def on_swap(self, statement: s.Swap) -> None:
        places = [self.in_frame(self._slot(x)) for x in (statement.first, statement.second)]
        self.lines.append(f"call void @swap(ptr {places[0]}, ptr {places[1]})")

    def on_call(self, statement: s.Call) -> None:
        words = list(map(self.typed, statement.words))
        if statement.kernel == "host":
            host = self.emit(f"load ptr, ptr {self.field('host')}")
            words.insert(0, self.word("%frame"))
            self._succeed(self.emit(f"call i64 {host}({', '.join(words)})"))
        elif statement.kernel:
            self._succeed(self.call("i64", f"@tensorarray_{statement.kernel}", *words))

    def on_while(self, statement: s.While) -> None:
        self._loops.append(statement)
        super().on_while(statement)
        self._loops.pop()
