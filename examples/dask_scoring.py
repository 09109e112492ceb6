"""Scores batches with a converted model on a dask cluster, and joins the results.

    python examples/dask_scoring.py CONVERTED_FOLDER BATCHES.npy SCORES.npy

The model travels to the workers as a pickle, so they need no framework and no shared disk.
"""

import sys

import numpy as np
from dask.distributed import Client, LocalCluster

import tensorarray


def score(client, model, batches):
    """Return the model's outputs for all the batches, joined along the first axis."""
    on_workers = client.scatter(model, broadcast=True, hash=False)
    results = [client.submit(lambda run, x: run(x), on_workers, batch) for batch in batches]
    return tensorarray.concat(client.gather(results))


if __name__ == "__main__":
    folder, source, target = sys.argv[1:]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        np.save(target, score(client, tensorarray.load(folder, trust=True), np.load(source)))
