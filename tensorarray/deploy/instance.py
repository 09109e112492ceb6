"""What a model's clones do not share: its state, its generator, and the lock that guards them."""

from __future__ import annotations

import ctypes
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ..base.generator import counter_for, drawing_from
from ..kernels import instances, serving, system, threads
from ..kernels.cpython import Entry
from ..kernels.instances import OVERLAP_STRIDE
from ..kernels.kept import layout_of
from .failures import check
from .host import HostCall, packed
from .native import Native, set_fields

State = tuple[np.ndarray, ...]
_NO_STATE: State = ()
_ALL: weakref.WeakSet[Instance] = weakref.WeakSet()
_FIELDS = instances.Instance.offsets
# Native memory from an address on. No more of it is touched than is asked for.
_words, _bytes = (ctypes.c_int64 * 2**24).from_address, (ctypes.c_char * sys.maxsize).from_address
_new, _free = Entry(serving.new_instance), Entry(serving.free_instance)
_set_variable, _swap_states = Entry(serving.set_variable), Entry(serving.swap_states)
_copy, _forget_calls = Entry(instances.copy_instance), Entry(serving.forget_calls)
_limit_threads = Entry(threads.limit_threads)


class Instance(ABC):
    """A call that fails changes nothing. Calls overlap only if there is no state."""

    is_seeded = False
    address = 0  # Where machine code finds it, if it can.

    @abstractmethod
    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Return the outputs, given inputs that were checked. None of them is the state itself."""

    @abstractmethod
    def flush(self) -> Sequence[Any]:
        """End a stream, as `kernels.instances` describes, and return the outputs."""

    @abstractmethod
    def set_first_state(self, state: State) -> None:
        """Give a stream the state that a flush leaves, before any other thread has the instance."""

    @abstractmethod
    def clone(self) -> Self: ...

    @abstractmethod
    def read(self) -> tuple[State, int]:
        """Return a copy of the state, and the generator, as they were at one moment."""

    @abstractmethod
    def set_state(self, state: State) -> None:
        """The arrays may be kept, so no one may change them."""

    @abstractmethod
    def read_weights(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Return copies of the replaceable weights, as they were at one moment."""

    @abstractmethod
    def replace_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The arrays were checked, and are copied. A call that has begun keeps the old ones."""

    @abstractmethod
    def _set_generator(self, counter: int) -> None: ...

    @abstractmethod
    def _forget_calls(self) -> None:
        """Free the lock in a forked child, where the thread that held it is gone."""

    def set_generator(self, counter: int | None) -> None:
        """With None it starts anywhere, and anywhere else in each forked child."""
        self._set_generator(int(counter_for()[0]) if counter is None else counter)
        self.is_seeded = counter is not None


def _after_fork() -> None:
    for instance in _ALL:
        instance._forget_calls()
        if not instance.is_seeded:
            instance.set_generator(None)


system.on_fork(after_in_child=_after_fork)


def _lent(state: State) -> list[Any]:
    """Return views, so that an output that is the state is seen to share its memory."""
    return [x[()] for x in state]


def _copied(values: Sequence[Any]) -> State:
    """The next state may be a view of an input or an output."""
    return tuple([np.array(x, order="C") for x in values])


class NativeInstance(Instance):
    """It lies in native memory, where Python and compiled code use it alike, by `address`.

    Only variables that machine code cannot hold, such as strings, are Python's objects.
    """

    def __init__(self, native: Native, most_threads: int) -> None:
        """Its state and its generator are still to be set."""
        self.native, self._objects = native, _NO_STATE
        self._first_objects, self._first_memory = _NO_STATE, list[np.ndarray]()
        self._tensor_count = native.layout["states"]
        self.address = check(_new.call(native.address, most_threads, len(native.variables)))
        _ALL.add(self)

    def __del__(self, free: Entry = _free) -> None:  # At exit, the module's names may be gone.
        free.call(self.address, self._tensor_count)

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        native = self.native
        if not native.host.is_needed:
            return native.call(self.address, tuple(map(packed, inputs, native.dtypes)), None)
        pairs = list(zip(native.given, inputs))
        arrays = tuple(map(packed, [x for p, x in pairs if p.kind == "tensor"], native.dtypes))
        return self._run_with_host(arrays, [x for place, x in pairs if place.kind != "tensor"])

    def flush(self) -> Sequence[Any]:
        if not self.native.host.is_needed:
            return self.native.call(self.address, None, None)
        return self._run_with_host(None, [])

    def _run_with_host(self, arrays: State | None, objects: list[Any]) -> Sequence[Any]:
        """Take the inputs that are tensors and the others. With no `arrays` it is a flush."""
        native, code, others = self.native, self.native.code, []

        def give() -> list[Any]:
            state, count = _lent(self._objects), sum(x.kind != "tensor" for x in native.given)
            return (state[:count] if arrays is None else objects) + state

        def take(values: list[Any]) -> None:
            others.extend(values)
            if arrays is None:
                self._objects = self._first_objects
            elif self._objects:
                self._objects = _copied(values[-len(self._objects) :])

        tensors = iter(native.call(self.address, arrays, HostCall(native.host, give, take)))
        rest, places = iter(others), code.outputs[: len(code.outputs) - len(native.variables)]
        return [next(tensors if place.kind == "tensor" else rest) for place in places]

    def clone(self) -> Self:
        other = type(self)(self.native, 0)

        def copy() -> None:
            check(_copy.call(other.address, self.address))
            other._objects, other.is_seeded = self._objects, self.is_seeded
            other._first_objects, other._first_memory = self._first_objects, self._first_memory

        self.native.call_locked(self.address, copy)
        return other

    def read(self) -> tuple[State, int]:
        return self.native.call_locked(self.address, self._read)

    def _read(self) -> tuple[State, int]:
        own, objects, state = _words(self.address), iter(self._objects), []
        table = iter(_words(own[_FIELDS["state"]])[: self._tensor_count])
        for dtype in self.native.state_dtypes:
            if dtype is None:
                state.append(next(objects).copy())
                continue
            data, shape, strides = layout_of(next(table))
            state.append(np.ndarray(shape, dtype, memoryview(_bytes(data)), 0, strides).copy())
        return tuple(state), own[_FIELDS["generator"]]

    def set_state(self, state: State) -> None:
        """This also loads the kernels of `__del__`, which may run as Python shuts down."""
        native, other, objects = self.native, 0, list[np.ndarray]()

        def swap() -> None:
            self._objects = tuple(objects)
            _swap_states.call(self.address, other)

        try:
            other = check(_new.call(native.address, 0, 0))  # So that a failure changes nothing.
            for number, (dtype, x) in enumerate(zip(native.state_dtypes, state, strict=True)):
                if dtype is None:
                    objects.append(x)
                else:
                    check(_set_variable.call(other, number - len(objects), packed(x, dtype)))
            native.call_locked(self.address, swap)
        finally:
            _free.call(other, self._tensor_count)

    def set_first_state(self, state: State) -> None:
        pairs = list(zip(self.native.state_dtypes, state, strict=True))
        tensors = [packed(x, dtype) for dtype, x in pairs if dtype is not None]
        shapes = [np.array([x.ndim, *x.shape], np.int64) for x in tensors]
        values = np.zeros((len(tensors), instances.FirstValue.words), np.int64)
        for words, x, shape in zip(values, tensors, shapes):
            fields = {"data": x.ctypes.data, "size": x.nbytes, "shape": shape.ctypes.data}
            set_fields(words, instances.FirstValue, **fields)
        table = np.array([words.ctypes.data for words in values], np.int64)
        _words(self.address)[_FIELDS["first_state"]] = table.ctypes.data
        self._first_memory = [table, values, *shapes, *tensors]
        self._first_objects = tuple(x for dtype, x in pairs if dtype is None)

    def read_weights(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        copies = self.native.copy_weights(self.address)
        return {key: copies[key] for key in keys}

    def replace_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.native.replace_weights(self.address, arrays)

    def _set_generator(self, counter: int) -> None:
        put = partial(_words(self.address).__setitem__, _FIELDS["generator"], counter)
        self.native.call_locked(self.address, put)

    def _forget_calls(self) -> None:
        _forget_calls.call(self.address)


class NumpyInstance(Instance):
    """For a model with no machine code. Its state's arrays are replaced, and never changed."""

    def __init__(
        self,
        forward: Callable[..., Sequence[Any]],
        weights: SimpleNamespace,
        most_threads: int | None,
        inputs: int,
    ) -> None:
        """`forward` takes the weights, inputs and state, and gives the outputs and next state."""
        self._weights = weights
        self._input_count, self._first = inputs, _NO_STATE  # Only a stream has the latter.
        self._forward, self._threads, self._lock = forward, most_threads, threading.Lock()
        self._state: State = ()
        self._counter = 0
        _ALL.add(self)

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if not self._state:
            return self._run_alongside(inputs)
        flag = [np.False_] if self._first else []
        with self._lock:
            results, counter = self._compute([*inputs, *flag, *_lent(self._state)], self._counter)
            count = len(results) - len(self._state)
            self._state, self._counter = _copied(results[count:]), counter
        return results[:count]

    def flush(self) -> Sequence[Any]:
        with self._lock:
            last, state = _lent(self._state[: self._input_count]), _lent(self._state)
            results, counter = self._compute([*last, np.True_, *state], self._counter)
            self._state, self._counter = self._first, counter
        return results[: -len(state)]

    def set_first_state(self, state: State) -> None:
        self._first = state

    def _run_alongside(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The generator is lent as `kernels.instances` lends it."""
        with self._lock:
            reached = self._counter
            ahead = self._counter = (reached + OVERLAP_STRIDE + 2**63) % 2**64 - 2**63
        try:
            results, reached = self._compute(inputs, reached)
            return results
        finally:
            with self._lock:
                if self._counter == ahead:
                    self._counter = reached

    def _compute(self, arguments: Sequence[Any], start: int) -> tuple[Sequence[Any], int]:
        counter = np.array([start], np.int64)
        previous = self._threads and _limit_threads.call(self._threads)
        try:
            with drawing_from(counter):
                return self._forward(self._weights, *arguments), counter.item()
        finally:
            if self._threads:
                _limit_threads.call(previous)

    def clone(self) -> Self:
        other = type(self)(self._forward, self._weights, self._threads, self._input_count)
        other._first = self._first
        with self._lock:
            other._state, other._counter = self._state, self._counter
            other.is_seeded = self.is_seeded
        return other

    def read(self) -> tuple[State, int]:
        with self._lock:
            return _copied(self._state), self._counter

    def set_state(self, state: State) -> None:
        with self._lock:
            self._state = state

    def read_weights(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        weights = vars(self._weights)
        return {key: weights[key].copy() for key in keys}

    def replace_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        # Views, so that an output that is a weight gets copied.
        views = {key: x.copy().view() for key, x in arrays.items()}
        with self._lock:
            self._weights = SimpleNamespace(**vars(self._weights) | views)

    def _set_generator(self, counter: int) -> None:
        with self._lock:
            self._counter = counter

    def _forget_calls(self) -> None:
        self._lock = threading.Lock()
