"""Warm calls of the catalogue's models beside the last release, each in a process of its own."""

from functools import partial

from .catalogue import FLOAT, INT8
from .processes import server, stored_inputs
from .race import OURS, Race, entries, run
from .release import LAST, release

SECONDS = 0.02  # Of the calls in one round, beside which a pipe's delay does not show.


def prepare(entry):
    opening = f"import tensorarray; model = tensorarray.load('{entry.file()}')"
    program = stored_inputs(entry.arrays()) + opening
    theirs, ours = server(program, release()), server(program)
    count = max(1, round(SECONDS / min(theirs(1)[0] for _ in range(4))))
    return theirs(1)[1], {OURS: lambda: ours(count)[1], LAST: lambda: theirs(count)[1]}


RACES = [
    Race(
        f"{name}, beside the last release",
        (LAST,),
        partial(prepare, entry),
        {"": (1, None)},
        entry.tolerance,
    )
    for name, entry in (FLOAT | INT8).items()
]


@entries(RACES)
def test_warm_call(benchmark, race, entrant):
    run(benchmark, race, entrant)
