"""The tables that tell a library's kernels of its model, and its public functions, as LLVM's IR."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...array.storage import handles
from ...base.memory import CACHE_LINE
from ...deploy.machine_code import MachineCode
from ...deploy.program import Program
from ...deploy.weights_file import bytes_of, is_all_zeros
from ...kernels import histories, regions, systems, threads
from ...kernels.binding import Kernel
from ...kernels.faults import TEMPLATES
from ...kernels.frames import Code
from ...kernels.instances import FirstValue
from ...kernels.native import Pointer
from ...kernels.prebuilt import symbol_for
from ...targets import TARGETS, target_named
from ..native.compiler import model_symbol
from . import blocks, capacity, entering, lifetime, process, running, state, weights
from .planning import BlockPlan
from .records import Library, Message, NamedWeight, Process, Variant

_KINDS = {"shape": 1, "axis": 1, "range": 2, "memory": 3, "model": 4, "misuse": 5}
_NO_INSTANCE = (
    "there is no instance: creating one needs memory, and a CPU that the model was exported for"
)
_NO_BLOCK = "there is no instance: creating one needs an aligned block of the size in the header"
# Each public function's result and parameters, as LLVM types them. "library" is not the caller's.
_PUBLIC = {
    lifetime.create: "i32 library ptr",
    lifetime.clone: "i32 ptr ptr",
    lifetime.destroy: "void ptr",
    running.run_tensors: "i32 ptr ptr ptr",
    state.reset: "i32 ptr",
    capacity.trim: "i32 ptr",
    state.seed: "i32 ptr i64",
    state.get_generator: "i32 ptr ptr",
    state.set_generator: "i32 ptr i64",
    state.get_state: "i32 ptr i32 ptr",
    state.set_state: "i32 ptr i32 ptr",
    running.set_threads: "i32 ptr i32",
    entering.error: "ptr library ptr",
}
_ON_A_HEAP = (lifetime.create, lifetime.clone)
_IN_BLOCKS = {blocks.create_in: "i32 library ptr size ptr", blocks.clone_in: "i32 ptr ptr size ptr"}
_FOR_STREAMS = {running.flush_tensors: "i32 ptr ptr"}
_FOR_WEIGHTS = {
    weights.weight_name: "ptr library i32",
    weights.get_weight: "i32 ptr ptr ptr",
    weights.set_weight: "i32 ptr ptr ptr",
    weights.set_weights: "i32 ptr i32 ptr ptr",
}


def has_arrays(program: Program) -> bool:
    return any(code.regions["handles"][1] for code in program.machine)


class Description:
    """The symbol `NAME.weights` must hold the `weight_bytes` that `write_weights` writes."""

    def __init__(self, name: str, program: Program, block: BlockPlan | None = None) -> None:
        self._name, self._program, self.block = name, program, block
        self._target = target_named(program.machine[0].target, program.machine[0].system)
        self._lines = [f"@{name}.weights = external hidden constant i8"]
        self._declared: set[str] = set()
        self._offsets: dict[int, int] = {}
        self._weights: list[tuple[int, np.ndarray]] = []  # Each with its offset.
        self.weight_bytes = 0
        public = _PUBLIC | (_FOR_STREAMS if program.stream else {})
        public |= {} if program.replaceable is None else _FOR_WEIGHTS
        if block:
            public = {k: x for k, x in public.items() if k not in _ON_A_HEAP} | _IN_BLOCKS
        self.public = [f"{name}_{kernel.__name__}" for kernel in public]
        self.linked: list[str] = []  # What the model's own objects call.
        self.hooks = (f"{name}.constructor", f"{name}.destructor")  # What the loader calls.
        system = systems.module_for(self._target)
        self._lines += [system.functions(self._target), system.hooks(*self.hooks, self._target)]
        kind = "constant" if block else "global"
        self._lines.append(f"@process = internal {kind} [{Process.words} x i64] zeroinitializer")
        library = self._library()
        self._forward("on_load", process.on_load, "void library", library)
        self._forward("on_fork", process.on_fork, "void library", library)
        self._forward("on_unload", process.on_unload, "void", library)
        for kernel, types in public.items():
            self._forward(f"{name}_{kernel.__name__}", kernel, types, library)
        for kernel in (
            threads.share_parts,
            regions.run_region,
            *[histories.lay_out] * bool(program.state),
            *handles.LINKED * has_arrays(program),
        ):
            symbol = f"{name}.{kernel.__name__}"
            if any(symbol.encode() in code.code for code in program.machine):  # If it is called.
                self.linked.append(symbol)
                count = len(kernel.function(0).__annotations__) - 1
                self._forward(symbol, kernel, "i64" + " i64" * count, library)

    def __str__(self) -> str:
        return "\n".join([self._target.level_check, *self._lines])

    def write_weights(self, path: Path, head: bytes, size: int, tail: bytes) -> None:
        """Write an object file around `size` bytes that start with the weights, copying none."""
        with path.open("wb") as file:
            file.write(head)
            for offset, array in self._weights:
                file.seek(len(head) + offset)
                file.write(bytes_of(array).data)
            file.truncate(len(head) + size)
            file.seek(len(head) + size)
            file.write(tail)

    def _function(self, symbol: str) -> str:
        if symbol not in self._declared:
            self._declared.add(symbol)
            self._lines.append(f'declare void @"{symbol}"()')
        return f'@"{symbol}"'

    def _forward(self, symbol: str, kernel: Kernel, types: str, library: str) -> None:
        result, *kinds = types.split()
        parameters, steps, words = [], [], []
        for number, kind in enumerate(kinds):
            own = f"i{8 * self._target.pointer_bytes}" if kind == "size" else kind
            given = f"ptr {library}" if kind == "library" else f"{own} %p{number}"
            parameters += [given] * (kind != "library")
            cast = {"i32": "sext", "i64": "bitcast", "size": "zext"}.get(kind, "ptrtoint")
            steps.append(f"%w{number} = {cast} {given} to i64")
            words.append(f"i64 %w{number}")
        call = f"{self._function(symbol_for(kernel.name, 0))}({', '.join(words)})"
        steps.append(f"%word = call i64 {call}")
        if self.block and symbol in self.public:  # The caller's own value of that local goes back.
            steps.insert(0, f"%local = call i64 @{systems.PREFIX}get_local(i64 {systems.BLOCK})")
            steps.append(f"call i64 @{systems.PREFIX}set_local(i64 {systems.BLOCK}, i64 %local)")
        if result != "void":
            cast = {"i32": "trunc", "i64": "bitcast", "ptr": "inttoptr"}[result]
            steps.append(f"%result = {cast} i64 %word to {result}")
        steps.append("ret void" if result == "void" else f"ret {result} %result")
        head = f"define {result} @{symbol}({', '.join(parameters)})"
        self._lines.append(head + " {\n  " + "\n  ".join(steps) + "\n}")

    def _define(self, kind: str, contents: str) -> str:
        name = f"@table{len(self._lines)}"
        self._lines.append(f"{name} = private constant {kind} {contents}, align 8")
        return name

    def _table(self, items: Sequence[int | str]) -> str:
        """An item is a number or an address."""
        words = [
            f"i64 ptrtoint (ptr {x} to i64)" if isinstance(x, str) else f"i64 {x}" for x in items
        ]
        return self._define(f"[{len(words)} x i64]", f"[{', '.join(words)}]")

    def _struct(self, layout: type[Pointer], **fields: Any) -> str:
        return self._table([fields[name] for name in layout.offsets])

    def _text(self, text: str) -> str:
        data = text.encode(errors="replace").replace(b"\0", b"?") + b"\0"
        return self._define(f"[{len(data)} x i8]", 'c"\\' + data.hex("\\") + '"')

    def _weight(self, array: np.ndarray) -> str:
        if id(array) not in self._offsets:
            self._offsets[id(array)] = self.weight_bytes
            self._weights.append((self.weight_bytes, array))
            self.weight_bytes += array.nbytes + -array.nbytes % CACHE_LINE
        return f"getelementptr (i8, ptr @{self._name}.weights, i64 {self._offsets[id(array)]})"

    def _message(self, code: int, kind: str, template: str) -> str:
        return self._struct(Message, code=code, status=_KINDS[kind], template=self._text(template))

    def _variant(self, code: MachineCode) -> str:
        constants = [self._program.weights[key] for key, _, _ in code.constants]
        layout = self._struct(
            Code,
            entry=self._function(model_symbol(self._name, code.target, "run")),
            prepare=self._function(model_symbol(self._name, code.target, "prepare")),
            constants=self._table(list(map(self._weight, constants))),
            weight_sizes=self._table([x.nbytes for x in constants[: code.weight_count]]),
            **code.layout(len(self._program.state), bool(self._program.stream))
            | ({"prepared_bytes": 0} if self.block else {}),
        )
        return self._struct(
            Variant,
            level=TARGETS[code.target].level,
            code=layout,
            partners=self._table(code.partners),
            messages=self._table([self._message(0, *fault) for fault in code.faults]),
            packed=self._weight(self.block.packed) if self.block else 0,
            rooms=self._table(self.block.rooms) if self.block else 0,
        )

    def _named_weights(self) -> list[str]:
        program, records = self._program, []
        numbers = {key: k for k, (key, _, _) in enumerate(program.machine[0].constants)}
        for name, key in (program.replaceable or {}).items():
            shape = self._table([program.weights[key].ndim, *program.weights[key].shape])
            text = self._text(name)
            records.append(self._struct(NamedWeight, name=text, number=numbers[key], shape=shape))
        return records

    def _library(self) -> str:
        program, first_state, shapes = self._program, [], []
        for port, first in zip(program.state_ports, program.state):
            dims = [-1 if dim is None else dim for dim in port.shape or ()]
            shapes.append(self._table([-1 if port.shape is None else len(dims), *dims]))
            data = 0 if is_all_zeros(first) else self._weight(first)
            shape = self._table([first.ndim, *first.shape])
            size = first.size * port.numpy_dtype.itemsize
            first_state.append(self._struct(FirstValue, data=data, size=size, shape=shape))
        codes = sorted(program.machine, key=lambda code: -TARGETS[code.target].level)
        # The other kinds are those of an array in a file.
        faults = sorted(code for code, (kind, _) in TEMPLATES.items() if kind in _KINDS)
        messages = [self._message(code, *TEMPLATES[code]) for code in faults]
        release = symbol_for(handles.release_all.name, 0)
        return self._struct(
            Library,
            variants=self._table([*map(self._variant, codes), 0]),
            first_state=self._table(first_state),
            state_shapes=self._table(shapes),
            itemsizes=self._table([port.numpy_dtype.itemsize for port in program.state_ports]),
            input_itemsizes=self._table([port.numpy_dtype.itemsize for port in program.inputs]),
            weights=self._table(self._named_weights()),
            weight_count=len(program.replaceable or ()),
            messages=self._table([*messages, 0]),
            no_instance=self._text(_NO_BLOCK if self.block else _NO_INSTANCE),
            cpu="@cpu",
            process="@process",
            block_bytes=self.block.size if self.block else 0,
            release=self._function(release) if has_arrays(program) else 0,
            heap=int(has_arrays(program)),
        )
