"""The dask example, on a real cluster."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import tensorarray
from tests.support.compare import assert_same

ROOT = Path(__file__).parents[2]


def test_workers_need_no_framework_and_no_shared_disk(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "formats" / "converted_v1_compiled", tmp_path / "m")
    model = tensorarray.load(folder, trust=True)
    shutil.rmtree(folder)
    score = runpy.run_path(str(ROOT / "examples" / "dask_scoring.py"))["score"]
    batches = [np.random.default_rng(size).integers(0, 11, (size, 6)) for size in (1, 4, 2, 3)]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        assert_same(score(client, model, batches), model(np.concatenate(batches)))
        frameworks = client.run(lambda: {"tensorflow", "torch", "onnx"} & set(sys.modules))
    assert list(frameworks.values()) == [set(), set()]
