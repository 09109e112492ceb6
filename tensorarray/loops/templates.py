"""Writes equal work once: layers and unrolled steps differ only in where their data is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from . import expressions as e
from .buffers import Parameter
from .builder import Builder
from .expressions import Buffer, Leaf, Scalar, Term, Variable, as_term
from .indices import Visit, leaves, split_off, substitute
from .statements import Assign, If, Nest, Statement
from .tensors import AXES, Tensor

_AXES = frozenset(AXES)


def once(
    n: Builder, write: Callable[[Sequence[Scalar]], None], key: Hashable, terms: Sequence[Scalar]
) -> None:
    """Do `write(terms)`, which may depend only on them and on `key`, and allocates nothing."""
    if n.in_nest:
        return write(terms)
    bound: dict[Leaf, Term] = {}
    general = _generalised(n, terms, bound)
    if (key := (key, *general)) not in n.templates:
        with n.ahead(statements := list[Statement](), n.depth):
            write(general)
        n.templates[key] = statements
    n.scopes[-1].statements += _instance(n, n.templates[key], bound)
    return None


def once_for_tensors(
    n: Builder, write: Callable[..., None], key: Hashable, tensors: Sequence[Tensor]
) -> None:
    """As `once`, for `write(*tensors)`."""

    def general(given: Sequence[Scalar]) -> None:
        rest = iter(given)
        write(*(Tensor(tuple(next(rest) for _ in x.dims), as_term(next(rest))) for x in tensors))

    once(n, general, key, [part for x in tensors for part in (*x.dims, x.term)])


def _generalised(n: Builder, terms: Sequence[Scalar], bound: dict[Leaf, Term]) -> list[Scalar]:
    """Put parameters in place of variables and buffers, numbered in the order of their use."""
    owners: dict[Buffer, int] = defaultdict(lambda: len(owners))
    starts: dict[Hashable, tuple[Buffer, int]] = {}

    def parameter(kind: Hashable, fresh: Leaf, value: Term) -> Leaf:
        leaf = n.parameters.setdefault((len(bound), kind), fresh)
        bound[leaf] = value
        return leaf

    def on_load(load: Term, visit: Visit) -> Term:
        outer, moving, first = split_off(load.args[0], lambda x: x.op == "var" and x not in _AXES)
        itemsize = load.dtype.itemsize
        if (key := (load.buffer, outer, itemsize)) not in starts:
            owner, start = owners[load.buffer], e.address(load.buffer, (outer + first) * itemsize)
            buffer = parameter(owner, Parameter(owner), start)
            assert isinstance(buffer, Buffer)
            starts[key] = buffer, first
        buffer, origin = starts[key]
        return e.load(buffer, visit(as_term(moving - origin)), load.dtype)

    values: dict[Variable, Scalar] = {}
    variables = (x for x in leaves(terms) - _AXES if isinstance(x, Variable))
    for x in sorted(variables, key=lambda x: x.sort_key):
        variable = parameter((x.dtype, x.is_size), Variable(x.dtype, is_size=x.is_size), x)
        assert isinstance(variable, Variable)
        values[x] = variable
    return [substitute(x, values, on_load) for x in terms]


def bound_variables(bound: dict[Leaf, Term]) -> dict[Variable, Term]:
    return {leaf: value for leaf, value in bound.items() if isinstance(leaf, Variable)}


def _instance(n: Builder, statements: list[Statement], bound: dict[Leaf, Term]) -> list[Statement]:
    def own(x: Term) -> Term:
        return as_term(substitute(x, bound_variables(bound)), x.dtype) if x.free else x

    made: list[Statement] = []
    for x in statements:
        if isinstance(x, Assign):
            bound[x.variable] = variable = Variable(x.variable.dtype, n.depth)
            made.append(Assign(variable, own(x.value)))
        elif isinstance(x, If):
            sides = (_instance(n, side, dict(bound)) for side in (x.then, x.otherwise))
            made.append(If(own(x.condition), *sides))
        else:
            assert isinstance(x, Nest)
            work, tasks = own(x.work), x.tasks and own(x.tasks)
            made.append(replace(x, work=work, tasks=tasks, bound=dict(bound), origin=n.origin))
    return made
