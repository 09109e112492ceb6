"""Spells out the equations of `einsum`."""

from collections.abc import Iterable
from string import ascii_letters


def with_output(equation: str) -> str:
    """With no arrow, the output has the letters that occur once, in their order.

    >>> with_output("...ji, jk")
    '...ji,jk->...ik'
    """
    equation = equation.replace(" ", "")
    if "->" in equation:
        return equation
    once = sorted(x for x in equation if x.isalpha() and equation.count(x) == 1)
    return f"{equation}->{'...' * ('...' in equation)}{''.join(once)}"


def of_product(
    ranks: tuple[int, int], summed: Iterable[tuple[int, int]], batch: Iterable[tuple[int, int]] = ()
) -> str:
    """Each pair is an axis of each operand. The batch leads the result.

    >>> of_product((3, 3), [(2, 1)], [(0, 0)])
    'abc,acf->abf'
    """
    left, right, batch = (
        ascii_letters[: ranks[0]],
        [*ascii_letters[ranks[0] : sum(ranks)]],
        [*batch],
    )
    for own, other in (*summed, *batch):
        right[other] = left[own]
    unshared = (x for x in (*left, *right) if (x in left) != (x in right))
    return f"{left},{''.join(right)}->{''.join(left[own] for own, _ in batch)}{''.join(unshared)}"
