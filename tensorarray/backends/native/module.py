"""A lowered model as LLVM's IR, with the layout of its frame."""

from __future__ import annotations

import numpy as np

from ...array.storage.layout import Handle
from ...deploy.machine_code import Target
from ...kernels.frames import Frame, Packed, Slot
from ...loops.buffers import Constant, Weight
from ...loops.expressions import Buffer, Term, Variable
from ...loops.memory import plan_memory
from ...loops.statements import SHARED_WORK, walk
from ...lowering.walk import Lowered
from ...targets.systems import BARE_METAL
from .nests import JOB, Nests
from .preparation import arranged
from .steering import Steering
from .units import Attributes, pointer_from_word

_FINE_WORK = 2**19  # Cycles for each further part, with which a late thread is made up for.
_HEAVY_BYTES = 2**12  # Of weights for each statement. Reading them takes 50 times its steering.
_MOST_PARTS = 8  # For each thread.
_ROUND_WORK = 2**28  # Cycles between polls: threads must meet for one, and a person barely waits.


def _word(name: str) -> str:
    return f"getelementptr i64, ptr %frame, i64 {Frame.offsets[name]}"


def _job(name: str) -> str:
    return f"getelementptr i64, ptr %job, i64 {JOB[name]}"


SUPPORT = f"""
declare i64 @tensorarray_share_parts(i64, i64, i64, i64)

; Saturates, so that no size that overflows is ever taken for a small one.
define internal i64 @times_inline(i64 %a, i64 %b) #1 {{
  %both = call {{i64, i1}} @llvm.umul.with.overflow.i64(i64 %a, i64 %b)
  %product = extractvalue {{i64, i1}} %both, 0
  %overflows = extractvalue {{i64, i1}} %both, 1
  %result = select i1 %overflows, i64 -1, i64 %product
  ret i64 %result
}}

define hidden i64 @times(i64 %a, i64 %b) #0 {{
  %result = call i64 @times_inline(i64 %a, i64 %b)
  ret i64 %result
}}

define hidden i64 @reserve(ptr %frame, i64 %offset, i64 %bytes, i64 %keeps) #0 {{
  %status = call i64 @reserve_inline(ptr %frame, i64 %offset, i64 %bytes, i64 %keeps)
  ret i64 %status
}}

define internal i64 @reserve_inline(ptr %frame, i64 %offset, i64 %bytes, i64 %keeps) #1 {{
  %slot = getelementptr i8, ptr %frame, i64 %offset
  %field = getelementptr i64, ptr %slot, i64 {Slot.offsets["capacity"]}
  %capacity = load i64, ptr %field
  %fits = icmp ule i64 %bytes, %capacity
  br i1 %fits, label %done, label %more
done:
  ret i64 0
more:
  %place = {_word("grow")}
  %grow = load ptr, ptr %place
  %frame.word = ptrtoint ptr %frame to i64
  %slot.word = ptrtoint ptr %slot to i64
  %status = call i64 %grow(i64 %frame.word, i64 %slot.word, i64 %bytes, i64 %keeps)
  ret i64 %status
}}

define internal void @swap(ptr %a, ptr %b) #1 {{
  %first = load [{Slot.words} x i64], ptr %a
  %second = load [{Slot.words} x i64], ptr %b
  store [{Slot.words} x i64] %second, ptr %a
  store [{Slot.words} x i64] %first, ptr %b
  ret void
}}

define internal i64 @spend(ptr %frame, i64 %cycles) #1 {{
  %budget = {_word("budget")}
  %had = load i64, ptr %budget
  %left = sub i64 %had, %cycles
  store i64 %left, ptr %budget
  %is_due = icmp slt i64 %left, 0
  br i1 %is_due, label %due, label %done
done:
  ret i64 0
due:
  %place = {_word("poll")}
  %poll = load ptr, ptr %place
  %frame.word = ptrtoint ptr %frame to i64
  %status = call i64 %poll(i64 %frame.word)
  ret i64 %status
}}

; Only part 0 is sure to run on the caller's thread, so it polls for the others.
define hidden i64 @spend_in_part(ptr %job, i64 %part, i64 %cycles) #0 {{
  %status.at = {_job("status")}
  %is_first = icmp eq i64 %part, 0
  br i1 %is_first, label %first, label %done
first:
  %frame.at = {_job("frame")}
  %frame = load ptr, ptr %frame.at
  %own = call i64 @spend(ptr %frame, i64 %cycles)
  store atomic i64 %own, ptr %status.at monotonic, align 8
  br label %done
done:
  %status = load atomic i64, ptr %status.at monotonic, align 8
  ret i64 %status
}}

; Runs a job's tasks some at a time, and polls after each round.
define hidden i64 @share_in_rounds(ptr %frame, ptr %task, ptr %job, i64 %work) #0 {{
start:
  %frame.at = {_job("frame")}
  store ptr %frame, ptr %frame.at
  %status.at = {_job("status")}
  store i64 0, ptr %status.at
  %tasks = load i64, ptr %job
  %is_short = icmp ult i64 %work, {_ROUND_WORK}
  br i1 %is_short, label %round, label %long
long:
  %rounds = udiv i64 %work, {_ROUND_WORK}
  %even = udiv i64 %tasks, %rounds
  %threads.at = {_word("threads")}
  %threads = load i64, ptr %threads.at
  %least = mul i64 %threads, {_MOST_PARTS}
  %chosen = call i64 @llvm.smax.i64(i64 %even, i64 %least)
  br label %round
round:
  %skipped = phi i64 [0, %start], [0, %long], [%next, %polled]
  %most = phi i64 [%tasks, %start], [%chosen, %long], [%most, %polled]
  %spent = call i64 @llvm.umin.i64(i64 %work, i64 {_ROUND_WORK})
  %rest = sub i64 %tasks, %skipped
  %count = call i64 @llvm.smin.i64(i64 %rest, i64 %most)
  store i64 %count, ptr %job
  call void @share(ptr %frame, ptr %task, ptr %job, i64 %spent, i64 %skipped)
  %inner = load i64, ptr %status.at
  %was_stopped = icmp ne i64 %inner, 0
  br i1 %was_stopped, label %done, label %polled
polled:
  %outer = call i64 @spend(ptr %frame, i64 %spent)
  %next = add i64 %skipped, %count
  %has_more = icmp slt i64 %next, %tasks
  %is_well = icmp eq i64 %outer, 0
  %goes_on = and i1 %has_more, %is_well
  br i1 %goes_on, label %round, label %done
done:
  %status = phi i64 [%inner, %round], [%outer, %polled]
  ret i64 %status
}}

; Calls a short job that one thread does directly.
define internal i64 @run_job(ptr %frame, ptr %task, ptr %job, i64 %work) #1 {{
  %threads.at = {_word("threads")}
  %threads = load i64, ptr %threads.at
  %is_alone = icmp slt i64 %threads, 2
  %most = select i1 %is_alone, i64 {_ROUND_WORK}, i64 {SHARED_WORK}
  %is_short = icmp ult i64 %work, %most
  br i1 %is_short, label %short, label %long
short:
  %skipped.at = {_job("skipped")}
  store i64 0, ptr %skipped.at
  %frame.at = {_job("frame")}
  store ptr %frame, ptr %frame.at
  %status.at = {_job("status")}
  store i64 0, ptr %status.at
  %job.word = ptrtoint ptr %job to i64
  %inner = call i64 %task(i64 %job.word, i64 0, i64 1)
  %was_stopped = icmp ne i64 %inner, 0
  br i1 %was_stopped, label %stopped, label %polled
stopped:
  ret i64 %inner
polled:
  %outer = call i64 @spend(ptr %frame, i64 %work)
  ret i64 %outer
long:
  %status = call i64 @share_in_rounds(ptr %frame, ptr %task, ptr %job, i64 %work)
  ret i64 %status
}}

; Runs a job's tasks in as many parts as they are worth.
define hidden void @share(ptr %frame, ptr %task, ptr %job, i64 %work, i64 %skipped) #0 {{
  %skipped.at = {_job("skipped")}
  store i64 %skipped, ptr %skipped.at
  %place = {_word("threads")}
  %threads = load i64, ptr %place
  %tasks = load i64, ptr %job
  %most = call i64 @llvm.smin.i64(i64 %threads, i64 %tasks)
  %is_small = icmp slt i64 %work, {SHARED_WORK}
  %is_alone = icmp slt i64 %most, 2
  %is_serial = or i1 %is_small, %is_alone
  %job.word = ptrtoint ptr %job to i64
  br i1 %is_serial, label %alone, label %shared
alone:
  call i64 %task(i64 %job.word, i64 0, i64 1)
  ret void
shared:
  %extra = udiv i64 %work, {_FINE_WORK}
  %each = add i64 %extra, 1
  %bounded = call i64 @llvm.umin.i64(i64 %each, i64 {_MOST_PARTS})
  %wanted = mul i64 %bounded, %threads
  %parts = call i64 @llvm.smin.i64(i64 %wanted, i64 %tasks)
  %task.word = ptrtoint ptr %task to i64
  call i64 @tensorarray_share_parts(i64 %task.word, i64 %job.word, i64 %parts, i64 %threads)
  ret void
}}
"""


def _aligned(offset: int) -> int:
    return -(-offset // 64) * 64


class ModuleText:
    def __init__(
        self, lowered: Lowered, nests: Nests, target: Target, *, apart: bool, timed: bool
    ) -> None:
        self.nests = nests
        self.plan = plan_memory(lowered.body, lowered.preparation, apart=apart)
        self.counts = {
            "ports": lowered.ports,
            "slots": self.plan.slot_count,
            "handles": lowered.handles,
        }
        sizes = {
            "header": 8 * Frame.words,
            "ports": 8 * Packed.words * lowered.ports,
            "slots": 8 * Slot.words * self.plan.slot_count,
            "handles": 8 * Handle.words * lowered.handles,
            "arena": self.plan.arena_bytes,
        }
        self.offsets: dict[str, int] = {}
        self.frame_bytes = 0
        for name, size in sizes.items():
            self.offsets[name] = self.frame_bytes
            self.frame_bytes = _aligned(self.frame_bytes + size)
        self.variables_start = self.frame_bytes
        self.clock = f"@{target.counter}"
        self.clocks: dict[str, int] = {}  # Where each node's ticks are counted.
        self._is_timed = self.is_urgent = False
        is_heavy = self.plan.prepared_bytes > _HEAVY_BYTES * sum(1 for _ in walk(lowered.body))
        self.outer: set[Buffer] = set()
        self.constants = list(lowered.weights)
        self._numbers: dict[Buffer, int] = {}
        self._variables: dict[Term, int] = {}
        preparation = [] if target.system == BARE_METAL else arranged(lowered.preparation)
        for name, statements in (("prepare", preparation), ("run", lowered.body)):
            lines = [pointer_from_word("%frame"), *Steering(self, statements, quick=is_heavy).lines]
            nests.units.add("i64", f"@{name}", ["i64 %frame.word"], lines, Attributes.OPTIMISED)
            self._is_timed, self.is_urgent = timed, lowered.is_stream and not is_heavy
            self.is_urgent &= target.system != BARE_METAL
        nests.units.flush()

    def offset_of(self, variable: Term) -> int:
        if variable not in self._variables:
            self._variables[variable] = self.frame_bytes
            self.frame_bytes += 8
        return self._variables[variable]

    def clock_of(self, origin: str) -> int | None:
        if self._is_timed and origin not in self.clocks:
            self.clocks[origin] = self.offset_of(Variable(np.dtype(np.int64)))
        return self.clocks.get(origin)

    def constant_number(self, buffer: Constant | Weight) -> int:
        if isinstance(buffer, Weight):
            return buffer.number
        if buffer not in self._numbers:
            self._numbers[buffer] = len(self.constants)
            self.constants.append(buffer.contents)
        return self._numbers[buffer]
