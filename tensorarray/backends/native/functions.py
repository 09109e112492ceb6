"""The statements that any LLVM function may hold: assignments, stores, branches and checks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

from ...base.dtypes import INT32
from ...kernels.frames import Frame
from ...loops import statements as s
from ...loops.expressions import Term
from .instructions import Instructions, type_of, width_of


class Function(Instructions):
    @abstractmethod
    def home(self, variable: Term) -> str:
        """Return the address at which a variable is kept."""

    def status(self, number: int) -> str:
        return str(number)

    def variable(self, term: Term) -> str:
        return self.emit(f"load {type_of(term.dtype, width_of(term))}, ptr {self.home(term)}")

    def in_frame(self, offset: int, frame: str = "%frame") -> str:
        return self.emit(f"getelementptr nuw i8, ptr {frame}, i64 {offset}")

    def field(self, name: str) -> str:
        return self.in_frame(8 * Frame.offsets[name])

    def block(self, statements: Sequence[s.Statement]) -> None:
        for statement in statements:
            self.values = {}
            getattr(self, f"on_{type(statement).__name__.lower()}")(statement)
        self.values = {}

    def split(self, flag: str) -> str:
        """Go on in a block that runs if `flag` holds, and return the label of the other way."""
        then, otherwise = self.name("b"), self.name("b")
        self.lines.append(f"br i1 {flag}, label %{then}, label %{otherwise}")
        self.start(then)
        return otherwise

    def go_on(self, target: str, label: str) -> None:
        self.lines.append(f"br label %{target}")
        self.start(label)

    def _succeed(self, status: str) -> None:
        passed = self.split(self.emit(f"icmp ne i64 {status}, 0"))
        self.lines.append(f"ret i64 {status}")
        self.start(passed)

    def on_poll(self, statement: s.Poll) -> None:
        if self.target.has_threads:
            cycles = self.typed(statement.cycles)
            self._succeed(self.emit(f"call i64 @spend(ptr %frame, {cycles})"))

    def on_assign(self, statement: s.Assign) -> None:
        variable, width = statement.variable, width_of(statement.variable)
        item = self.typed(statement.value, width)
        if variable in self.low_homes:
            low = f"{type_of(INT32, width)} {self.low_half(statement.value, width)}"
            self.lines.append(f"store {low}, ptr {self.low_homes[variable]}")
        self.lines.append(f"store {item}, ptr {self.home(variable)}")

    def on_store(self, statement: s.Store) -> None:
        self.store(statement.place, statement.value)

    def on_prefetch(self, statement: s.Prefetch) -> None:
        place = self._at(statement.place.dtype, *self.base(statement.place))
        self.call("void", "@llvm.prefetch.p0", f"ptr {place}", "i32 0", "i32 2", "i32 1")

    def on_while(self, statement: s.While) -> None:
        self.go_on(test := self.name("b"), test)
        end = self.split(self.value(statement.condition))
        self.block(statement.body)
        self.go_on(test, end)

    def on_if(self, statement: s.If) -> None:
        if statement.condition.op == "const":
            return self.block(statement.then if statement.condition.data else statement.otherwise)
        otherwise, end = self.split(self.value(statement.condition)), self.name("b")
        self.block(statement.then)
        self.go_on(end, otherwise)
        self.block(statement.otherwise)
        return self.go_on(end, end)

    def on_check(self, statement: s.Check) -> None:
        passed = self.split(self.emit(f"xor i1 {self.value(statement.condition)}, true"))
        for position, number in enumerate(statement.numbers):
            place = self.in_frame(8 * (Frame.offsets["numbers"] + position))
            self.lines.append(f"store {self.typed(number)}, ptr {place}")
        self.lines.append(f"ret i64 {self.status(statement.status)}")
        self.start(passed)
