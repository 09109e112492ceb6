"""Runs a converted program."""

from __future__ import annotations

import hashlib
import linecache
import numbers
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..array.tensor_array import warn_of_dropped_writes
from ..base.errors import ModelError, TensorArrayError
from ..base.generator import counter_for
from ..kernels.cpython import layout_is_known
from ..kernels.threads import MAX_THREADS, most_threads
from ..targets import SYSTEM, supported_targets
from . import recompiling
from .failures import ModelMemoryError
from .instance import Instance, NativeInstance, NumpyInstance
from .machine_code import CONVENTION, MachineCode
from .native import Native
from .old_formats import prepare_weights
from .ports import accept, bind, nested, release
from .program import Program, read_program
from .replacing import accepted_weights, weight_keys

_PICKLE_VERSION = 3
NO_STREAM = "only a stream can be flushed; load the model with stream={input: axis} (--stream)"


class Model:
    """A converted model, as `tensorarray.load` returns it.

    Call it with the inputs by position or by name. It returns one array, or a tuple in the order
    of `outputs`. Outputs are writable and share no memory with the model. It is a source
    for `load`, `convert`, `export` and `inspect`, and its present state is the result's first.
    `delay` is the most input steps by which a stream's output lags, and 0 for any other model.
    """

    def __init__(
        self, program: Program, filename: str | None = None, threads: int | None = None
    ) -> None:
        self._program = program = _runnable(program)
        self.inputs = tuple(port.name for port in program.inputs)
        self.outputs = tuple(port.name for port in program.outputs)
        self.delay = program.stream.delay if program.stream else 0
        self._paths = [port.path for port in program.outputs if port.path]
        self._threads = threads
        code = _code_for_here(program)
        states, is_stream = len(program.state), bool(program.stream)
        self._native = Native(code, program.weights, states, is_stream) if code else None
        # Machine code checks the arguments itself. It gives None if they need converting.
        self._call_directly: Callable[..., Any] | None = None
        self._instance: Instance
        most = threads and min(int(threads), MAX_THREADS)
        if self._native:
            self._instance = NativeInstance(self._native, min(most or MAX_THREADS, most_threads()))
            self._call_directly = None if self._native.host.is_needed else self._native.call
        else:
            forward, weights = _compile_source(program.with_source(), filename)
            self._instance = NumpyInstance(forward, weights, most, len(program.inputs))
        self._instance.set_generator(None)
        self._instance.set_state(program.state)
        if is_stream:
            self._instance.set_first_state(program.state)

    def __call__(self, /, *args: Any, **kwargs: Any) -> NDArray[Any]:
        # A checker cannot know the outputs. An ndarray unpacks and takes keys as they do.
        outputs: Any = None
        if self._call_directly and not kwargs:
            try:
                outputs = self._call_directly(self._instance.address, args, None)
            except ModelError:
                self._bind(args, {})  # If an input is to blame, this says so best.
                raise
        if outputs is None:
            outputs = self._run(args, kwargs)
        if self._paths:
            return nested(self._paths, outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Run on a dict of inputs, and return a dict keyed by `outputs`."""
        if not isinstance(inputs, Mapping):
            raise ModelError(
                f"run takes a dict from input name to array, not a {type(inputs).__name__}"
            )
        return dict(zip(self.outputs, self._run((), inputs)))

    def flush(self) -> NDArray[Any]:
        """End a stream: return the outputs that are still due, as a call does, and reset it.

        Inputs that are not streamed are those of the last call. A failed flush changes nothing.
        """
        outputs: Any = self._flush()
        if self._paths:
            return nested(self._paths, outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def reset(self) -> None:
        """Put a stateful model's variables back to what they were when it was converted."""
        if self._program.state:
            self._instance.set_state(self._program.state)

    def seed(self, number: int) -> None:
        """Make the random draws from here on depend only on this integer and on the calls.

        A clone or a pickle goes on with the same draws. `reset` leaves the generator as it is.
        """
        if not isinstance(number, numbers.Integral):
            raise ModelError(f"the seed must be an integer, but it is {number!r}")
        self._instance.set_generator(int(counter_for(int(number))[0]))

    def clone(self) -> Model:
        """Return another instance, with copies of the state and of the random generator.

        It shares the weights and the code.
        """
        other = object.__new__(type(self))
        other.__dict__ = vars(self).copy()
        other._instance = self._instance.clone()
        return other

    @property
    def state(self) -> dict[str, np.ndarray]:
        """Copies of the variables that calls change. Assigning such a dict restores them."""
        pairs = zip(self._program.described_state(), self._instance.read()[0])
        return {port.name: value for port, value in pairs}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        ports = self._program.described_state()
        names = [port.name for port in ports]
        if not isinstance(state, Mapping) or state.keys() != set(names):
            given = list(state) if isinstance(state, Mapping) else type(state).__name__
            raise ModelError(f"the state must be a dict with the keys {names}, but got {given}")
        values = tuple(np.array(accept(port, state[port.name]), order="C") for port in ports)
        self._instance.set_state(values)

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """Copies of the weights by their source names, for a model that is `replaceable`.

        Assigning a dict replaces those that it names, in this instance and its later clones. A
        wrong name, shape or dtype is a `ModelError`, and changes nothing. Tied names share a copy.
        """
        keys = weight_keys(self._program)
        copies = self._instance.read_weights(keys.values())
        return {name: copies[key] for name, key in keys.items()}

    @weights.setter
    def weights(self, weights: Mapping[str, Any]) -> None:
        if arrays := accepted_weights(self._program, weights):
            self._instance.replace_weights(arrays)

    def __copy__(self) -> Model:
        return self.clone()

    def __deepcopy__(self, _memo: Any) -> Model:
        return self.clone()

    def __repr__(self) -> str:
        return f"<tensorarray model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        state, generator = self._instance.read()
        program = self._with_present_weights(self._program.with_source())
        rest = {"generator": generator if self._instance.is_seeded else None}
        return _unpickle, (_PICKLE_VERSION, program, state, self._threads), rest

    def __setstate__(self, rest: dict[str, Any]) -> None:
        self._instance.set_generator(rest["generator"])

    def _with_present_weights(self, program: Program) -> Program:
        if not program.replaceable:
            return program
        present = self._instance.read_weights(program.replaceable.values())
        return replace(program, weights=program.weights | present)

    def _bind(self, args: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
        return bind(self._program.inputs, args, named)

    def _run(self, args: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        inputs = self._bind(args, named)
        if self._call_directly:  # Its outputs are new, and its errors are the library's.
            return tuple(self._instance.run(inputs))
        return self._released(self._call(inputs), inputs)

    def _flush(self) -> tuple[Any, ...]:
        if not self._program.stream:
            raise ModelError(NO_STREAM)
        if self._call_directly:
            return tuple(self._instance.flush())
        return self._released(self._call(None), [])

    def _flush_named(self) -> dict[str, Any]:
        return dict(zip(self.outputs, self._flush()))

    def _released(self, results: Sequence[Any], inputs: list[Any]) -> tuple[Any, ...]:
        held = set(map(id, inputs))
        return tuple([release(port, x, held) for port, x in zip(self._program.outputs, results)])

    def _call(self, inputs: list[Any] | None) -> Sequence[Any]:
        """With no inputs it is a flush."""
        warning = warn_of_dropped_writes.set(False)
        try:
            with np.errstate(all="ignore"):
                return self._instance.flush() if inputs is None else self._instance.run(inputs)
        except TensorArrayError:
            raise
        except MemoryError as error:
            raise ModelMemoryError(f"the model ran out of memory: {error}") from error
        except (ValueError, IndexError) as error:  # NumPy's word that the inputs do not fit.
            if inputs is None:
                raise ModelError(f"the model failed to flush: {error}") from error
            shapes = [list(x.shape) for x in inputs if hasattr(x, "shape")]
            raise ModelError(f"the model failed on inputs of shapes {shapes}: {error}") from error
        finally:
            warn_of_dropped_writes.reset(warning)


def opened_source(program: Program, filename: str | None) -> tuple[Any, SimpleNamespace]:
    """Run graph.py, and return its `forward` and the weights that this takes."""
    source, weights = program.source, SimpleNamespace(**program.weights)
    digest = hashlib.sha256(source.encode()).hexdigest()
    if filename is None:
        filename = f"<tensorarray model {digest[:12]}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace: dict[str, Any] = {"__name__": f"tensorarray_model_{digest[:32]}"}
    exec(compile(source, filename, "exec"), namespace)
    prepare_weights(namespace, weights)
    return namespace["forward"], weights


def _compile_source(
    program: Program, filename: str | None
) -> tuple[Callable[..., Sequence[Any]], SimpleNamespace]:
    forward, weights = opened_source(program, filename)
    for name, x in vars(weights).items():
        if isinstance(x, np.ndarray):  # A view, so that an output that is a weight gets copied.
            setattr(weights, name, x.view())
    if len(program.outputs) + len(program.state) == 1:
        return lambda *arguments: (forward(*arguments),), weights
    return forward, weights


def _code_for_here(program: Program) -> MachineCode | None:
    usable = {code.target: code for code in program.machine if code.convention == CONVENTION}
    code = next((usable[t.name] for t in supported_targets() if t.name in usable), None)
    return code if code and code.system == SYSTEM and layout_is_known() else None


def _runnable(program: Program) -> Program:
    """Compile a program again if it has had machine code, and none of that can run here."""
    if _code_for_here(program) or not (program.machine or program.lost):
        return program
    made_for = ", ".join(f"{code.target} on {code.system}" for code in program.machine)
    why = program.lost or f"its machine code, for {made_for}, does not fit this system or release"
    if supported_targets() and layout_is_known():
        try:
            return recompiling.compiler(program)
        except ModelError as error:
            why += f", and it cannot be compiled again ({error})"
    message = f"the model runs as NumPy, which is slower: {why}. Convert it again here."
    warnings.warn(message, RuntimeWarning, stacklevel=4)
    return program


def _unpickle(
    version: int, program: Program, state: tuple[np.ndarray, ...], threads: int | None = None
) -> Model:
    if version > _PICKLE_VERSION:
        raise ModelError(
            f"this pickle has format version {version}; upgrade tensorarray to read it"
        )
    model = Model(program, threads=threads)
    model._instance.set_state(state)
    return model


def restarted(model: Model) -> Model:
    """Return a clone whose `reset` goes back to the present state."""
    other = model.clone()
    program = other._with_present_weights(model._program)
    other._program = replace(program, state=other._instance.read()[0])
    if other._program.stream:
        other._instance.set_first_state(other._program.state)
    return other


def open_model(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Open a converted folder, given it or a file in it. This runs the folder's code."""
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    return Model(read_program(folder), str(folder / "graph.py"), threads)
