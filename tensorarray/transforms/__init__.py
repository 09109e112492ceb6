"""Transforms from graph to graph, and the order that they run in."""

from collections.abc import Callable

from ..graph.ir import Graph, Node
from .batching import batch_products
from .cells import gather_cells
from .chains import gather_chains
from .counters import count_loops
from .declare import declare_arrays
from .deriving import derive_weights
from .expansion import Claims, expand_composites
from .flattening import flatten_arrays
from .histories import raise_histories
from .independence import pair_loops
from .prune import prune
from .ranks import with_likely_ranks


def simplify(graph: Graph, *, fold: bool = True) -> Graph:
    """Return the graph that `inspect` shows: nothing dead, and counted loops where possible."""
    return count_loops(prune(graph), fold=fold)


def finalize(graph: Graph, *, fold: bool = True) -> Graph:
    """Make a simplified graph ready to emit."""
    return prune(declare_arrays(expand_composites(graph, fold=fold), fold=fold))


def optimize(
    graph: Graph,
    claims: Claims,
    is_native: Callable[[Node], bool] = lambda _: False,
    *,
    fold: bool = True,
) -> Graph:
    """Make a simplified graph ready to be lowered to loops."""
    graph = with_likely_ranks(prune(expand_composites(graph, fold=fold, claims=claims)), fold=fold)
    graph = prune(batch_products(prune(flatten_arrays(graph, fold=fold)), fold=fold))
    graph = raise_histories(prune(declare_arrays(graph, fold=fold)), fold=fold)
    graph = derive_weights(graph, is_native, fold=fold)
    return gather_cells(gather_chains(pair_loops(graph)))
