"""Says how far narrow weights have moved a model's outputs from its source's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..comparison import difference, is_inexact, widened
from ..original import Mismatch, Named


def rounding_errors(expected: Named, actual: Named) -> Iterator[str]:
    """Yield a sentence for each output. Rounding may decide a length, but spoils no number."""
    for name, ours in actual.items():
        found, theirs = difference(expected[name], ours), expected[name]
        if found.is_structural:
            yield f"output {name!a} {found.text}"
        elif not isinstance(ours, np.ndarray):
            yield f"output {name!a} is off by at most {found.absolute:.3g}"
        elif not is_inexact(ours.dtype):
            yield f"output {name!a} differs in {found.unequal:.1%} of its elements"
        else:
            theirs, ours = widened(theirs), widened(ours)
            theirs, ours = (x[np.isfinite(theirs)] for x in (theirs, ours))
            if not np.isfinite(ours).all():
                raise Mismatch(f"check failed: with narrow weights, output {name!r} {found.text}")
            errors = np.abs(ours - theirs)
            share = np.linalg.norm(errors) / (np.linalg.norm(theirs) or 1)
            yield (
                f"output {name!a} is off by at most {errors.max(initial=0):.3g}, "
                f"and by {share:.2%} of its root mean square"
            )
