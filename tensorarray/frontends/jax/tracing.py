"""Traces a function with its free dims left symbolic.

JAX must be told which free dims are equal, and any bound that the function relies on, but it names
what it lacks only in its errors. So each error suggests a condition, and the trace is tried again.
The model checks every condition when it is called: a poor guess can refuse an input, but it cannot
change a result.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import jax
from jax import export

from ...base.dtypes import FLOAT32
from ...base.errors import ModelError
from ...base.symbols import Axis
from .decisions import Equality, equalities_denied
from .function import Function

_VARIABLE = r"\bfree\d+\b"
_COMPARISON = re.compile(r"comparison '([^']+)' ([<>]=?) '([^']+)' is inconclusive")
_CAPPED = re.compile(r"min\(([^(),]+), ([^(),]+)\)")
_CALL = re.compile(r"(?:floordiv|mod|max|min)\([^()]*\)")
_MULTIPLE = re.compile(r"(mod\(.*, )(\d+\) == 0)")
_SHAPE = re.compile(r"[(\[]([^()\[\]]+)[)\]]")
_TRIES_FOR_EACH_DIM = 8
_MOST_CASES = 15


class Condition(NamedTuple):
    """Two expressions over the variables: equal, or else the left is at least the right."""

    left: str
    right: str
    is_equality: bool = False


class Trace(NamedTuple):
    jaxpr: Any  # Takes a module's variables by sorted name and then the inputs; gives those last.
    result: Any  # The pytree that the function returns, holding shapes.
    variables: dict[Axis, str]  # The variable that stands for each free axis.
    bounds: list[Condition]
    equal: tuple[Equality, ...]  # What it was traced for.
    unequal: list[Equality]  # What the function asked about, and was told is not so.


def traces(function: Function) -> list[Trace]:
    """Return the general trace, and one for each way that its questions could go otherwise.

    A later one assumes no fewer equalities. The last whose equalities hold is the one to use.
    """
    found, tried = [_Search(function, ()).run()], set[frozenset[Equality]]()
    for known in found:
        for equality in known.unequal:
            equal = (*known.equal, equality)
            if frozenset(equal) in tried or equality in known.equal or len(tried) == _MOST_CASES:
                continue
            tried.add(frozenset(equal))
            with suppress(ModelError):  # The function refuses such sizes, and so will the model.
                other = _Search(function, equal).run()
                found += [other] if _kinds(other) == _kinds(known) else []
    return found


def _kinds(traced: Trace) -> Any:
    return jax.tree.structure(traced.result), [x.dtype for x in traced.jaxpr.out_avals]


def free_axes(function: Function) -> dict[Axis, str]:
    """Return a variable for each. Only those that the user gave one name share it."""
    names: dict[Any, str] = {}
    return {
        axis: names.setdefault(leaf.labels.get(axis.position, axis), f"free{len(names)}")
        for leaf in function.inputs
        for axis in (Axis(leaf.name, i) for i, dim in enumerate(leaf.shape or ()) if dim is None)
    }


def readable(text: str, variables: dict[Axis, str]) -> str:
    """Return `text` with each variable spelled as the first axis that it stands for."""
    axes = {name: axis for axis, name in reversed(variables.items())}

    def spelled(match: re.Match[str]) -> str:
        return "{}.shape[{}]".format(*axes[match[0]]) if match[0] in axes else match[0]

    return re.sub(_VARIABLE, spelled, text)


class _Search:
    def __init__(self, function: Function, equal: tuple[Equality, ...]) -> None:
        self._function, self._equal = function, equal
        self._variables = free_axes(function)
        labelled = (Axis(leaf.name, axis) for leaf in function.inputs for axis in leaf.labels)
        self._labelled = {self._variables[axis] for axis in labelled}
        self._tries = _TRIES_FOR_EACH_DIM * len(set(self._variables.values()))
        self._errors: list[Exception] = []

    def run(self) -> Trace:
        found = self._extend([])
        if found is None:
            raise self._failure() from self._errors[-1]
        traced, conditions = found
        for condition in conditions[:-1]:  # A later guess may have made an earlier one needless.
            fewer = [other for other in conditions if other != condition]
            if looser := self._attempt(fewer):
                traced, conditions = looser, fewer
        return traced

    def _extend(self, conditions: list[Condition]) -> tuple[Trace, list[Condition]] | None:
        if traced := self._attempt(conditions):
            return traced, conditions
        for guess in dict.fromkeys(_guesses(str(self._errors[-1]))):
            if self._tries and guess not in conditions and not self._joins_labels(guess):
                self._tries -= 1
                if found := self._extend([*conditions, guess]):
                    return found
        return None

    def _joins_labels(self, guess: Condition) -> bool:
        return guess.is_equality and self._labelled.issuperset(guess[:2])

    def _attempt(self, conditions: Sequence[Condition]) -> Trace | None:
        merged = {name: name for name in self._variables.values()}
        for left, right, _ in (x for x in conditions if x.is_equality):
            pair = merged.get(left, left), merged.get(right, right)
            kept, gone = sorted(pair, key=lambda name: name not in self._labelled)
            merged = {name: kept if own == gone else own for name, own in merged.items()}

        def renamed(text: str) -> str:
            return re.sub(_VARIABLE, lambda match: merged.get(match[0], match[0]), text)

        variables = {axis: merged[name] for axis, name in self._variables.items()}
        bounds = [Condition(renamed(x[0]), renamed(x[1])) for x in conditions if not x.is_equality]
        try:
            rules = [renamed(f"{left} == {right}") for left, right in self._equal]
            # To reshape with a -1, JAX divides by the negative of the other sizes.
            rules += [f"{x[1]}-{x[2]}" for x in map(_MULTIPLE.fullmatch, rules) if x]
            scope = export.SymbolicScope([*rules, *(f"{x.left} >= {x.right}" for x in bounds)])
            specs = []
            for leaf in self._function.inputs:
                dims = (
                    variables.get(Axis(leaf.name, i), d) for i, d in enumerate(leaf.shape or ())
                )
                shape = export.symbolic_shape(", ".join(map(str, dims)), scope=scope)
                dtype = jax.dtypes.canonicalize_dtype(FLOAT32 if leaf.dtype is None else leaf.dtype)
                specs.append(jax.ShapeDtypeStruct(shape, dtype))
            make = jax.make_jaxpr(self._function, return_shape=True)
            with equalities_denied() as unequal:
                jaxpr, (result, _) = make(self._function.variables, *specs)
        except Exception as error:  # The function is the user's, and may raise anything.
            self._errors.append(error)
            return None
        return Trace(jaxpr, result, variables, bounds, self._equal, list(unequal))

    def _failure(self) -> ModelError:
        """Blame the first error that no condition could cure, if there is one."""
        final = (x for x in self._errors if not any(_guesses(str(x))))
        error = next(final, self._errors[0])
        cause = readable(" ".join(str(error).split("\n\n")[0].split()), self._variables)
        advice = "Check the shapes and dtypes in inputs=; a bare shape is float32"
        if self._variables:
            advice += ". If the function needs a free dim's value, give that dim as a number"
        if "slice indices" in cause:
            advice = "A free dim can slice only a JAX array: pass NumPy weights through jnp.asarray"
        return ModelError(
            f"JAX cannot trace the function ({type(error).__name__}: {cause[:500]}).\n  {advice}."
        )


def _guesses(message: str) -> Iterator[Condition]:
    """Yield the conditions that might cure an error, the likeliest first."""
    if comparison := _COMPARISON.search(message):
        left, sign, right = comparison.groups()
        high, low = (left, right) if sign[0] == ">" else (right, left)
        is_strict = "=" not in sign
        yield Condition(high, f"{low} + 1" if is_strict else low)
        yield Condition(low, high if is_strict else f"{high} + 1")
        return
    for pair in _CAPPED.findall(message):  # As of a table of positions, cut to a length.
        limit, length = sorted(pair, key=lambda text: not text.isdigit())
        yield Condition(limit, length)
        yield Condition(length, limit)
    while _CALL.search(message):  # Its commas and brackets would pass for those of a shape.
        message = _CALL.sub("size", message)
    shapes = [re.findall(r"[^, ][^,]*", text)[::-1] for text in _SHAPE.findall(message)]
    pairs = [pair for two in combinations(shapes, 2) for pair in list(zip(*two))[::-1]]
    named = list(dict.fromkeys(re.findall(_VARIABLE, message)))
    if not any(set(shape) & set(named) for shape in shapes):
        pairs = list(combinations(named, 2))
    for left, right in pairs:
        if left != right and left in named and right in named:
            yield Condition(left, right, True)
